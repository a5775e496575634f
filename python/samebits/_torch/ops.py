"""Records one op: what it read, with which arguments, what it wrote, and on whose behalf."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import torch

from .. import _source
from .._streams import Stream
from .._trace import BACKWARD, BLANK, EVALUATED, FORWARD, MODEL, OPTIMIZER, REDUCE, SETUP, Value, hash_text
from . import dispatch, settings
from .dumps import copy_of
from .plans import NUMBERS, OVERWRITE, READ, STATISTIC, Plan, Signature
from .trees import node_of, tensors_in

if TYPE_CHECKING:
    from .watcher import Watcher

_Tensor = torch.Tensor
_LONGEST_ARGUMENT = 64
_TAG = "samebits"
_OF_NO_BATCH = frozenset((BACKWARD, OPTIMIZER))  # what they make outlives the step
_PLACED_PHASES = frozenset((FORWARD, BACKWARD, SETUP))
_OWN_FRAMES = 2  # `_locate` and `handle`; on a thread of autograd's, the kernel's is the last
_current_node = getattr(torch._C, "_current_autograd_node", lambda: None)


class Site:
    """Where an op runs. A forward op leaves one on its autograd nodes, with its name and values, for their ops."""

    __slots__ = ("inputs", "op", "output", "place", "source")

    def __init__(
        self, op: str, place: str, source: str, output: Value | None = None, inputs: Sequence[Value] = ()
    ) -> None:
        self.op, self.place, self.source, self.output, self.inputs = op, place, source, output, inputs


def tag_nodes(tensor: Any, site: Site) -> None:
    """Back from the tensor, as far as the nodes of earlier ops."""
    nodes = [node_of(tensor)]
    for node in nodes:
        if node is not None and not hasattr(node, "variable") and _TAG not in (metadata := node.metadata):
            metadata[_TAG] = site
            for earlier, _ in node.next_functions:
                nodes.append(earlier)


def is_in_backward() -> bool:
    return _current_node() is not None


def current_source() -> str:
    """The line that is running; in a backward pass, that of the forward op."""
    node = _current_node()
    site = node.metadata.get(_TAG) if node else None
    return site.source if site else _source.line()


def _spell(value: Any) -> str:
    if isinstance(value, torch.dtype):
        return str(value).rpartition(".")[2]
    text = repr(value).replace(" ", "") if isinstance(value, (list, tuple, str)) else type(value).__name__
    return text if len(text) <= _LONGEST_ARGUMENT else f"{text[:24]}...{hash_text(text):016x}"


class _Entry:
    """A row of the trace in the making. A foreach op makes one for each of its tensors."""

    __slots__ = ("inputs", "is_exact", "operands", "words", "written")

    def __init__(self, inputs: list[Value], words: str, written: list[Any]) -> None:
        self.inputs, self.written = inputs, written
        self.words = words  # each followed by a space
        self.is_exact = False
        self.operands: Sequence[tuple[str, Any]] = ()  # as they were, in a step that is dumped


class Ops:
    def __init__(self, watcher: Watcher) -> None:
        self._watcher, self._recording, self._memory = watcher, watcher.recording, watcher.memory
        self._trace, self._streams = watcher.recording.trace, watcher.recording.streams
        self._thread = watcher.thread
        self._has_dumps = bool(watcher.recording.options.dumps)
        self._plans: dict[int, Plan] = {}

    def handle(self, op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        plan = self._plans.get(id(op))
        if plan is None:
            with self._recording.guard:
                plan = self._plans[id(op)] = Plan(op)
            if plan is None:
                return op._op(*args, **kwargs)
        passed = plan.restore_numbers(args) if plan.needs_tensors else args
        if plan.idle or dispatch.is_tracing():  # a tracer would take in our reading of shapes
            return plan.call(*passed, **kwargs)

        # The guard's work, without its cost: the key is excluded already.
        recording = self._recording
        lock = recording.guard.lock  # a fork replaces it
        try:
            with lock:
                site, phase = self._locate()
                entries = self._read(plan, site, args, kwargs)
                stream = self._stream_of(plan, args, kwargs) if plan.random else None
                run = self._watcher.kernels.prepare(plan, site, phase, entries[0].inputs, args, kwargs)
        except BaseException as error:
            if not recording.fail(error):
                raise
            return plan.call(*passed, **kwargs)
        exact = recording.exact
        passes = exact and exact.passes
        result = run(*passed, **kwargs)
        if exact and exact.passes == passes:
            for entry in entries:
                entry.is_exact = True
        try:
            with lock:
                if not recording.active:
                    pass
                elif plan.is_ordinary:
                    made = _tensors_of(_new_results(plan, result)) if plan.new_results else []
                    self._add(plan, site, phase, entries[0], stream, made)
                else:
                    self._finish_unusual(plan, site, phase, entries, stream, result)
        except BaseException as error:
            if not recording.fail(error):
                raise
        return result

    def _locate(self) -> tuple[Site, str]:
        stack = self._thread.modules
        node = _current_node()
        if node is None or stack:  # a module that runs during backward is being recomputed
            phase = self._trace.phase if node is None else BACKWARD
            return Site("", stack[-1] if stack else "", _source.line(_OWN_FRAMES)), phase
        if hasattr(node, "variable"):
            weight = self._memory.peek(node.variable)
            return Site("accumulate", weight.owner if weight else "", _source.line(_OWN_FRAMES)), BACKWARD
        return node.metadata.get(_TAG) or Site("", "", _source.line(_OWN_FRAMES)), BACKWARD

    def _read(self, plan: Plan, site: Site, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[_Entry]:
        self._memory.place = site.place
        if plan.collective:
            return [self._read_collective(plan, args)]
        if kwargs:
            signature, args = plan.signature(len(args), *kwargs), (*args, *kwargs.values())
            if plan.family == "product" and kwargs.get("beta") == 0:  # the first operand is then never read
                args = (None, *args[1:])
        else:
            signature = plan.signature(len(args))
        if plan.per_tensor and isinstance(args[0], (list, tuple)) and (count := len(args[0])):
            return self._read_each(plan, site, signature, args, count)
        return [self._read_entry(plan, site, signature, args)]

    def _read_each(self, plan: Plan, site: Site, signature: Signature, args: Sequence[Any], count: int) -> list[_Entry]:
        signature = signature._replace(defaults="")
        return [
            self._read_entry(plan, site, signature, [_nth(value, index, count) for value in args])
            for index in range(count)
        ]

    def _read_entry(self, plan: Plan, site: Site, signature: Signature, values: Sequence[Any]) -> _Entry:
        inputs, words, written, stand_ins = [], "", [], self._memory.stand_ins
        for index, name, role in signature.used:
            value = values[index]
            if type(value) in NUMBERS:
                words += f"{name}={value!r} "
            elif isinstance(value, _Tensor):
                if role != OVERWRITE:
                    inputs.append(self._memory.read(value, plan.gathers, site.output))
                if role != READ and (role != STATISTIC or _updates_statistics(signature, values)):
                    written.append(value)
            elif type(value) is list and (tensors := _tensors_among(value)):
                if role != OVERWRITE:
                    inputs += [self._memory.read(tensor, plan.gathers, site.output) for tensor in tensors]
                if role != READ and (role != STATISTIC or _updates_statistics(signature, values)):
                    written += tensors
            elif value is not None:
                words += f"{name}={_spell(value)} "
        if self._memory.stand_ins != stand_ins:
            inputs += site.inputs  # what the forward op kept may differ where its output does not, as under a mean
        entry = _Entry(inputs, words + signature.defaults, written)
        if self._has_dumps and self._watcher.dumps.is_due():
            entry.operands = _operands(signature, values)
        return entry

    def _read_collective(self, plan: Plan, args: tuple[Any, ...]) -> _Entry:
        """Its first argument receives. An all-reduce and a broadcast send from there too."""
        written = [] if "send" in plan.name or "barrier" in plan.name else list(tensors_in(args[:1]))
        sent = args[:1] if any(word in plan.name for word in ("allreduce", "all_reduce", "broadcast")) else args[1:2]
        return _Entry([self._memory.read(tensor) for tensor in tensors_in(sent)], "", written)

    def _stream_of(self, plan: Plan, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Stream | None:
        generators = self._watcher.generators
        generator = kwargs.get("generator") or dict(zip(plan.roles, args)).get("generator")
        if generator is not None:
            stream: Stream | None = generators.of_object(generator)
        elif self._recording.exact:
            stream = generators.cpu
        else:
            tensor = next((value for value in args if isinstance(value, _Tensor)), None)
            stream = generators.of_device(kwargs.get("device") or ("cpu" if tensor is None else tensor.device))
        if stream:
            self._streams.check(stream)
        return stream

    def _finish_unusual(
        self, plan: Plan, site: Site, phase: str, entries: list[_Entry], stream: Stream | None, result: Any
    ) -> None:
        if plan.collective:
            self._finish_collective(plan, site, entries[0])
            return
        made = _new_results(plan, result)
        if plan.reads_scalar:
            self._watcher.calls.note_export(entries[0].inputs, "item", result)
        elif plan.unwritten:
            for tensor in tensors_in(made):
                self._memory.allocate(tensor, site.source)
        elif len(entries) == 1:
            self._add(plan, site, phase, entries[0], stream, _tensors_of(made))
        else:
            for index, entry in enumerate(entries):
                tensors = _tensors_of([_nth(each, index, len(entries)) for each in made])
                self._add(plan, site, phase, entry, None, tensors)

    def _finish_collective(self, plan: Plan, site: Site, entry: _Entry) -> None:
        """The data arrives later, and is fingerprinted as a view when something reads it."""
        arrivals = [Value.of_hash(0, "arrival") for _ in entry.written]
        self._trace.add(plan.name, site.place, site.source, entry.inputs, "~via=collective", arrivals, REDUCE)
        for tensor, arrival in zip(entry.written, arrivals):
            for value in entry.inputs:
                arrival.origin |= value.origin
            self._memory.expect(tensor, arrival)

    def _add(self, plan: Plan, site: Site, phase: str, entry: _Entry, stream: Stream | None, made: list[Any]) -> None:
        memory, inputs, place = self._memory, entry.inputs, site.place
        tensors = made + entry.written
        if phase == BACKWARD and plan.family == "rnn":  # a workspace has gaps that nothing writes
            tensors = [tensor for tensor in tensors if tensor.dtype != torch.uint8]

        origin, lineage, batch, owner = _inherit(plan, phase, inputs)
        outputs: list[Value] = []
        for tensor in tensors:
            found = memory.locate(tensor)
            value = memory.take(tensor, found)
            value.origin, value.lineage, value.batch = origin, lineage, batch
            if phase == OPTIMIZER:
                value.owner = owner
            memory.write(tensor, value, len(outputs) < len(made), found)
            outputs.append(value)
        is_stepping = phase == OPTIMIZER and self._watcher.training.is_stepping()
        if not place and phase not in _PLACED_PHASES:
            place = owner
            if not is_stepping:
                self._watcher.outcomes.note_op(plan.name, inputs, tensors, outputs, site.source)

        if not is_stepping and (phase != BACKWARD or not site.op):
            for tensor in tensors:
                if tensor.requires_grad:
                    tag_nodes(tensor, Site(plan.name, place, site.source, outputs[0], inputs))
        if self._has_dumps:
            self._watcher.dumps.note(plan.name, place, phase, tensors, entry.operands)

        words = ""
        if self._trace.keep:
            cause = f"~of={site.op} " if site.op else "~of=optimizer " if is_stepping else ""
            words = f"{entry.words}{cause}{settings.describe_op(plan, inputs + outputs, entry.is_exact)}"
        if stream and (state := stream.read()) != stream.state:
            before, after = self._streams.advance(stream, state, site.source)
            inputs, outputs = [*inputs, before], [*outputs, after]
        self._trace.add(plan.name, place, site.source, inputs, words, outputs, phase)


def _inherit(plan: Plan, phase: str, inputs: list[Value]) -> tuple[int, int, Any, str]:
    """The origin, lineage, batch and owner of an op's outputs."""
    origin, batch, owner = 0, None, ""
    for value in inputs:
        origin |= value.origin
        batch = batch or value.batch
        owner = owner or value.owner
    if not inputs:
        origin = BLANK * plan.fills
    elif origin & BLANK and (plan.random or not all(value.origin & BLANK for value in inputs)):
        origin &= ~BLANK
    if phase in _OF_NO_BATCH:
        return origin & ~EVALUATED, 0, None, owner
    # A method other than `forward` may evaluate with no call of a module.
    if plan.family and origin & MODEL and not torch.is_grad_enabled() and _applies_weights(inputs):
        origin |= EVALUATED
    lineage = hash((plan.code, *(value.lineage for value in inputs))) % 2**64 if origin & EVALUATED else 0
    return origin, lineage, batch, owner


