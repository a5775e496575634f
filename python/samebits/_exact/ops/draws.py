"""Random values. An op takes one integer from torch's CPU generator as the key of a Philox stream, and element i, in
logical order, comes from draw i of it. So seeding and saving the generator mean what they did, on any device."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Optional

import torch
from torch import Tensor

from ..launcher import launch
from ..primitives import Operand, affine, apply, require_float32
from ..routes import with_pytorch_kernels
from ..rules import Uncovered, composed, direct
from .arithmetic import add, multiply
from .ordering import topk

Generator = Optional[torch.Generator]
_MOST_TWINS = 64
_twins: dict[tuple[int, int], torch.Generator] = {}  # by the seed and offset of the CUDA generator that they stand for


def _draw_key(generator: Generator) -> int:
    return int(torch.empty((), dtype=torch.int64, device="cpu").random_(generator=generator))


def next_key(generator: Any) -> int:
    """A CUDA generator gives the keys that a CPU generator with its seed would. Its offset counts them."""
    if generator is None or generator.device.type == "cpu":
        return _draw_key(generator)
    if not hasattr(generator, "get_offset"):
        raise Uncovered("a CUDA generator needs torch 2.1")
    seed, offset = generator.initial_seed(), generator.get_offset()
    twin = _twins.pop((seed, offset), None)
    if twin is None:
        twin = torch.Generator().manual_seed(seed)
        torch.empty(offset // 4, dtype=torch.int64, device="cpu").random_(generator=twin)
    generator.set_offset(offset + 4)
    _twins[seed, offset + 4] = twin
    if len(_twins) > _MOST_TWINS:
        del _twins[next(iter(_twins))]
    return _draw_key(twin)


class _Stream:
    def __init__(self, generator: Generator, shape: Sequence[int], device: torch.device) -> None:
        with with_pytorch_kernels():
            self._key, self._time, self._shape, self._device = next_key(generator), 0, shape, device

    def units(self) -> Tensor:
        """Multiples of 2^-24 in [0, 1). Each call is a new time of the stream."""
        values = torch.empty(self._shape, dtype=torch.float32, device=self._device)
        if values.numel():
            launch("random", [], [values.view(-1)], draws=(self._key, self._time))
        self._time += 1
        return values

    def positive_units(self) -> Tensor:
        return apply("maximum", self.units(), 2.0**-25)

    def bits(self) -> Tensor:
        """Any int64."""
        high, middle, low = (affine(self.units(), 2.0**24).long() for _ in range(3))
        return high << 40 | middle << 16 | low >> 8

    def normals(self, deviation: float = 1.0) -> Tensor:
        return apply("normal", self.units(), self.units(), constants=(deviation,))

    def exponentials(self) -> Tensor:
        return -apply("log", self.positive_units())


def _stream_for(x: Tensor, generator: Generator) -> _Stream:
    return _Stream(generator, x.shape, x.device)


@direct("uniform_")
def _uniform(x: Tensor, low: float = 0, high: float = 1, generator: Generator = None) -> Tensor:
    if not low <= high:
        raise RuntimeError("uniform_ expects to return a [from, to) range")
    stream = _stream_for(x, generator)
    if x.dtype is torch.float64:
        return x.copy_((stream.bits() & 2**53 - 1).double() * 2.0**-53 * (high - low) + low)
    require_float32(x)
    values = affine(stream.units(), high - low, low)
    return x.copy_(values.masked_fill_(values >= high, low))  # to which the last few may have rounded


@direct("normal_")
def _normal_(x: Tensor, mean: float = 0, deviation: float = 1, generator: Generator = None) -> Tensor:
    require_float32(x)
    if not deviation >= 0:
        raise RuntimeError("normal expects std >= 0.0")
    return x.copy_(add(_stream_for(x, generator).normals(deviation), mean))


@direct("normal")
def _normal(
    mean: Operand, deviation: Operand = 1, size: Sequence[int] = (), generator: Generator = None, **options: Any
) -> Tensor:
    tensors = [each for each in (mean, deviation) if isinstance(each, Tensor)]
    if not tensors:
        return _normal_(torch.empty(size, **options), mean, deviation, generator)
    require_float32(*tensors)
    if not torch.as_tensor(deviation >= 0).all():
        raise RuntimeError("normal expects all elements of std >= 0.0")
    stream = _stream_for(torch.broadcast_tensors(*tensors)[0], generator)
    return add(multiply(stream.normals(), deviation), mean)


@direct("bernoulli_")
def _bernoulli(x: Tensor, p: Operand = 0.5, generator: Generator = None) -> Tensor:
    if not torch.as_tensor((p >= 0) & (p <= 1)).all():
        raise RuntimeError("bernoulli_ expects p to be in [0, 1]")
    return x.copy_(_stream_for(x, generator).units() < (p.to(x.device) if isinstance(p, Tensor) else p))


@direct("bernoulli.out")
def _bernoulli_into(p: Tensor, generator: Generator = None) -> Tensor:
    return _bernoulli(torch.empty_like(p), p, generator)


@direct("exponential_")
def _exponential(x: Tensor, rate: float = 1, generator: Generator = None) -> Tensor:
    require_float32(x)
    if not rate > 0:
        raise RuntimeError("exponential_ expects lambda > 0.0")
    return x.copy_(multiply(_stream_for(x, generator).exponentials(), 1 / rate))


def _whole_range(dtype: torch.dtype) -> tuple[int, int]:
    """The integers that the dtype holds with no gap, as a half-open range."""
    if dtype.is_floating_point:
        most = round(2 / torch.finfo(dtype).eps)
        return -most, most + 1
    return (0, 2) if dtype is torch.bool else (torch.iinfo(dtype).min, torch.iinfo(dtype).max + 1)


@direct("random_")
def _random(x: Tensor, *bounds: int | None, generator: Generator = None) -> Tensor:
    least, end = _whole_range(x.dtype)
    low, high = (0, None) if not bounds else (0, *bounds) if len(bounds) == 1 else bounds
    assert low is not None
    high = end if high is None else high
    if low >= high or (not x.is_floating_point() and (low < least or high > end)):
        raise RuntimeError("random_ expects 'from' to be less than 'to', and both within the dtype")
    bits, count = _stream_for(x, generator).bits(), high - low
    if count > 2**63:  # what falls outside is turned by half the range of int64, which lands inside
        return x.copy_(torch.where((bits >= low) & (bits <= high - 1), bits, bits ^ -(2**63)))
    bits &= 2**63 - 1
    return x.copy_((bits if count == 2**63 else bits % count) + low)


@direct("randperm.generator_out")
def _randperm(count: int, generator: Generator, out: Tensor) -> Tensor:
    if not 0 <= count <= _whole_range(out.dtype)[1]:
        raise RuntimeError("n must be non-negative, and not too large for the dtype")
    return _Stream(generator, [count], out.device).bits().sort(stable=True).indices.to(out.dtype)


@direct("multinomial")
def _multinomial(
    weights: Tensor, count: int, replacement: bool = False, generator: Generator = None, out: Tensor | None = None
) -> Tensor:
    if out is not None and out.dtype is not torch.int64:
        raise RuntimeError("multinomial expects Long tensor out")
    if weights.dim() not in (1, 2) or count < 1 or not (replacement or count <= weights.size(-1)):
        raise RuntimeError("cannot draw that many samples from a tensor of this shape")
    if not weights.is_floating_point():
        raise RuntimeError("multinomial only supports floating-point dtypes for input")
    weights = weights.double()
    largest = weights.amax(-1, True)
    if not ((weights >= 0).all() & (largest > 0).all() & largest.isfinite().all()):
        raise RuntimeError("probability tensor contains either `inf`, `nan` or element < 0, or only zeros")
    if not replacement:  # the first to arrive in a race of exponential waits
        return topk(weights / _stream_for(weights, generator).exponentials().double(), count)[1]
    # Integers add up alike in any order. The unit leaves their total far below the range of a draw.
    edges = (weights / largest * 2.0 ** (50 - weights.size(-1).bit_length())).long().cumsum(-1)
    bits = _Stream(generator, [*weights.shape[:-1], count], weights.device).bits() & 2**63 - 1
    return torch.searchsorted(edges, bits % edges[..., -1:], right=True)


def _log_gamma_draws(shape: Tensor, generator: Generator) -> Tensor:
    """Marsaglia and Tsang's method, for the shape plus 1, and then a step back down."""
    require_float32(shape)
    stream, d = _stream_for(shape, generator), shape + 2 / 3
    logs, missing = torch.full_like(shape, math.nan), (shape > 0) & shape.isfinite()
    step_down = stream.positive_units().log() / shape
    while missing.any():
        x = stream.normals()
        cube = (1 + x / (9 * d).sqrt()) ** 3
        accepted = missing & (stream.positive_units().log() < 0.5 * x * x + d * (1 - cube + cube.log()))
        logs, missing = torch.where(accepted, (d * cube).log() + step_down, logs), missing & ~accepted
    return logs


@composed("_standard_gamma")
def _gamma(shape: Tensor, generator: Generator = None) -> Tensor:
    return _log_gamma_draws(shape, generator).exp().clamp_min(torch.finfo(shape.dtype).tiny)


@composed("_sample_dirichlet")
def _dirichlet(shape: Tensor, generator: Generator = None) -> Tensor:
    return _log_gamma_draws(shape, generator).softmax(-1).clamp(torch.finfo(shape.dtype).tiny, 1 - 2.0**-24)


@composed("native_dropout")
def _native_dropout(x: Tensor, p: float, train: bool | None) -> tuple[Tensor, Tensor]:
    kept = torch.ones_like(x, dtype=torch.bool)
    if train is False:
        return x.clone(), kept
    return _native_dropout_backward(x, kept.bernoulli_(1 - p), 1 / (1 - p) if p < 1 else 0), kept


@composed("native_dropout_backward")
def _native_dropout_backward(gradient: Tensor, kept: Tensor, scale: float) -> Tensor:
    return gradient * (kept * float(scale))
