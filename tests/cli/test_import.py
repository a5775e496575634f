"""What `import` reads from each format, and what it refuses."""

import json
import math
import random
import subprocess
from pathlib import Path

import logs
import pytest
from logs import curve, d2_launch, d2_line, d2_metrics, imported, loss_at, write
from support import SAMEBITS, query, refusal, samebits

STEPS = range(19, 100, 20)


def test_a_detectron2_log_gives_losses_config_and_machine_without_timings():
    run = imported(write("any.name", d2_launch(STEPS, generated=77)))
    assert (run["source"], run["status"], run["steps"], run["step_unit"]) == ("logs", "complete", 100, "iteration")
    assert run["run_digest"] is None
    assert set(run["metrics"]) == {"loss", "loss_cls", "lr"}
    assert curve("loss") == {step: float(f"{loss_at(step):.4g}") for step in STEPS}
    assert run["config"]["MODEL.PIXEL_STD"] == "[1, 1]"
    assert run["seeds"] == {"generated seed": "77"}
    facts = {"torch": "2.1.0", "gpu": "Tesla T4", "gpu.count": "2", "gpu.capability": "7.5", "cudnn": "8.9.2"}
    assert facts.items() <= run["environment"].items()


def test_a_coloured_console_and_a_later_evaluation_make_one_run():
    stamp = "\033[32m[03/14 09:26:53 d2.utils.events]: \033[0m"
    write("train.txt", f"{stamp} eta: 0:00:02  iter: 19  total_loss: 2.171  lr: 0.000400  max_mem: 3M\r\n")
    write("eval.txt", f"{stamp}Evaluation results for bbox: \n|  AP  | APs |\n|:--:|:--:|\n| 33.854 | nan |\n")
    assert imported("eval.txt", "train.txt")["metrics"] == {
        "loss": 2.171,
        "lr": 0.0004,
        "bbox/AP": 33.854,
        "bbox/APs": None,
    }
    assert curve("bbox/AP") == {19: 33.854}


def test_evaluations_get_their_own_step_in_the_log_and_in_metrics_json():
    def results(value):
        return "".join(d2_line(f"copypaste: {text}") for text in ("Task: bbox", "AP,AP50", f"{value},1.0000"))

    lines = d2_launch(STEPS, config="TEST:\n  EVAL_PERIOD: 50\n").splitlines(keepends=True)
    imported(write("log.txt", "".join(lines[:-3]) + results("10.5000") + "".join(lines[-3:]) + results("20.5000")))
    assert curve("bbox/AP") == {49: 10.5, 99: 20.5}
    imported(write("metrics.json", d2_metrics(STEPS) + '{"bbox/AP": 20.5, "bbox/APs": NaN, "iteration": 100}\n'))
    assert curve("bbox/AP") == {99: 20.5}


def test_the_last_launch_that_trained_is_taken_with_its_own_config_and_full_values():
    launches = d2_launch(STEPS, seed=1), d2_launch(STEPS[:3], seed=2, end=300), d2_launch([], end=500)
    write("out/log.txt", "".join(launches))
    write("out/metrics.json", d2_metrics(STEPS, 1) + d2_metrics(STEPS[:3], 2))
    write("out/config.yaml", "SOLVER:\n  MAX_ITER: 500\n")
    write("out/model_final.pth", b"\0" * 99)
    write("out/events.out.tfevents.1", b"\x18\0\0\0")
    said = " ".join(samebits("import", "out", "-o", "a.db").stdout.split())
    assert "launch 2 of 3; others that trained: 1 (to step 99)" in said
    assert curve("loss") == {step: loss_at(step, 2) for step in STEPS[:3]}
    assert (imported("out")["planned_steps"], imported("out", "--launch", 1)["planned_steps"]) == (300, 100)
    assert curve("loss") == {step: loss_at(step, 1) for step in STEPS}
    assert imported("out", "--launch", 3)["metrics"] == {}
    assert "holds 3" in refusal("import", "out", "--launch", 4, "-o", "b.db")


@pytest.mark.parametrize(
    "text",
    [
        d2_launch(STEPS[:4]) + d2_launch([]) + d2_launch(STEPS[2:], seed=1, start=40),
        d2_metrics(STEPS[:4]) + d2_metrics(STEPS[2:], 1),
    ],
)
def test_a_resumed_launch_is_joined_and_replaces_what_followed_the_checkpoint(text):
    run = imported(write("log", text))
    assert curve("loss") == pytest.approx({step: loss_at(step, step > 40) for step in STEPS}, rel=1e-3)
    assert run["environment"]["resumed_at_step"] == "40"


def test_a_fresh_launch_that_logs_less_often_is_not_taken_for_a_resumed_one():
    imported(write("metrics.json", d2_metrics(range(19, 300, 20)) + d2_metrics([100, 200], 1)))
    assert list(curve("loss")) == [100, 200]


