"""replay: its figures against NumPy's, and what it says when a record cannot be reproduced."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import test_cuda as cuda
from checksum import edit
from float64_ops import OPS
from support import ROOT, SMALL, query, random_dataset, read_safetensors, refusal, samebits, show, train, write_idx

RESIDUAL = ROOT / "fixtures/residual.yaml"


@pytest.fixture(autouse=True)
def _without_spinning_threads(monkeypatch):
    """OpenBLAS's idle threads would take more time than all the work."""
    monkeypatch.setenv("OPENBLAS_THREAD_TIMEOUT", "4")


def replay(*arguments, **how):
    return json.loads(samebits("replay", "a.db", "--json", *arguments, **how).stdout)


def failure(*arguments, **how):
    """The last line of a replay that got as far as training, and must have written nothing."""
    before = set(Path().iterdir())
    done = samebits("replay", "a.db", *arguments, status=2, **how)
    assert done.stdout == ""
    assert set(Path().iterdir()) == before
    return done.stderr.splitlines()[-1]


def settings_by_place(step):
    """A layer's own; under None, those of the update."""
    lr, batch_size = query("a.db", "SELECT lr, sample_count FROM step_records WHERE step = ?", step)[0]
    places = {None: {}}
    for key, text, layer in query("a.db", "SELECT key, value, layer FROM config"):
        name = key.split(".")[-1]
        if layer or key.startswith(("train.optimizer", "train.clip_norm")):
            is_word = name in ("name", "input", "from", "type")
            places.setdefault(layer or None, {})[name] = text if is_word else json.loads(text)
    places[None].update(lr=lr, batch_size=batch_size, updates=step + 1)
    return places


def check_figures(result, value, recorded, truth):
    distance = np.abs(value - truth)
    size = np.maximum(np.abs(truth), np.sqrt(np.mean(truth**2)))
    ulps = (distance / 2.0 ** (np.floor(np.log2(np.maximum(size, 2.0**-126))) - 23)).ravel()
    assert result["differing_from_record"] == np.sum(value.view(np.int32) != recorded.view(np.int32))
    assert result["differing_from_float64"] == np.sum(value != truth.astype(value.dtype))
    assert result["worst_ulps"] == pytest.approx(ulps.max(), rel=1e-5, abs=1e-5)
    assert ulps[result["worst_at"] or 0] == pytest.approx(ulps.max(), rel=1e-5, abs=1e-5)
    assert result["error"] == pytest.approx(
        np.linalg.norm(distance) / (np.linalg.norm(truth) or 1), rel=1e-5, abs=1e-14
    )


def check_against_numpy(report):
    """Returns the kinds of op that it checked."""
    places, checked = settings_by_place(report["step"]), set()
    for op in report["ops"]:
        if not op["float64_file"]:
            assert not any(output["results"] for output in op["outputs"])
            continue
        dump, saved = read_safetensors(op["file"]), read_safetensors(op["float64_file"])
        wide = {name: array.astype(np.float64) for name, array in dump.items()}
        truths = OPS[op["op"], op["phase"]](wide, op["where"], places.get(op["where"], places[None]))
        for output in op["outputs"]:
            name, results = output["name"], output["results"]
            truth = np.asarray(truths[name], np.float64)
            assert list(truth.shape) == list(saved[name].shape) == output["shape"], name
            # Far below float32's rounding, but with room for sums that cancel.
            assert np.abs(saved[name] - truth).max() <= 1e-13 * np.abs(truth).max() + 1e-15, name
            values = [read_safetensors(result["file"])[name] for result in results]
            assert len({value.tobytes() for value in values}) == len(values)
            assert [result["recorded"] for result in results] == [True] + [False] * (len(results) - 1)
            for result, value in zip(results, values):
                check_figures(result, value, dump[name], truth)
                assert result["nearest"] == (result["error"] == min(other["error"] for other in results))
        checked.add((op["op"], op["phase"]))
    return checked


