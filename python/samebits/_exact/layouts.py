"""The strides that PyTorch gives its results. No value depends on them, but a program's `view` does."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import torch
from torch import Tensor

Sizes = tuple[int, ...]


def _broadcast(shapes: Sequence[Sizes]) -> Sizes:
    result = [1] * max(map(len, shapes))
    for shape in shapes:
        for axis, size in enumerate(shape, len(result) - len(shape)):
            if size != 1 and result[axis] not in (1, size):
                raise RuntimeError(f"The size of tensor a ({result[axis]}) must match the size of tensor b ({size})")
            result[axis] = result[axis] if size == 1 else size
    return tuple(result)


@functools.lru_cache(maxsize=4096)
def elementwise(*layouts: tuple[Sizes, Sizes]) -> tuple[Sizes, Sizes]:
    """The shape and strides of a result, from those of the operands. The first to tell two axes apart orders them."""
    shape = _broadcast([sizes for sizes, _ in layouts])
    operands = [
        [0] * (len(shape) - len(sizes))
        + [stride * (size == whole) for size, stride, whole in zip(sizes, strides, shape[len(shape) - len(sizes) :])]
        for sizes, strides in layouts
    ]

    def is_further_out(axis: int, other: int) -> bool | None:
        for strides in operands:
            if strides[axis] and strides[other] and (strides[axis] != strides[other] or shape[axis] > shape[other]):
                return strides[axis] >= strides[other]
        return None

    order = list(reversed(range(len(shape))))  # innermost first
    for moving in range(1, len(order)):
        for place in reversed(range(moving)):
            answer = is_further_out(order[place], order[moving])
            if answer:
                order[place], order[moving], moving = order[moving], order[place], place
            elif answer is not None:
                break
    result, step = [0] * len(shape), 1
    for axis in order:
        result[axis], step = step, step * max(shape[axis], 1)
    return shape, tuple(result)


def is_channels_last(image: Tensor) -> bool:
    """By the order of its strides, so that a slice counts too. Where they fit both formats, it is not."""
    if image.dim() not in (4, 5) or not image.numel() or not image.stride(1):
        return False
    span = 0
    for axis in (1, *range(image.dim() - 1, 1, -1), 0):
        if image.stride(axis) < span or (axis == 0 and span == image.stride(1)):
            return False
        span = image.stride(axis) * image.size(axis)
    return True


def format_of(*images: Tensor) -> torch.memory_format:
    if not any(map(is_channels_last, images)):
        return torch.contiguous_format
    return torch.channels_last if images[0].dim() == 4 else torch.channels_last_3d


def new_image(shape: Sequence[int], *sources: Tensor) -> Tensor:
    return torch.empty(shape, dtype=torch.float32, device=sources[0].device, memory_format=format_of(*sources))
