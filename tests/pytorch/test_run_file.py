"""What a file says of one run, and what `diff` can do with less than two whole ones."""

import argparse
import json
import random
import sqlite3
from contextlib import closing

import numpy as np
import pytest
import samebits
import torch
from harness import ROOT, op_level
from harness import samebits as command
from prelude import Samples, batches, descend, loader, loss_on, mlp, seed_everything, sgd, train, training
from torch import nn


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def record(path, program, seed=0, **options):
    with samebits.record(path, **options):
        if seed is not None:
            seed_everything(seed)
        program()
    return json.loads(command("show", path, "--json").stdout)


def rows(path, query):
    with closing(sqlite3.connect(path)) as file:
        return file.execute(query).fetchall()


def causes(verdict):
    return [(finding["cause"], finding["step"]) for finding in verdict.findings]


@op_level
def test_an_op_has_its_module_line_arguments_and_the_outputs_that_it_read():
    record("a.db", lambda: train(mlp()))
    columns = "phase, op, source, arguments, inputs, name"
    forward, backward = rows("a.db", f"SELECT {columns} FROM tensors WHERE step = 1 AND place = 'Sequential.act'")
    [(linear,)] = rows("a.db", "SELECT name FROM tensors WHERE step = 1 AND op = 'aten::linear' AND place LIKE '%fc1'")
    assert (forward[:2], forward[4]) == (("forward", "aten::tanh"), linear)
    assert backward[:2] == ("backward", "aten::tanh_backward")
    assert backward[2] == forward[2]
    assert forward[2].startswith("prelude.py:")
    assert forward[5] in backward[4].split()
    assert "p=0.25 train=True" in rows("a.db", "SELECT arguments FROM tensors WHERE op = 'aten::dropout'")[0][0]


@pytest.mark.parametrize(
    ("draw", "name"),
    [
        (lambda: (torch.seed(), torch.rand(1)), "torch"),
        (lambda: (np.random.seed(), np.random.rand()), "numpy.random"),
        (lambda: (random.seed(), random.random()), "random"),
        (lambda: np.random.default_rng().random(), "numpy.random.default_rng at test_run_file.py"),
        (lambda: random.Random().random(), "random.Random at test_run_file.py"),
    ],
)
def test_one_run_is_enough_to_warn_of_an_unseeded_generator(draw, name):
    [warning] = record("a.db", lambda: (draw(), train(mlp())))["warnings"]
    assert warning.startswith(f"the generator {name}")
    assert "unseeded" in command("show", "a.db").stdout


def test_an_unseeded_generator_that_is_never_drawn_from_gets_no_warning():
    assert record("a.db", lambda: (random.seed(), np.random.default_rng(), train(mlp())))["warnings"] == []


@pytest.mark.parametrize(("given", "count"), [("5", 0), ("8", 1)])
def test_a_seed_in_the_config_that_no_generator_gets_is_warned_of(given, count):
    def program():
        parser = argparse.ArgumentParser()
        parser.add_argument("--seed", type=int)
        parser.parse_args(["--seed", given])
        train(mlp())

    run = record("a.db", program, seed=5)
    assert run["config"]["seed"] == given
    assert [f"seed is set to {given}" in warning for warning in run["warnings"]] == [True] * count


def test_samples_are_named_by_index_and_file_or_by_their_own_fields():
    class Files(Samples):
        def __init__(self):
            super().__init__()
            self.paths = [f"/photos/{index}.jpg" for index in range(32)]

    class Stream(torch.utils.data.IterableDataset):
        def __iter__(self):
            for index, (x, y) in enumerate(batches(4)):
                yield {"image_id": 70 + index, "file_name": f"/photos/{index}.png", "image": x, "labels": y}

    class Detector(nn.Linear):
        def forward(self, samples):
            return super().forward(torch.cat([sample["image"] for sample in samples])).square().mean()

    record("a.db", lambda: train(mlp(), loader(torch.utils.data.Subset(Files(), [9, 4]), 2)))
    record("b.db", lambda: train(Detector(12, 3), loader(Stream(), 2, collate_fn=list), loss=Detector.__call__))
    assert rows("a.db", "SELECT names FROM samples WHERE step = 0") == [("9 9.jpg\n4 4.jpg\n",)]
    assert rows("b.db", "SELECT names FROM samples WHERE step = 1") == [("72 2.png\n73 3.png\n",)]


