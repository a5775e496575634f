"""Sorting and selecting. Of equal values the lowest index comes first; -0 equals +0, and NaN is the largest."""

from __future__ import annotations

import functools
from typing import Any

import torch
from torch import Tensor

from ..primitives import axis_of
from ..rules import direct


def _keys(x: Tensor) -> Tensor:
    """Integers in the order of the values, since a GPU's sort goes by the bits of floats."""
    if not x.is_floating_point():
        return x
    x = x if x.dtype is torch.float64 else x.float()
    integers = torch.int64 if x.dtype is torch.float64 else torch.int32
    sizes = x.abs().view(integers)
    return torch.where(x < 0, -sizes, sizes).masked_fill(x.isnan(), torch.iinfo(integers).max)


@direct("sort", integers=True)
def _sort(x: Tensor, dim: int = -1, descending: bool = False, stable: bool | None = None) -> tuple[Tensor, Tensor]:
    order = _keys(x).sort(stable=True, dim=dim, descending=descending).indices
    return torch.empty_like(x).copy_(x.gather(dim, order)), order


@direct("topk", integers=True)
def topk(x: Tensor, k: int, dim: int = -1, largest: bool = True, is_sorted: bool = True) -> Any:
    if not x.dim() or not 0 <= k <= x.size(dim) or x.dtype is torch.bool:
        return NotImplemented
    keys = _keys(x)
    if keys.dtype is torch.int64 or x.size(dim) >= 2**32:
        order = keys.sort(stable=True, dim=dim, descending=largest).indices.narrow(dim, 0, k).contiguous()
    else:  # with the index in its low bits, no key is tied
        places = torch.arange(x.size(dim), device=x.device).view(-1, *[1] * (x.dim() - 1 - axis_of(x, dim)))
        order = ((keys.long() << 32) + (-places if largest else places)).topk(k, dim, largest).indices
    return x.gather(dim, order), order


def _select(x: Tensor, dim: int, keepdim: bool, ranks: Tensor | int) -> tuple[Tensor, Tensor]:
    order = _sort(x, dim)[1]
    order = order.narrow(dim, ranks, 1).contiguous() if isinstance(ranks, int) else order.gather(dim, ranks)
    values = x.gather(dim, order)
    return (values, order) if keepdim else (values.squeeze(dim), order.squeeze(dim))


@direct("kthvalue", integers=True)
def _kthvalue(x: Tensor, k: int, dim: int = -1, keepdim: bool = False) -> Any:
    return _select(x, dim, keepdim, k - 1) if x.dim() and x.numel() and 1 <= k <= x.size(dim) else NotImplemented


def _median(x: Tensor, dim: int | None, keepdim: bool, skips_nan: bool) -> Any:
    if not (x.dim() and x.numel()) or x.dtype is torch.bool:
        return NotImplemented
    if dim is None:
        return _median(x.reshape(-1), 0, False, skips_nan)[0]
    numbers = (~x.isnan()).sum(dim, keepdim=True)
    middle = (numbers - 1).clamp_min(0) // 2
    return _select(x, dim, keepdim, middle if skips_nan else torch.where(numbers < x.size(dim), numbers, middle))


direct("median", integers=True)(lambda x, dim=None, keepdim=False: _median(x, dim, keepdim, False))
direct("nanmedian", integers=True)(lambda x, dim=None, keepdim=False: _median(x, dim, keepdim, True))


@direct("mode", integers=True)
def _mode(x: Tensor, dim: int = -1, keepdim: bool = False) -> Any:
    """The smallest of the commonest values, at its last place."""
    if not (x.dim() and x.numel()):
        return NotImplemented
    keys = _keys(x).long().sort(dim).values.movedim(dim, -1).contiguous()
    seen = torch.arange(keys.size(-1), device=x.device) - torch.searchsorted(keys, keys)
    return _select(x, dim, keepdim, seen.argmax(-1, keepdim=True).movedim(-1, dim))


def _unique(op: Any, x: Tensor, is_sorted: bool = True, *args: Any) -> Any:
    """Always sorted, and with +0 for both zeros."""
    return op(x.masked_fill(x == 0, 0), True, *args)


for _name in ("_unique", "_unique2"):
    direct(f"{_name}.default", integers=True)(functools.partial(_unique, getattr(torch.ops.aten, _name)))
direct("unique_dim.default")(lambda x, *args: torch.ops.aten.unique_dim(x.masked_fill(x == 0, 0), *args))
