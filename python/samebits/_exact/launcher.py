"""Runs the engine's primitives on torch's tensors, on the CPU or on the current stream of their GPU."""

from __future__ import annotations

import ctypes
import functools
import os
import struct
import threading
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .. import _native
from .._cuda_prints import TorchCuda
from .._storage import TORCH_LIBRARY
from .rules import Uncovered

# As sb_combine, in engine/kernels/launch.h.
SUM, MAXIMUM, MULTIPLY = 0, 1, 4
MOST_AXES = 6

_DTYPES = {torch.float32: 0, torch.int32: 1}
_HEAD = struct.Struct("14q2Q8d")  # sb_request, in python/native/library.h
_NO_GEOMETRY, _NO_CONSTANTS = (0,) * 9, (0.0,) * 8


class KernelError(Exception):
    """The exact kernels cannot run on this device."""


@functools.cache
def _numbers(primitive: str, formula: str) -> tuple[int, int]:
    library = _native.library()
    return library.sb_library_primitive(primitive.encode()), library.sb_library_formula(formula.encode())


def _opened(function: Any, *arguments: object) -> ctypes.c_void_p:
    backend = ctypes.c_void_p()
    if function(*arguments, ctypes.byref(backend)):
        raise KernelError(f"samebits has no exact kernels here: {_native.last_error()}")
    return backend


class _Cpu:
    """Works on as many threads as torch does, and on torch's own where it can, since those spin between ops."""

    is_forked = False  # OpenMP would wait for threads that a child does not have

    def __init__(self) -> None:
        library = self._library = _native.library()
        self.threads, self._process = torch.get_num_threads(), os.getpid()
        self._workspace = torch.empty(0, dtype=torch.uint8, device="cpu")
        borrows = not self.is_forked and library.sb_library_borrow_threads(os.fsencode(TORCH_LIBRARY), self.threads)
        self._backend = _opened(library.sb_library_open_cpu, self.threads, borrows)

    def __del__(self, getpid: Any = os.getpid) -> None:
        if hasattr(self, "_backend") and self._process == getpid():
            self._library.sb_library_close(self._backend)

    def run(self, request: bytes) -> int:
        run, workspace = self._library.sb_library_launch, self._workspace
        needed: int = run(self._backend, request, workspace.data_ptr(), workspace.numel(), None)
        if needed > 0:
            self._workspace = torch.empty(needed, dtype=torch.uint8, device="cpu")
            return self.run(request)
        return needed


class Gpu:
    """Its workspaces come from torch's allocator, which keeps them until the stream is done with them."""

    def __init__(self, ordinal: int, cuda: TorchCuda) -> None:
        self._ordinal, self._cuda, self._library = ordinal, cuda, _native.library()
        self._lock = threading.Lock()
        with cuda.selecting(ordinal):
            self._backend = _opened(self._library.sb_library_open_gpu, os.fsencode(_native.home()), ordinal)
            if self._library.sb_library_check_kernels(self._backend):
                raise KernelError(f"cuda:{ordinal} fails the test of the exact kernels: {_native.last_error()}")

    def allocate(self, count: int) -> Tensor:
        return torch.empty(count, dtype=torch.uint8, device=f"cuda:{self._ordinal}")

    def run(self, request: bytes) -> int:
        run, stream = self._library.sb_library_launch, self._cuda.stream(self._ordinal)
        with self._lock, self._cuda.selecting(self._ordinal):
            needed: int = run(self._backend, request, None, 0, stream)
            if needed > 0:
                workspace = self.allocate(needed)
                needed = run(self._backend, request, workspace.data_ptr(), needed, stream)
        return needed


class _Thread(threading.local):
    cpu: _Cpu | None = None


_thread = _Thread()


def _after_fork() -> None:
    _Cpu.is_forked, _thread.cpu = True, None


os.register_at_fork(after_in_child=_after_fork)


@functools.cache
def _gpu(ordinal: int) -> Gpu:
    return Gpu(ordinal, TorchCuda())


def backend_for(device: torch.device) -> _Cpu | Gpu:
    if device.type == "cuda":
        return _gpu(device.index)
    if device.type != "cpu":
        raise Uncovered(f"the exact kernels do not run on {device.type}")
    cpu = _thread.cpu
    if cpu is None or cpu.threads != torch.get_num_threads():
        cpu = _thread.cpu = _Cpu()
    return cpu


def launch(
    primitive: str,
    inputs: Sequence[Tensor],
    outputs: Sequence[Tensor],
    *,
    formula: str = "copy",
    constants: tuple[float, ...] = (),
    combine: int = SUM,
    geometry: Sequence[int] = _NO_GEOMETRY,
    draws: tuple[int, int] = (0, 0),
) -> None:
    """engine/kernels/launch.h has the primitives. No operand may be empty. `draws` are a stream's key and time."""
    device = outputs[0].device
    words: list[int] = []
    for tensor in (*inputs, *outputs):
        if tensor.device != device:
            raise RuntimeError(f"Expected all tensors to be on the same device, but found {tensor.device} and {device}")
        if tensor.dtype not in _DTYPES:
            raise Uncovered.in_dtype(tensor.dtype)
        address, shape = tensor.data_ptr(), tensor.shape
        if not address:
            raise RuntimeError("a tensor has no memory")
        words += (address, _DTYPES[tensor.dtype], len(shape), *shape, *tensor.stride())
    constants += _NO_CONSTANTS[len(constants) :]
    head = _HEAD.pack(*_numbers(primitive, formula), combine, len(inputs), len(outputs), *geometry, *draws, *constants)
    if backend_for(device).run(head + struct.pack(f"{len(words)}q", *words)):
        raise RuntimeError(_native.last_error())
