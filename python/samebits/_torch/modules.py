"""Follows calls of torch.nn.Module, to give each op its place and to find the model's inputs and outputs."""

from __future__ import annotations

import collections
import weakref
from typing import TYPE_CHECKING, Any

import torch

from .. import _source
from .._patches import Function
from .._trace import BACKWARD, MODEL, Value
from . import dispatch, ops, settings
from .calls import Call
from .trees import node_of, tensors_in

if TYPE_CHECKING:
    from .watcher import Watcher

_WRAPPERS = {"DistributedDataParallel": "module", "DataParallel": "module", "OptimizedModule": "_orig_mod"}
_is_compiling = getattr(getattr(torch, "compiler", None), "is_compiling", bool)


def _has_weights(module: Any) -> bool:
    if next(module.parameters(), None) is not None or isinstance(module, torch.jit.ScriptModule):
        return True
    return any(".quantized." in type(inner).__module__ for inner in module.modules())


def _unwrap(model: Any) -> Any:
    while (field := _WRAPPERS.get(type(model).__name__)) and hasattr(model, field):
        model = getattr(model, field)
    return model


def _find_whole(part: Any) -> Any:
    """The model of which a program calls only parts, as in `self.encoder(x)`, if the calling line can see it."""
    frame = _source.find_frame()
    nearby = [*_source.variables_of(frame).values(), *frame.f_globals.values()] if frame else []
    models = [list(_unwrap(each).modules()) for each in nearby if issubclass(type(each), torch.nn.Module)]
    return max((model for model in models if any(each is part for each in model)), key=len, default=[part])[0]


