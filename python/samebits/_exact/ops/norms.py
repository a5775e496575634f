"""Batch, layer and group norm, all by the formulas of the engine's batch norm."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Optional

import torch
from torch import Tensor

from ..layouts import format_of
from ..primitives import Operand, apply, apply_many, count_over, divided, reduce, reduce_many, require_float32
from ..rules import composed, direct

Maybe = Optional[Tensor]


class _Moments(NamedTuple):
    terms: int
    sum: Tensor
    mean: Tensor
    squares: Tensor

    @classmethod
    def of(cls, x: Tensor, axes: Sequence[int]) -> _Moments:
        count, total = count_over(x, axes), reduce("copy", axes, x)
        mean = divided(total, count)
        return cls(count, total, mean, reduce("squared_distance", axes, x, mean))


def _scales(squares: Tensor, count: int, weight: Operand, eps: float) -> list[Tensor]:
    """The inverse deviation, and that times the weight."""
    return apply_many(2, "norm_scale", squares, weight, constants=(count, eps))


def _shaped(values: Maybe, shape: Sequence[int], missing: float) -> Operand:
    require_float32(values)
    return missing if values is None else values.reshape(shape)


def _dense(x: Tensor) -> Tensor:
    return x.contiguous(memory_format=format_of(x))


def _by_channel(x: Tensor) -> tuple[list[int], list[int]]:
    """The axes of a channel's values, and the shape of one value for each channel."""
    return [0, *range(2, x.dim())], [1, x.size(1), *[1] * (x.dim() - 2)]


def _gradient_sums(gradient: Tensor, x: Tensor, axes: Sequence[int], mean: Tensor, inverse: Tensor) -> list[Tensor]:
    """The sums of the gradient and of its products with the normalized input; and norm_gradient's offset and slope."""
    total, dot = reduce_many(2, "norm_gradient_terms", axes, gradient, x, mean)
    return [total, *apply_many(3, "norm_gradient_factors", total, dot, inverse, constants=(count_over(x, axes),))]


@direct("native_batch_norm _native_batch_norm_legit.default")
def _batch_norm(
    x: Tensor, weight: Maybe, bias: Maybe, running_mean: Maybe, running_var: Maybe, training: bool, momentum: float,
    eps: float,
) -> Any:  # fmt: skip
    x, (axes, shape) = _dense(x), _by_channel(x)
    if not x.numel():
        return NotImplemented
    if training:
        count, total, mean, squares = _Moments.of(x, axes)
        for running, terms, divisor in ((running_mean, total, count), (running_var, squares, count - 1)):
            if running is not None:
                require_float32(running)
                moved = apply("norm_average", running, terms.view(-1), constants=(divisor, momentum, 1 - momentum))
                running.copy_(moved)
    elif running_mean is None or running_var is None:
        raise RuntimeError("running_mean and running_var must be defined in evaluation mode")
    else:
        count, mean, squares = 1, _shaped(running_mean, shape, 0), _shaped(running_var, shape, 1)
    inverse, scale = _scales(squares, count, _shaped(weight, shape, 1), eps)
    y = apply("norm_apply", x, mean, scale, _shaped(bias, shape, 0))
    return (y, mean.view(-1), inverse.view(-1)) if training else (y, x.new_empty(0), x.new_empty(0))


@direct("native_batch_norm_backward")
def _batch_norm_backward(
    gradient: Tensor, x: Tensor, weight: Maybe, running_mean: Maybe, running_var: Maybe, saved_mean: Maybe,
    saved_inverse: Maybe, training: bool, eps: float, wanted: Sequence[bool],
) -> tuple[Maybe, ...]:  # fmt: skip
    axes, shape = _by_channel(x)
    mean = _shaped(saved_mean if training else running_mean, shape, 0)
    inverse = _shaped(saved_inverse, shape, 1) if training else _scales(_shaped(running_var, shape, 1), 1, 1.0, eps)[0]
    scale = apply("multiply", inverse, _shaped(weight, shape, 1))
    if not (training or wanted[1] or wanted[2]):
        return apply("multiply", gradient, scale), None, None
    of_bias, of_weight, offset, slope = _gradient_sums(gradient, x, axes, mean, inverse)
    of_input = None
    if wanted[0] and training:
        of_input = apply("norm_gradient", gradient, x, mean, offset, slope, scale, out=torch.empty_like(x))
    elif wanted[0]:
        of_input = apply("multiply", gradient, scale)
    return of_input, of_weight.view(-1) if wanted[1] else None, of_bias.view(-1) if wanted[2] else None


def _normalize(
    x: Tensor, axes: Sequence[int], weight: Maybe, bias: Maybe, shape: Sequence[int], eps: float
) -> list[Tensor]:
    """For weights that vary among the values that are normalized together. `shape` lines them up with x."""
    count, _, mean, squares = _Moments.of(x, axes)
    inverse = _scales(squares, count, 1.0, eps)[0]
    y = apply("norm_apply", x, mean, inverse, 0.0)
    if weight is not None or bias is not None:
        y = apply("norm_apply", y, 0.0, _shaped(weight, shape, 1), _shaped(bias, shape, 0), out=y)
    return [y, mean, inverse]


