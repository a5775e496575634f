"""Top-level calls of a model. Those that a gradient reaches are training; any other is an evaluation."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import torch

from .. import _source
from .._trace import BLANK, EVALUATED, EVALUATION, FORWARD, MODEL, Value, combine, hash_text
from . import settings
from .samples import Samples
from .trees import hash_of_array, leaves, node_of, tensors_in

if TYPE_CHECKING:
    from .watcher import Watcher

_DEPENDS_ON_MODE = re.compile(r"Drop|BatchNorm|Stochastic|RReLU")


class Call:
    def __init__(self, model: Any, path: str) -> None:
        self.model, self.path, self.source = model, path, _source.line()
        self.may_train = torch.is_grad_enabled()
        self.trained = False
        self.inputs: list[Value] = []
        self.outputs: list[Value] = []
        self.samples: list[Samples] = []
        self.losses: dict[str, Any] = {}
        self.holders: dict[str, Any] = {}  # the modules that ran and have buffers
        self.resting: list[str] = []  # those that ran in eval mode, where that matters
        self.autocast = ""

    def enter(self, module: Any, path: str) -> None:
        if module._buffers:
            self.holders[path] = module
        is_resting = not getattr(module, "training", False)  # a frozen script has no mode
        if is_resting and _DEPENDS_ON_MODE.search(type(module).__name__) and vars(module).get("p") != 0:
            self.resting.append(path)
        self.autocast = self.autocast or settings.autocast_dtype()

    def is_probe(self) -> bool:
        """Libraries run a model on blank input to learn its shapes or count its FLOPs."""
        return bool(self.inputs) and all(value.origin & BLANK for value in self.inputs)

    def subject(self) -> int:
        """By names or shapes, not contents: an evaluation on spoilt samples is still the same one."""
        names = [name for samples in self.samples for name in samples.names]
        return hash_text("\n".join(names or (type(self.model).__name__, *sorted(value.shape for value in self.inputs))))


def named_scalars(items: Iterable[tuple[Any, Any]]) -> dict[str, Any]:
    """The parts of a loss, as copies, since a program may go on to change them in place."""
    return {
        name: item.detach().clone()
        for name, item in items
        if isinstance(name, str) and isinstance(item, torch.Tensor) and node_of(item) is not None
        and item.numel() == 1 and item.is_floating_point() and item.layout == torch.strided and not item.is_meta
    }  # fmt: skip


class Calls:
    def __init__(self, watcher: Watcher) -> None:
        self._watcher, self._memory, self._trace = watcher, watcher.memory, watcher.recording.trace
        self.open: list[Call] = []  # of this stretch, and not yet turned into results
        self.has_begun = False

    def begin(self, model: Any, path: str, arguments: Any) -> Call:
        call = Call(model, path)
        self._trace.phase = FORWARD if call.may_train else EVALUATION
        self._memory.place, self._memory.latest = path, []
        tensors = []
        for leaf in leaves(arguments):
            if isinstance(leaf, torch.Tensor):
                tensors.append(leaf)
                call.inputs.append(self._memory.read(leaf))
            elif (array := hash_of_array(leaf)) is not None:
                call.inputs.append(Value.of_hash(array, "array"))
                drawn = self._watcher.recording.streams.drawn_outside_torch()
                self._trace.add("external", path, call.source, drawn, "", call.inputs[-1:])
        for value in call.inputs:
            value.is_read = False
        batches = dict.fromkeys(value.batch for value in call.inputs if value.batch)
        for batch in batches:
            batch.first_used = self._trace.stretch if batch.first_used is None else batch.first_used
        # A batch that is used for ever is a data set that has been loaded whole.
        call.samples = [batch for batch in batches if batch.first_used >= self._trace.stretch - 1]
        if not call.samples and self._trace.keep:
            self._find_samples(call, [each for each, value in zip(tensors, call.inputs) if not value.origin & MODEL])
        return call

    def _find_samples(self, call: Call, tensors: list[Any]) -> None:
        if tensors and tensors[0].dim() > 0 and not getattr(tensors[0], "is_nested", False):
            call.samples = [Samples(tensors[0].size(0), [])]
            for tensor in tensors:
                call.samples[0].add_rows(self._memory.printer, tensor)

    def end(self, call: Call, result: Any) -> None:
        self._memory.place, self.has_begun = call.path, True
        if not self._memory.blind:  # a batch may hold more than the model uses, such as the time that it was loaded
            call.inputs = [
                value for value in call.inputs if value.is_read or value.shape in ("array", "unreadable")
            ] or call.inputs
        tensors = list(tensors_in(result))
        call.outputs = [self._memory.read(tensor) for tensor in tensors]
        if not any(value.shape != "unreadable" for value in call.outputs) and (tensors or not call.inputs):
            return  # someone is tracing the model

        def note_gradient(*_: object) -> None:
            call.trained = True

        nodes = {id(node): node for tensor in tensors if (node := node_of(tensor)) is not None}
        call.may_train &= bool(nodes) or not tensors
        call.trained = call.may_train and not tensors
        for node in nodes.values():
            node.register_hook(note_gradient)
        if call.may_train and isinstance(result, Mapping):
            call.losses = named_scalars(result.items())
        if call.is_probe():
            for value in call.outputs:
                value.origin |= BLANK
        elif not (call.may_train and self._watcher.training.has_optimizer()):
            for index, value in enumerate(call.outputs):
                value.origin, value.lineage = value.origin | EVALUATED, combine((call.subject(), index))
        self.open.append(call)
        self._watcher.steps.after_call(call)
        if self.open and self.open[-1] is call and not call.may_train and self._watcher.steps.counts_updates():
            self._conclude(self.open.pop())

    def note_export(self, values: Sequence[Value], op: str, number: Any = None) -> None:
        """The program has taken values out of torch, and may steer anything by them. From an evaluation, a metric."""
        modules, source = self._watcher.thread.modules, _source.line()
        self._trace.add(op, modules[-1] if modules else "", source, values)
        is_training = self._trace.phase == FORWARD and self._watcher.training.has_optimizer()
        if values and values[0].origin & EVALUATED and not modules and not is_training:
            self._watcher.results.add(values[0].lineage, "", source, values)
            if type(number) in (int, float) and source:
                self._watcher.metrics.add(source, values[0].lineage, number)

    def conclude(self, as_training: bool = True) -> None:
        """Turns the calls into results; with `as_training`, only those that no gradient has reached."""
        calls, self.open = self.open, []
        for call in calls:
            if not (call.trained and as_training):
                self._conclude(call)

    def _conclude(self, call: Call) -> None:
        if not call.is_probe():
            self._watcher.results.add(call.subject(), call.path, call.source, call.outputs)