def test_the_line_after_an_exception_is_no_result():
    failure = d2_line("Exception during training:") + "Traceback (most recent call last):\n  File x\nKeyError: 3\n"
    stale = d2_line("Total training time: 0:00:09") + d2_line(" eta: 0:01:02  iter: 59  total_loss: 9  lr: 0.02")
    run = imported(write("log.txt", d2_launch(STEPS[:2]) + failure + stale))
    assert (run["status"], run["failure"], list(curve("loss"))) == ("failed", "KeyError: 3", [19, 39])


def test_files_of_two_runs_are_not_merged():
    write("out/log.txt", d2_launch(STEPS))
    write("out/metrics.json", d2_metrics(STEPS, 1))
    assert "they differ in loss at step 19" in refusal("import", "out/log.txt", "out/metrics.json")
    assert "metrics.json was left out" in imported("out")["warnings"][0]
    assert "not of one run" in refusal("import", "out/log.txt", write("r.csv", logs.yolo_results([1])))
    assert "differ in gpu" in refusal("import", *(write(card, logs.nvidia_smi(card)) for card in ("T4", "L4")))


def test_a_config_builds_on_its_bases_and_tags_are_never_evaluated():
    write("base.yaml", "MODEL:\n  A: !!python/object/apply:os.system ['touch ran']\n  B: 1\n  C: !!python/tuple [1]\n")
    write("more/child.yaml", "_BASE_: ../base.yaml\nMODEL:\n  B: 2\nDATASETS:\n  TRAIN: ('coco',)\n")
    assert imported("more/child.yaml")["config"] == {
        "MODEL.A": "!!python/object/apply:os.system [touch ran]",
        "MODEL.B": "2",
        "MODEL.C": "[1]",
        "DATASETS.TRAIN": "[coco]",
    }
    assert not Path("ran").exists()
    assert "circle" in refusal("import", write("loop.yaml", "_BASE_: loop.yaml\n"))
    write("private.yaml", "key: value\n")
    assert "no Detectron2 config" in refusal("import", write("nosy.yaml", "_BASE_: private.yaml\n"))
    assert "gone.yaml" in imported(write("alone.yaml", "_BASE_: gone.yaml\nSEED: 1\n"))["warnings"][0]


def test_a_torchvision_log_counts_iterations_across_epochs():
    run = imported(write("train.log", logs.torchvision_log()))
    assert list(curve("loss")) == [0, 10, 29, 30, 40, 59]
    assert (curve("segm/AP50"), curve("loss (mean)")[10]) == ({29: 0.025, 59: 0.125}, 2.5)
    assert set(run["metrics"]) == {"loss", "loss (mean)", "lr", "segm/AP50", "segm/ARs@10"}
    assert (run["status"], run["config"]["lr_steps"], run["config"]["name"]) == ("complete", "[16, 22]", "a, (b")


def test_a_classifiers_accuracy_belongs_to_the_end_of_the_epoch_whatever_was_printed_last():
    line = "Epoch: [1]  [ 40/50]  eta: 0:00:07  lr: 0.1  img/s: 512.3  loss: 2.5000 (2.6000)  acc1: 9.3750 (8.1250)\n"
    run = imported(write("train.log", line + "Test:  Acc@1 12.500 Acc@5 40.000\n"))
    assert (curve("test/acc1"), curve("acc1"), "img/s" in run["metrics"]) == ({99: 12.5}, {90: 9.375}, False)


def test_timings_are_told_from_results_by_name():
    results = ["val/mAP_s", "bbox/AP-speed limit", "loss_lr"]
    names = [*results, "train_step_timing in s", "epoch_secs", "step_ms", "train/fps", "tokens/sec"]
    imported(write("metrics.csv", f"step,{','.join(names)}\n0{',1' * len(names)}\n"))
    assert {name for (name,) in query("a.db", "SELECT name FROM metrics")} == set(results)


@pytest.mark.parametrize("first", [0, 1])
def test_epochs_are_counted_from_zero_and_results_bring_their_options(first):
    logs.ultralytics("run", [3, 2])
    run = imported(write("run/results.csv", logs.yolo_results([3, "nan"], first=first)))
    assert (curve("train/box_loss"), run["step_unit"], run["config"]["device"]) == ({0: 3, 1: None}, "epoch", "0")
    assert f"step 0 is epoch {first}" in run["step_rule"]
    assert "time" not in run["metrics"]


