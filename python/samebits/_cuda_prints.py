"""Queues fingerprints of CUDA tensors behind the work that writes them, on torch's current stream."""

from __future__ import annotations

import contextlib
import ctypes
import os
import threading
from typing import Any, Callable

import torch

from . import _native
from ._layouts import Unreadable

_MOST_PENDING = 16384  # a caller that never settles is made to, or the list of results would grow for ever


class NotOnDevice(Exception):
    """The GPU cannot take this fingerprint, though the CPU could from a copy. The text says why."""


class TorchCuda:
    """What we ask torch about its GPUs. Its public functions cost several microseconds more."""

    def gpu_of(self, tensor: torch.Tensor) -> int | None:
        return int(tensor.device.index) if tensor.is_cuda else None

    def is_capturing(self) -> bool:
        # Versions that lack this have no public way to capture.
        return hasattr(torch._C, "_cuda_isCurrentStreamCapturing") and bool(torch._C._cuda_isCurrentStreamCapturing())

    def stream(self, device: int) -> int:
        if hasattr(torch._C, "_cuda_getCurrentRawStream"):
            return int(torch._C._cuda_getCurrentRawStream(device))
        return int(torch.cuda.current_stream(device).cuda_stream)

    def selecting(self, device: int) -> Any:
        """The library selects the GPU too. Torch has to know, and can go back without starting a context there."""
        return contextlib.nullcontext() if torch._C._cuda_getDevice() == device else torch.cuda.device(device)


class CudaQueues:
    """A queue for each GPU and stream, opened on first use and never closed: closing would wait for the whole GPU."""

    def __init__(self, cuda: TorchCuda) -> None:
        self.cuda = cuda
        self._lock = threading.RLock()
        self._process: int | None = None  # the one that used CUDA; its forked children cannot
        self._gpus: dict[int, ctypes.c_void_p | str] = {}  # or why it did not open
        self._queues: dict[tuple[int, int], ctypes.c_void_p] = {}
        self._pending: list[object] = []  # keeps the results where the library will write them
        self._finishers: list[Callable[[], None]] = []
        self._used: set[tuple[int, int]] = set()
        self._loss = ""

    def check_readable(self) -> None:
        """Before any work on a CUDA tensor, a copy included."""
        if self._process not in (None, os.getpid()):
            raise Unreadable("a forked process cannot use CUDA")
        if self.cuda.is_capturing():
            raise Unreadable("a CUDA graph is being captured")

    def take(self, device: int, layout: bytes, address: int, sketched: bool) -> bytearray:
        result = bytearray(_native.FINGERPRINT_BYTES)
        self._post(device, result, _native.library().sb_library_queue_take, layout, address, sketched)
        return result

    def rows(self, device: int, layout: bytes, address: int, count: int) -> bytearray:
        hashes = bytearray(8 * count)
        self._post(device, hashes, _native.library().sb_library_queue_rows, layout, address)
        return hashes

    def once_filled(self, finish: Callable[[], None]) -> None:
        """Calls `finish` when the results taken so far have been filled in."""
        with self._lock:
            self._finishers.append(finish)
            if not self._pending:
                self._flush()

    def settle(self) -> None:
        if self._process != os.getpid():
            return
        with self._lock:
            self._flush()
            loss, self._loss = self._loss, ""
        if loss:
            raise Unreadable(f"fingerprints were lost: {loss}")

    def _post(self, device: int, result: bytearray, function: Any, *arguments: object) -> None:
        self.check_readable()
        key = (device, self.cuda.stream(device))
        with self._lock, self.cuda.selecting(device):
            if len(self._pending) >= _MOST_PENDING:
                self._flush()
            queue = self._queues.get(key) or self._open(key)
            target = _native.pinned(result)
            self._pending.append(target)
            self._used.add(key)
            if function(queue, *arguments, target):
                raise NotOnDevice(_native.last_error())

    def _flush(self) -> None:
        for key in list(self._used):
            with self.cuda.selecting(key[0]):
                if _native.library().sb_library_settle(self._queues[key]):
                    self._loss = _native.last_error()
                    self._gpus[key[0]] = self._loss
                    del self._queues[key]
            self._used.remove(key)
        self._pending.clear()
        finishers, self._finishers = self._finishers, []
        for finish in finishers:
            finish()

    def _open(self, key: tuple[int, int]) -> ctypes.c_void_p:
        library, (device, stream) = _native.library(), key
        self._process = os.getpid()
        if device not in self._gpus:
            opened = ctypes.c_void_p()
            failed = library.sb_library_open_gpu(os.fsencode(_native.home()), device, ctypes.byref(opened))
            # The reason goes into a run file, which holds no user's name.
            self._gpus[device] = _native.last_error().replace(f"{_native.home()}/", "") if failed else opened
        gpu, queue = self._gpus[device], ctypes.c_void_p()
        if isinstance(gpu, str):
            raise NotOnDevice(gpu)
        if library.sb_library_open_queue(gpu, stream, ctypes.byref(queue)):
            raise NotOnDevice(_native.last_error())
        self._queues[key] = queue
        return queue


QUEUES = CudaQueues(TorchCuda())
