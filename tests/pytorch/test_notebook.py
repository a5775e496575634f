"""samebits.start, stop, record, step and log_config, in a process that is already running."""

import argparse
import collections
import dataclasses
import gc
import logging
import os
import random
import socket
import sys
import threading
import weakref
from pathlib import Path

import numpy as np
import pytest
import samebits
import torch
from harness import op_level
from prelude import batches, descend, digest, loader, loss_on, mlp, seed_everything, sgd, train
from recorded import RunFile


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    seed_everything(0)


def two_steps():
    return train(mlp(), batches(2), epochs=1)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("workers", [0, 1])
def test_a_training_under_way_is_taken_in(workers):
    def cells(path):
        seed_everything(0)
        model = mlp()
        optimizer = torch.optim.Adam(model.parameters())
        schedule = torch.optim.lr_scheduler.StepLR(optimizer, 1, 0.5)
        for step, batch in enumerate(loader(batch_size=4, shuffle=True, num_workers=workers)):
            descend(optimizer, loss_on(model, batch))
            schedule.step()
            if path and step == 1:
                samebits.start(path)
            if path and step == 5:
                samebits.stop()
        return digest(model)

    assert cells(None) == cells("a.db") == cells("b.db")
    a, b = (RunFile(path).check_complete(steps=4) for path in ("a.db", "b.db"))
    assert a.digest == b.digest
    assert a.query("SELECT lr FROM steps") == [(0.001 / 2**step,) for step in range(2, 6)]


def test_each_recording_stands_alone():
    digests = []
    for seed in (0, 1, 0):
        seed_everything(seed)
        with samebits.record(Path("a b é.db"), force=True):
            two_steps()
        digests.append(RunFile("a b é.db").check_complete(steps=2).digest)
    assert digests[0] == digests[2] != digests[1]
    assert os.listdir() == ["a b é.db"]


def test_stop_leaves_everything_as_it_was():
    def state():
        data = torch.utils.data.dataloader
        owners = [torch, torch.random, torch.autograd, torch.Tensor, torch.nn.Module, torch.optim.Optimizer, torch._ops]
        owners += [data.DataLoader, data._BaseDataLoaderIter, random, random.Random, np.random, os, threading.Thread]
        names = [{name: id(item) for name, item in vars(owner).items()} for owner in owners]
        keys = [repr(getattr(torch._C, f"_dispatch_tls_local_{kind}_set", str)()) for kind in ("include", "exclude")]
        hooks = dict(getattr(sys.modules[torch.optim.Optimizer.__module__], "_global_optimizer_pre_hooks", {}))
        return names, keys, hooks, dict(os.environ), list(sys.meta_path), sorted(os.listdir("/proc/self/fd"))

    with samebits.record("a.db"):  # whatever is imported or made at its first use
        two_steps()
    gc.collect()
    before = state()
    with samebits.record("b.db"):
        model = two_steps()
    assert state() == before
    remains = weakref.ref(model), weakref.ref(model.fc1.weight)
    del model
    gc.collect()
    assert [each() for each in remains] == [None, None]


@op_level
def test_a_thread_may_outlive_the_recording():
    stopped, results = threading.Event(), []
    with samebits.record("a.db"):
        thread = threading.Thread(target=lambda: results.append(stopped.wait() and (2 ** torch.ones(1) % 3).item()))
        thread.start()
    stopped.set()
    thread.join()
    assert results == [2]


def test_workers_may_outlive_the_recording(capfd):
    data, model = loader(num_workers=1, persistent_workers=True), mlp()
    with samebits.record("a.db"):
        train(model, data, epochs=1)
    train(model, data, epochs=1)
    with samebits.record("b.db"):
        train(model, data, epochs=1)
    for path in ("a.db", "b.db"):
        RunFile(path).check_complete(steps=4)
    assert "samebits" not in capfd.readouterr().err


@pytest.mark.parametrize("work", [two_steps, list])
@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
def test_an_exception_passes_and_marks_the_run(work, error):
    with pytest.raises(error), samebits.record("a.db"):  # noqa: PT012
        work()
        raise error
    run = RunFile("a.db")
    assert (run.status, run.steps) == ("failed", 2 * (work is two_steps))
    assert error.__name__ in run.shown["failure"]


def test_mistakes_are_refused_and_change_nothing():
    Path("old.db").write_text("precious")
    with pytest.raises(samebits.Error, match="nothing is being recorded"):
        samebits.stop()
    for path, detail, complaint in [
        ("old.db", "auto", "force"),
        ("no/a.db", "auto", "no folder"),
        ("a.db", "everything", "detail"),
    ]:
        with pytest.raises(samebits.Error, match=complaint):
            samebits.start(path, detail=detail)
    assert Path("old.db").read_text() == "precious"
    with samebits.record("a.db"):
        with pytest.raises(samebits.Error, match="under way"), samebits.record("b.db"):
            pass
        with pytest.raises(TypeError, match="log_config takes"):
            samebits.log_config("config.yaml")
        two_steps()
    RunFile("a.db").check_complete(steps=2)
    with pytest.raises(samebits.Error, match=r"b\.db"):
        samebits.diff("a.db", "b.db")


def test_an_empty_recording_warns(caplog):
    with caplog.at_level(logging.WARNING, "samebits"), samebits.record("a.db"):
        pass
    assert "no step was recorded" in caplog.text


def test_log_config_takes_the_usual_forms_and_keeps_secrets():
    slots = {"slots": True} if sys.version_info >= (3, 10) else {}
    samebits.log_config(ignored=1)
    with samebits.record("a.db"):
        samebits.log_config({"model": {"width": 16}}, lr=0.1)
        samebits.log_config(argparse.Namespace(hf_token="hunter2", store="https://me:hunter2@example.com/x"))
        samebits.log_config(dataclasses.make_dataclass("Config", ["depth"], **slots)(2))
        samebits.log_config(collections.namedtuple("Config", "heads")(4))
        samebits.log_config(data="/home/someone/data", logs=f"runs/Dec25_{socket.gethostname()}", odd="\udcff\0")
        two_steps()
    config = dict(RunFile("a.db").check_complete().query("SELECT key, value FROM config"))
    assert [config.get(key) for key in ("model.width", "lr", "depth", "heads")] == ["16", "0.1", "2", "4"]
    assert "ignored" not in config
    for secret in ("hunter2", "someone", socket.gethostname()):
        assert len(secret) < 4 or secret == "localhost" or secret.encode() not in Path("a.db").read_bytes()


def test_step_marks_steps_by_hand():
    samebits.step()
    model = mlp()
    optimizer = sgd(model)
    with samebits.record("a.db"):
        for batch in batches(3):
            descend(optimizer, loss_on(model, batch))
            descend(optimizer, loss_on(model, batch))
            samebits.step()
    run = RunFile("a.db").check_complete()
    assert run.steps in (3, 4)  # the first update is a step before the first call says otherwise
    assert "samebits.step()" in run.shown["step_rule"]