def test_the_columns_of_results_txt_get_their_names():
    write("hyp.yaml", "lr0: 0.01\n")
    run = imported(write("results.txt", "   0/9  1.8G  0.1 0.2 0 0.3 24 416 0.4 0.5 0.6 0.7 0.8 0.9 1e-05\n"))
    assert {"loss": 0.3, "metrics/mAP_0.5": 0.6, "val/cls_loss": 1e-5}.items() <= run["metrics"].items()
    assert (run["planned_steps"], run["config"]) == (10, {"hyp.lr0": "0.01"})


@pytest.mark.parametrize(
    "text",
    [
        b"epoch,step,train_loss,val_loss\n0,49,0.5,\n0,49,,0.75\n1,99,0.25,\n",
        b'\xef\xbb\xbfsep=;\r\n"epoch";"step";"train_loss";"val_loss"\r\n0;49;0,5;0,75\r\n;;;\r\n1;99;0,25;',
        "epoch\tstep\ttrain_loss\tval_loss\n0\t49.0\t0.5\t0.75\n1\t99\t2.5E-01\t\n".encode("utf-16"),
        "```csv\nepoch,step,train_loss,val_loss,Remarks\n0,49,\xa00.5,0.75,good\n1,99,0.25,n/a,\n```\n".encode(),
    ],
)
def test_sparse_lightning_rows_survive_a_spreadsheet(text):
    imported(write("metrics.csv", text))
    assert (curve("train_loss"), curve("val_loss")) == ({49: 0.5, 99: 0.25}, {49: 0.75})


def test_broken_options_beside_the_results_cost_only_a_warning():
    write("hparams.yaml", "a: [\n")
    assert "hparams.yaml was left out" in imported(write("metrics.csv", "step,loss\n0,1\n"))["warnings"][0]
    assert "hparams.yaml:2" in refusal("import", "hparams.yaml")


def test_trainer_state_counts_updates_from_one_and_may_hold_nan():
    run = imported(write("state.json", logs.trainer_state(10, [1.5, math.nan])))
    assert (curve("loss"), curve("eval_loss")) == ({9: 1.5, 19: None}, {19: 0.75})
    assert (set(run["metrics"]), run["status"]) == ({"loss", "lr", "eval_loss"}, "complete")
    minified = json.dumps(json.loads(logs.trainer_state(10, [1.5, 1])), separators=",:", sort_keys=True)
    assert imported(write("state.json", minified))["metrics"]["loss"] == 1


def test_reports_of_the_machine_join_the_results_even_from_inside_a_log():
    write("env.txt", logs.collect_env().replace("\n", "\r\n").encode("utf-16"))
    run = imported(write("console.txt", logs.nvidia_smi("NVIDIA A1...") + logs.torchvision_log()), "env.txt")
    assert run["environment"] == {
        "torch": "2.3.0+cu121",
        "cuda": "12.1",
        "python": "3.11.9",
        "gpu": "NVIDIA A10G",
        "gpu.count": "2",
        "library.numpy": "1.26.4",
        "gpu.driver": "550.54.15",
        "gpu.driver_cuda": "12.4",
    }
    assert run["steps"] == 60


def test_no_user_name_or_secret_reaches_the_run_file():
    options = {
        "data": r"C:\Users\Grace Hopper\data\set.yaml",
        "weights": "/home/lovelace/w.pt",
        "cache": "/scratch/lovelace/cache",
        "root": "!!python/object/apply:pathlib.PosixPath [/, home, turing, x]",
        "hf_token": "opensesame",
        "loggers": "[{api_key: opensesame}]",
        "url": "https://me:opensesame@example.org/set.zip?key=opensesame",
        "note": "hf_opensesame0123456789abc",
        "entity": "lovelace-lab",
    }
    config = imported(logs.ultralytics("run", [1], **options))["config"]
    assert (config["data"], config["root"]) == ("C:/Users/USER/data/set.yaml", "/home/USER/x")
    assert config["url"] == "https://example.org/set.zip"
    for word in (b"Grace", b"Hopper", b"lovelace", b"turing", b"opensesame"):
        assert word not in Path("a.db").read_bytes()


def test_bad_input_is_named_and_costs_no_file():
    for path in (write("notes.txt", "an epoch, a step\n"), write("a.bin", b"\0\1"), write("empty/x", ""), "empty"):
        assert all(name in refusal("import", path) for name in ("Detectron2 log", "results.csv", "nvidia-smi"))
    assert "cannot open" in refusal("import", "absent")
    assert "m.csv:3: loss is '1x'" in refusal("import", write("m.csv", "step,loss\n0,1\n1,1x\n"))
    assert "m.csv:2: the row has 3 cells" in refusal("import", write("m.csv", "step,loss\n0,1,2\n"))
    assert not Path("run.db").exists()

    imported(write("m.csv", "step,loss\n0,1\n"))
    assert "--force" in refusal("import", "m.csv", "-o", "a.db")
    assert "one of the files to import" in refusal("import", "m.csv", "-o", "m.csv", "--force")
    refusal("import", "notes.txt", "-o", "a.db", "--force")
    assert (curve("loss"), Path("m.csv").read_text()) == ({0: 1}, "step,loss\n0,1\n")


