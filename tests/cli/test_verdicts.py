"""Each kind of change gets its step, place and cause; each harmless one gets `identical`."""

import numpy as np
import pytest
from support import SMALL, diff, query, random_dataset, read_safetensors, samebits, show, train, write_idx

LAYERS = "model.layers"
WITH_DROPOUT = SMALL.read_text().replace("    - flatten\n", "    - flatten\n    - dropout: {p: %s, name: extra}\n")


def evidence(finding):
    return {item["key"]: (item["a"], item["b"]) for item in finding["evidence"]}


def places(verdict):
    return [(finding["cause"], finding["step"], finding["phase"]) for finding in verdict["findings"]]


# The change, then the cause, step, phase and place.
CHANGES = [
    ("seed=6", "seed", 0, "setup", "conv1.weight"),
    ("data.shuffle=false", "data-order", 0, "data", "batch"),
    ("data.drop_last=true", "data-order", 6, "data", "batch"),
    ("data.mean=0.1", "data-content", 0, "data", "batch"),
    ("data.augment.0.flip.p=0.9", "data-content", 0, "data", "batch"),
    ("data.samples=90", "data-content", 0, "data", "batch"),
    ("data.channels=3", "data-content", 0, "setup", "conv1.weight"),
    ("train.batch_size=8", "hyperparameter", 0, "data", "batch"),
    ("train.optimizer.lr=0.0500001", "hyperparameter", 0, "optimizer", "conv1.weight"),
    ("train.optimizer.momentum=0.8", "hyperparameter", 0, "optimizer", "conv1.weight"),
    ("train.optimizer.weight_decay=0", "hyperparameter", 0, "optimizer", "conv1.weight"),
    ("train.schedule.step_size=7", "hyperparameter", 5, "optimizer", "conv1.weight"),
    ("train.clip_norm=0.01", "hyperparameter", 0, "optimizer", "conv1.weight"),
    (f"{LAYERS}.8.dropout.p=0.5", "hyperparameter", 0, "forward", "dropout1"),
    (f"{LAYERS}.1.batch_norm.eps=0.001", "hyperparameter", 0, "forward", "batch_norm1"),
    (f"{LAYERS}.1.batch_norm.momentum=0.01", "hyperparameter", 0, "forward", "batch_norm1"),
    (f"{LAYERS}.4.conv.channels=32", "program", 0, "setup", "conv2.weight"),
    (f"{LAYERS}.4.conv.bias=false", "program", 0, "setup", "conv2.bias"),
    ("train.shards=2", "distribution", 0, "forward", "batch"),
]


@pytest.mark.parametrize(("change", "cause", "step", "phase", "where"), CHANGES)
def test_one_change_is_one_finding(change, cause, step, phase, where):
    train("a.db")
    train("b.db", change)
    verdict = diff("diverged")
    assert places(verdict) == [(cause, step, phase)]
    (finding,) = verdict["findings"]
    assert (finding["where"], finding["confidence"]) == (where, "high")
    assert change.split("=")[0] in evidence(finding)
    assert finding["advice"]


@pytest.mark.parametrize(("change", "cause", "step", "phase", "where"), CHANGES)
def test_the_order_of_the_files_and_the_detail_do_not_change_the_answer(change, cause, step, phase, where):
    train("a.db", change, "--detail steps")
    train("b.db")
    assert places(diff("diverged")) == [(cause, step, phase)]


@pytest.mark.parametrize(
    "change",
    [
        "--threads 7",
        "--isa scalar",
        "--detail steps",
        "--detail ops:3:5",
        "data.workers=0",
        "train.eval_every=5",
        "train.clip_norm=1000",
        f"{LAYERS}.1.batch_norm.name=renamed",
        "data.test_samples=20",
    ],
)
def test_what_changes_no_bit_is_identical(change):
    train("a.db")
    train("b.db", change)
    verdict = diff("identical")
    assert verdict["steps_compared"] == 12
    assert verdict["differences"]
    assert [note.split(",")[0] for note in verdict["notes"]] == ["the runs' data is not the same"] * (
        "samples" in change
    )
    assert show("a.db")["run_digest"] == show("b.db")["run_digest"]


