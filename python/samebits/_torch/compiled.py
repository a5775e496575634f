"""Stands aside for torch.compile, TorchScript and CUDA graphs, which would take in the recorder with the program."""

from __future__ import annotations

import functools
from types import FunctionType
from typing import TYPE_CHECKING, Any

import torch

from .. import _source
from .._patches import Function
from .._trace import MODEL
from . import dispatch
from .training import parameters_of
from .trees import tensors_in

if TYPE_CHECKING:
    from .watcher import Watcher

_SCRIPTED: list[Function] = []  # so that nothing else comes to have their addresses


class Compiled:
    def __init__(self, watcher: Watcher) -> None:
        self._watcher, self._recording, self._memory = watcher, watcher.recording, watcher.memory
        patches = self._recording.patches
        self._recording.after_import(
            "torch._dynamo.eval_frame",
            lambda module: patches.wrap(module._TorchDynamoContext, "__call__", self._compile),
        )
        graph = getattr(torch.cuda, "CUDAGraph", None)
        patches.wrap(graph, "capture_begin", self._begin_capture)
        patches.wrap(graph, "capture_end", self._end_capture)
        patches.wrap(graph, "replay", self._replay)
        # TorchScript knows torch.autograd.grad and the like by their addresses, and would try to compile our wrappers.
        builtins = getattr(torch.jit, "_builtins", None)
        for original, wrapper in patches.made():
            if builtins and (op := builtins._find_builtin(original)):
                builtins._register_builtin(wrapper, op)
                _SCRIPTED.append(wrapper)

    def _compile(self, original: Function, context: Any, function: Any) -> Any:
        compiled = original(context, function)
        if not isinstance(compiled, FunctionType) or not context.callback or self._recording.exact:
            return compiled

        @functools.wraps(compiled)
        def run(*args: Any, **kwargs: Any) -> Any:
            return compiled(*args, **kwargs) if self._watcher.is_paused() else self._run(compiled, args, kwargs)

        return run

    def _run(self, compiled: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Records the whole call as one op."""
        watcher, memory, training = self._watcher, self._memory, self._watcher.training
        with self._recording.guard:
            self._recording.link.admit("the ops inside torch.compile were not seen, only what went in and came out")
            memory.place = watcher.thread.modules[-1] if watcher.thread.modules else ""
            owner = getattr(getattr(compiled, "__wrapped__", None), "__self__", None)
            weights = list(owner.parameters()) if isinstance(owner, torch.nn.Module) else []
            inputs = [memory.read(tensor) for tensor in tensors_in((args, kwargs, weights))]
            self._recording.streams.check(watcher.generators.cpu)
            versions = {optimizer: self._versions(optimizer) for optimizer in training.optimizers}
        training.unhook_optimizers()
        try:
            with watcher.paused(), self._recording.patches.lifted():
                result = compiled(*args, **kwargs)
        finally:
            if self._recording.active:
                training.hook_optimizers()
        with self._recording.guard:
            memory.blind = True
            tensors = list(tensors_in(result))
            outputs = memory.latest = [memory.take(tensor) for tensor in tensors]
            for tensor, value in zip(tensors, outputs):
                value.origin = MODEL
                memory.write(tensor, value)
            drawn = self._recording.streams.check(watcher.generators.cpu, "torch.compile")
            self._recording.trace.add(
                "compiled", memory.place, _source.line(), [*inputs, drawn] if drawn else inputs, "", outputs
            )
            stepped = [optimizer for optimizer, before in versions.items() if self._versions(optimizer) != before]
        for optimizer in stepped if self._recording.active else ():
            training.note_unseen_update(optimizer, everything=True)
        return result

    @staticmethod
    def _versions(optimizer: Any) -> int:
        return sum(parameter._version for parameter in parameters_of(optimizer))

    def _begin_capture(self, original: Function, *args: Any, **kwargs: Any) -> Any:
        self._watcher.thread.pauses += 1
        dispatch.exclude(True)
        return original(*args, **kwargs)

    def _end_capture(self, original: Function, *args: Any, **kwargs: Any) -> Any:
        try:
            return original(*args, **kwargs)
        finally:
            self._watcher.thread.pauses -= 1
            dispatch.exclude(self._watcher.thread.pauses > 0)

    def _replay(self, original: Function, *args: Any, **kwargs: Any) -> Any:
        with self._recording.guard:
            self._recording.link.admit("the ops and updates inside CUDA graphs were not seen")
            self._memory.distrust()
        return original(*args, **kwargs)
