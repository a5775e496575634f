"""Runs the pinned trainings with every launch sent to the CUDA kernels on the stand-in, which can read CPU tensors.

Usage: exact_on_stand_in.py FOLDER RUN.db NAME...
"""

import ctypes
import os
import runpy
import sys
from pathlib import Path

RUNTIME = ctypes.CDLL(os.path.join(sys.argv[1], "samebits-cuda.so"))  # before torch brings the real one

import contextlib  # noqa: E402

import samebits  # noqa: E402
import torch  # noqa: E402
from samebits._cuda_prints import TorchCuda  # noqa: E402
from samebits._exact import launcher  # noqa: E402


class OneStream(TorchCuda):
    def __init__(self):
        self.handle = ctypes.c_void_p()
        RUNTIME.cudaStreamCreateWithFlags(ctypes.byref(self.handle), 1)

    def stream(self, device):
        return self.handle.value

    def selecting(self, device):
        return contextlib.nullcontext()


class StandIn(launcher.Gpu):
    launches = 0

    def allocate(self, count):
        self.workspace = torch.empty(count, dtype=torch.uint8)  # it must outlive the queued work
        return self.workspace

    def run(self, request):
        status = super().run(request)
        RUNTIME.cudaStreamSynchronize(self._cuda.handle)  # the only stream that it waits for
        self.launches += 1
        return status


if __name__ == "__main__":
    gpu, process, cpu_for = StandIn(0, OneStream()), os.getpid(), launcher.backend_for
    launcher.backend_for = lambda device: gpu if os.getpid() == process else cpu_for(device)
    with samebits.record(sys.argv[2], exact=True):
        runpy.run_path(str(Path(__file__).parents[2] / "fixtures/pytorch_trainings.py"))["main"]("cpu", *sys.argv[3:])
    assert gpu.launches > 100
    sys.stdout.flush()
    os._exit(0)  # a GPU stays open until the end, which the stand-in would call a leak
