"""Cuts the trace into stretches, decides which step each belongs to, and sends it.

A stretch ends with an update. It begins a new step unless another optimizer has just updated other weights, as in a
GAN. Until there has been an update it is not known whether there will be one, so each call of a model ends a stretch
too. Those wait on disk, to become either steps of their own or the beginning of step 0.
"""

from __future__ import annotations

import pickle
import struct
import tempfile
from collections.abc import Iterator, Sequence
from typing import IO, TYPE_CHECKING, Any, NamedTuple

from .. import _native
from .._trace import DATA, KEEP_SKETCHES, KEEP_STEP, MOST_SIDE_OPS, OPTIMIZER, Packed, pool
from .calls import Call
from .samples import Samples
from .step_record import StepRecord, bits_of
from .training import Update, parameters_of
from .trees import tensors_in

if TYPE_CHECKING:
    from .watcher import Watcher

_BY_UPDATES = (
    "one attempted update of the weights; accumulated batches share a step, and so do the optimizers of one iteration"
)
_BY_CALLS = "one top-level call of a module, since no optimizer was used"
_BY_HAND = "whatever comes before a call of samebits.step()"
_PATIENCE = 1024  # calls with no optimizer in sight, after which they are taken to be steps
_SIZING_STEPS = 8
_VALUE_STRIDE = 16  # of the steps with no ops on record, those that keep the values which every step has


class _Stretch(NamedTuple):
    head: dict[str, Any]
    ops: Packed
    samples: bytes
    results: bytes


