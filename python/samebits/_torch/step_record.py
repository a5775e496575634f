"""What every step keeps, whatever the detail: hashes, the loss, and the settings in force."""

from __future__ import annotations

import math
import numbers
import struct
from collections.abc import Iterable, Sequence
from typing import Any

from .._config import spell
from .._trace import MODEL, Value, combine, hash_text, pool
from .calls import Call
from .samples import Samples

# They choose an implementation, or are a scheduler's notes.
_IDLE_SETTINGS = frozenset(("foreach", "fused", "capturable", "differentiable", "initial_lr", "max_lr", "min_lr"))


def bits_of(number: float) -> int:
    """As a signed integer, since JSON has no NaN."""
    return int(struct.unpack("q", struct.pack("d", number))[0])


def _signed(hash_value: int) -> int:
    return hash_value - (hash_value >> 63 << 64)


def _plain(setting: Any) -> Any:
    if hasattr(setting, "tolist") and math.prod(setting.shape) == 1:
        return setting.item()
    return float(setting) if type(setting) is int else setting  # so that 0 and 0.0 read alike


class StepRecord:
    """It grows with each update that the step turns out to have."""

    def __init__(self) -> None:
        self.optimizers: list[int] = []  # by id
        self.weights: dict[int, Value] = {}  # by the id of the tensor
        self.buffers: dict[int, Value] = {}
        self.gradients: list[Value] = []
        self.state: list[Value] = []
        self.outputs: list[Value] = []
        self.generator = 0
        self.start = 0  # the hash of the weights before the step, if it is their optimizers' first
        self.settings: dict[str, str] = {}
        self._inputs: list[list[Value]] = []  # of each call
        self._samples: list[Samples] = []
        self._loss, self._lr = math.nan, 0.0
        self._losses: dict[str, float] = {}

    def add_calls(self, calls: Sequence[Call]) -> list[Samples]:
        """Gives the samples that are new to the step."""
        self._inputs += filter(None, ([value for value in call.inputs if not value.origin & MODEL] for call in calls))
        samples = [
            each for each in dict.fromkeys(each for call in calls for each in call.samples) if each not in self._samples
        ]
        self._samples += samples
        for call in calls:
            self.add_losses((), call.losses)
            self.settings.setdefault("~mode", "train" if getattr(call.model, "training", False) else "eval")
            if call.resting and self.settings.get("eval_mode", "none") == "none":
                others = len(set(call.resting)) - 1
                self.settings["eval_mode"] = call.resting[0].partition(".")[2] + (f"+{others}" if others else "")
            if call.autocast:
                self.settings["autocast"] = call.autocast
        for key in ("eval_mode", "autocast") if calls else ():
            self.settings.setdefault(key, "none")
        return samples

    def add_losses(self, losses: Iterable[Any], parts: dict[str, Any]) -> None:
        for loss in losses:
            self._loss = loss.item() + (self._loss if "" in self._losses else 0)
            self._losses[""] = self._loss
        for name, part in parts.items():
            if name != "loss":
                self._losses[name] = self._losses.get(name, 0) + part.item()

    def add_optimizer(self, optimizer: Any, schedulers: Sequence[str], updated: Sequence[Any]) -> None:
        self.optimizers.append(id(optimizer))
        prefix = f"optimizer{len(self.optimizers)}." if len(self.optimizers) > 1 else ""
        self.settings[prefix + "optimizer"] = type(optimizer).__name__
        self.settings[f"~{prefix}parameters"] = str(len(updated))
        if updated:
            self.settings[prefix + "dtype"] = str(updated[0].dtype).rpartition(".")[2]
        if schedulers:
            self.settings[f"~{prefix}scheduler"] = ",".join(schedulers)
        groups = optimizer.param_groups
        for key in sorted(set(getattr(optimizer, "defaults", ())) | {"lr"}):
            # Some programs have a group for each parameter.
            values = list(dict.fromkeys(spell(_plain(group[key])) for group in groups if key in group))
            if key == "lr" and values and not prefix and isinstance(rate := _plain(groups[0][key]), numbers.Real):
                self._lr = float(rate)
                key, values = "other_lr", values[1:] or ["none"]  # a rate in the text would make each step's text new
            if values:
                self.settings["~" * (key in _IDLE_SETTINGS) + prefix + key] = ",".join(values)

    def as_message(self, with_parts: bool) -> dict[str, Any]:
        """The order of the hashes is that of sb_part. Pooled ones do not depend on names or on the order of layers."""
        names = "\n".join(name for samples in self._samples for name in samples.names)
        if self.start:
            self.settings["~start"] = f"{self.start:016x}"
        hashes = (
            hash_text(names) if names else 0,
            combine(pool(value.hash for value in call) for call in self._inputs),
            pool(value.hash for value in self.buffers.values()),
            pool(value.hash for value in self.gradients),
            pool(value.hash for value in self.weights.values()),
            pool(value.hash for value in self.state),
            combine(value.hash for value in self.outputs) if self.outputs else 0,
            self.generator,
        )
        return {
            "hashes": list(map(_signed, hashes)),
            "loss": bits_of(self._loss),
            "lr": bits_of(self._lr),
            "losses": {name: bits_of(value) for name, value in self._losses.items() if name and with_parts},
            "samples": sum(samples.count for samples in self._samples),
            "settings": " ".join(f"{key}={value.replace(' ', '_')}" for key, value in self.settings.items()),
        }