def _applies_weights(inputs: list[Value]) -> bool:
    others = [value for value in inputs if not value.is_weight]
    return len(others) < len(inputs) and not (others and all(value.origin & BLANK for value in others))


def _nth(value: Any, index: int, count: int) -> Any:
    return value[index] if isinstance(value, (list, tuple)) and len(value) == count else value


def _new_results(plan: Plan, result: Any) -> list[Any]:
    if plan.result_count == 1:
        return [result] if plan.new_results else []
    return [result[index] for index in plan.new_results]


def _tensors_of(results: list[Any]) -> list[Any]:
    tensors = []
    for result in results:
        if isinstance(result, _Tensor):
            tensors.append(result)
        elif isinstance(result, (list, tuple)):
            tensors += _tensors_of(list(result))
    return tensors


def _tensors_among(items: list[Any]) -> list[Any]:
    if NUMBERS.issuperset(map(type, items)):  # most lists are sizes, and isinstance is slow to say no
        return []
    return [item for item in items if isinstance(item, _Tensor)]


def _operands(signature: Signature, values: Sequence[Any]) -> list[tuple[str, Any]]:
    """What the op reads, by name. What it is about to change is copied."""
    return [
        (name, tensor if role == READ else copy_of(tensor))
        for index, name, role in signature.used
        if role != OVERWRITE
        for tensor in _tensors_among(values[index] if type(values[index]) is list else [values[index]])
    ]


def _updates_statistics(signature: Signature, values: Sequence[Any]) -> bool:
    given = dict(zip(signature.names, values))
    return bool(given.get("training", True) and given.get("use_input_stats", True))