class Steps:
    def __init__(self, watcher: Watcher) -> None:
        self._watcher, self._recording, self._memory = watcher, watcher.recording, watcher.memory
        self._trace, self._link = watcher.recording.trace, watcher.recording.link
        self.loaded_at = ""  # where weights or optimizer state were loaded in this stretch
        self.step = -1  # the last that was sent, of this process
        self._rule = ""
        self._record = StepRecord()
        self._is_open = False  # the next update may belong to that step too
        self._usual_optimizers: set[int] = set()
        self._call_is_due = False  # a call waits for its backward pass before it ends the stretch
        self._held: IO[bytes] | None = None
        self._held_count = 0
        self._tensors_per_step = 0
        self._new_samples: list[Samples] = []
        self._plan_detail(0)

    @property
    def present(self) -> int:
        """The step of the run that this stretch is expected to be in."""
        return (
            self._link.first_step
            + self.step
            + self._held_count * (not self._has_optimizer())
            + (not self._is_expecting())
        )

    def counts_updates(self) -> bool:
        """Or steps by hand: in any case, a call is no step."""
        return self._rule in (_BY_UPDATES, _BY_HAND)

    def after_new_optimizer(self) -> None:
        self._call_is_due = False
        self._watcher.outcomes.let_go()

    def before_input(self) -> None:
        if self._call_is_due:
            self._end_by_call()

    def after_call(self, call: Call) -> None:
        if self.counts_updates():
            return
        if call.may_train:
            self._call_is_due = not self._has_optimizer()
        elif self._watcher.calls.open == [call] and not self._watcher.training.losses:
            self._end_by_call()

    def after_update(self, update: Update) -> None:
        self._release_held(as_steps=False)
        optimizer, training = update.optimizer, self._watcher.training
        updated = [parameter for parameter in parameters_of(optimizer) if id(parameter) in update.before]
        record = self._record
        if self._rule != _BY_HAND:
            self._set_rule(_BY_UPDATES)
            self._is_open &= not (
                id(optimizer) in record.optimizers
                or optimizer in training.newborn
                or any(key in record.weights for key in update.before)
            )
        if not self._is_open:
            record = self._begin_step()

        record.add_optimizer(optimizer, training.schedulers.get(optimizer, ()), updated)
        if update.start:
            record.start = pool((record.start, update.start))
        if any(optimizer.state.values()):
            record.settings.setdefault("optimizer_state", "kept" if update.had_state else "new")
        record.gradients += update.gradients
        self._add_weights(record, updated, update)
        if self._watcher.sees_ops:
            states = tensors_in([optimizer.state.get(parameter) for parameter in updated])
            record.state += [self._memory.read(tensor) for tensor in states if tensor.dim() > 0]
        self._add_calls(record, [call for call in self._watcher.calls.open if call.trained])
        self._send(self._cut(record))
        self._stop_if_asked()

    def end_by_hand(self) -> None:
        with self._recording.guard:
            self._release_held(as_steps=False)
            self._call_is_due = False
            self._set_rule(_BY_HAND)
            record = self._record if self._is_open else self._begin_step()
            if record.optimizers:
                self._add_calls(record, [call for call in self._watcher.calls.open if call.trained])
            else:
                self._add_unoptimized(record)
            self._is_open = False
            self._send(self._cut(record))
            self._trace.phase = DATA
            self._stop_if_asked()

    def finish(self, failure: str) -> None:
        if self._call_is_due or (self._rule in ("", _BY_CALLS) and self._watcher.calls.open):
            self._end_by_call(may_stop=False)
        self._release_held(as_steps=True)
        if self.step < 0:
            return
        digest = self._watcher.outcomes.conclude_run()
        self._is_open = False
        self._send(self._cut(None), self.step + 1)
        self._link.send({"kind": "end", "failure": failure, "weights_sha256": digest})

    def _has_optimizer(self) -> bool:
        return self._watcher.training.has_optimizer()

    def _is_expecting(self) -> bool:
        """Whether the open step has optimizers to come, going by the step before it."""
        if self._rule == _BY_HAND or not self._is_open:
            return self._is_open
        usual = self._usual_optimizers or set(map(id, self._watcher.training.optimizers))
        return not usual <= set(self._record.optimizers) and usual >= set(self._record.optimizers)

    def _set_rule(self, rule: str) -> None:
        if rule != self._rule:
            self._rule = rule
            self._link.state("run", "step_rule", rule)

    def _begin_step(self) -> StepRecord:
        self._usual_optimizers = set(self._record.optimizers)
        self._record, self._is_open = StepRecord(), True
        self._watcher.outcomes.begin_step()
        self.step += 1
        return self._record

    def _add_weights(self, record: StepRecord, weights: Sequence[Any], update: Update | None) -> None:
        """One that no op has written in this update may have been written by an extension, so it is read anew."""
        memory = self._memory
        if update and not self._watcher.sees_ops:
            for weight, gradient in zip(weights, update.gradients):
                value, before = memory.take(weight), update.before[id(weight)]
                value.owner, value.is_weight, value.origin = before.owner, True, before.origin
                self._trace.add("update", before.owner, "", (before, gradient), "~of=optimizer", (value,))
                memory.write(weight, value)
        elif self._watcher.sees_ops:
            memory.verify([each for each in weights if not update or memory.read(each) is update.before[id(each)]])
        for weight in weights:
            value = record.weights[id(weight)] = memory.read(weight)
            self._trace.add("weight", value.owner, "", (value,), phase=OPTIMIZER)
        self._watcher.outcomes.note_weights(weights)

    def _add_calls(self, record: StepRecord, calls: Sequence[Call]) -> None:
        training = self._watcher.training
        self._new_samples = record.add_calls(calls)
        record.add_losses(training.losses, training.loss_parts)
        for call in calls:
            self._trace.add("inputs", call.path, call.source, call.inputs, phase=OPTIMIZER)
            if call.trained:
                self._watcher.outcomes.note_model(call.model)
            call.trained = True
        if training.loss_values:
            self._trace.add("loss", "", "", training.loss_values, phase=OPTIMIZER)
        holders = {path: module for call in calls if call.may_train for path, module in call.holders.items()}
        buffers = [
            (f"{path}.{name}", buffer)
            for path, module in holders.items()
            for name, buffer in module._buffers.items()
            if buffer is not None and name not in getattr(module, "_non_persistent_buffers_set", ())
        ]
        for (name, buffer), value in zip(buffers, self._memory.verify(buffer for _, buffer in buffers)):
            record.buffers[id(buffer)] = value
            self._trace.add("buffer", name, "", (value,), phase=OPTIMIZER)

    def _add_unoptimized(self, record: StepRecord) -> None:
        """With no optimizer, a step is known by what the model returned, and by its weights if it had a loss."""
        calls, training = self._watcher.calls.open, self._watcher.training
        for call in calls:
            record.outputs += call.outputs
            self._trace.add("outputs", call.path, call.source, call.outputs, phase=OPTIMIZER)
        self._add_weights(record, list(training.learners.values()), None)
        self._add_calls(record, calls)

    def _end_by_call(self, may_stop: bool = True) -> None:
        self._call_is_due = False
        record = StepRecord()
        self._watcher.outcomes.begin_step()
        self._add_unoptimized(record)
        self._watcher.calls.conclude(as_training=False)  # for if an update follows after all
        stretch = self._cut(record)
        if self._rule == _BY_CALLS:
            self.step += 1
            self._send(stretch)
        else:
            self._held = self._held or tempfile.TemporaryFile()  # noqa: SIM115
            pickle.dump(tuple(stretch), self._held)
            self._held.flush()  # or a forked child would write its copy of the buffer too
            self._held_count += 1
            self._watcher.identify()
            room = self._recording.options.most_steps - self._link.first_step
            if self._held_count >= min(_PATIENCE, max(room, _SIZING_STEPS)) and not self._has_optimizer():
                self._release_held(as_steps=True)
            self._plan_detail(0)
        if may_stop and self._rule == _BY_CALLS:
            self._stop_if_asked()

    def _take_held(self) -> Iterator[_Stretch]:
        held, count, self._held, self._held_count = self._held, self._held_count, None, 0
        if held:
            with held:
                held.seek(0)
                yield from (_Stretch(*pickle.load(held)) for _ in range(count))

    def _release_held(self, as_steps: bool) -> None:
        op_count = 0
        for stretch in self._take_held():
            if as_steps:
                self._set_rule(_BY_CALLS)
                self.step += 1
                self._send(stretch)
                continue
            ops = stretch.ops if op_count < MOST_SIDE_OPS else Packed()
            op_count += ops.op_count
            self._send(_Stretch({"sketched": stretch.head["sketched"]}, ops, b"", stretch.results), 0)

    def _cut(self, record: StepRecord | None) -> _Stretch:
        watcher, trace = self._watcher, self._trace
        self._recording.streams.poll()
        watcher.calls.conclude()
        watcher.outcomes.conclude_copies()
        results = watcher.results.take()

        samples: list[Samples] = self._new_samples if record and trace.keep else []
        hashes = [each for batch in samples for each in batch.hashes()]
        names = [name for batch in samples for name in batch.names]
        head: dict[str, Any] = {"sketched": trace.keep == KEEP_SKETCHES, "samples": len(hashes)}
        head["names"] = "".join(f"{name}\n" for name in names) if len(names) == len(hashes) else ""
        # A twin's file is only read for its band.
        keeps_all = bool(trace.keep or self._recording.options.nudge) or self.step % _VALUE_STRIDE == 0
        if metrics := watcher.metrics.take(with_frequent=keeps_all or not record):
            head["metrics"] = {name: [f"{subject:016x}", bits_of(value)] for name, (subject, value) in metrics.items()}
        if record:
            record.generator = watcher.generators.cpu.state
            if self.loaded_at:
                record.settings["~loaded"] = self.loaded_at
            head["record"] = record.as_message(with_parts=keeps_all)
        size = trace.tensor_count + 3 * len(hashes)
        stretch = _Stretch(head, trace.cut(), struct.pack(f"{len(hashes)}Q", *hashes), results)

        self.loaded_at = ""
        self._new_samples = []
        watcher.end_stretch()
        self._plan_detail(size)
        return stretch

    def _plan_detail(self, size: int) -> None:
        """The smallest of the first steps stands for all, since an evaluation makes one larger."""
        present = self.present
        if size and present - self._link.first_step <= _SIZING_STEPS:
            size *= max(len(self._usual_optimizers), 1)
            self._tensors_per_step = min(size, self._tensors_per_step or size)
        keep = _native.keep_at(self._recording.options.detail, present, self._tensors_per_step)
        self._trace.keep = KEEP_STEP if self._watcher.is_worker else keep

    def _send(self, stretch: _Stretch, step: int | None = None) -> None:
        rank, ranks = self._watcher.identify()
        step = self.step if step is None else step
        _, words, prints = stretch.ops
        head = {"kind": "stretch", "rank": rank, "ranks": ranks, "step": step, "op_bytes": len(words), **stretch.head}
        self._watcher.describe(is_first=step == 0 and "record" in head)
        self._link.send(head, b"".join((words, prints, stretch.samples, stretch.results)))

    def _stop_if_asked(self) -> None:
        options = self._recording.options
        if options.is_rerun and self._recording.active:
            options.most_steps = self._link.ask_when_to_stop()
        if self.present >= options.most_steps:
            self._recording.finish()
            raise SystemExit(0)
