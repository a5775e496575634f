"""`samebits.diff` of three or more runs."""

import pytest
import samebits
import torch
from harness import op_level
from prelude import batches, descend, loss_on, mlp, seed_everything, sgd


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def record(path, *, seed=0, rates=(0.1,) * 6, first=0, loss=loss_on, tested=None, **layers):
    """Saves the weights before each step, and with `first` goes on from those that "a" saved."""
    seed_everything(seed)
    data = batches(6)
    with samebits.record(path):
        samebits.log_config({"output_dir": f"runs/{path}", "last_rate": rates[-1]})
        model = mlp(drop=None, **layers)
        if first:
            model.load_state_dict(torch.load(f"a.{first}.pt"))
        optimizer = sgd(model)
        for step in range(first, 6):
            torch.save(model.state_dict(), f"{path}.{step}.pt")
            optimizer.param_groups[0]["lr"] = rates[step]
            descend(optimizer, loss(model, data[step]))
            if tested is not None and step == 2:
                with torch.no_grad():
                    (model(data[0][0]).sum() * tested).item()
    return path


def tree(verdict):
    return [(split["step"], split["cause"], split["groups"]) for split in verdict.json["splits"]]


def test_the_output_folder_is_no_cause():
    a, b, rate = record("a"), record("b"), record("rate", rates=(0.1,) * 4 + (0.2,) * 2)
    assert samebits.diff(a, b, rate, steps=":4").identical
    verdict = samebits.diff(a, rate, b)
    assert tree(verdict) == [(4, "hyperparameter", [[a, b], [rate]])]
    assert verdict.json["odd_one_out"] == rate
    assert [(item["key"], item["relevance"]) for item in verdict.json["splits"][0]["settings"]] == [
        ("last_rate", "cited")
    ]
    (split,) = samebits.diff(a, record("seed1", seed=1), record("seed2", seed=2)).json["splits"]
    assert {item["key"]: item["relevance"] for item in split["settings"]}["output_dir"] == "harmless"


@op_level
def test_splits_within_a_step_are_in_the_order_of_their_ops():
    def logging_loss(model, batch):
        for _ in range(50):
            batch[0].mean()
        return loss_on(model, batch)

    a, relu = record("a"), record("relu", act=torch.nn.ReLU(), loss=logging_loss)
    scaled = record("scaled", loss=lambda model, batch: 2 * loss_on(model, batch))
    assert [groups for _, _, groups in tree(samebits.diff(a, scaled, relu))] == [[[a, scaled], [relu]], [[a], [scaled]]]


@op_level
def test_a_result_parts_only_the_runs_that_have_it():
    a, twice, untested = record("a", tested=1.0), record("twice", tested=2.0), record("untested")
    verdict = samebits.diff(untested, a, twice).json
    assert (verdict["splits"][0]["step"], verdict["splits"][0]["phase"]) == (2, "evaluation")
    assert (verdict["groups"], verdict["undecided"]) == ([[a], [twice]], [untested])


def test_a_resumed_run_goes_with_the_one_that_it_came_from():
    a, rate = record("a"), record("rate", rates=(0.1,) + (0.2,) * 5)
    resumed = record("resumed", first=3)
    assert tree(samebits.diff(resumed, rate, a)) == [(1, "hyperparameter", [[resumed, a], [rate]])]
