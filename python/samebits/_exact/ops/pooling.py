"""Average pools, and the gradients of max pools. Those pools themselves only compare."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ..launcher import MAXIMUM, launch
from ..layouts import format_of, new_image
from ..primitives import divided
from ..rules import direct
from .resampling import Axis, Taps, resample
from .scatters import scatter

Sizes = Sequence[int]


def _for_each_axis(values: Sizes, rank: int) -> list[int]:
    if len(values) not in (1, rank):
        raise RuntimeError(f"expected one value or {rank}, but got {list(values)}")
    return list(values) * (rank // len(values))


def _window(output: int, size: int, count: int, taps: int, stride: int, padding: int, divisor: str) -> Taps:
    start = output * stride - padding
    inputs = range(max(start, 0), min(start + taps, size))
    share = {"padded": min(start + taps, size + padding) - start, "inside": len(inputs), "none": 1}[divisor]
    return [(each, 1 / share) for each in inputs]


def _window_count(rounds_up: bool, size: int, taps: int, stride: int, padding: int) -> int:
    if min(taps, stride) < 1 or not 0 <= padding <= taps // 2:
        raise RuntimeError("pad should be at most half of the kernel size, and sizes and strides positive")
    count = (size + 2 * padding - taps + (stride - 1) * rounds_up) // stride + 1
    return count - (rounds_up and (count - 1) * stride >= size + padding)


def _average(
    rank: int, gradient: Tensor | None, x: Tensor, taps: Sizes, stride: Sizes = (), padding: Sizes = (0,),
    rounds_up: bool = False, counts_padding: bool = True, divisor: int | None = None,
) -> Tensor:  # fmt: skip
    """The pool of x, or with a gradient, that of x."""
    if x.dim() - rank not in (1, 2) or divisor == 0:
        raise RuntimeError(f"expected a tensor of {rank + 1} or {rank + 2} dimensions, and a divisor that is not zero")
    settings = zip(*(_for_each_axis(each, rank) for each in (taps, stride or taps, padding)))
    kind = "none" if divisor else "padded" if counts_padding else "inside"
    axes = [
        (_window, size, _window_count(rounds_up, size, *each), *each, kind)
        for size, each in zip(x.shape[-rank:], settings)
    ]
    result = resample(x, axes) if gradient is None else resample(gradient, axes, transposed=True)
    return divided(result, divisor) if divisor else result


def _adaptive_window(output: int, size: int, count: int) -> Taps:
    inputs = range(output * size // count, -(-(output + 1) * size // count))
    return [(each, 1 / len(inputs)) for each in inputs]


def _adaptive_axes(rank: int, x: Tensor, counts: Sizes) -> list[Axis]:
    if x.dim() - rank not in (1, 2) or len(counts) != rank:
        raise RuntimeError(f"expected a tensor of {rank + 1} or {rank + 2} dimensions, and {rank} sizes")
    return [(_adaptive_window, size, count) for size, count in zip(x.shape[-rank:], counts)]


def _adaptive(rank: int, x: Tensor, counts: Sizes) -> Any:
    if not all(counts):
        return NotImplemented
    result = resample(x, _adaptive_axes(rank, x, counts))
    return result.contiguous() if rank == 3 else result  # PyTorch keeps channels last only in two dimensions


def _adaptive_backward(rank: int, gradient: Tensor, x: Tensor) -> Any:
    return (
        resample(gradient, _adaptive_axes(rank, x, gradient.shape[-rank:]), True)
        if gradient.numel()
        else NotImplemented
    )


def _to_winners(rank: int, gradient: Tensor, x: Tensor, *settings: Any) -> Tensor:
    """The last of the settings is where each maximum came from."""
    flat = [each.flatten(-rank) for each in (x.new_zeros(x.shape), settings[-1], gradient)]
    return scatter(flat[0], -1, flat[1], flat[2], True).view(x.shape).contiguous(memory_format=format_of(x))


for _rank in (2, 3):
    direct(f"avg_pool{_rank}d")(functools.partial(_average, _rank, None))
    direct(f"avg_pool{_rank}d_backward")(functools.partial(_average, _rank))
    direct(f"_adaptive_avg_pool{_rank}d adaptive_avg_pool{_rank}d")(functools.partial(_adaptive, _rank))
    direct(f"_adaptive_avg_pool{_rank}d_backward")(functools.partial(_adaptive_backward, _rank))
    direct(f"adaptive_max_pool{_rank}d_backward")(functools.partial(_to_winners, _rank))
direct("max_pool3d_with_indices_backward")(functools.partial(_to_winners, 3))


@direct("max_pool2d_with_indices_backward")
def _max_pool_backward(
    gradient: Tensor, x: Tensor, taps: Sizes, stride: Sizes, padding: Sizes, dilation: Sizes, rounds_up: bool,
    winners: Tensor,
) -> Tensor:  # fmt: skip
    """The engine's window adds in the same order as a scatter, and needs no sorting."""
    if rounds_up or max(dilation) > 1 or x.dim() != 4 or not x.numel():
        return _to_winners(2, gradient, x, winners)
    result = new_image(x.shape, x)
    *inputs, output = (each.permute(0, 2, 3, 1) for each in (gradient, winners.to(torch.int32), result))
    geometry = [value for each in (taps, stride or taps, padding, [1]) for value in _for_each_axis(each, 2)]
    launch("window_gradient", inputs, [output], combine=MAXIMUM, geometry=(*geometry, 1))
    return result
