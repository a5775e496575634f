"""Products of matrices and vectors."""

from __future__ import annotations

from torch import Tensor

from ..launcher import launch
from ..primitives import affine, apply, require_float32
from ..rules import direct


def product(a: Tensor, b: Tensor, rank: int, bias: Tensor | None = None) -> Tensor:
    if a.dim() != rank or b.dim() != rank or a.size(-1) != b.size(-2) or a.shape[:-2] != b.shape[:-2]:
        raise RuntimeError(f"shapes {list(a.shape)} and {list(b.shape)} cannot be multiplied")
    require_float32(a, b, bias)
    result = a.new_empty((*a.shape[:-1], b.size(-1)))
    if not (a.numel() and b.numel()):
        return result.zero_() if bias is None else result.copy_(bias)
    launch("product", [a, b] if bias is None else [a, b, bias], [result])
    return result


def _scaled_sum(result: Tensor, addend: Tensor, beta: float, alpha: float) -> Tensor:
    """With a `beta` of 0 the addend is not read, so its NaNs do not spread."""
    require_float32(addend)
    addend = addend.expand(result.shape)
    result = result if alpha == 1 else affine(result, alpha, out=result)
    return apply("add_scaled", result, addend, constants=(beta,), out=result) if beta else result


@direct("mm")
def _mm(a: Tensor, b: Tensor) -> Tensor:
    return product(a, b, 2)


@direct("bmm")
def _bmm(a: Tensor, b: Tensor) -> Tensor:
    return product(a, b, 3)


@direct("mv")
def _mv(matrix: Tensor, vector: Tensor) -> Tensor:
    return product(vector.unsqueeze(0), matrix.t(), 2).squeeze(0)  # the kernels' vectors run along a row


@direct("dot vdot")
def _dot(a: Tensor, b: Tensor) -> Tensor:
    return product(a.unsqueeze(0), b.unsqueeze(-1), 2).view(())


@direct("addmm")
def _addmm(addend: Tensor, a: Tensor, b: Tensor, beta: float = 1, alpha: float = 1) -> Tensor:
    if beta == alpha == 1 and addend.shape == b.shape[1:]:
        return product(a, b, 2, addend)
    return _scaled_sum(product(a, b, 2), addend, beta, alpha)


@direct("baddbmm")
def _baddbmm(addend: Tensor, a: Tensor, b: Tensor, beta: float = 1, alpha: float = 1) -> Tensor:
    return _scaled_sum(product(a, b, 3), addend, beta, alpha)


@direct("addbmm")
def _addbmm(addend: Tensor, a: Tensor, b: Tensor, beta: float = 1, alpha: float = 1) -> Tensor:
    if len(a) != len(b):
        raise RuntimeError("batch1 and batch2 must have same number of batches")
    return _scaled_sum(product(a.transpose(0, 1).flatten(1), b.flatten(0, 1), 2), addend, beta, alpha)


@direct("addmv")
def _addmv(addend: Tensor, matrix: Tensor, vector: Tensor, beta: float = 1, alpha: float = 1) -> Tensor:
    return _scaled_sum(_mv(matrix, vector), addend, beta, alpha)


@direct("addr")
def _addr(addend: Tensor, a: Tensor, b: Tensor, beta: float = 1, alpha: float = 1) -> Tensor:
    return _scaled_sum(product(a.unsqueeze(1), b.unsqueeze(0), 2), addend, beta, alpha)