class Modules:
    def __init__(self, watcher: Watcher) -> None:
        self._watcher, self._recording, self._memory = watcher, watcher.recording, watcher.memory
        self._paths: dict[int, tuple[str, Any]] = {}  # by id, since a module need not be hashable
        self._namesakes: collections.Counter[str] = collections.Counter()
        self._introduced: dict[int, int] = {}  # models, and the stretch in which that was last done
        self._recording.patches.wrap(torch.nn.Module, "__call__", self._call)
        self._recording.patches.wrap(torch.nn.Module, "load_state_dict", self._load)

    def _call(self, original: Function, module: Any, /, *args: Any, **kwargs: Any) -> Any:
        if _is_compiling() or self._watcher.is_paused():
            return original(module, *args, **kwargs)
        thread = self._watcher.thread
        stack, call = thread.modules, None
        if not stack and not thread.in_backward and not ops.is_in_backward():
            with self._recording.guard:
                call = self._begin_call(module, args, kwargs)
        path = self._path_of(module, stack)
        if thread.call is not None:
            thread.call.enter(module, path)
        leaf = None
        if not self._watcher.sees_ops and not module._modules:
            with self._recording.guard:
                leaf = self._read_leaf(module, path, args, kwargs)

        stack.append(path)
        try:
            result = original(module, *args, **kwargs)
        finally:
            stack.pop()
            if call is not None:
                thread.call = None

        if leaf is not None or call is not None or self._ends_in_function(result):
            with self._recording.guard:
                self._end(module, path, leaf, call, result)
        return result

    def _path_of(self, module: Any, stack: list[str]) -> str:
        if (known := self._paths.get(id(module))) is not None:
            return known[0]
        if not stack:
            return type(module).__name__
        if not vars(module).get("_is_replica"):
            return f"{stack[-1]}.{type(module).__name__}"
        for path, inner in module.named_modules(prefix=stack[-1]):  # DataParallel's copy of the model
            self._name(inner, path)
        return stack[-1]

    def _ends_in_function(self, result: Any) -> bool:
        """A custom autograd function is no op, so only here can its node learn its place."""
        return type(result) is torch.Tensor and isinstance(node_of(result), torch.autograd.function.BackwardCFunction)

    def _begin_call(self, module: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call | None:
        if not _has_weights(module):
            return None
        dispatch.notice_new_ops()
        self._watcher.steps.before_input()
        self._watcher.nudge.apply(module.parameters(), has_trained=self._watcher.steps.step >= 0)
        if self._introduced.get(id(module)) != self._recording.trace.stretch or id(module) not in self._paths:
            self._introduce(module)
        self._watcher.thread.call = self._watcher.calls.begin(module, self._paths[id(module)][0], (args, kwargs))
        return self._watcher.thread.call

    def _end(self, module: Any, path: str, leaf: list[Value] | None, call: Call | None, result: Any) -> None:
        if self._watcher.sees_ops and self._ends_in_function(result):
            ops.tag_nodes(result, ops.Site(node_of(result).name(), path, _source.line(), self._memory.read(result)))
        if leaf is not None:
            self._record_leaf(module, path, leaf, result)
        if call is not None:
            self._watcher.calls.end(call, result)

    def _introduce(self, model: Any) -> None:
        inner = _unwrap(model)
        if id(inner) not in self._paths:
            whole = _find_whole(inner)
            root = type(whole).__name__
            self._namesakes[root] += 1
            root += f"#{self._namesakes[root]}" if self._namesakes[root] > 1 else ""
            for path, module in whole.named_modules(prefix=root):
                self._name(module, path)
        root = self._name(model, self._paths[id(inner)][0])
        self._introduced[id(model)] = self._recording.trace.stretch
        for path, module in inner.named_modules(prefix=root):
            path = self._name(module, path)
            for name, tensor in (*module._parameters.items(), *module._buffers.items()):
                if tensor is not None and "Uninitialized" not in type(tensor).__name__:
                    self.introduce_weight(tensor, f"{path}.{name}")

    def introduce_weight(self, tensor: Any, name: str) -> Value:
        value = self._memory.read(tensor, name=name)
        if not (value.owner and value.is_weight):
            named = Value(value.print, value.shape, value.form)
            named.owner, named.is_weight, named.origin = name, True, MODEL
            self._recording.trace.add("parameter", name, "", (value,), "", (named,))
            self._memory.rename(tensor, named)
            return named
        return value

    def _name(self, module: Any, path: str) -> str:
        key = id(module)
        if key not in self._paths:
            self._paths[key] = (path, weakref.ref(module, lambda _: self._forget(key)))
        return self._paths[key][0]

    def _forget(self, key: int) -> None:
        self._paths.pop(key, None)
        self._introduced.pop(key, None)

    def _load(self, original: Function, module: Any, /, *args: Any, **kwargs: Any) -> Any:
        self._memory.loading += 1
        try:
            return original(module, *args, **kwargs)
        finally:
            self._memory.loading -= 1
            with self._recording.guard:
                self._watcher.steps.loaded_at = _source.line()

    # Where ops cannot be seen, each innermost module is recorded as one.

    def _read_leaf(self, module: Any, path: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Value]:
        self._memory.place = path
        self._recording.streams.check(self._watcher.generators.cpu)
        return [self._memory.read(tensor) for tensor in tensors_in((args, kwargs, module._parameters, module._buffers))]

    def _record_leaf(self, module: Any, path: str, inputs: list[Value], result: Any) -> None:
        tensors, source = list(tensors_in((result, module._buffers))), _source.line()
        outputs = self._memory.latest = [self._memory.take(tensor) for tensor in tensors]
        for tensor, value in zip(tensors, outputs):
            value.origin = MODEL
            self._memory.write(tensor, value)
        stream = self._watcher.generators.cpu
        if (state := stream.read()) != stream.state:
            before, after = self._recording.streams.advance(stream, state, source)
            inputs, outputs = [*inputs, before], [*outputs, after]
        fields = {name: value for name, value in vars(module).items() if isinstance(value, (int, float, tuple))}
        words = [f"{name}={value}".replace(" ", "") for name, value in fields.items() if not name.startswith("_")]
        phase = BACKWARD if self._watcher.thread.in_backward else ""
        words.append(settings.describe_op(None, outputs))
        self._recording.trace.add(f"nn.{type(module).__name__}", path, source, inputs, " ".join(words), outputs, phase)
        self._watcher.dumps.note(type(module).__name__, path, phase or self._recording.trace.phase, tensors)
