"""What `diff` makes of imported runs."""

import json
import math

import logs
import pytest
from logs import causes, d2_launch, d2_metrics, imported, loss_at, ultralytics, write
from support import ROOT, diff, refusal, samebits, train

STEPS = range(19, 200, 20)
SHARED = ROOT.parent / "shared/data"
needs_shared = pytest.mark.skipif(not (SHARED / "logs").is_dir(), reason="the real logs are not here")


def import_both(a, b):
    for paths, to in ((a, "a.db"), (b, "b.db")):
        samebits("import", *(paths if isinstance(paths, list) else [paths]), "-o", to, "--force")


def compare_texts(expected, a, b, *arguments):
    import_both(write("a/log", a), write("b/log", b))
    return diff(expected, *arguments)


def test_equal_logs_are_never_identical():
    verdict = compare_texts("incomplete", d2_launch(STEPS), d2_launch(STEPS, gpu="Tesla V100"))
    assert verdict["steps_compared"] == len(STEPS)
    assert "logs cannot prove runs identical" in verdict["coverage"][0]
    assert verdict["differences"] == [{"key": "gpu", "a": "Tesla T4", "b": "Tesla V100", "section": "environment"}]
    assert diff("incomplete", "--steps", "0:40")["steps_compared"] == 2


def test_a_log_agrees_with_its_metrics_json_until_they_differ_beyond_its_digits():
    assert compare_texts("incomplete", d2_launch(STEPS), d2_metrics(STEPS))["steps_compared"] == len(STEPS)
    verdict = compare_texts("diverged", d2_launch(STEPS), d2_metrics(STEPS[:4]) + d2_metrics(STEPS[4:], 0.01))
    assert causes(verdict) == [(99, "unknown", [])]
    assert diff("incomplete", "--steps", ":99")["steps_compared"] == 4


@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [
        ("1.2345", "1.2346", "diverged"),
        ("1.2", "1.2001", "diverged"),  # trailing zeros are dropped
        ("1.2345", "1.234549", "incomplete"),
        ("1.2345", "1.234551", "diverged"),
        ("nan", "nan", "incomplete"),
        ("nan", "1.5", "diverged"),
        ("inf", "-inf", "diverged"),
    ],
)
def test_values_differ_only_beyond_their_printed_digits(a, b, expected):
    verdict = compare_texts(expected, logs.yolo_results([a]), logs.yolo_results([b]))
    assert verdict["steps_compared"] == 1


def test_medians_are_compared_across_logging_periods_and_means_are_not():
    assert compare_texts("incomplete", d2_launch(STEPS), d2_launch([99, 199]))["steps_compared"] == 2
    verdict = compare_texts("incomplete", logs.trainer_state(10, [2, 1]), logs.trainer_state(20, [1.5]))
    assert any("mean of 10 iterations in a.db and the mean of 20" in line for line in verdict["coverage"])


def test_epochs_are_not_compared_with_iterations():
    verdict = compare_texts("incomplete", logs.yolo_results([1]), "step,train/box_loss\n0,2\n")
    assert (verdict["steps_compared"], verdict["step_unit"]) == (0, None)
    assert any("a.db counts epochs and b.db counts iterations" in line for line in verdict["coverage"])


@pytest.mark.parametrize(
    ("change", "cause", "confidence"),
    [
        ({"device": "cpu"}, "kernel", "medium"),
        ({"device": "0,1"}, "distribution", "medium"),
        ({"seed": 1}, "seed", "high"),
        ({"amp": "false"}, "precision", "medium"),
        ({"batch": 8}, "hyperparameter", "medium"),
        ({"momentum": 0.5}, "hyperparameter", "medium"),
        ({"model": "s.yaml"}, "program", "medium"),
        ({"data": "other.yaml"}, "data-content", "medium"),
        ({"workers": 2}, "rng-stream", "low"),
        ({"novelty": 2}, "hyperparameter", "low"),
        ({"data": "/data/b/set.yaml"}, "unknown", "low"),
    ],
)
def test_the_setting_that_differs_is_cited(change, cause, confidence):
    import_both(ultralytics("a", [3.1, 2.1]), ultralytics("b", [3.2, 2.2], **change))
    verdict = diff("diverged")
    assert causes(verdict) == [(0, cause, list(change))]
    (finding,) = verdict["findings"]
    assert (finding["confidence"], finding["where"], verdict["step_unit"]) == (confidence, "train/box_loss", "epoch")
    assert finding["size"] == pytest.approx(0.1 / 3.1)