WHOLE = {
    "log": d2_launch(STEPS),
    "metrics": d2_metrics(STEPS),
    "results": logs.yolo_results([3.2887, 2.8608], [3.98e-05, 3.98e-05]),
    "lightning": "epoch,step,loss\n0,49,0.000644082248210907\n0,99,1.30476951599121094e-05\n",
    "torchvision": logs.torchvision_log(1),
    "state": logs.trainer_state(10, [1.5]),
}


def results(path):
    run = imported(path)
    return run["config"], run["environment"], run["status"], query("a.db", "SELECT step, name, value FROM metrics")


@pytest.mark.parametrize("kind", WHOLE)
def test_a_log_that_was_saved_on_windows_gives_the_same_results(kind):
    clean, text = results(write("log", WHOLE[kind])), "\ufeff" + WHOLE[kind].replace("\n", "\r\n")
    assert clean[-1]
    for encoding in ("utf-8", "utf-16-le", "utf-16-be"):
        assert results(Path(write(f"mes résultats {encoding}/lög 1.txt", text.encode(encoding))).parent) == clean


def test_options_that_were_typed_are_spelled_as_those_that_were_dumped():
    typed = (
        "base: &base {amp: yes, cache: Off, lr: 1}\n<<: *base\nlr:\t1e-4\nsteps: 1_000\nbatch: '16'\nw: 1_000.0\n"
        "strategy: 'no'\nname: '2024_01'\ndevice: 0,1\n"
    )
    config = imported(write("HPARAMS.YAML", typed))["config"]
    assert {key: value for key, value in config.items() if "." not in key} == {
        **{"amp": "true", "cache": "false", "lr": "0.0001", "steps": "1000", "batch": "16", "w": "1000"},
        **{"strategy": "no", "name": "2024_01", "device": "0,1"},
    }


def test_numbers_in_quotes_are_numbers():
    imported(write("a.json", '{"iteration": "19", "total_loss": "1e-4", "note": "none"}\n'))
    assert query("a.db", "SELECT step, name, value FROM metrics") == [(19, "loss", 1e-4)]
    imported(write("a.json", '{"log_history": [{"step": "10", "loss": "0.5"}]}'))
    assert curve("loss") == {9: 0.5}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("step;loss\n1.000;0,5\n", "log:2: the step is '1.000'; save it as a whole number"),
        ("step,loss,loss\n0,1,2\n", "log:1: two columns are called 'loss'"),
        ("epoch,train/loss,train/loss\n0,1,2\n", "log:1: two columns are called 'train/loss'"),
        ('{"iteration": 1, "total_loss": 1, "total_loss": 2}', "log:1: duplicate object key near '\"total_loss\"'"),
        ('{"log_history": [{"step": 1,\n"step": 2}]}', "log:2: not valid JSON: duplicate object key"),
        ("SEED: 1\nMODEL: 1\nSEED: 2\n", "log:3: SEED: duplicate key; it is also on line 1"),
        ("MODEL:\n\tA: 1\n", "indent with spaces, not tabs"),
        ("step,loss\n0,1\n".encode("utf-32"), "log is in UTF-32"),
    ],
)
def test_what_could_be_read_in_two_ways_is_refused(text, message):
    assert message in refusal("import", write("log", text))


def try_import(text, to):
    status = subprocess.run([SAMEBITS, "import", write("log", text), "-o", to, "--force"], capture_output=True)
    assert status.returncode in (0, 2), status.stderr
    return status.returncode == 0


@pytest.mark.parametrize("kind", WHOLE)
def test_a_file_that_was_cut_never_differs_from_the_whole(kind):
    assert try_import(WHOLE[kind], "a.db")
    for cut in (1, 2, 3, 4, 5, 9, 17, 31, 62, 75):
        if try_import(WHOLE[kind][:-cut], "b.db"):
            assert json.loads(samebits("diff", "a.db", "b.db", "--json", status=2).stdout)["findings"] == []


@pytest.mark.parametrize("kind", WHOLE)
def test_a_mangled_file_is_refused_or_gives_a_sound_run_file(kind):
    draw = random.Random(kind)
    for _ in range(8):
        text = bytearray(WHOLE[kind].encode())
        for _ in range(4):
            at = draw.randrange(len(text))
            text[at : at + draw.randrange(9)] = draw.choice([b"", b"\n", b"\xff", b"9" * 30, b"-", b":", b'"', b"\033"])
        if try_import(bytes(text), "a.db"):
            assert query("a.db", "SELECT * FROM metrics WHERE step < 0 OR rounding < 0") == []
