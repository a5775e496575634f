"""The validation split, and stopping early on it."""

import json
from pathlib import Path

import numpy as np
import pytest
from support import SMALL, as_flags, diff, query, read_safetensors, refusal, samebits, show, train

HELD = ["model.layers.4.conv.channels=8", "data.validation=0.2", "train.steps=400", "train.eval_every=0"]


def rule(**settings):
    return "train.early_stopping=" + json.dumps({"every": 3, "patience": 3, **settings})


def series(path, name):
    return query(path, "SELECT step + 1, value FROM metrics WHERE name = ? ORDER BY step", name)


def samples(path):
    blobs = query(path, "SELECT samples FROM step_records WHERE epoch = 0")
    return [int(number) for (blob,) in blobs for number in np.frombuffer(blob, "<i4")]


def test_the_hold_out_goes_by_the_seed_and_is_never_trained_on():
    train("a.db", *HELD, "--steps 10")
    train("b.db", *HELD, "--steps 10", "data.shuffle=false")
    train("c.db", *HELD, "--steps 10", "seed=6")
    kept = samples("b.db")
    assert len(set(kept)) == 80 < max(kept)
    assert sorted(samples("a.db")) == kept != sorted(samples("c.db"))
    later = query("a.db", "SELECT samples FROM step_records WHERE epoch = 1")
    assert sorted(np.frombuffer(b"".join(blob for (blob,) in later), "<i4")) == kept

    train("b.db", *HELD, "--steps 10", "data.validation=0.3", "--force")
    (finding,) = diff("diverged")["findings"]
    assert (finding["cause"], finding["evidence"][0]["key"]) == ("data-order", "data.validation")


def test_the_validation_loss_is_that_of_the_held_out_samples():
    still = ["model.layers=[flatten, {linear: 10}]", "train.optimizer={lr: 0}", "data.augment=null", "train.steps=1"]
    train("a.db", *still, "train.batch_size=100")
    train("b.db", *still, "train.batch_size=100", "data.validation=0.2")
    whole, parts = show("a.db")["metrics"], show("b.db")["metrics"]
    assert 0.8 * parts["loss"] + 0.2 * parts["validation_loss"] == pytest.approx(whole["loss"], rel=1e-6)
    assert parts["loss"] != pytest.approx(whole["loss"], rel=1e-4)


@pytest.mark.parametrize(("metric", "sign", "gain"), [("loss", -1, 0), ("loss", -1, 0.02), ("accuracy", 1, 0)])
def test_it_stops_when_the_patience_runs_out_and_keeps_the_best_weights(metric, sign, gain):
    printed = train("a.db", *HELD, rule(metric=metric, min_gain=gain)).stdout
    best, waited = None, []
    for steps, value in series("a.db", f"validation_{metric}"):
        if not best or sign * (value - best[1]) > gain:
            best = steps, value
        waited.append((steps - best[0]) // 3)
    assert waited.index(3) == len(waited) - 1
    run = show("a.db")
    assert (run["status"], run["stopped_early"]) == ("complete", True)
    assert (run["best_steps"], run["steps"]) == (best[0], best[0] + 9)

    train("b.db", *HELD, f"--steps {best[0]}")
    assert Path("a.safetensors").read_bytes() == Path("b.safetensors").read_bytes()
    assert run["metrics"]["best_test_loss"] == show("b.db")["metrics"]["test_loss"]
    assert f"accuracy    {run['metrics']['best_accuracy']:.4f}" in printed
    state = read_safetensors(max(Path("a.checkpoints").iterdir()))
    assert np.array_equal(state["best/conv1.weight"], read_safetensors("a.safetensors")["conv1.weight"])
    assert not np.array_equal(state["best/conv1.weight"], state["conv1.weight"])


def test_a_run_that_stopped_early_is_complete_whatever_its_placement_and_stretches():
    printed = train("a.db", *HELD, rule()).stdout
    train("b.db", *HELD, rule(), "train.eval_every=1", "--threads 3")
    assert diff("identical")["coverage"] == []
    samebits("check", "a.db")
    assert train("a.db", *HELD, rule(), "--resume", "train.steps=500").stdout == printed

    end = show("a.db")["steps"]
    train("b.db", *HELD, rule(), "--force", "train.steps=1")
    for steps in (end - 10, end - 9, end - 4, end, 400):
        train("b.db", *HELD, rule(), "--resume", f"train.steps={steps}")
    diff("identical")
    assert query("a.db", "SELECT * FROM metrics") == query("b.db", "SELECT * FROM metrics")
    assert show("b.db")["stopped_early"]


def test_another_rule_is_the_cause_when_it_changes_the_outcome():
    def cited():
        (finding,) = diff("diverged")["findings"]
        assert (finding["cause"], finding["where"]) == ("hyperparameter", "validation")
        return [item["key"] for item in finding["evidence"]]

    train("a.db", *HELD, rule())
    end = show("a.db")["steps"]
    train("b.db", *HELD, rule(patience=4))
    assert cited() == ["train.early_stopping.patience"]
    diff("identical", "--steps", f"0:{end - 1}")
    samebits("check", "a.db", "--set", "train.early_stopping.patience=4", status=1)
    train("a.db", *HELD, rule(), f"--steps {end - 1}", "--force")
    train("b.db", *HELD, f"--steps {end - 1}", "--force")
    assert "train.early_stopping.patience" in cited()
    train("b.db", *HELD, rule(patience=4), f"--steps {end - 1}", "--force")
    diff("identical")


def test_validation_is_once_an_epoch_unless_told():
    train("a.db", *HELD, "train.early_stopping.patience=9", "--steps 12")
    assert [steps for steps, _ in series("a.db", "validation_loss")] == [5, 10, 12]


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ([rule()], "as with data.validation: 0.1"),
        ([*HELD, rule(metric="los")], "did you mean 'loss'"),
        ([*HELD, "train.early_stopping={}"], "patience: this key is required"),
        (["data.validation=0.001"], "none of the 100 samples to validate on"),
        (["data.validation=0.999"], "none of the 100 samples to train on"),
    ],
)
def test_a_rule_that_cannot_work_is_refused(changes, words):
    assert words in refusal("train", SMALL, *as_flags(changes))
