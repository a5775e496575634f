"""Follows backward passes and optimizers, and tells `Steps` of each update."""

from __future__ import annotations

import collections
import functools
import gc
import sys
import weakref
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import torch

from .. import _source
from .._config import flatten
from .._patches import Function
from .._trace import BACKWARD, DATA, OPTIMIZER, Value, pool
from . import settings
from .calls import named_scalars
from .ops import is_in_backward
from .trees import node_of, tensors_in

if TYPE_CHECKING:
    from .watcher import Watcher

_Optimizer = torch.optim.Optimizer
_SCHEDULE_STATE = ("last_epoch", "base_lrs", "verbose", "best", "num_bad_epochs", "cooldown_counter")


def parameters_of(optimizer: Any) -> Iterator[Any]:
    return (parameter for group in optimizer.param_groups for parameter in group["params"])


def _leaves_behind(roots: list[Any]) -> list[Any]:
    nodes, seen = [node_of(root) for root in roots if node_of(root)], set()
    for node in nodes:
        for earlier, _ in node.next_functions:
            if earlier is not None and earlier not in seen:
                seen.add(earlier)
                nodes.append(earlier)
    return [node.variable for node in nodes if hasattr(node, "variable")]


class Update:
    """One step of an optimizer, or an attempt at one."""

    def __init__(self, optimizer: Any, is_first: bool) -> None:
        self.optimizer = optimizer
        self.is_first = is_first  # of this optimizer
        self.had_state = any(optimizer.state.values())
        self.before: dict[int, Value] = {}  # the weights that have a gradient, by id
        self.gradients: list[Value] = []
        self.start = 0  # the hash of those weights


