"""Sums, products and quotients of elements, bounds, and conversions to integers.

In float64 these stay with PyTorch, but broken into single operations, which IEEE 754 fixes.
"""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from ..primitives import FLOAT32, Operand, affine, apply, as_dtype, divided, promoted
from ..rules import composed, direct


def _is_number(operand: Operand) -> bool:
    return type(operand) in (int, float, bool)


def _is_floating(operand: Operand) -> bool:
    if isinstance(operand, Tensor):
        return bool(operand.is_floating_point() or operand.is_complex())
    return not isinstance(operand, int)


def _in_float64(*operands: Operand) -> list[Tensor] | None:
    """As tensors on one device: a GPU would multiply by the reciprocal of a divisor that is on the CPU."""
    if not any(isinstance(each, Tensor) and each.dtype is not FLOAT32 for each in operands):
        return None
    return as_dtype(torch.float64, *operands) if promoted(*operands) is torch.float64 else None


@direct("add")
def add(a: Operand, b: Operand, alpha: float = 1, out: Tensor | None = None) -> Tensor:
    if not any(map(_is_floating, (a, b))):
        return NotImplemented
    if wide := _in_float64(a, b):
        a, b = wide
        return a + (b if alpha == 1 else b * alpha)
    if _is_number(b):
        return affine(a, 1, b * alpha, out)
    return apply("add_scaled", a, b, constants=(alpha,), out=out)


@direct("sub")
def subtract(a: Operand, b: Operand, alpha: float = 1, out: Tensor | None = None) -> Tensor:
    if any(isinstance(each, bool) or getattr(each, "dtype", None) is torch.bool for each in (a, b)):
        raise RuntimeError("Subtraction, the `-` operator, with a bool tensor is not supported.")
    return add(a, b, -alpha, out)


@direct("rsub")
def _subtract_from(b: Operand, a: Operand, alpha: float = 1) -> Tensor:
    return subtract(a, b, alpha)


def _complex_product(a: Tensor, b: Tensor) -> Tensor:
    real = subtract(multiply(a.real, b.real), multiply(a.imag, b.imag))
    return torch.complex(real, add(multiply(a.real, b.imag), multiply(a.imag, b.real)))


@direct("mul")
def multiply(a: Operand, b: Operand, out: Tensor | None = None) -> Tensor:
    if not any(map(_is_floating, (a, b))):
        return NotImplemented
    if getattr(a, "dtype", None) is getattr(b, "dtype", None) is torch.complex64:
        return _complex_product(a, b)
    if wide := _in_float64(a, b):
        return torch.mul(*wide)
    return affine(a, b, out=out) if _is_number(b) else apply("multiply", a, b, out=out)


@direct("div")
def divide(a: Operand, b: Operand, rounding_mode: str | None = None, out: Tensor | None = None) -> Tensor:
    if rounding_mode is not None:
        if rounding_mode not in ("floor", "trunc") or not any(map(_is_floating, (a, b))):
            return NotImplemented
        return _floor_divide(a, b) if rounding_mode == "floor" else divide(a, b).trunc()
    if wide := _in_float64(a, b):
        return torch.div(*wide)
    return divided(a, b, out) if _is_number(b) else apply("divide", a, b, out=out)


@direct("fmod")
def _fmod(a: Operand, b: Operand) -> Tensor:
    """It is exact, but PyTorch's vector code gives up on quotients beyond the range of the dtype."""
    dtype = promoted(a, b)
    return torch.fmod(*(each.double() for each in as_dtype(dtype, a, b))).to(dtype)


def _is_across_zero(rest: Tensor, divisor: Operand) -> Tensor:
    return (rest != 0) & ((rest < 0) != (divisor < 0))


@direct("remainder")
def _remainder(a: Operand, b: Operand) -> Tensor:
    rest = _fmod(a, b)
    return torch.where(_is_across_zero(rest, b), add(rest, b), rest)