def groups(op, output=0):
    return [result["kernels"] for result in op["outputs"][output]["results"]]


def exact_kernels():
    return [
        "reference",
        *query("a.db", "SELECT value FROM environment WHERE key = 'cpu.instruction_sets'")[0][0].split(),
    ]


def test_the_figures_of_every_op_are_those_of_numpy():
    pooled = "model.layers=[{conv: {channels: 6, kernel: 3}}, global_avg_pool, flatten, {linear: 10}]"
    narrow = ["data.size=11", "model.layers.12.linear=7", "train.shards=2", "train.clip_norm=0.5"]
    weight = "--op conv1.weight"
    checked = set()
    for config, changes, arguments in [
        (RESIDUAL, narrow, "--step 2"),  # an epoch's short batch
        (SMALL, [], "--step 5 --op avg_pool1"),
        (SMALL, [], f"--step 5 {weight}"),
        (SMALL, [pooled, "train.optimizer=sgd"], "--step 1"),
        (SMALL, [pooled, "train.optimizer={type: adam, weight_decay: 0.1}", "train.shards=5"], f"--step 1 {weight}"),
        (SMALL, [pooled, "train.optimizer={momentum: 0.5, dampening: 0.2}"], f"--step 1 {weight}"),
    ]:
        train("a.db", "--force", *changes, config=config)
        report = replay(*arguments.split(), "-o", "new/folder", "--force")
        checked |= check_against_numpy(report)
        exact = exact_kernels()
        for op in report["ops"]:
            assert op["on_record"]
            if op["float64_file"]:
                assert groups(op)[0][: len(exact)] == exact
                assert ("openblas" in op["choices"]) == (op["op"] in ("conv", "linear"))
    assert checked == set(OPS)


def test_the_files_are_the_dumps_of_the_run_for_each_phase_and_shard():
    train("a.db", "train.shards=2", "--dump 4:batch_norm1", "--dump 4:loss")
    for name in ("batch_norm1", "loss"):
        ops = replay("--step", 4, "--op", name, "-o", "out")["ops"]
        assert [(op["where"], op["shard"], op["phase"]) for op in ops] == [
            (name, shard, phase) for shard in (0, 1) for phase in ("forward", "backward")
        ]
        for op in ops:
            assert Path(op["file"]).read_bytes() == Path(Path(op["file"]).name).read_bytes()


def test_a_weight_has_its_draw_its_sum_over_shards_and_its_update():
    train("a.db", "train.shards=3", "--steps 1")
    draw, total, update = replay("--step", 0, "--op", "linear1.bias")["ops"]
    assert [op["op"] for op in (draw, total, update)] == ["uniform", "sum_shards", "sgd"]
    assert list(read_safetensors(total["file"]))[:3] == [f"linear1.bias.grad.shard{shard}" for shard in range(3)]
    start = read_safetensors(update["file"])["linear1.bias.before"]
    assert np.array_equal(read_safetensors(draw["float64_file"])["linear1.bias"].astype(np.float32), start)


def test_the_text_has_the_figures_of_the_json():
    train("a.db")
    text = samebits("replay", "a.db", "--step", 3, "--op", "linear1").stdout
    table = samebits("replay", "a.db", "--step", 3).stdout
    assert text.startswith("REPRODUCED step 3 of a.db")
    lines, rows = ([line.split() for line in page.splitlines()] for page in (text, table))
    for op in replay("--step", 3, "--op", "linear1", "--force")["ops"]:
        assert op["file"] in text
        for output in op["outputs"]:
            (row,) = (row for row in rows if row[:2] == [op["phase"], output["name"]])
            for result in output["results"]:
                keys = ("differing_from_float64", "differing_from_record", "worst_ulps", "error")
                figures = "{} {} {:.2f} {:.2e}".format(*(result[key] for key in keys)).split()
                (line,) = (line for line in lines if line[:4] == figures)
                assert (line[-1] == "nearest") == (result["nearest"] and len(output["results"]) > 1)
                assert figures[3] in row
    assert "cancel" not in text
    assert "far off in conv1.bias.grad, where terms cancel" in table  # a batch norm follows


