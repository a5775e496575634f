"""Distances, polar coordinates for rotary embeddings, and the QR factors that orthogonal initialization needs."""

from __future__ import annotations

import torch
from torch import Tensor

from ..primitives import require_float32
from ..rules import Uncovered, composed


def _gaps(a: Tensor, b: Tensor) -> Tensor:
    return a.unsqueeze(-2) - b.unsqueeze(-3)


@composed("_cdist_forward")
def _distances(a: Tensor, b: Tensor, order: float, mode: int | None) -> Tensor:
    return torch.linalg.vector_norm(_gaps(a, b), order, -1) if a.size(-1) else _gaps(a, b).sum(-1)


@composed("_cdist_backward")
def _distances_backward(gradient: Tensor, a: Tensor, b: Tensor, order: float, distances: Tensor) -> Tensor:
    gaps, distances = _gaps(a, b), distances.unsqueeze(-1)
    shares = gaps.abs() == distances if order == torch.inf else (gaps.abs() / distances).pow(order - 1) * (order != 0)
    return (gradient.unsqueeze(-1) * gaps.sign() * shares).masked_fill(gaps == 0, 0).sum(-2)


@composed("polar")
def _polar(length: Tensor, angle: Tensor) -> Tensor:
    require_float32(length, angle)
    return torch.complex(length * angle.cos(), length * angle.sin())


def _reflect(matrix: Tensor, normal: Tensor, factor: Tensor) -> None:
    matrix -= (normal * factor) * (normal.mT @ matrix)


@composed("linalg_qr")
def _qr(a: Tensor, mode: str = "reduced") -> tuple[Tensor, Tensor]:
    """By Householder's reflections, with LAPACK's signs."""
    if mode != "reduced":
        raise Uncovered("only the reduced factors have an exact kernel")
    require_float32(a)
    r, count, reflections = a.clone(), min(a.size(-2), a.size(-1)), []
    for k in range(count):
        column = r[..., k:, k : k + 1]
        head, is_done = column[..., :1, :], (column[..., 1:, :] == 0).all(-2, keepdim=True)
        pivot = -torch.linalg.vector_norm(column, 2, -2, True).copysign(head)
        normal = (column / (head - pivot)).masked_fill(is_done, 0)
        normal[..., 0, :] = 1
        reflections.append((normal, ((pivot - head) / pivot).masked_fill(is_done, 0)))
        _reflect(r[..., k:, k:], *reflections[-1])
    q = torch.eye(a.size(-2), count, dtype=a.dtype, device=a.device).expand(*a.shape[:-1], count).clone()
    for k in reversed(range(count)):
        _reflect(q[..., k:, k:], *reflections[k])
    return q, r[..., :count, :].triu()