def test_metrics_on_other_test_data_are_not_compared_and_that_is_said():
    train("a.db")
    train("b.db", "data.test_samples=20")
    assert any("different test data" in line for line in diff("identical")["coverage"])


def test_an_extra_layer_is_named(tmp_path):
    (tmp_path / "more.yaml").write_text(WITH_DROPOUT % 0.1)
    train("a.db")
    train("b.db", config="more.yaml")
    (finding,) = diff("diverged")["findings"]
    assert (finding["cause"], finding["where"], finding["op"]) == ("program", "extra", "dropout")
    assert evidence(finding) == {f"{LAYERS}.8.dropout": (None, "extra")}


def test_an_extra_layer_that_does_nothing_is_never_blamed(tmp_path):
    (tmp_path / "more.yaml").write_text(WITH_DROPOUT % 0)
    train("a.db")
    train("b.db", config="more.yaml")
    diff("identical")
    train("b.db", "--force", "train.optimizer.lr=0.1", config="more.yaml")
    assert places(diff("diverged")) == [("hyperparameter", 0, "optimizer")]


@pytest.mark.parametrize("changes", [[f"{LAYERS}.3={{avg_pool: 2}}"], [f"{LAYERS}.1=relu", f"{LAYERS}.2=batch_norm"]])
def test_a_replaced_or_moved_layer_is_another_program(changes):
    train("a.db")
    train("b.db", *changes)
    assert places(diff("diverged")) == [("program", 0, "forward")]


CONV = "{conv: {channels: 4, kernel: 3, padding: 1}}"


def layers(*middle):
    return f"{LAYERS}=[{CONV}, {', '.join(middle)}, flatten, {{dropout: 0.5}}, {{linear: 10}}]"


@pytest.mark.parametrize(("inserted", "where"), [("{dropout: 0.1}", "dropout1"), ("batch_norm", "batch_norm1")])
def test_an_unnamed_layer_that_renumbers_others_is_still_one_difference(inserted, where):
    train("a.db", layers("relu", CONV, "batch_norm"))
    train("b.db", layers(inserted, "relu", CONV, "batch_norm"))
    (finding,) = diff("diverged")["findings"]
    assert (finding["cause"], finding["where"], finding["step"]) == ("program", where, 0)
    assert [key for key in evidence(finding) if not key.endswith(".name")] == [f"{LAYERS}.1.{where[:-1]}"]


def test_a_renamed_layer_draws_from_another_stream():
    train("a.db")
    train("b.db", f"{LAYERS}.8.dropout.name=other")
    (finding,) = diff("diverged")["findings"]
    assert (finding["cause"], evidence(finding)) == ("seed", {f"{LAYERS}.8.dropout.name": ("dropout1", "other")})


def branch(name):
    return f"{{conv: {{channels: 4, kernel: 1, name: {name}, input: conv1}}}}, {{batch_norm: {{name: {name}b}}}}"


@pytest.mark.parametrize("detail", ["auto", "steps"])
@pytest.mark.parametrize(
    ("a", "b"),
    [
        (layers("{relu: {name: p}}"), layers("{flatten: {name: p}}")),
        (layers(branch("u"), branch("v"), "{add: ub}"), layers(branch("v"), branch("u"), "{add: vb}")),
        (layers("relu", "batch_norm", "{add: relu1}"), layers("relu", "batch_norm", "{add: conv1}")),
    ],
    ids=["same name", "branches in another order", "rewired"],
)
def test_a_model_with_the_same_names_may_still_be_another_program(a, b, detail):
    train("a.db", a, f"--detail {detail}")
    train("b.db", b, f"--detail {detail}")
    assert [finding["cause"] for finding in diff("diverged")["findings"]] == ["program"]


