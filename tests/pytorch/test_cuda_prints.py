"""Fingerprints of CUDA tensors on the stand-in, and kernel names from a double of CUPTI."""

from __future__ import annotations

import ctypes
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
from samebits import _native
from samebits._cupti import KernelNames, find_cupti

STAND_IN = _native.home() / "tests" / "standin"
MANGLED = b"_ZN2at6native13reduce_kernelILi512ELi1EEEvPf"


def run_trial(name: str, **variables: str) -> str:
    if not (STAND_IN / "samebits-cuda.so").exists() or not hasattr(torch, "frombuffer"):
        pytest.skip("the stand-in is not built, or this torch is too old for it")
    command = [sys.executable, str(Path(__file__).with_name("cuda_trials.py")), str(STAND_IN), name]
    environment = {**os.environ, "SAMEBITS_MODULES": str(STAND_IN), "STANDIN_ORDER": "2", **variables}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_gpu_gives_the_bits_of_the_cpu_and_its_failure_is_not_hidden() -> None:
    assert "pretended error" in run_trial("on_any_gpu,losing_results")


@pytest.mark.parametrize(
    ("variables", "reason"),
    [({"SAMEBITS_MODULES": "absent"}, "there is no"), ({"STANDIN_FLUSHES_DENORMALS": "1"}, "differ from the CPU's")],
)
def test_without_sound_kernels_tensors_are_copied_with_one_remark(variables: dict[str, str], reason: str) -> None:
    (remark,) = run_trial("falling_back", **variables).splitlines()
    assert reason in remark


@pytest.fixture
def cupti(tmp_path: Path) -> ctypes.CDLL:
    """A copy, so that each test has a new one."""
    if not (STAND_IN / "libcupti_double.so").exists():
        pytest.skip("the double of CUPTI is not built")
    return ctypes.CDLL(str(shutil.copy(STAND_IN / "libcupti_double.so", tmp_path / "double.so")))


def test_each_call_gets_the_kernels_that_it_launched(cupti: ctypes.CDLL) -> None:
    def launch() -> str:
        cupti.double_launch(MANGLED, 0, 0)
        cupti.double_launch(b"failed", 0, 1)
        cupti.double_launch(None, 0, 0)
        names.watch("inner", lambda: cupti.double_launch(b"sgemm_128x64", 1, 0))
        return "result"

    names = KernelNames(cupti._name)
    assert names.watch(("mm", 1), launch) == "result"
    assert not cupti.double_is_taken()
    names.watch("view", lambda: None)
    expected = ["void at::native::reduce_kernel<512, 1>(float*)", "sgemm_128x64"]
    assert names.drain() == [(("mm", 1), expected), ("view", [])]
    assert names.drain() == names.remarks == []


def test_threads_keep_their_own_kernels(cupti: ctypes.CDLL) -> None:
    def launch() -> None:
        with ThreadPoolExecutor(1) as pool:
            pool.submit(cupti.double_launch, b"unwatched", 0, 0).result()
            pool.submit(names.watch, "other", lambda: cupti.double_launch(b"theirs", 0, 0)).result()
        cupti.double_launch(b"ours", 0, 0)

    names = KernelNames(cupti._name)
    names.watch("this", launch)
    assert names.drain() == [("other", ["theirs"]), ("this", ["ours"])]


def test_an_error_in_the_call_passes_through_and_frees_cupti(cupti: ctypes.CDLL) -> None:
    names = KernelNames(cupti._name)
    with pytest.raises(ZeroDivisionError):
        names.watch("key", lambda: cupti.double_launch(b"kernel", 0, 0) / 0)
    assert not cupti.double_is_taken()
    names.watch("key", lambda: None)
    assert names.drain() == [("key", [])]


def test_an_older_cupti_gives_the_launches_that_it_knows(cupti: ctypes.CDLL) -> None:
    ctypes.c_int.in_dll(cupti, "double_first_unknown").value = 600
    names = KernelNames(cupti._name)
    names.watch("key", lambda: cupti.double_launch(b"kernel", 0, 0))
    assert names.drain() == [("key", ["kernel"])]


def test_another_subscriber_is_left_alone_until_it_goes(cupti: ctypes.CDLL) -> None:
    names, theirs = KernelNames(cupti._name), ctypes.c_void_p()
    cupti.cuptiSubscribe(ctypes.byref(theirs), cupti.double_is_taken, None)
    assert [names.watch("key", lambda: 5) for _ in range(2)] == [5, 5]
    assert cupti.cuptiUnsubscribe(theirs) == 0
    names.watch("later", lambda: None)
    assert names.drain() == [("later", [])]
    (remark,) = names.remarks
    assert "profiler" in remark


def test_profilers_come_first(cupti: ctypes.CDLL, monkeypatch: pytest.MonkeyPatch) -> None:
    names = KernelNames(cupti._name)
    with torch.autograd.profiler.profile():
        assert not names.watch("key", cupti.double_is_taken)
    assert names.watch("key", cupti.double_is_taken)
    monkeypatch.setenv("CUDA_INJECTION64_PATH", "tool.so")
    assert not names.watch("key", cupti.double_is_taken)
    assert len(names.drain()) == 1
    assert "Nsight" in names.remarks[1]


def test_a_cupti_that_fails_or_is_absent_costs_only_a_remark(cupti: ctypes.CDLL, tmp_path: Path) -> None:
    ctypes.c_int.in_dll(cupti, "double_error").value = 15
    for path, reason in [(cupti._name, "error 15"), (str(tmp_path / "absent.so"), "did not load")]:
        names = KernelNames(path)
        assert names.watch("key", lambda: 5) == 5
        assert names.drain() == []
        assert reason in names.remarks[0]


def test_the_real_cupti_is_found_but_not_called_before_cuda_has_started() -> None:
    if list(Path(torch.__file__).parent.parent.glob("nvidia/*/lib/libcupti.so*")):
        assert "libcupti" in str(find_cupti())
    names = KernelNames()
    assert names.watch("key", lambda: 5) == 5
    assert torch.cuda.is_initialized() or "CUDA had not started" in names.remarks[0]
