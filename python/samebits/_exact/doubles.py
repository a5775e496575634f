"""Float64, from PyTorch's own kernels. Each step is one addition, multiplication or division, which IEEE 754 fixes."""

from __future__ import annotations

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from .primitives import apply, count_over


def total(x: Tensor, axes: Sequence[int]) -> Tensor:
    """The second half of the terms is added to the first, until one is left. The axes keep a size of 1."""
    shape = [1 if axis in axes else size for axis, size in enumerate(x.shape)]
    terms = x.movedim(list(axes), list(range(len(axes)))).reshape(count_over(x, axes), math.prod(shape)) + 0.0
    while len(terms) > 1:
        half = (len(terms) + 1) // 2
        terms[: len(terms) - half] += terms[half:]
        terms = terms[:half]
    return terms.reshape(shape).clone() if len(terms) else x.new_zeros(shape)


def running(x: Tensor, axis: int, multiplies: bool) -> Tensor:
    """In each round a value takes in the one at a distance, which then doubles."""
    result = x.clone(memory_format=torch.contiguous_format)
    lines, distance = torch.atleast_1d(result).movedim(axis, 0), 1
    while distance < len(lines):
        lines[distance:] = (torch.mul if multiplies else torch.add)(lines[:-distance], lines[distance:])
        distance *= 2
    return result


def root(x: Tensor) -> Tensor:
    """Within 1 ULP, by Heron's steps from the float32 root. PyTorch's may come from MKL, which rounds by the CPU."""
    fraction, exponent = x.frexp()
    fraction = fraction * (1 + (exponent & 1))
    guess = apply("sqrt", fraction.float()).double()
    for _ in range(2):
        guess = (guess + fraction / guess) * 0.5
    scale = ((exponent.long() >> 1) + 1023 << 52).view(torch.float64)
    return torch.where((x == 0) | (x == math.inf), x, guess * scale)