def test_no_file_is_written_unasked_or_overwritten_without_force():
    train("a.db", "--steps 1")
    replay("--step", 0)
    assert {path.name for path in Path().iterdir()} == {"a.checkpoints", "a.db", "a.safetensors"}
    mine = Path("a.step0.batch.data.safetensors")
    mine.write_text("mine")
    assert replay("--step", 0, "--op", "batch")["ops"][0]["file"] == "a.step0.batch.data.2.safetensors"
    assert mine.read_text() == "mine"
    replay("--step", 0, "--op", "batch", "--force")
    assert list(read_safetensors(mine)) == ["input", "labels"]


def test_a_run_without_ops_on_record_is_verified_by_its_steps():
    train("a.db", "--detail steps")
    assert not any(op["on_record"] for op in replay("--step", 11, "--op", "conv2")["ops"])
    assert "kept no fingerprints" in samebits("replay", "a.db", "--step", 0).stdout
    line = failure("--step", 11, "--set", "train.schedule.gamma=0.4")
    assert "step 5 differs from the record, first in the weights: train.schedule.gamma is 0.4 here and 0.5 in" in line


def test_the_step_that_made_a_nan_can_be_replayed():
    train("a.db", "train.optimizer.lr=1e30", "--detail steps", status=2)
    run = show("a.db")
    report = replay("--step", run["steps"] - 1, "-o", "out")
    assert report["failure"] == run["failure"]
    assert report["ops"][-1]["phase"] == "reduce"
    spoilt = [op for op in report["ops"] if not np.isfinite(list(read_safetensors(op["file"]).values())[-1]).all()]
    assert all(groups(op)[0][0] == "reference" for op in spoilt if op["float64_file"])
    # Batch norm's squares overflow in float32 alone, and the truth tells.
    (norm,) = (op for op in report["ops"] if (op["where"], op["phase"]) == ("batch_norm1", "forward"))
    assert norm["outputs"][0]["results"][0]["error"] > 0.1


def test_a_vendor_run_is_replayed_with_its_threads_and_refused_with_other_kernels():
    train("a.db", "--mode vendor", "--threads 1")
    report = replay("--step", 7, "--op", "linear1")
    check_against_numpy(report)
    forward = report["ops"][0]
    assert "openblas" in groups(forward)[0]
    assert groups(forward)[1][: len(exact_kernels())] == exact_kernels()
    assert forward["choices"]["openblas"].endswith("1 thread")
    if show("a.db")["environment"]["cpu.architecture"] == "x86_64":
        line = failure("--step", 7, "--op", "linear1", "-o", "out", env={"OPENBLAS_CORETYPE": "Nehalem"})
        assert "step 0 differs from the record, first in the output conv" in line
        assert "openblas.core is Nehalem here" in line


@cuda.needs_vendors
def test_a_run_in_tf32_is_replayed_on_its_gpu_and_refused_elsewhere():
    cuda.on_gpu("a.db", "--mode fast", "train.shards=2")
    for name in ("conv2", "linear1", "conv2.weight"):
        report = replay("--step", 2, "--op", name, env=cuda.RTX)
        check_against_numpy(report)
        assert not any(kernel.startswith("cuda") for kernel in report["unavailable"])
        for op in report["ops"]:
            assert any({"reference", "cuda-exact"} <= set(group) for group in groups(op))
    forward = replay("--step", 2, "--op", "conv2", env=cuda.RTX)["ops"][0]
    record, *others = forward["outputs"][0]["results"]
    assert record["kernels"] == ["cuda-fast"]
    assert forward["choices"]["cuda-fast"].endswith("in TF32")
    assert any("cuda-vendor" in other["kernels"] for other in others)
    assert all(other["error"] < 1e-6 < 1e-5 < record["error"] for other in others)

    first = "step 0 differs from the record, first in the output conv1 of conv1 (conv, forward, shard 0): "
    assert first + "gpu.capability is 7.5 here and 8.6 in the run" in failure("--step", 2, env=cuda.T4)
    assert first + "the device is the CPU here" in failure("--step", 2, "--device", "cpu", env=cuda.RTX)


