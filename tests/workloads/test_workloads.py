"""Real libraries' trainings, recorded as a user would, under the Python that runs pytest. See scripts/check-pytorch."""

import json
import os
import re
import socket
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

HERE = Path(__file__).resolve().parent
SAMEBITS = os.environ.get("SAMEBITS", str(HERE.parents[1] / "build/samebits"))


def needs(package):
    return pytest.mark.skipif(not find_spec(package), reason=f"{package} is not installed")


# Each with its steps: iterations of the optimizers, or calls of the model where there is none.
WORKLOADS = [
    pytest.param(name, steps, id=name, marks=needs(package))
    for name, package, steps in [
        ("faster_rcnn", "torchvision", 4),
        ("efficientnet", "torchvision", 6),
        ("kfold_mobilenet", "torchvision", 6),
        ("yolo", "ultralytics", 6),
        ("hugging_face", "transformers", 8),
        ("gpt", "torch", 6),
        ("gan", "torch", 8),
        ("inference", "torch", 5),
        ("ddp", "torch", 8),
        ("retinanet", "detectron2", 4),
    ]
]


# What the trainers report of their evaluations.
SCORES = {"yolo": "metrics/mAP50(B)", "hugging_face": "eval_loss", "retinanet": "bbox/AP"}


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def torchrun():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        port = listener.getsockname()[1]
    return ["-m", "torch.distributed.run", "--nproc_per_node=2", "--master_addr=127.0.0.1", f"--master_port={port}"]


def run(name, *arguments, record=None, **variables):
    """Runs a workload in a folder of its own, so that it finds nothing of an earlier run. Returns its digest."""
    folder = Path(record or "unrecorded").resolve()
    folder.mkdir()
    command = [sys.executable, *(torchrun() if name == "ddp" else []), str(HERE / f"{name}.py"), *arguments]
    if record:
        command = [SAMEBITS, "record", "-o", f"{folder}.db", "--", *command]
    environment = {**os.environ, "GLOO_SOCKET_IFNAME": "lo", **variables}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stdout + done.stderr
    digest = done.stdout.splitlines()[-1]
    assert re.fullmatch("final [0-9a-f]{64}", digest)
    return digest


def diff(expected):
    done = subprocess.run([SAMEBITS, "diff", "a.db", "b.db", "--json"], capture_output=True, text=True, timeout=900)
    assert done.returncode == ["identical", "diverged"].index(expected), done.stdout + done.stderr
    verdict = json.loads(done.stdout)
    assert verdict["verdict"] == expected
    return verdict


@pytest.mark.parametrize(("name", "steps"), WORKLOADS)
def test_recording_changes_no_bit_and_a_repeat_is_identical(name, steps):
    assert run(name, record="a") == run(name, record="b") == run(name)
    assert diff("identical")["steps_compared"] == steps
    shown = json.loads(subprocess.check_output([SAMEBITS, "show", "a.db", "--json"]))
    assert name not in SCORES or SCORES[name] in shown["metrics"]
    assert "eval_runtime" not in shown["metrics"]


@needs("transformers")
def test_a_score_that_numpy_computes_differently_is_a_finding():
    assert run("hugging_face", record="a") == run("hugging_face", "--percent", record="b")
    (finding,) = diff("diverged")["findings"]
    assert (finding["phase"], finding["step"], finding["cause"]) == ("evaluation", 2, "unknown")
    (score,) = (item for item in finding["evidence"] if item["key"] == "eval_accuracy")
    assert float(score["b"]) == pytest.approx(100 * float(score["a"]))


@needs("detectron2")
def test_one_thread_against_two_is_traced_to_a_kernel_and_the_thread_count():
    if run("retinanet", record="a", OMP_NUM_THREADS="1") == run("retinanet", record="b", OMP_NUM_THREADS="2"):
        pytest.skip("this machine's kernels give the same bits on one thread and two")
    (finding,) = diff("diverged")["findings"]
    assert (finding["cause"], finding["step"]) == ("kernel", 0)
    assert finding["op"]
    assert re.search(r"\b(backbone|head)\.\w+", finding["where"])
    assert ("1", "2") in [(item["a"], item["b"]) for item in finding["evidence"] if "thread" in item["key"].lower()]


@needs("detectron2")
def test_a_seed_that_is_set_and_never_applied_is_named():
    assert run("retinanet", "--no-setup", record="a") != run("retinanet", "--no-setup", record="b")
    finding = diff("diverged")["findings"][0]
    assert (finding["cause"], finding["step"]) == ("seed", 0)
    assert "SEED" in json.dumps(finding)
    assert "never applied" in json.dumps(finding)
