"""`diff` of three or more runs."""

import itertools
import json
import shutil
import subprocess
import xml.etree.ElementTree as ET
from pathlib import Path

import logs
import pytest
from checksum import edit
from support import SAMEBITS, query, refusal, samebits, train

RUNS = {
    "a": [],
    "b": ["--threads 1"],
    "c": ["train.eval_every=4"],
    "coarse": ["--detail steps"],
    "short": ["--steps 3"],
    "seed6": ["seed=6"],
    "seed6b": ["seed=6", "--threads 1"],
    "seed7": ["seed=7"],
    "vendor": ["--mode vendor"],
    "shards": ["train.shards=2"],
    "padding": ["model.layers.0.conv.padding=2"],
    "extra": ["model.layers.5={batch_norm: {}}"],
    "dropout": ["model.layers.8.dropout=0.5"],
    "rate": ["train.optimizer.lr=0.01"],
    "late": ["train.schedule.step_size=7"],
    "late4": ["train.schedule.step_size=7", "train.eval_every=4"],
    "later": ["train.schedule.step_size=9"],
    "both": ["model.layers.8.dropout=0.5", "train.schedule.step_size=7", "data.workers=0"],
}


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    for name, changes in RUNS.items():
        # Some OpenBLAS kernels add a short sum in our order; this makes conv2's long enough to differ on all.
        train(folder / name, "--threads 2", "model.layers.0.conv.channels=64", *changes)
    return folder


@pytest.fixture(autouse=True)
def _runs(library, _in_empty_folder):
    for name in RUNS:
        shutil.copy(library / name, name)


def group(expected, names, *flags):
    status = ["identical", "diverged", "incomplete"].index(expected)
    verdict = json.loads(samebits("diff", *names.split(), "--json", *flags, status=status).stdout)
    assert verdict["verdict"] == expected
    assert bool(verdict["findings"]) == bool(verdict["splits"]) == (expected == "diverged")
    assert sorted(sum(verdict["groups"], verdict["undecided"])) == sorted(names.split())
    steps = [finding["step"] for finding in verdict["findings"]]
    assert steps == sorted(steps)
    return verdict


def text(names, status=1):
    return samebits("diff", *names.split(), status=status).stdout


def tree(verdict):
    return [
        (split["step"], split["cause"], [" ".join(each) for each in split["groups"]]) for split in verdict["splits"]
    ]


def settings(split):
    return {item["key"]: (item["relevance"], *item["values"]) for item in split["settings"]}


def spoil_metric(path, step):
    edit(path, "UPDATE metrics SET value = 0.0, bits = 0 WHERE step = ? AND name = 'test_loss'", step)


def test_runs_that_differ_only_in_placement_are_identical():
    verdict = group("identical", "a b c coarse")
    assert (verdict["steps_compared"], verdict["groups"]) == (12, [["a", "b", "c", "coarse"]])
    assert verdict["odd_one_out"] is None
    (threads,) = (item for item in verdict["differences"] if item["key"] == "threads")
    assert (threads["values"], threads["a"], threads["b"]) == (["2", "1", "2", "2"], "2", "1")
    assert text("a b c", 0).startswith("IDENTICAL over 12 steps, in all 3 runs\n")


@pytest.mark.parametrize("names", ["vendor a b", "a vendor b", "a b vendor"])
def test_the_odd_one_out_is_named_wherever_it_stands(names):
    verdict = group("diverged", names)
    assert verdict["odd_one_out"] == "vendor"
    assert tree(verdict) == [(0, "kernel", ["a b", "vendor"])]
    assert verdict["findings"][0]["runs"][1] == "vendor"
    assert text(names).startswith("DIVERGED at step 0: vendor is the odd one out of 3 runs\n")


@pytest.mark.parametrize("names", ["a b seed6 seed6b", "a seed6 seed7", "a late seed6", "a b late seed6", "a a seed6"])
def test_there_is_no_odd_one_out_unless_the_others_stay_together(names):
    assert group("diverged", names)["odd_one_out"] is None
    assert "odd one" not in text(names)


def test_groups_split_again():
    verdict = group("diverged", "seed6 later a late seed6b b")
    assert tree(verdict) == [
        (0, "seed", ["later a late b", "seed6 seed6b"]),
        (5, "hyperparameter", ["later late", "a b"]),
        (7, "hyperparameter", ["later", "late"]),
    ]
    assert verdict["groups"] == [["later"], ["late"], ["a", "b"], ["seed6", "seed6b"]]


