"""Turns exact mode on and off in a process, and tells the recording what it could not make exact."""

from __future__ import annotations

import _thread
import multiprocessing
import threading
from typing import TYPE_CHECKING, Any

import torch

from .._errors import NotExact
from .._patches import Function, Patches
from .._torch import dispatch, keys
from .._torch.ops import current_source
from . import composites, ops, optimizers, routes, scalars, switches  # noqa: F401

if TYPE_CHECKING:
    from .._recording import Recording


def _others_are_running() -> bool:
    """Only plain threads count: libraries keep house in subclasses."""
    threads = [each for each in threading.enumerate() if type(each) is threading.Thread]
    return bool(multiprocessing.active_children() or set(threads) - {threading.current_thread()})


class ExactMode:
    """It outlives a recording that fails, since the program's results must not depend on that."""

    def __init__(self, recording: Recording, patches: Patches) -> None:
        self.stops = recording.options.mode == "exact"
        self._recording = recording
        self._said: set[str] = set()
        self.passes = 0  # how often PyTorch has been left to round
        patches.wrap(threading.Thread, "_bootstrap_inner", self._run_thread)
        patches.wrap(_thread, "start_new_thread", self._start_bare_thread)
        patches.wrap(torch.nn.DataParallel, "forward", self._run_replicas)
        patches.wrap(torch._ops._OpNamespace, "__getattr__", self._look_up_op)
        patches.wrap(type(torch.ops), "load_library", self._load_library)
        self._switches = switches.Switches(patches, self.notice)
        optimizers.replace(patches)
        scalars.replace_libm(patches)
        self._composites = composites.override()
        routes.install(self)
        dispatch.register_new_ops()  # the updates are ops of ours
        if _others_are_running():
            self.notice("threads and worker processes that were running before exact mode began are not exact")

    def end(self) -> None:
        routes.install(None)
        self._composites = None
        self._switches.restore()

    def end_step(self) -> None:
        self._switches.notice_reduced_precision()

    def notice(self, text: str) -> None:
        self._say(text, text, "coverage")

    def note_decomposed(self, op: str) -> None:
        self.notice(f"{op} went through PyTorch's decomposition, so its bits may change with the release of PyTorch")

    def note_uncovered(self, op: str, reason: str) -> None:
        source = current_source()
        text = f"{op}{' at ' + source if source else ''} is not exact: {reason}"
        if self.stops:
            self._say(op + reason, text, "warning")  # the program may catch the exception
            raise NotExact(f"{text}. With --exact=warn, PyTorch computes it and the run goes on.")
        self.passes += 1
        self._say(op + reason, f"{text}, so PyTorch computed it", "coverage")

    def _say(self, subject: str, text: str, kind: str) -> None:
        recording = self._recording
        if subject not in self._said and recording.active:
            self._said.add(subject)
            with recording.guard:
                recording.link.state("remarks", text, kind)
                recording.link.flush()

    def _run_replicas(self, original: Function, module: Any, *args: Any, **kwargs: Any) -> Any:
        if len(module.device_ids) > 1:
            self.note_uncovered("nn.DataParallel", "NCCL adds its gradients, and its threads race for draws; use DDP")
        return original(module, *args, **kwargs)

    @staticmethod
    def _run_thread(function: Function, *args: Any, **kwargs: Any) -> None:
        routes.enter_thread()
        function(*args, **kwargs)

    def _start_bare_thread(self, original: Function, function: Function, args: tuple[Any, ...], *rest: Any) -> Any:
        return original(self._run_thread, (function, *args), *rest)

    @staticmethod
    def _look_up_op(original: Function, namespace: Any, name: str) -> Any:
        """An op that was defined since we last looked must not get past us even once."""
        packet = original(namespace, name)
        if isinstance(packet, torch._ops.OpOverloadPacket) and namespace.name not in ("aten", "prim", "prims"):
            qualified = packet._qualified_op_name
            if not any(keys.EXACT.knows(f"{qualified}.{each}".rstrip(".")) for each in packet._overload_names):
                routes.register_new_ops()
        return packet

    @staticmethod
    def _load_library(original: Function, *args: Any, **kwargs: Any) -> Any:
        result = original(*args, **kwargs)
        routes.register_new_ops()
        return result
