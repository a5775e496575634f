"""Sums, means, spreads, norms, extremes and running totals."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Optional, Union

import torch
from torch import Tensor

from .. import doubles
from ..launcher import MULTIPLY, SUM, launch
from ..primitives import axes_of, axis_of, count_over, reduce, require_float32
from ..rules import composed, direct
from .arithmetic import convert, divide, multiply, subtract
from .functions import root

Dims = Optional[Union[int, Sequence[int]]]
DType = Optional[torch.dtype]


def _kept(result: Tensor, axes: Sequence[int], keepdim: bool) -> Tensor:
    return result if keepdim else result.view([size for axis, size in enumerate(result.shape) if axis not in axes])


def _cast(x: Tensor, dtype: DType, out: Tensor | None = None) -> Tensor:
    return convert(x, dtype or (x if out is None else out).dtype)


@direct("sum")
def total(x: Tensor, dims: Dims = None, keepdim: bool = False, dtype: DType = None, out: Tensor | None = None) -> Any:
    x, axes = _cast(x, dtype, out), axes_of(x, dims)
    if not (x.is_floating_point() or x.is_complex()):
        return x.sum(axes, keepdim, dtype=x.dtype)
    return _kept(doubles.total(x, axes) if x.dtype is torch.float64 else reduce("copy", axes, x), axes, keepdim)


@direct("mean")
def _mean(x: Tensor, dims: Dims = None, keepdim: bool = False, dtype: DType = None) -> Any:
    result = total(x, dims, keepdim, dtype)
    return divide(result, count_over(x, axes_of(x, dims))) if result.is_floating_point() else NotImplemented


@composed("nansum")
def _nansum(x: Tensor, dims: Dims = None, keepdim: bool = False, dtype: DType = None) -> Tensor:
    return x.masked_fill(x.isnan(), 0).sum(dims, keepdim, dtype=dtype)


@composed("trace")
def _trace(x: Tensor) -> Tensor:
    if x.dim() != 2:
        raise RuntimeError("trace: expected a matrix")
    return x.diagonal().sum()


def _squares(x: Tensor, axes: Sequence[int]) -> Tensor:
    return doubles.total(multiply(x, x), axes) if x.dtype is torch.float64 else reduce("square", axes, x)


@direct("var_mean")
def _var_mean(
    x: Tensor, dims: Dims = None, correction: float | None = None, keepdim: bool = False
) -> tuple[Tensor, Tensor]:
    axes = axes_of(x, dims)
    count = count_over(x, axes)
    mean = divide(total(x, axes, True), count)
    squares = (
        _squares(subtract(x, mean), axes) if x.dtype is torch.float64 else reduce("squared_distance", axes, x, mean)
    )
    variance = divide(squares, max(count - (1 if correction is None else correction), 0))
    return _kept(variance, axes, keepdim), _kept(mean, axes, keepdim)


@direct("std_mean")
def _std_mean(*args: Any, **kwargs: Any) -> tuple[Tensor, Tensor]:
    variance, mean = _var_mean(*args, **kwargs)
    return root(variance), mean


direct("var")(lambda *args, **kwargs: _var_mean(*args, **kwargs)[0])
direct("std")(lambda *args, **kwargs: _std_mean(*args, **kwargs)[0])


@direct("amax")
def _amax(x: Tensor, dims: Dims = (), keepdim: bool = False) -> Tensor:
    """Which of two zeros wins depends on the order, so it is always +0."""
    return x.amax(dims, keepdim).add_(0)


@direct("amin")
def _amin(x: Tensor, dims: Dims = (), keepdim: bool = False) -> Tensor:
    return x.amin(dims, keepdim).add_(0)


direct("max.default max.unary_out")(lambda x: x.max().add_(0))
direct("min.default min.unary_out")(lambda x: x.min().add_(0))


@direct("aminmax _aminmax")
def _aminmax(x: Tensor, dim: int | None = None, keepdim: bool = False) -> tuple[Tensor, ...]:
    return tuple(each.add_(0) for each in x.aminmax(dim=dim, keepdim=keepdim))


@composed("linalg_vector_norm norm")
def _vector_norm(
    x: Tensor, order: float | None = 2, dims: Dims = None, keepdim: bool = False, dtype: DType = None
) -> Tensor:
    x, axes = x.abs() if x.is_complex() else x.to(dtype or x.dtype), axes_of(x, dims)
    if order is None or order == 2:
        squares = reduce("square", axes, x) if x.dtype is torch.float32 else (x * x).sum(axes, True)
        return _kept(squares.sqrt(), axes, keepdim)
    if math.isinf(order):
        return x.abs().amax(axes, keepdim) if order > 0 else x.abs().amin(axes, keepdim)
    if order < 0 and not count_over(x, axes):
        raise RuntimeError("a negative norm of an empty tensor has no identity")
    if order == 0:
        return (x != 0).sum(axes, keepdim).to(x.dtype)
    return x.abs().pow(order).sum(axes, keepdim).pow(1 / order)


@composed("logsumexp")
def _logsumexp(x: Tensor, dims: Dims, keepdim: bool = False) -> Tensor:
    x, axes = x if x.is_floating_point() or x.is_complex() else x.float(), axes_of(x, dims)
    largest = x.amax(axes, True) if x.numel() else x.sum(axes, True)
    largest = largest.masked_fill(largest.isinf(), 0)
    return _kept(reduce("exp_difference", axes, x, largest).log() + largest, axes, keepdim)


def _scan(combine: int, x: Tensor, dim: int, dtype: DType, out: Tensor | None = None) -> Any:
    x, axis = _cast(x, dtype, out), axis_of(x, dim)
    if not (x.is_floating_point() or x.is_complex()):
        return (torch.cumsum if combine == SUM else torch.cumprod)(x, dim, dtype=x.dtype)
    if x.dtype is torch.float64:
        return doubles.running(x, axis, combine == MULTIPLY)
    require_float32(x)
    result = x.new_empty(x.shape)
    if x.numel():
        lines = (math.prod(x.shape[:axis]), x.size(axis) if x.dim() else 1, -1)
        launch("scan", [x.reshape(lines)], [result.view(lines)], combine=combine)
    return result


@direct("cumsum")
def _cumsum(x: Tensor, dim: int, dtype: DType = None, out: Tensor | None = None) -> Any:
    return _scan(SUM, x, dim, dtype, out)


@direct("cumprod")
def _cumprod(x: Tensor, dim: int, dtype: DType = None, out: Tensor | None = None) -> Any:
    return _scan(MULTIPLY, x, dim, dtype, out)


@direct("prod")
def _prod(x: Tensor, dim: int | None = None, keepdim: bool = False, dtype: DType = None) -> Any:
    lines, axis = (x.reshape(-1), 0) if dim is None or not x.dim() else (x, axis_of(x, dim))
    running = _scan(MULTIPLY, lines, axis, dtype)
    if not running.numel():
        return NotImplemented
    last = running.narrow(axis, lines.size(axis) - 1, 1).clone(memory_format=torch.contiguous_format)
    return last if keepdim and lines is x else last.squeeze(axis)


@direct("histc")
def _histogram(x: Tensor, bins: int = 100, least: float = 0, most: float = 0) -> Any:
    if not x.numel() or bins < 1:
        return NotImplemented
    low, high = map(float, x.aminmax() if least == most else (least, most))
    low, high = (low - 1, high + 1) if low == high else (low, high)
    if not (low < high and math.isfinite(high - low)):
        return NotImplemented
    inside = x[(x >= low) & (x <= high)].double()
    places = divide((inside - low) * bins, high - low).long().clamp_max(bins - 1)
    return places.bincount(minlength=bins).to(x.dtype)
