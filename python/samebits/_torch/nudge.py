"""For `noise`: moves each starting weight by one ULP, in one of the ways that engine/train/nudge.h lists."""

from __future__ import annotations

import weakref
from collections.abc import Iterable
from typing import Any

import torch

from .. import _dense
from .._trace import hash_text

_INTEGERS = {2: torch.int16, 4: torch.int32, 8: torch.int64}


def _move(weight: Any, way: int) -> None:
    """The direction follows from the bits alone, so ranks agree on it, and no generator is drawn from."""
    values = torch.view_as_real(weight.data) if weight.is_complex() else weight.data
    bits = values.view(_INTEGERS[values.element_size()])
    if way > 2:
        multiplier = hash_text(f"way {way}") >> 1 | 1
        steps = (bits.long() * multiplier < 0).to(bits.dtype) * 2 - 1
    else:
        steps = 1 if way == 1 else -1
    moved = (bits + steps).view(values.dtype)
    values.copy_(torch.where((values != 0) & values.isfinite() & moved.isfinite(), moved, values))


class Nudge:
    def __init__(self, way: int) -> None:
        self._way = way
        self._moved: dict[int, tuple[Any, int]] = {}  # by id: a reference, and the version that was moved

    def apply(self, weights: Iterable[Any], has_trained: bool) -> None:
        """Before any training, a weight that was written again, as by loading a checkpoint, is moved again."""
        for weight in weights if self._way else ():
            known = self._moved.get(id(weight))
            if known and known[0]() is weight and (has_trained or known[1] == weight._version):
                continue
            is_plain = type(weight) in (torch.Tensor, torch.nn.Parameter) and weight.layout == torch.strided
            is_real = weight.is_complex() or (weight.is_floating_point() and weight.element_size() in _INTEGERS)
            is_constant = getattr(weight, "is_inference", bool)()  # torch 1.9 lacks it
            if is_plain and is_real and not weight.is_meta and not is_constant:
                with _dense.unobserved():
                    _move(weight, self._way)
                self._moved[id(weight)] = weakref.ref(weight), weight._version