@pytest.mark.parametrize("order", [1, -1])
def test_splits_within_a_step_are_in_the_order_of_their_ops(order):
    verdict = group("diverged", " ".join(["a", "rate", "dropout", "vendor", "shards", "seed6"][::order]))
    assert [(split["step"], split["cause"]) for split in verdict["splits"]] == [
        (0, cause) for cause in ("seed", "distribution", "kernel", "hyperparameter", "hyperparameter")
    ]
    assert [split["groups"][1] for split in verdict["splits"][:4]] == [["seed6"], ["shards"], ["vendor"], ["dropout"]]


def test_the_cut_into_shards_comes_before_the_first_op():
    verdict = group("diverged", "a padding shards")
    assert [(split["where"], split["groups"][1]) for split in verdict["splits"]] == [
        ("batch", ["shards"]),
        ("conv1", ["padding"]),
    ]


def test_an_op_that_one_run_has_takes_its_place_in_the_order():
    verdict = group("diverged", "a dropout extra")
    assert [split["groups"] for split in verdict["splits"]] == [[["a", "dropout"], ["extra"]], [["a"], ["dropout"]]]


def test_a_run_without_ops_goes_with_its_twin():
    verdict = group("diverged", "vendor coarse dropout a rate")
    assert ["coarse", "a"] in verdict["groups"]
    assert [split["groups"][1] for split in verdict["splits"]] == [["vendor"], ["dropout"], ["rate"]]
    assert not any(split["undecided"] for split in verdict["splits"])


def test_settings_separate_only_if_each_group_shares_them():
    (split,) = group("diverged", "a b seed6 seed6b")["splits"]
    assert settings(split) == {"seed": ("cited", "5", "6")}
    (split,) = group("diverged", "a seed6 seed7")["splits"]
    assert settings(split) == {"seed": ("cited", "5", "6", "7")}


def test_cited_settings_come_first_and_harmless_ones_last():
    (split,) = group("diverged", "a c both")["splits"]
    assert list(settings(split).items()) == [
        ("model.layers.8.dropout.p", ("cited", "0.25", "0.5")),
        ("train.schedule.step_size", ("cited-later", "5", "7")),
        ("data.workers", ("harmless", "1", "0")),
    ]
    assert "  Harmless data.workers (1 | 0)\n" in text("a c both")


def test_the_kernel_at_the_split_is_cited_and_the_others_are_not():
    (split,) = group("diverged", "a b vendor")["splits"]
    kernels = {item["key"]: item["relevance"] for item in split["settings"] if item["section"] == "kernels"}
    assert len(kernels) > 1
    assert [key for key in kernels if kernels[key] == "cited"] == [f"{split['phase']} kernel of {split['where']}"]


@pytest.mark.parametrize("names", ["short a b late", "a late b short"])
def test_a_run_that_stopped_early_takes_no_side(names):
    verdict = group("diverged", names)
    assert tree(verdict) == [(5, "hyperparameter", ["a b", "late"])]
    assert verdict["undecided"] == verdict["splits"][0]["undecided"] == ["short"]
    assert verdict["steps_compared"] == 3
    assert group("diverged", "a short late")["odd_one_out"] is None


@pytest.mark.parametrize("names", ["short b both", "b short both"])
def test_a_run_that_stopped_early_does_not_speak_for_its_group(names):
    findings = group("diverged", names)["findings"]
    assert [(finding["step"], finding["runs"]) for finding in findings] == [(0, ["b", "both"]), (5, ["b", "both"])]


def test_a_run_that_stopped_early_is_incomplete_unless_the_range_is_shorter():
    assert any("short ends after 3 steps" in line for line in group("incomplete", "a b short")["coverage"])
    assert text("a b short", 2).startswith("INCOMPLETE")
    assert group("identical", "a late short", "--steps", "1:3")["steps_compared"] == 2
    group("incomplete", "a b short", "--steps", "1:4")


@pytest.mark.parametrize("names", ["c a b", "a c b", "a b c"])
def test_a_metric_that_one_run_lacks_still_parts_the_others(names):
    spoil_metric("b", 5)
    verdict = group("diverged", names)
    assert (verdict["splits"][0]["step"], verdict["splits"][0]["phase"]) == (5, "evaluation")
    assert (verdict["groups"], verdict["undecided"]) == ([["a"], ["b"]], ["c"])


def test_an_undecided_run_that_parts_later_joins_the_group_it_agrees_with():
    edit("late", "DELETE FROM metrics")
    spoil_metric("late4", 3)
    verdict = group("diverged", "c late4 late")
    assert [(split["step"], split["undecided"]) for split in verdict["splits"]] == [(3, ["late"])]
    assert verdict["groups"] == [["c"], ["late4", "late"]]


def test_other_final_weights_are_found_in_any_pair():
    edit("c", "UPDATE run SET value = 'other' WHERE key = 'weights_sha256'")
    assert group("diverged", "a b c")["odd_one_out"] == "c"