@pytest.mark.parametrize(
    ("common", "harmless", "real"),
    [
        ("train.schedule=cosine", ["train.schedule.warmup_factor=0.5"], "train.steps=20"),
        ("train.optimizer=adam", ["train.optimizer={type: adamw, weight_decay: 0}"], "train.optimizer.lr=0.01"),
        ("train.optimizer=sgd", ["train.optimizer.dampening=0.5"], "train.optimizer.lr=0.01"),
        ("seed=5", ["data.test_samples=31"], "data.mean=0.1"),
        ("data.augment=[]", ["data.augment=[{crop: 0}]"], "data.mean=0.1"),
        ("seed=5", [f"{LAYERS}.2={{max_pool: 2}}", f"{LAYERS}.3=relu"], "train.optimizer.lr=0.01"),
    ],
)
def test_a_setting_without_effect_is_not_cited_beside_a_real_one(common, harmless, real):
    train("a.db", common)
    train("b.db", common, *harmless, real)
    (finding,) = diff("diverged")["findings"]
    assert evidence(finding).keys() - {"lr"} == {real.split("=")[0]}


def test_a_schedule_is_cited_from_when_it_acts():
    train("a.db")
    train("b.db", "train.optimizer.lr=0.01", "train.schedule.gamma=0.1")
    first, second = diff("diverged")["findings"]
    assert "train.schedule.gamma" not in evidence(first)
    assert (second["step"], evidence(second)["train.schedule.gamma"]) == (5, ("0.5", "0.1"))


def test_another_optimizer_is_another_program():
    train("a.db")
    train("b.db", "train.optimizer=adam")
    (finding,) = diff("diverged")["findings"]
    assert (finding["cause"], finding["phase"]) == ("program", "optimizer")
    assert evidence(finding)["train.optimizer.type"] == ("sgd", "adam")


@pytest.mark.parametrize("detail", ["auto", "steps"])
@pytest.mark.parametrize("momentum", [0, 0.5])
def test_plain_momentum_first_acts_in_the_second_step(momentum, detail):
    train("a.db", "train.optimizer={momentum: 0.9}", f"--detail {detail}")
    train("b.db", f"train.optimizer={{momentum: {momentum}}}")
    assert places(diff("diverged")) == [("hyperparameter", 1, "optimizer")]


def test_a_cosine_over_another_length_cites_the_length():
    train("a.db", "train.schedule=cosine")
    train("b.db", "train.schedule=cosine", "train.steps=20")
    (finding,) = diff("diverged")["findings"]
    assert (finding["step"], evidence(finding)["train.steps"]) == (1, ("12", "20"))


@pytest.mark.parametrize("detail", ["auto", "steps"])
def test_independent_causes_are_listed_earliest_first(detail):
    train("a.db", f"--detail {detail}")
    train("b.db", "train.schedule.gamma=0.1", "data.drop_last=true", "seed=6", f"{LAYERS}.8.dropout=0.5")
    assert places(diff("diverged")) == [
        ("seed", 0, "setup"),
        ("hyperparameter", 0, "forward"),
        ("hyperparameter", 5, "optimizer"),
        ("data-order", 6, "data"),
    ]


def test_one_changed_pixel_is_found_in_the_step_that_holds_its_sample():
    arrays = random_dataset()
    train("a.db", write_idx("one", arrays))
    step, samples = query("a.db", "SELECT step, samples FROM step_records WHERE step = 4")[0]
    arrays["train-images-idx3-ubyte"][np.frombuffer(samples, "<i4")[3], 5, 5] ^= 1
    train("b.db", write_idx("two", arrays))
    verdict = diff("diverged")
    assert places(verdict) == [("data-content", step, "data")]
    assert list(evidence(verdict["findings"][0])) == ["train_images.sha256"]
    assert 1e-4 < verdict["findings"][0]["size"] < 2e-4  # 1/255, in a batch whose norm is about 28


def test_files_with_the_same_samples_in_another_order_are_data_order():
    arrays = random_dataset()
    train("a.db", write_idx("one", arrays))
    train("b.db", write_idx("two", {name: x[::-1] if "train" in name else x for name, x in arrays.items()}))
    assert places(diff("diverged")) == [("data-order", 0, "data")]


