"""Evenly spaced values: worked out in float64 by single operations, and rounded once."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from ..rules import direct


def _counted(like: Tensor) -> Tensor:
    return torch.arange(like.numel(), device=like.device).double().view(like.shape)


@direct("arange.start_out")
def _arange(start: float, end: float, step: float = 1, *, out: Tensor) -> Any:
    torch.arange(start, end, step, out=out)  # for its length, and its errors
    return out.copy_(_counted(out) * step + start) if out.is_floating_point() else out


@direct("linspace.out", integers=True)
def _linspace(start: float, end: float, steps: int, *, out: Tensor) -> Any:
    """Each half counts from its own end, so that both are reached."""
    torch.linspace(start, end, steps, out=out)
    if out.is_complex():
        raise TypeError("it has complex numbers")
    if not out.is_floating_point():
        start, end = int(start), int(end)
    index, step = _counted(out), (end - start) / max(steps - 1, 1)
    return out.copy_(torch.where(index < max(steps // 2, 1), index * step + start, (index - (steps - 1)) * step + end))