@pytest.mark.parametrize("change", [{}, {"device": "cuda:1"}, {"epochs": 9}, {"lr0": 0.5}, {"iou": 0.5}, {"extra": 1}])
def test_what_cannot_have_reached_the_step_is_not_blamed(change):
    import_both(ultralytics("a", [3.1]), ultralytics("b", [3.2], **change))
    verdict = diff("diverged")
    assert causes(verdict) == [(0, "unknown", [])]
    assert {item["key"] for item in verdict["differences"]} == {"name", "save_dir", *change}
    assert "step 0 of 1 (epoch 1 in the logs)" in samebits("diff", "a.db", "b.db", status=1).stdout


def test_a_seed_is_not_blamed_for_runs_that_agreed_at_first():
    import_both(ultralytics("a", [3.1, 2.1]), ultralytics("b", [3.1, 2.2], seed=1))
    assert causes(diff("diverged")) == [(1, "unknown", [])]


def test_a_lesser_seed_that_is_not_set_does_not_make_a_run_unseeded():
    for side, loss in (("a", 1), ("b", 2)):
        write(f"{side}/hparams.yaml", "data_seed: null\nseed: 3\n")
        write(f"{side}/metrics.csv", f"step,loss\n0,{loss}\n")
    import_both("a", "b")
    assert causes(diff("diverged")) == [(0, "unknown", [])]


def test_the_length_is_blamed_from_the_step_where_the_rates_part():
    longer = ultralytics("b", [3.1, 2.2, 1], [0.01, 0.009, 0.008])
    import_both(ultralytics("a", [3.1, 2.1], [0.01, 0.005]), longer)
    assert causes(diff("diverged")) == [(1, "hyperparameter", ["epochs", "lr/pg0"])]
    import_both(ultralytics("a", [3.3, 2.1], [0.01, 0.005], device="cpu"), longer)
    assert causes(diff("diverged")) == [(0, "kernel", ["device"]), (1, "hyperparameter", ["epochs", "lr/pg0"])]


@pytest.mark.parametrize(
    ("old", "new", "key"), [("lr=0.02", "lr=0.5", "lr"), ("momentum=0.9", "momentum=0", "momentum")]
)
def test_the_optimizer_is_not_blamed_for_the_loss_before_its_first_update(old, new, key):
    a = logs.torchvision_log().replace("lr=0.02", "lr=0.02, momentum=0.9")
    b = a.replace(old, new).replace("loss: 3.0000", "loss: 3.5000")
    verdict = compare_texts("diverged", a, b.replace("lr: 0.02", "lr: 0.50") if key == "lr" else b)
    first, second = causes(verdict)
    assert (first, second[1], second[2][0]) == ((0, "unknown", []), "hyperparameter", key)
    assert "neither run's files give a seed" in verdict["coverage"]


@pytest.mark.parametrize(
    ("losses", "change", "expected"),
    [
        ([3.2, 2.2], {"close_mosaic": 0}, [(0, "unknown", [])]),
        ([3.1, 2.2], {"close_mosaic": 19}, [(1, "data-content", ["close_mosaic", "mosaic_off_at_step"])]),
        ([3.2, 2.2], {"epochs": 10, "workers": 2}, [(0, "data-content", ["mosaic_off_at_step", "epochs"])]),
        ([3.2, 2.2], {"epochs": 11}, [(0, "unknown", []), (1, "data-content", ["mosaic_off_at_step", "epochs"])]),
        ([3.2, 2.2], {"epochs": 9}, [(0, "unknown", [])]),  # which never turns it off
    ],
)
def test_the_end_of_mosaics_is_blamed_from_its_epoch(losses, change, expected):
    options = {"epochs": 20, "mosaic": 1.0, "close_mosaic": 10}
    import_both(ultralytics("a", [3.1, 2.1], **options), ultralytics("b", losses, **options | change))
    assert causes(diff("diverged")) == expected