@cuda.needs("cuda")
def test_a_gpu_without_its_libraries_replays_a_nan_with_the_kernels_that_it_has():
    train("a.db", *cuda.TINY, "train.optimizer.lr=1e30", status=2)
    last = show("a.db")["steps"] - 1
    report = replay("--step", last, "--device", "cuda", env=cuda.machine(cuda.only("cuda")))
    assert report["ops"][-1]["phase"] == "reduce"  # though a GPU goes ahead with the update
    assert all("cuda-exact" in groups(op)[0] for op in report["ops"] if op["outputs"][0]["results"])
    assert "needs cuDNN" in report["unavailable"]["cuda-vendor"]


def test_data_that_moved_is_asked_for_and_other_data_is_named():
    data = random_dataset()
    train("a.db", write_idx("data", data), "data.shuffle=false")
    shutil.move("data", "moved")
    assert "--set data.path=" in refusal("replay", "a.db", "--step", 3)
    assert replay("--step", 3, "--op", "loss", "--set", "data.path=moved")["step"] == 3

    data["train-images-idx3-ubyte"][40, 5, 5] ^= 1
    write_idx("data", data)
    assert replay("--step", 1, "--op", "loss")["step"] == 1  # which ends before that sample
    line = failure("--step", 3, "--op", "loss")
    assert "step 2 differs from the record, first in the batch: data/train-images-idx3-ubyte is not the run's" in line
    assert "--set data.path=" in line


def test_a_change_that_only_an_op_shows_is_found():
    train("a.db", "model.layers.2={relu: {name: first}}", "--steps 2")
    renamed = ["--set", "model.layers.2.relu.name=other", "--set", "model.layers.3.max_pool.input=other"]
    assert "step 1 differs from the record, first in the order of ops" in failure("--step", 1, *renamed)
    line = failure("--step", 1, "--set", "model.layers.8.dropout.p=0.5")
    assert "step 0 differs from the record, first in the output dropout1 of dropout1 (dropout, forward)" in line


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("", "replay needs --step N"),
        ("--step -1", "--step takes a whole number from 0"),
        ("--step 2", "a.db has no step 2; its last is 1"),
        ("--step 1 --set train.steps=1", "there is no step 1"),
        ("--step 1 --op conv3", "--op: no layer or weight is called 'conv3'; did you mean 'conv1'?"),
        ("--step 1 --op conv1 -o a.db/out", "a.db is not a folder"),
        ("--step 1 --set train.stepz=1", "did you mean 'steps'?"),
        ("--step 1 --threads 0", "--threads takes"),
        ("--step 1 --device gpu", "--device takes"),
    ],
)
def test_bad_options_are_refused_before_any_step(arguments, words):
    train("a.db", "--steps 2")
    assert words in refusal("replay", "a.db", *arguments.split())


@pytest.mark.parametrize(
    ("key", "value", "words"),
    [
        ("source", "pytorch", "record --dump"),
        ("source", "logs", "was not made by 'samebits train'"),
        ("mode", "turbo", "a mode that this samebits does not know"),
    ],
)
def test_only_runs_of_the_engine_are_replayed(key, value, words):
    train("a.db", "--steps 1")
    edit("a.db", "UPDATE run SET value = ? WHERE key = ?", value, key)
    assert words in refusal("replay", "a.db", "--step", 0)