def test_openblas_parts_by_rounding_and_a_real_cause_is_found_behind_it():
    products = ["conv1", "conv2", "linear1"]
    dumps = [f"--dump 0:{name}" for name in products]
    train("a.db", *dumps)
    train("b.db", "--mode vendor", *dumps, "train.schedule.gamma=0.1", "train.clip_norm=1000")
    verdict = diff("diverged")
    assert places(verdict) == [("kernel", 0, "forward"), ("hyperparameter", 5, "optimizer")]
    finding = verdict["findings"][0]
    assert "OpenBLAS" in evidence(finding)["kernel"][1]

    def distance(name):
        a, b = (read_safetensors(f"{run}.step0.{name}.forward.safetensors")[name].astype(float) for run in "ab")
        return np.linalg.norm(a - b) / np.linalg.norm(a)

    assert finding["where"] == next(filter(distance, products))
    assert 0.2 < finding["size"] / distance(finding["where"]) < 2.5
    assert {"openblas.version", "openblas.core", "openblas.threads"} <= show("b.db")["environment"].keys()


def test_openblas_repeats_on_one_machine_and_parts_between_core_types():
    train("a.db", "--mode vendor")
    train("b.db", "--mode vendor")
    diff("identical")
    train("b.db", "--mode vendor", "--force", env={"OPENBLAS_CORETYPE": "Nehalem"})
    cores = tuple(show(run)["environment"]["openblas.core"] for run in ("a.db", "b.db"))
    if cores[0] == cores[1]:
        pytest.skip("this OpenBLAS has no second core type")
    (finding,) = diff("diverged")["findings"]
    assert (finding["cause"], evidence(finding)["openblas.core"]) == ("kernel", cores)


def test_the_command_for_missing_detail_captures_it():
    change = "train.schedule.step_size=7"
    train("a.db", "--detail steps")
    train("b.db", "--detail steps", change)
    (finding,) = diff("diverged")["findings"]
    assert (finding["op"], finding["size"]) == (None, None)
    assert finding["capture"] in " ".join(samebits("diff", "a.db", "b.db", status=1).stdout.split())
    flags = finding["capture"].split("CONFIG ")[1]
    train("a.db", "--force", flags)
    train("b.db", "--force", flags, change)
    (finding,) = diff("diverged")["findings"]
    assert (finding["step"], finding["op"]) == (5, "sgd")
    assert finding["size"] > 0


@pytest.mark.parametrize("shorter", ["--steps 5", "train.steps=5"])
def test_a_shorter_run_is_incomplete_but_identical_over_a_range_that_both_have(shorter):
    train("a.db")
    train("b.db", shorter)
    assert diff("incomplete")["steps_compared"] == 5
    assert diff("identical", "--steps", "0:5")["steps_compared"] == 5
    assert diff("identical", "--steps", "2:4")["steps_compared"] == 2
    for beyond in ("0:6", "2:", "5:9"):
        diff("incomplete", "--steps", beyond)


def test_runs_told_to_stop_at_the_same_step_are_identical():
    train("a.db", "--steps 5")
    train("b.db", "--steps 5")
    diff("identical")
    diff("incomplete", "--steps", "5:9")


def test_a_range_behind_the_parting_names_the_real_root():
    train("a.db")
    train("b.db", "train.schedule.step_size=7")
    diff("identical", "--steps", ":5")
    assert places(diff("diverged", "--steps", "8:10")) == [("hyperparameter", 5, "optimizer")]


def test_runs_that_failed_alike_are_not_identical():
    train("a.db", "train.optimizer.lr=1e20", status=2)
    train("b.db", "train.optimizer.lr=1e20", status=2)
    assert "not finite" in diff("incomplete")["coverage"][0]


def test_the_verdict_fits_one_screen():
    train("a.db")
    train(
        "b.db", "seed=1", "data={format: shapes, size: 16}", "train.optimizer=adam", "train.shards=2", "--mode vendor"
    )
    lines = samebits("diff", "a.db", "b.db", status=1).stdout.splitlines()
    assert len(lines) <= 24
    assert max(map(len, lines)) <= 110