def test_the_end_of_mosaics_comes_before_a_rate_that_parts_in_the_same_epoch():
    options = {"mosaic": 1.0, "close_mosaic": 10}
    a = ultralytics("a", [3.1, 2.1], [0.01, 0.009], epochs=11, **options)
    import_both(a, ultralytics("b", [3.1, 2.9], [0.01, 0.0099], epochs=100, **options))
    assert [found[:2] for found in causes(diff("diverged"))] == [(1, "data-content"), (1, "hyperparameter")]


def test_a_resumed_yolo_run_is_seen_by_its_clock_and_its_checkpoint_is_not_its_start():
    whole = ultralytics("a", [3.1, 2.1, 1.1], model="n.pt", resume="false")
    resumed = ultralytics("b", [3.2, 2.2, 1.2], model="b/weights/last.pt", resume="b/weights/last.pt")
    import_both(whole, resumed)
    assert causes(diff("diverged")) == [(0, "unknown", [])]
    write("b/results.csv", "epoch,time,train/box_loss\n1,60.5,3.1\n2,121,2.1\n3,61.2,1.2\n")
    import_both(whole, resumed)
    assert causes(diff("diverged")) == [(2, "resume", ["resumed_at_step"])]


def lightning_on_two_cards(a, b):
    for side, options, loss in (("a", a, 1), ("b", b, 2)):
        write(f"{side}/hparams.yaml", f"seed: 3\n{options}\n")
        write(f"{side}/metrics.csv", f"step,loss\n9,{loss}\n")
        write(f"{side}/env.txt", logs.collect_env(f"Card {side}"))
    import_both("a", "b")
    return diff("diverged")["findings"][0]


@pytest.mark.parametrize("key", ["augment", "projection_dim", "val_split", "image_dir", "log_std", "mode", "half"])
def test_a_users_own_setting_is_not_taken_for_a_harmless_one(key):
    assert [item["key"] for item in lightning_on_two_cards(f"{key}: 1", f"{key}: 2")["evidence"]] == [key]


def test_a_card_is_doubted_beside_data_in_another_folder_and_not_beside_a_seed_for_evaluation():
    finding = lightning_on_two_cards("data: /cats/set.csv", "data: /dogs/set.csv")
    assert (finding["confidence"], [item["key"] for item in finding["evidence"]]) == ("low", ["gpu", "data"])
    finding = lightning_on_two_cards("eval_seed: 1", "eval_seed: 2")
    assert (finding["cause"], finding["confidence"]) == ("kernel", "medium")


@pytest.mark.parametrize("name", ["val_loss_step", "val_loss"])
def test_the_batches_of_a_validation_are_not_taken_for_steps(name):
    text = "epoch,step,loss,%s\n0,49,0.5,\n0,99,%s,\n,0,,%s\n,1,,0.3\n"
    assert compare_texts("diverged", text % (name, 1, 2), text % (name, 3, 4))["findings"][0]["step"] == 99


def test_an_evaluation_after_training_is_not_compared_with_that_of_the_last_step():
    checkpoint = logs.trainer_state(10, [2, 1])
    final = json.loads(checkpoint)
    final["log_history"] += [{"step": 20, "train_runtime": 9, "train_loss": 1.5}, {"step": 20, "eval_loss": 0.5}]
    compare_texts("incomplete", checkpoint, json.dumps(final))
    assert (logs.curve("eval_loss", "b.db"), logs.curve("eval_loss (after training)", "b.db")) == (
        {19: 0.75},
        {19: 0.5},
    )