def _normalize_backward(
    gradient: Tensor, x: Tensor, axes: Sequence[int], mean: Tensor, inverse: Tensor, weight: Maybe,
    shape: Sequence[int], shared_axes: Sequence[int], wanted: Sequence[bool],
) -> list[Maybe]:  # fmt: skip
    """A weight is shared along `shared_axes`."""
    results: list[Maybe] = [None, None, None]
    if wanted[0]:
        scaled = gradient if weight is None else apply("multiply", gradient, _shaped(weight, shape, 1))
        *_, offset, slope = _gradient_sums(scaled, x, axes, mean, inverse)
        results[0] = apply("norm_gradient", scaled, x, mean, offset, slope, inverse, out=torch.empty_like(x))
    if wanted[1]:
        results[1] = reduce("multiply", shared_axes, gradient, apply("norm_apply", x, mean, inverse, 0.0))
    if wanted[2]:
        results[2] = reduce("copy", shared_axes, gradient)
    return results


def _rows(x: Tensor, shape: Sequence[int]) -> Tensor:
    return x.contiguous().view(math.prod(x.shape[: x.dim() - len(shape)]), math.prod(shape))


@direct("native_layer_norm")
def _layer_norm(x: Tensor, shape: list[int], weight: Maybe, bias: Maybe, eps: float) -> Any:
    sizes = [x.shape[-len(shape) :], *(each.shape for each in (weight, bias) if each is not None)]
    if not shape or any(list(size) != shape for size in sizes):
        raise RuntimeError(f"Given normalized_shape={shape}, expected an input and weights that end in that shape")
    if not x.numel():
        return NotImplemented
    y, mean, inverse = _normalize(_rows(x, shape), [1], weight, bias, [1, -1], eps)
    by_row = [*x.shape[: -len(shape)], *[1] * len(shape)]
    return y.view(x.shape), mean.view(by_row), inverse.view(by_row)


@direct("native_layer_norm_backward")
def _layer_norm_backward(
    gradient: Tensor, x: Tensor, shape: list[int], mean: Tensor, inverse: Tensor, weight: Maybe, bias: Maybe,
    wanted: Sequence[bool],
) -> Any:  # fmt: skip
    if not x.numel():
        return NotImplemented
    statistics = mean.reshape(-1, 1), inverse.reshape(-1, 1)
    results = _normalize_backward(
        _rows(gradient, shape), _rows(x, shape), [1], *statistics, weight, [1, -1], [0], wanted
    )
    return tuple(None if each is None else each.view(size) for each, size in zip(results, (x.shape, shape, shape)))


@direct("native_group_norm")
def _group_norm(
    x: Tensor, weight: Maybe, bias: Maybe, samples: int, channels: int, area: int, groups: int, eps: float
) -> Any:
    if not x.numel():
        return NotImplemented
    grouped = _dense(x).view(samples, groups, channels // groups, area)
    y, mean, inverse = _normalize(grouped, [2, 3], weight, bias, [1, groups, -1, 1], eps)
    return y.reshape(x.shape), mean.view(samples, groups), inverse.view(samples, groups)


@direct("native_group_norm_backward")
def _group_norm_backward(
    gradient: Tensor, x: Tensor, mean: Tensor, inverse: Tensor, weight: Maybe, samples: int, channels: int, area: int,
    groups: int, wanted: Sequence[bool],
) -> Any:  # fmt: skip
    if not x.numel():
        return NotImplemented
    grouped = [each.reshape(samples, groups, channels // groups, area) for each in (gradient, x)]
    statistics = [each.reshape(samples, groups, 1, 1) for each in (mean, inverse)]
    results = _normalize_backward(
        grouped[0], grouped[1], [2, 3], statistics[0], statistics[1], weight, [1, groups, -1, 1], [0, 3], wanted
    )
    return tuple(None if each is None else each.reshape(size) for each, size in zip(results, (x.shape, -1, -1)))


def _other_axes(x: Tensor, dim: int) -> list[int]:
    return [axis for axis in range(x.dim()) if axis != dim % x.dim()]


def _sum_over(x: Tensor, axes: list[int]) -> Tensor:
    return x.sum(axes, keepdim=True) if axes else x


@composed("_weight_norm_interface")
def _weight_norm(direction: Tensor, length: Tensor, dim: int = 0) -> tuple[Tensor, Tensor]:
    norm = _sum_over(direction * direction, _other_axes(direction, dim)).sqrt()
    return direction * (length.view_as(norm) / norm), norm.view_as(length)


@composed("_weight_norm_interface_backward")
def _weight_norm_backward(
    gradient: Tensor, direction: Tensor, length: Tensor, norm: Tensor, dim: int
) -> tuple[Tensor, Tensor]:
    dot = _sum_over(gradient * direction, _other_axes(direction, dim))
    norm = norm.view_as(dot)
    return length.view_as(dot) / norm * (gradient - direction * (dot / norm / norm)), (dot / norm).view_as(length)
