"""The names of the CUDA kernels that a call launches, from the CUPTI that torch has."""

from __future__ import annotations

import ctypes
import functools
import os
import threading
from collections.abc import Hashable
from pathlib import Path
from typing import Callable, TypeVar

import torch

from . import _native

T = TypeVar("T")

_UNSUPPORTED = 4  # the sb_status for what will not work later either
_SHIPPED = ("torch/lib/libcupti*.so*", "nvidia/*/lib/libcupti.so*", "../../libcupti.so*")  # the last is conda's
_thread = threading.local()


def find_cupti() -> str | None:
    """One that is loaded comes first: two copies in a process would not know of each other's subscribers."""
    with open("/proc/self/maps", errors="surrogateescape") as maps:
        for line in maps:
            path = line.rstrip("\n").split(None, 5)[-1]
            if os.path.basename(path).startswith("libcupti") and os.path.exists(path):
                return path
    packages = Path(torch.__file__).parent.parent
    return next((str(path) for pattern in _SHIPPED for path in sorted(packages.glob(pattern))), None)


@functools.lru_cache(maxsize=4096)
def demangle(name: bytes) -> str:
    """By the C++ runtime, which torch has loaded. Names that are not C++'s stay as they are."""
    if name.startswith(b"_Z"):
        try:
            function = ctypes.CDLL("libstdc++.so.6")["__cxa_demangle"]
        except (OSError, AttributeError):
            return name.decode(errors="replace")
        function.restype = ctypes.c_void_p
        name = _take_text(function(name, None, None, None)) or name
    return name.decode(errors="replace")


def _take_text(address: int | None) -> bytes | None:
    if address is None:
        return None
    text = ctypes.string_at(address)
    _native.library().sb_library_free(address)
    return text


def _torch_is_profiling() -> bool:
    # The first is this thread's; the second, where there is one, any thread's.
    return bool(torch.autograd._profiler_enabled() or getattr(torch.autograd.profiler, "_is_profiler_enabled", False))


class KernelNames:
    """It holds CUPTI only during `watch`, and not while a profiler runs. What it cannot do goes into `remarks`."""

    def __init__(self, cupti_path: str | None = None) -> None:
        self.remarks: list[str] = []
        self._path = cupti_path
        self._given_up = False
        self._process = os.getpid()
        self._seen: list[tuple[Hashable, bytes]] = []

    def watch(self, key: Hashable, call: Callable[[], T]) -> T:
        """Runs `call`, and notes what this thread launches meanwhile. Inside another `watch` it only runs it."""
        if not self._start():
            return call()
        _thread.watching = True
        try:
            result = call()
        finally:
            _thread.watching = False
            names = _take_text(_native.library().sb_library_stop_watching())
        if names is not None:
            self._seen.append((key, names))
        return result

    def drain(self) -> list[tuple[Hashable, list[str]]]:
        """The calls watched since the last time, each with its kernels in order. Those that could not be watched are
        left out, so an empty list means that none was launched."""
        seen = [self._seen.pop(0) for _ in range(len(self._seen))]
        return [(key, [demangle(name) for name in names.splitlines()]) for key, names in seen]

    def _start(self) -> bool:
        if self._given_up or getattr(_thread, "watching", False) or os.getpid() != self._process:
            return False
        try:
            if os.environ.get("CUDA_INJECTION64_PATH"):
                return self._decline("a tool such as Nsight is attached", for_good=True)
            if _torch_is_profiling():
                return self._decline("a profiler or debugger was using CUPTI", for_good=False)
            # CUPTI 13.2 crashes in cuptiSubscribe where there is no driver.
            if self._path is None and not torch.cuda.is_initialized():
                return self._decline("CUDA had not started", for_good=False)
            self._path = self._path or find_cupti()
            if self._path is None:
                return self._decline("this torch has no CUPTI library", for_good=True)
            status = _native.library().sb_library_start_watching(os.fsencode(self._path))
        except (OSError, AttributeError) as error:
            return self._decline(f"CUPTI could not be looked for ({type(error).__name__})", for_good=True)
        return status == 0 or self._decline(_native.last_error(), for_good=status == _UNSUPPORTED)

    def _decline(self, reason: str, for_good: bool) -> bool:
        self._given_up |= for_good
        remark = f"{'The' if for_good else 'Some'} names of CUDA kernels were not recorded: {reason}."
        if remark not in self.remarks:
            self.remarks.append(remark)
        return False