@pytest.mark.parametrize("steps", [":", ":5", "2:6", "6:"])
def test_the_groups_agree_with_the_verdicts_on_all_pairs(steps):
    spoil_metric("c", 3)
    names = ["a", "c", "short", "late", "late4", "later", "coarse"]
    results = {
        pair: subprocess.run([SAMEBITS, "diff", *pair, "--steps", steps], capture_output=True).returncode
        for pair in itertools.combinations(names, 2)
    }
    verdict = group("diverged", " ".join(names), "--steps", steps)
    for pair, status in results.items():
        assert status != 1 or not any(set(pair) <= set(each) for each in verdict["groups"])
        assert status != 1 or not set(pair) <= set(verdict["undecided"])


def test_a_majority_in_exact_mode_shows_which_run_is_at_fault():
    spoil_metric("b", 11)
    (finding,) = group("diverged", "a b c")["findings"]
    assert finding["cause"] == "hardware"
    assert finding["reason"] == "b departs from exact mode, in which 2 other runs agree"


def make_twins_of_vendor(count):
    """Copies of a vendor run, and a run that has the same settings on record and other bits."""
    for twin in range(count):
        shutil.copy("vendor", f"twin{twin}")
    for table in ("kernels", "environment"):
        rows = query("vendor", f"SELECT * FROM {table}")
        edit("a", f"DELETE FROM {table}")
        for row in rows:
            edit("a", f"INSERT INTO {table} VALUES ({', '.join('?' * len(row))})", *row)
    edit("a", "UPDATE run SET value = 'vendor' WHERE key = 'mode'")


def test_a_run_that_departs_from_its_twins_is_hardware():
    make_twins_of_vendor(2)
    for names, cause, confidence in [
        ("vendor vendor a", "race", "medium"),
        ("vendor twin0 a", "hardware", "low"),
        ("vendor a twin0 twin1", "hardware", "medium"),
    ]:
        (finding,) = group("diverged", names)["findings"]
        assert (finding["cause"], finding["confidence"]) == (cause, confidence)


def test_a_majority_does_not_make_a_racy_kernel_hardware():
    edit("vendor", "UPDATE kernels SET settings = settings || ' nondeterministic' WHERE problem != ''")
    make_twins_of_vendor(1)
    assert group("diverged", "vendor twin0 a")["findings"][0]["cause"] == "race"


def test_many_runs_fit_a_screen():
    lines = text(" ".join(RUNS)).splitlines()
    assert len(lines) <= 40
    assert lines[0] == f"DIVERGED at step 0: the {len(RUNS)} runs fall into 12 groups"


def test_junit_fails_with_the_first_cause():
    samebits("diff", "a", "late", "seed6", "--junit", "out.xml", status=1)
    assert ET.parse("out.xml").find(".//failure").get("type") == "seed"


def test_the_first_bad_file_is_named():
    Path("empty").touch()
    assert "empty is not a run file" in refusal("diff", "a", "b", "empty", "missing")


def import_losses(name, losses, rate=0.1):
    history = [{"step": 10 * (i + 1), "loss": loss, "learning_rate": rate} for i, loss in enumerate(losses) if loss]
    folder = Path(f"{name}.logs")
    folder.mkdir()
    (folder / "trainer_state.json").write_text(json.dumps({"global_step": 30, "max_steps": 30, "log_history": history}))
    samebits("import", folder, "-o", name)


def test_logs_are_grouped_and_never_identical():
    for name in ("x", "y", "z"):
        import_losses(name, [2.5001, 2.2501, 2.1251])
    import_losses("other", [2.5001, 2.3751, 2.3001])
    assert group("incomplete", "x y z")["steps_compared"] == 3
    verdict = group("diverged", "x other y")
    assert (verdict["odd_one_out"], verdict["splits"][0]["step"]) == ("other", 19)
    assert "no run's files give a seed" in verdict["coverage"]
    assert "cannot be compared" in refusal("diff", "x", "y", "a")


def test_a_log_that_says_nothing_of_its_machine_does_not_hide_how_the_others_differ():
    for name, loss, card in (("x", 1.5, None), ("y", 2.5, "K80"), ("z", 3.5, "T4")):
        logs.ultralytics(f"{name}.logs", [loss])
        if card:
            logs.write(f"{name}.logs/smi.txt", logs.nvidia_smi(card))
        logs.imported(f"{name}.logs", to=name)
    verdict = group("diverged", "x y z")
    assert settings(verdict["splits"][0])["gpu"][1:] == (None, "K80", "T4")
    assert "gpu" in [item["key"] for item in verdict["differences"]]


def test_logs_with_no_value_in_common_are_no_majority():
    import_losses("x", [2.5001, None, None])
    import_losses("y", [None, 2.2501, None])
    import_losses("other", [2.6001, 2.3751, 2.3001])
    assert group("diverged", "x y other")["odd_one_out"] is None