@direct("floor_divide")
def _floor_divide(a: Operand, b: Operand) -> Tensor:
    """As Python's, which agrees with the remainder where the quotient alone would round up."""
    rest, plain = _fmod(a, b), divide(a, b)
    whole = subtract(divide(subtract(a, rest), b).round(), _is_across_zero(rest, b).to(rest.dtype))
    return torch.where(rest.isnan(), plain.floor(), torch.where(whole == 0, whole.copysign(plain), whole))


@direct("reciprocal")
def _reciprocal(x: Tensor, out: Tensor | None = None) -> Tensor:
    return divide(1.0, x, out=out)


@direct("addcmul")
def _add_product(x: Tensor, a: Tensor, b: Tensor, value: float = 1, out: Tensor | None = None) -> Tensor:
    return add(x, multiply(a if _is_floating(a) else a.to(promoted(x, b)), b), value, out)


@direct("addcdiv")
def _add_quotient(x: Tensor, a: Tensor, b: Tensor, value: float = 1, out: Tensor | None = None) -> Tensor:
    return add(x, divide(a, b), value, out)


@composed("lerp")
def _lerp(start: Tensor, end: Tensor, weight: Operand) -> Tensor:
    """From the nearer end, so that it reaches both."""
    gap = end - start
    if isinstance(weight, Tensor):
        return torch.where(weight.abs() < 0.5, start + weight * gap, end + (weight - 1) * gap)
    return start.add(gap, alpha=weight) if abs(weight) < 0.5 else end.add(gap, alpha=weight - 1)


@composed("round.decimals round.decimals_out")
def _round(x: Tensor, decimals: int) -> Tensor:
    scale = float(10 ** abs(decimals))
    return (x * scale).round() / scale if decimals >= 0 else (x / scale).round() * scale


def _extreme(formula: str, a: Tensor, b: Operand, out: Tensor | None = None) -> Tensor:
    """Instruction sets disagree on which of two zeros is the larger. Here the first of equals wins."""
    dtype = promoted(a, b)
    if dtype is FLOAT32:
        return apply(formula, a, b, out=out)
    first, second = as_dtype(dtype, a, b)
    return torch.where((second > first if formula == "maximum" else second < first) | second.isnan(), second, first)


@direct("maximum clamp_min")
def _maximum(a: Tensor, b: Operand, out: Tensor | None = None) -> Tensor:
    return _extreme("maximum", a, b, out)


@direct("minimum clamp_max")
def _minimum(a: Tensor, b: Operand, out: Tensor | None = None) -> Tensor:
    return _extreme("minimum", a, b, out)


@direct("clamp")
def clamp(x: Tensor, least: Operand | None = None, most: Operand | None = None, out: Tensor | None = None) -> Tensor:
    if least is None and most is None:
        raise RuntimeError("torch.clamp: At least one of 'min' or 'max' must not be None")
    if most is None:
        return _maximum(x, least, out)
    return _minimum(x if least is None else _maximum(x, least), most, out)


@composed("fmax")
def _fmax(a: Tensor, b: Tensor) -> Tensor:
    return torch.where((b > a) | a.isnan(), b, a)


@composed("fmin")
def _fmin(a: Tensor, b: Tensor) -> Tensor:
    return torch.where((b < a) | a.isnan(), b, a)


def _truncates(source: torch.dtype, target: torch.dtype) -> bool:
    return bool(
        source.is_floating_point and not (target.is_floating_point or target.is_complex or target is torch.bool)
    )


def convert(x: Tensor, dtype: torch.dtype) -> Tensor:
    """Processors differ on floats that an integer cannot hold. Here NaN gives 0, int64 saturates, and the rest wrap."""
    if _truncates(x.dtype, dtype):
        x = x if x.dtype is torch.float64 else x.float()
        x = x.nan_to_num(0).clamp(-(2.0**63), 2.0**63 * (1 - torch.finfo(x.dtype).eps / 2)).long()
    return x.to(dtype)


@direct("copy_")
def _copy(target: Tensor, source: Operand, non_blocking: bool = False) -> Any:
    if isinstance(source, Tensor) and _truncates(source.dtype, target.dtype):
        return target.copy_(convert(source, target.dtype), non_blocking)
    return NotImplemented
