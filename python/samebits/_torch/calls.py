"""Top-level calls of a model. Those that a gradient reaches are training; any other is an evaluation.

An evaluation yields results: pairs of a subject, which says what was evaluated, and a hash of what came out.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import torch

from .. import _source
from .._trace import EVALUATED, EVALUATION, FORWARD, MODEL, Value, combine, hash_text
from . import settings
from .samples import Samples
from .trees import hash_of_array, leaves, node_of, tensors_in

if TYPE_CHECKING:
    from .watcher import Watcher

_DEPENDS_ON_MODE = re.compile(r"Drop|BatchNorm|Stochastic|RReLU")
_MOST_WAITING = 64  # evaluations, before a GPU is waited for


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

    def subject(self) -> int:
        """The samples' names, or with none the inputs' shapes: an evaluation on spoilt samples is still the same one."""
        names = [name for samples in self.samples for name in samples.names] or [type(self.model).__name__]
        return hash_text("\n".join((*names, *(value.shape for value in self.inputs))))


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
        self.results: list[tuple[Value, Value]] = []  # of evaluations
        self.readings: list[tuple[Value, Value]] = []  # of numbers that the program took from them
        self._history = 0  # of all subjects so far: a reading may sum over any of them
        self._waiting = 0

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
        self._memory.place = call.path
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
        if not call.may_train or not self._watcher.training.has_optimizer():
            for value in call.outputs:
                value.origin |= EVALUATED
        self.open.append(call)
        self._waiting += not call.may_train
        self._watcher.steps.after_call(call)
        if self._waiting >= _MOST_WAITING:
            self.conclude_evaluations()

    def note_export(self, values: Sequence[Value], op: str) -> None:
        """The program has taken values out of torch, and may steer anything by them."""
        modules = self._watcher.thread.modules
        source = _source.line()
        self._trace.add(op, modules[-1] if modules else "", source, values)
        if values and values[0].origin & EVALUATED and not modules and self._is_evaluating():
            if self._watcher.training.has_optimizer():  # or else the calls are still to become steps
                self.conclude_evaluations()
            self.readings.append(self.add_result(combine((self._history, hash_text(source))), "", source, values))

    def _is_evaluating(self) -> bool:
        return self._trace.phase != FORWARD or not self._watcher.training.has_optimizer()

    def add_result(self, subject: int, place: str, source: str, values: Sequence[Value]) -> tuple[Value, Value]:
        self._memory.printer.settle()
        pair = Value.of_hash(subject, "subject"), Value.of_hash(combine(value.hash for value in values), "result")
        self._trace.add("result", place, source, values, "", pair, EVALUATION)
        return pair

    def note_subjects(self) -> None:
        """Of calls that are to be steps unless an update follows, in which case they were evaluations."""
        calls = self.open
        for call in calls:
            call.trained = False
        self.conclude_evaluations(everything=True)
        self.open = calls

    def end_stretch(self) -> None:
        self.open, self.results, self.readings = [], [], []

    def conclude_evaluations(self, everything: bool = False) -> None:
        """`everything`: also the calls that might yet have been trained on."""
        self._memory.printer.settle()
        calls, self.open, self._waiting = self.open, [], 0
        for call in calls:
            if call.trained or (call.may_train and not everything):
                self.open.append(call)
                continue
            subject = call.subject()
            self._history = combine((self._history, subject, *(value.hash for value in call.inputs)))
            self.results.append(self.add_result(subject, call.path, call.source, call.outputs))