class Training:
    def __init__(self, watcher: Watcher, from_start: bool) -> None:
        self._watcher, self._recording, self._memory = watcher, watcher.recording, watcher.memory
        self.optimizers: weakref.WeakSet[Any] = weakref.WeakSet()
        self.newborn: weakref.WeakSet[Any] = weakref.WeakSet()  # made since the last update
        self._veterans: weakref.WeakSet[Any] = weakref.WeakSet()
        self.schedulers: weakref.WeakKeyDictionary[Any, list[str]] = weakref.WeakKeyDictionary()
        self.losses: list[Any] = []
        self.loss_values: list[Value] = []
        self.loss_parts: dict[str, Any] = {}
        self.learners: dict[int, Any] = {}  # what the losses depend on, in a program with no optimizer
        self._update: Update | None = None
        self._step_frame = 0
        self._update_count = 0
        self._unscaled: tuple[int, Any] = (0, None)
        self._hooks: list[Any] = []
        self._wrapped_classes: set[type] = set()

        patches = self._recording.patches
        patches.wrap(torch.autograd, "backward", self._backward)
        patches.wrap(torch.autograd, "grad", self._grad)
        patches.wrap(_Optimizer, "__init__", self._build)
        patches.wrap(_Optimizer, "load_state_dict", self._load)
        scaler = getattr(getattr(torch, "amp", None), "GradScaler", None) or torch.cuda.amp.GradScaler
        patches.wrap(scaler, "scale", self._scale)
        patches.wrap(scaler, "step", self._scaler_step)
        schedules = torch.optim.lr_scheduler
        patches.wrap(getattr(schedules, "LRScheduler", schedules._LRScheduler), "__init__", self._schedule)
        patches.wrap(schedules.ReduceLROnPlateau, "__init__", self._schedule)
        self.hook_optimizers()
        for found in () if from_start else gc.get_objects():
            if issubclass(type(found), _Optimizer):
                self._adopt(found)
                if not self._hooks and "step" in vars(found):  # a scheduler has bound the method that was there then
                    patches.wrap(found, "step", functools.partial(self._bound_step, found))

    def hook_optimizers(self) -> None:
        module = sys.modules[_Optimizer.__module__]
        if hasattr(module, "register_optimizer_step_pre_hook"):
            self._hooks = [
                module.register_optimizer_step_pre_hook(lambda optimizer, *_: self._before_step(optimizer)),
                module.register_optimizer_step_post_hook(lambda optimizer, *_: self._after_step(optimizer)),
            ]

    def unhook_optimizers(self) -> None:
        for hook in self._hooks:
            hook.remove()

    def end_stretch(self) -> None:
        self.losses, self.loss_values, self.loss_parts, self.learners = [], [], {}, {}

    def has_optimizer(self) -> bool:
        return self._update_count > 0 or bool(self.optimizers)

    def is_stepping(self) -> bool:
        return self._update is not None

    def _grad(self, original: Function, *args: Any, **kwargs: Any) -> Any:
        trace, thread = self._recording.trace, self._watcher.thread
        phase, modules = trace.phase, thread.modules
        trace.phase, thread.modules = BACKWARD, []
        thread.in_backward += 1
        try:
            return original(*args, **kwargs)
        finally:
            thread.in_backward -= 1
            trace.phase, thread.modules = phase, modules

    def _backward(self, original: Function, tensors: Any, *args: Any, **kwargs: Any) -> Any:
        if self._watcher.is_paused() or self._watcher.thread.in_backward or is_in_backward():
            return original(tensors, *args, **kwargs)
        with self._recording.guard:
            self._note_loss(tensors)
        result = self._grad(original, tensors, *args, **kwargs)
        self._recording.trace.phase = OPTIMIZER
        return result

    def _note_loss(self, tensors: Any) -> None:
        self._memory.place = ""
        roots = list(tensors_in(tensors))
        for root in roots:
            loss = self._unscaled[1] if self._unscaled[0] == id(root) else root
            self.loss_values.append(self._memory.read(loss))
            self.losses += named_scalars([("", loss)]).values()
        self._unscaled = (0, None)
        if not self.has_optimizer():
            self.learners.update((id(leaf), leaf) for leaf in _leaves_behind(roots))
        self._memory.latest = self.loss_values[-1:]
        # The parts of a loss are named by the variables that hold them.
        frame = _source.find_frame()
        if frame and _source.is_users(_source.line()):
            variables = [
                (name, item) for name, item in _source.variables_of(frame).items() if type(item) is torch.Tensor
            ]
            parts = [(name, item) for name, item in variables if all(item is not root for root in roots)]
            self.loss_parts.update(named_scalars((name, item) for name, item in parts if self._is_of_this_step(item)))

    def _is_of_this_step(self, tensor: Any) -> bool:
        value = self._memory.peek(tensor)
        return value is not None and value.stretch == self._recording.trace.stretch

    def _scale(self, original: Function, scaler: Any, outputs: Any) -> Any:
        scaled = original(scaler, outputs)
        if isinstance(outputs, torch.Tensor):
            self._unscaled = (id(scaled), outputs)
        return scaled

    def _scaler_step(self, original: Function, scaler: Any, optimizer: Any, *args: Any, **kwargs: Any) -> Any:
        count = self._update_count
        result = original(scaler, optimizer, *args, **kwargs)
        if count == self._update_count:  # it found an infinity
            self.note_unseen_update(getattr(optimizer, "optimizer", optimizer))
        return result

    def note_unseen_update(self, optimizer: Any, everything: bool = False) -> None:
        """`everything`: the gradients may be gone already, so any weight may have changed."""
        self._before_step(optimizer, 1)
        with self._recording.guard:
            if everything and self._update:
                for index, parameter in enumerate(parameters_of(optimizer)):
                    self._update.before[id(parameter)] = self._introduce(parameter, index)
        self._after_step(optimizer, 1)

    def _adopt(self, optimizer: Any) -> None:
        self.optimizers.add(optimizer)
        if not self._hooks and type(optimizer) not in self._wrapped_classes:  # 1.x has no hooks
            self._wrapped_classes.add(type(optimizer))
            self._recording.patches.wrap(type(optimizer), "step", self._step)

    def _build(self, original: Function, optimizer: Any, *args: Any, **kwargs: Any) -> None:
        original(optimizer, *args, **kwargs)
        with self._recording.guard:
            self._adopt(optimizer)
            self.newborn.add(optimizer)
            self._watcher.steps.after_new_optimizer()

    def _load(self, original: Function, optimizer: Any, *args: Any, **kwargs: Any) -> Any:
        result = original(optimizer, *args, **kwargs)
        if optimizer.state:
            self._watcher.steps.loaded_at = _source.line()
        return result

    def _schedule(self, original: Function, scheduler: Any, *args: Any, **kwargs: Any) -> None:
        original(scheduler, *args, **kwargs)
        with self._recording.guard:
            kind = type(scheduler).__name__
            self.schedulers.setdefault(scheduler.optimizer, []).append(kind)
            fields = {
                name: sorted(value) if isinstance(value, collections.Counter) else value
                for name, value in vars(scheduler).items()
                if isinstance(value, (int, float, str, list, tuple, dict))
                and name[0] != "_"
                and name not in _SCHEDULE_STATE
            }
            self._recording.config.add(dict(flatten(fields)), f"{kind}.", "schedule")

    def _step(self, original: Function, optimizer: Any, *args: Any, **kwargs: Any) -> Any:
        self._before_step(optimizer, 1)
        result = original(optimizer, *args, **kwargs)
        self._after_step(optimizer, 1)
        return result

    def _bound_step(self, optimizer: Any, original: Function, *args: Any, **kwargs: Any) -> Any:
        return self._step(lambda _: original(*args, **kwargs), optimizer)

    def _is_inside_step(self, frame: Any) -> bool:
        """By the stack, since an exception skips the hook that ends a step."""
        while self._update and frame and id(frame) != self._step_frame:
            frame = frame.f_back
        return bool(self._update and frame)

    def _before_step(self, optimizer: Any, depth: int = 2) -> None:
        """`depth` leads to the frame that is to call `_after_step` too."""
        if self._watcher.is_paused() or self._is_inside_step(sys._getframe(depth + 1)):
            return
        self._step_frame = id(sys._getframe(depth))
        with self._recording.guard:
            self._adopt(optimizer)
            self._watcher.nudge.apply(parameters_of(optimizer), has_trained=True)  # those of no module
            self._recording.trace.phase = OPTIMIZER
            self._update = Update(optimizer, optimizer not in self._veterans)
            self._veterans.add(optimizer)
            self._take_gradients(self._update)
            if self._update.is_first:
                self._memory.printer.settle()
                self._update.start = pool(weight.hash for weight in self._update.before.values())

    def _introduce(self, parameter: Any, index: int) -> Value:
        """It has a better name already if it is a module's."""
        return self._watcher.modules.introduce_weight(parameter, f"parameter.{index}")

    def _take_gradients(self, update: Update) -> None:
        memory = self._memory
        for index, parameter in enumerate(parameters_of(update.optimizer)):
            if parameter.grad is None or id(parameter) in update.before:
                continue
            weight = update.before[id(parameter)] = self._introduce(parameter, index)
            memory.place = weight.owner
            if self._watcher.sees_ops:
                gradient = memory.read(parameter.grad)
            else:
                gradient = memory.take(parameter.grad)
                words = settings.describe_op(None, [gradient])
                self._recording.trace.add("gradient", weight.owner, "", self.loss_values, words, (gradient,), BACKWARD)
            gradient.owner = weight.owner
            update.gradients.append(gradient)

    def _after_step(self, optimizer: Any, depth: int = 2) -> None:
        update = self._update
        if update is None or update.optimizer is not optimizer or id(sys._getframe(depth)) != self._step_frame:
            return
        with self._recording.guard:
            if not update.before:  # a closure has made the gradients
                self._take_gradients(update)
            self._update, self._update_count = None, self._update_count + 1
            self._watcher.steps.after_update(update)
            self._recording.trace.phase = DATA
            self.newborn.clear()