def test_generated_seeds_outrank_the_machine():
    verdict = compare_texts("diverged", d2_launch(STEPS, generated=5), d2_launch(STEPS, seed=1, generated=6, gpu="L4"))
    assert causes(verdict) == [(19, "seed", ["generated seed"])]
    for side, seed in (("a", 0), ("b", 1)):
        write(f"{side}/config.yaml", "SEED: -1\nMODEL:\n  MASK_ON: false\n")
        write(f"{side}/log", d2_metrics(STEPS, seed))
    import_both("a", "b")
    assert causes(diff("diverged")) == [(19, "seed", ["SEED"])]


def test_seeded_runs_that_drift_apart_on_two_cards_cite_the_card():
    drifting = d2_launch(STEPS, gpu="L4", loss=lambda step, _: loss_at(step) * (1 + (step > 50) * step / 2000))
    verdict = compare_texts("diverged", d2_launch(STEPS), drifting)
    assert causes(verdict) == [(59, "kernel", ["gpu"])]
    assert (verdict["growth"]["one_percent_step"], verdict["growth"]["last_step"]) == (59, 199)


def test_runs_that_part_where_one_was_resumed_blame_the_resume():
    resumed = d2_launch(STEPS[:4]) + d2_launch(STEPS[3:], seed=1, start=60)
    assert causes(compare_texts("diverged", d2_launch(STEPS), resumed)) == [(79, "resume", ["resumed_at_step"])]


def test_a_loss_that_becomes_nan_has_no_size():
    verdict = compare_texts("diverged", logs.trainer_state(5, [2, 1]), logs.trainer_state(5, [2, math.nan]))
    assert (verdict["findings"][0]["step"], verdict["findings"][0]["size"]) == (9, None)


def test_configs_and_machines_alone_list_their_differences():
    dump = "MODEL:\n  NORM: ''\n  PIXEL_STD:\n  - 1.0\n  - 1\n  MASK_ON: false\nSEED: 1\nSOLVER:\n  MAX_ITER: 7\n"
    verdict = compare_texts("incomplete", d2_launch([]), dump)
    assert verdict["differences"] == [{"key": "SOLVER.MAX_ITER", "a": "100", "b": "7", "section": "config"}]
    verdict = compare_texts("incomplete", logs.collect_env(), logs.collect_env("A10G", numpy="2.0.1"))
    assert [item["key"] for item in verdict["differences"]] == ["library.numpy"]


def test_an_imported_run_is_not_compared_with_a_recorded_one():
    imported(ultralytics("a", [1]))
    train("b.db", "--steps 1")
    for pair in (("a.db", "b.db"), ("b.db", "a.db")):
        assert "a.db was imported from logs and b.db was recorded" in refusal("diff", *pair)


@needs_shared
def test_the_real_ultralytics_runs_part_at_their_first_epoch_by_device():
    import_both(SHARED / "logs/ultralytics_v8/train8_cpu", SHARED / "logs/ultralytics_v8/train14_cuda")
    (finding,) = diff("diverged")["findings"]
    assert (finding["step"], finding["cause"]) == (0, "kernel")
    assert finding["evidence"] == [{"key": "device", "a": "cpu", "b": "cuda:0"}]


@needs_shared
@pytest.mark.parametrize("name", ["faster_rcnn_2080ti", "faster_rcnn_voc_a", "faster_rcnn_voc_b"])
def test_a_real_log_agrees_with_its_own_metrics_json(name):
    import_both(SHARED / "logs/detectron2" / name / "log.txt", SHARED / "logs/detectron2" / name / "metrics.json")
    assert diff("incomplete")["steps_compared"] >= 18


@needs_shared
@pytest.mark.slow
def test_every_real_file_imports():
    files = [path for top in ("logs", "detectron2-configs") for path in (SHARED / top).rglob("*") if path.is_file()]
    for path in files:
        if path.name != "LICENSE" and "tfevents" not in path.name:
            assert imported(path)["imported_from"]