@op_level
def test_the_growth_of_each_named_part_of_the_loss_is_told():
    def program(weight):
        model = mlp()
        optimizer = sgd(model, lr=1e-4)
        for batch in batches():
            fit, penalty = loss_on(model, batch), weight * model.fc1.weight.square().sum()
            optimizer.zero_grad()
            (fit + penalty).backward()
            optimizer.step()

    assert set(record("a.db", lambda: program(0.1))["metrics"]) == {"loss", "fit", "penalty"}
    record("b.db", lambda: program(0.2))
    verdict = samebits.diff("a.db", "b.db")
    parts = verdict.json["growth"]["parts"]
    assert (parts["fit"]["one_percent_step"], parts["penalty"]["one_percent_step"]) == (None, 0)
    assert "penalty ends" in " ".join(repr(verdict).split())


def lower_the_rate():
    model = mlp()
    optimizer = sgd(model)
    for step in training(model, optimizer=optimizer):
        optimizer.param_groups[0]["lr"] = 0.01 if step >= 3 else 0.1


@pytest.mark.parametrize(
    ("program", "seed", "expected"),
    [
        (lambda: train(mlp()), 1, ("seed", 0)),
        (lower_the_rate, 0, ("hyperparameter", 3)),
        (lambda: train(mlp().eval()), 0, ("program", 0)),
        (lambda: train(mlp(), loader(sampler=[*range(16), *range(31, 15, -1)])), 0, ("data-order", 2)),
        (lambda: train(mlp(), loader(Samples(transform=np.negative))), 0, ("data-content", 0)),
        (lambda: train(mlp(act=nn.ReLU())), 0, ("unknown", 0)),
    ],
)
def test_without_ops_the_steps_give_the_cause_or_admit_that_they_do_not(program, seed, expected):
    record("a.db", lambda: train(mlp()), detail="steps")
    record("b.db", program, seed)
    assert rows("a.db", "SELECT count(*) FROM tensors") == [(0,)]
    verdict = samebits.diff("a.db", "b.db")
    assert causes(verdict) == [expected]
    assert "--detail ops:" in verdict.findings[0]["capture"]


def test_the_level_of_detail_does_not_change_the_run_digest():
    levels = ("steps", "auto", "ops:2:4")
    assert (
        len({record(f"{i}.db", lambda: train(mlp()), detail=each)["run_digest"] for i, each in enumerate(levels)}) == 1
    )


def test_a_resumed_job_is_compared_with_the_whole_run_from_its_checkpoint_on():
    def job(first, last, restore_generator=True):
        model = mlp()
        optimizer = sgd(model)
        if first:
            weights, generator = torch.load("checkpoint.pt")
            model.load_state_dict(weights)
            if restore_generator:
                torch.set_rng_state(generator)
        for step, batch in list(enumerate(batches()))[first:last]:
            descend(optimizer, loss_on(model, batch))
            if step == 2:
                torch.save((model.state_dict(), torch.get_rng_state()), "checkpoint.pt")

    record("whole.db", lambda: job(0, 8))
    record("faithful.db", lambda: job(3, 8))
    record("forgetful.db", lambda: job(3, 8, restore_generator=False))
    assert samebits.diff("whole.db", "faithful.db").verdict == "incomplete"
    assert samebits.diff("faithful.db", "whole.db", steps="3:").identical
    assert causes(samebits.diff("whole.db", "forgetful.db")) == [("resume", 3)]


def test_runs_with_no_step_are_not_identical():
    assert "no step was recorded" in record("a.db", lambda: torch.ones(3).sum())["warnings"][0]
    assert samebits.diff("a.db", "a.db").verdict == "incomplete"


def test_a_run_of_the_engine_is_not_compared_with_one_of_pytorch():
    record("a.db", lambda: train(mlp()))
    command("train", ROOT / "examples/fashion-mlp.yaml", "--set", "data.format=shapes", "--steps", "1", "-o", "b.db")
    with pytest.raises(samebits.Error, match="by the engine"):
        samebits.diff("a.db", "b.db")
