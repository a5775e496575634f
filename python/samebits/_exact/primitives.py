"""Maps and reductions with PyTorch's manners: broadcasting, promotion, Python numbers, empty tensors and any rank."""

from __future__ import annotations

import ctypes
import functools
import math
from collections.abc import Iterable, Sequence
from typing import Any, Union

import torch
from torch import Tensor

from . import layouts
from .launcher import MOST_AXES, SUM, launch
from .rules import Uncovered

Operand = Union[Tensor, float]
FLOAT32 = torch.float32


def rounded(number: float) -> float:
    """To float32."""
    return ctypes.c_float(number).value


def promoted(*operands: Any) -> torch.dtype:
    """The floating dtype that PyTorch would compute in."""
    floats = []
    for operand in operands:
        if isinstance(operand, complex) or (isinstance(operand, Tensor) and operand.is_complex()):
            raise Uncovered("it computes with complex numbers")
        if isinstance(operand, Tensor) and operand.is_floating_point():
            floats.append(operand)
    deciding = [tensor for tensor in floats if tensor.dim()] or floats
    return (
        functools.reduce(torch.promote_types, (each.dtype for each in deciding))
        if floats
        else torch.get_default_dtype()
    )


def as_dtype(dtype: torch.dtype, *operands: Operand) -> list[Tensor]:
    """As tensors of that dtype. Single numbers go to the device of the others."""
    device = next((each.device for each in operands if isinstance(each, Tensor) and each.device.type != "cpu"), "cpu")

    def convert(operand: Operand) -> Tensor:
        if not isinstance(operand, Tensor):
            return torch.full((), rounded(operand) if dtype is FLOAT32 else operand, dtype=dtype, device=device)
        return operand.to(dtype) if operand.dim() else operand.to(device, dtype)

    return [convert(operand) for operand in operands]


def require_float32(*tensors: Tensor | None) -> None:
    for tensor in tensors:
        if tensor is not None and tensor.dtype is not FLOAT32:
            raise Uncovered.in_dtype(tensor.dtype)


def _as_tensors(operands: Sequence[Operand]) -> list[Tensor]:
    tensors = [operand for operand in operands if isinstance(operand, Tensor)]
    if len(tensors) == len(operands) and all(each.dtype is FLOAT32 and each.dim() for each in tensors):
        return tensors
    if (dtype := promoted(*operands)) is not FLOAT32:
        raise Uncovered.in_dtype(dtype)
    return as_dtype(FLOAT32, *operands)


def _can_write(out: Tensor, shape: Sequence[int], inputs: Iterable[Tensor]) -> bool:
    """A map may work in place, but may not overlap an input in any other way."""
    if out.dtype is not FLOAT32 or out.shape != shape or 0 in out.stride():
        return False
    memory = out.data_ptr() - 4 * out.storage_offset()
    return all(
        each is out
        or each.data_ptr() - 4 * each.storage_offset() != memory
        or (each.data_ptr(), each.shape, each.stride()) == (out.data_ptr(), out.shape, out.stride())
        for each in inputs
    )


def apply_many(
    count: int, formula: str, *operands: Operand, constants: tuple[float, ...] = (), out: Tensor | None = None
) -> list[Tensor]:
    """The outputs of a formula of engine/math/. The first is `out`, if that can be written directly."""
    inputs = _as_tensors(operands)
    shape, strides = layouts.elementwise(*[(each.shape, each.stride()) for each in inputs])
    outputs = [out] if out is not None and len(shape) <= MOST_AXES and _can_write(out, shape, inputs) else []
    while len(outputs) < count:
        outputs.append(torch.empty_strided(shape, strides, dtype=FLOAT32, device=inputs[0].device))
    if 0 in shape:
        return outputs
    if len(shape) <= MOST_AXES:
        launch("map", inputs, outputs, formula=formula, constants=constants)
        return outputs
    flat = apply_many(count, formula, *[each.expand(shape).reshape(-1) for each in inputs], constants=constants)
    return [output.copy_(values.view(shape)) for output, values in zip(outputs, flat)]


def apply(formula: str, *operands: Operand, constants: tuple[float, ...] = (), out: Tensor | None = None) -> Tensor:
    return apply_many(1, formula, *operands, constants=constants, out=out)[0]


def affine(x: Tensor, factor: float, term: float = -0.0, out: Tensor | None = None) -> Tensor:
    """x * factor + term, rounded once. Adding -0 changes nothing."""
    return apply("stretch", x, constants=(term, factor), out=out)


def divided(x: Tensor, divisor: float, out: Tensor | None = None) -> Tensor:
    return apply("divide_by", x, constants=(divisor,), out=out)


def axis_of(x: Tensor, dim: int) -> int:
    rank = max(x.dim(), 1)
    if not -rank <= dim < rank:
        raise IndexError(f"Dimension out of range (expected to be in range of [{-rank}, {rank - 1}], but got {dim})")
    return int(dim % rank)


def axes_of(x: Tensor, dims: int | Sequence[int] | None) -> list[int]:
    """In ascending order. With none named, a reduction takes all."""
    named = [axis_of(x, dim) for dim in ([dims] if isinstance(dims, int) else dims or ())]
    if len(set(named)) < len(named):
        raise RuntimeError("a dim appears multiple times in the list of dims")
    return sorted(named) if named and x.dim() else list(range(x.dim()))


def count_over(x: Tensor, axes: Iterable[int]) -> int:
    return math.prod(x.size(axis) for axis in axes)


def reduce_many(count: int, formula: str, axes: Sequence[int], *inputs: Tensor, combine: int = SUM) -> list[Tensor]:
    """Sums a formula's outputs over the axes, which keep a size of 1. All inputs have the rank of the first."""
    require_float32(*inputs)
    x = inputs[0]
    kept = [axis for axis in range(x.dim()) if axis not in axes]
    shape = [size if axis in kept else 1 for axis, size in enumerate(x.shape)]
    if not x.numel():
        return [x.new_zeros(shape) for _ in range(count)]
    terms = [each.permute([*axes, *kept]) for each in inputs]
    elements = [x.size(axis) for axis in kept]
    if x.dim() > MOST_AXES:
        elements = [math.prod(elements)]
        terms = [each.expand(terms[0].shape).reshape(-1, *elements) for each in terms]
    outputs = [x.new_empty(shape) for _ in range(count)]
    launch("reduce", terms, [each.view(elements) for each in outputs], formula=formula, combine=combine)
    return outputs


def reduce(formula: str, axes: Sequence[int], *inputs: Tensor, combine: int = SUM) -> Tensor:
    return reduce_many(1, formula, axes, *inputs, combine=combine)[0]
