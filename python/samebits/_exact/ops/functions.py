"""Elementary functions. The rarer ones are identities over those that the engine has."""

from __future__ import annotations

import functools
from typing import Any

import torch
from torch import Tensor

from .. import doubles
from ..primitives import Operand, apply, as_dtype, promoted
from ..rules import composed, direct
from .arithmetic import divide, multiply

_LN2 = 0.6931471805599453


for _name in "exp expm1 log log1p log2 log10 sigmoid tanh erf erfc erfinv sin cos atan2".split():
    direct(_name)(functools.partial(apply, _name))


@direct("sqrt")
def root(x: Operand, out: Tensor | None = None) -> Tensor:
    return doubles.root(x) if promoted(x) is torch.float64 else apply("sqrt", x, out=out)


@direct("rsqrt")
def _rsqrt(x: Tensor, out: Tensor | None = None) -> Tensor:
    return divide(1.0, root(x), out=out)


@direct("pow")
def _pow(base: Operand, exponent: Operand, out: Tensor | None = None) -> Tensor:
    if isinstance(exponent, Tensor) or exponent not in (-2, -1, -0.5, 0.5, 1, 2, 3):
        return apply("pow", base, exponent, out=out)
    if exponent < 0:
        return divide(1.0, _pow(base, -exponent), out=out)
    if exponent == 0.5:
        return root(base, out)
    (x,) = as_dtype(promoted(base), base)
    return multiply(x, 1.0 if exponent == 1 else x if exponent == 2 else multiply(x, x), out)


@direct("exp2")
def _exp2(x: Tensor) -> Tensor:
    return apply("pow", 2.0, x)


def _floating(x: Tensor) -> Tensor:
    return x.to(promoted(x))


@composed("tan")
def _tan(x: Tensor) -> Tensor:
    return x.sin() / x.cos()


@direct("atan")
def _atan(x: Tensor) -> Tensor:
    return apply("atan2", x, 1.0)


def _other_leg(x: Tensor) -> Tensor:
    return ((1.0 - x) * (1.0 + x)).sqrt()


@composed("asin")
def _asin(x: Tensor) -> Tensor:
    return torch.atan2(x, _other_leg(_floating(x)))


@composed("acos")
def _acos(x: Tensor) -> Tensor:
    return torch.atan2(_other_leg(_floating(x)), x)


@composed("cosh")
def _cosh(x: Tensor) -> Tensor:
    root = (_floating(x).abs() * 0.5).exp()  # the whole would overflow before the result does
    return 0.5 * root * root + 0.5 / root / root


@composed("sinh")
def _sinh(x: Tensor) -> Tensor:
    return x.tanh() * _cosh(x)


@composed("atanh")
def _atanh(x: Tensor) -> Tensor:
    return 0.5 * (x.log1p() - (-_floating(x)).log1p())


@composed("asinh")
def _asinh(x: Tensor) -> Tensor:
    size = _floating(x).abs()
    small = (size + size * size / (1 + (1 + size * size).sqrt())).log1p()
    return torch.where(size > 4096, size.log() + _LN2, small).copysign(x)


@composed("acosh")
def _acosh(x: Tensor) -> Tensor:
    excess = _floating(x) - 1
    return torch.where(x > 4096, x.log() + _LN2, (excess + excess.sqrt() * (excess + 2).sqrt()).log1p())


@composed("hypot")
def _hypot(a: Tensor, b: Tensor) -> Tensor:
    long, short = torch.maximum(a.abs(), b.abs()), torch.minimum(a.abs(), b.abs())
    length = torch.where(short == 0, long, long * (1 + (short / long) ** 2).sqrt())
    return length.masked_fill(a.isinf() | b.isinf(), torch.inf)


@composed("abs")
def _abs(x: Tensor) -> Any:
    return _hypot(x.real, x.imag) if x.is_complex() else NotImplemented


@composed("sgn")
def _sgn(x: Tensor) -> Any:
    if not x.is_complex():
        return NotImplemented
    length = _abs(x).masked_fill(x == 0, 1)
    return torch.complex(x.real / length, x.imag / length)


@composed("logaddexp")
def _logaddexp(a: Tensor, b: Tensor) -> Tensor:
    return torch.maximum(a, b) + (-(a - b).abs().masked_fill(a == b, 0)).exp().log1p()


@composed("xlogy")
def _xlogy(a: Operand, b: Operand) -> Tensor:
    x, y = as_dtype(promoted(a, b), a, b)
    return (x * y.log()).masked_fill((x == 0) & ~y.isnan(), 0)
