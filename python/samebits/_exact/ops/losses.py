"""The losses that PyTorch has kernels for. It builds the others from ordinary ops."""

from __future__ import annotations

from typing import Optional

import torch
from torch import Tensor

from ..rules import composed

Maybe = Optional[Tensor]
_NONE, _MEAN, _SUM = range(3)


def _reduced(losses: Tensor, reduction: int, weight: Maybe = None) -> Tensor:
    losses = losses if weight is None else losses * weight
    return losses.mean() if reduction == _MEAN else losses.sum() if reduction == _SUM else losses


def _spread(gradient: Tensor, slopes: Tensor, reduction: int) -> Tensor:
    return slopes * (gradient / slopes.numel() if reduction == _MEAN else gradient)


@composed("mse_loss")
def _mse(x: Tensor, target: Tensor, reduction: int = _MEAN) -> Tensor:
    return _reduced((x - target) ** 2, reduction)


@composed("mse_loss_backward")
def _mse_backward(gradient: Tensor, x: Tensor, target: Tensor, reduction: int) -> Tensor:
    return _spread(gradient * 2, x - target, reduction)


@composed("smooth_l1_loss")
def _smooth_l1(x: Tensor, target: Tensor, reduction: int = _MEAN, beta: float = 1.0) -> Tensor:
    if beta < 0:
        raise RuntimeError("smooth_l1_loss does not support negative values for beta.")
    size = (x - target).abs()
    return _reduced(torch.where(size < beta, 0.5 * size * size / beta, size - 0.5 * beta), reduction)


@composed("smooth_l1_loss_backward")
def _smooth_l1_backward(gradient: Tensor, x: Tensor, target: Tensor, reduction: int, beta: float) -> Tensor:
    error = x - target
    return _spread(gradient, torch.where(error.abs() >= beta, error.sign(), error / beta), reduction)


@composed("huber_loss")
def _huber(x: Tensor, target: Tensor, reduction: int = _MEAN, delta: float = 1.0) -> Tensor:
    if delta <= 0:
        raise RuntimeError("huber_loss does not support non-positive values for delta.")
    size = (x - target).abs()
    return _reduced(torch.where(size < delta, 0.5 * size * size, delta * (size - 0.5 * delta)), reduction)


@composed("huber_loss_backward")
def _huber_backward(gradient: Tensor, x: Tensor, target: Tensor, reduction: int, delta: float) -> Tensor:
    return _spread(gradient, (x - target).clamp(-delta, delta), reduction)


@composed("binary_cross_entropy")
def _bce(x: Tensor, target: Tensor, weight: Maybe = None, reduction: int = _MEAN) -> Tensor:
    if not all(((each >= 0) & (each <= 1)).all() for each in (x, target)):
        raise RuntimeError("all elements of input and target should be between 0 and 1")
    losses = (target - 1) * (-x).log1p().clamp_min(-100) - target * x.log().clamp_min(-100)
    return _reduced(losses, reduction, weight)


@composed("binary_cross_entropy_backward")
def _bce_backward(gradient: Tensor, x: Tensor, target: Tensor, weight: Maybe = None, reduction: int = _MEAN) -> Tensor:
    slopes = (x - target) / ((1 - x) * x).clamp_min(1e-12)
    return _spread(gradient, slopes if weight is None else slopes * weight, reduction)


@composed("binary_cross_entropy_with_logits")
def _bce_with_logits(
    x: Tensor, target: Tensor, weight: Maybe = None, pos_weight: Maybe = None, reduction: int = _MEAN
) -> Tensor:
    tail = (-x.abs()).exp().log1p()
    if pos_weight is None:
        return _reduced(x.clamp_min(0) - x * target + tail, reduction, weight)
    losses = (1 - target) * (x.clamp_min(0) + tail) + pos_weight * target * (tail - x.clamp_max(0))
    return _reduced(losses, reduction, weight)


@composed("soft_margin_loss")
def _soft_margin(x: Tensor, target: Tensor, reduction: int = _MEAN) -> Tensor:
    return _reduced(-torch.nn.functional.logsigmoid(x * target), reduction)


@composed("soft_margin_loss_backward")
def _soft_margin_backward(gradient: Tensor, x: Tensor, target: Tensor, reduction: int) -> Tensor:
    return _spread(gradient, -target * (-x * target).sigmoid(), reduction)


def _labels(x: Tensor, target: Tensor, weight: Maybe, ignored: int) -> tuple[int, Tensor, Tensor, Tensor]:
    """The axis of the classes; and for each sample its class, whether it is ignored, and its weight."""
    axis = min(x.dim() - 1, 1)
    target = target.reshape(()) if x.dim() == 1 else target
    if target.shape != x.shape[:axis] + x.shape[axis + 1 :] or target.dtype not in (torch.int64, torch.uint8):
        raise RuntimeError("the target does not fit the input")
    if weight is not None and (weight.shape != (x.size(axis),) or weight.dtype != x.dtype):
        raise RuntimeError("weight tensor should be defined either for all classes or no classes")
    skipped = target.long() == ignored
    classes = target.long().masked_fill(skipped, 0)
    weights = (~skipped).to(x.dtype) if weight is None else weight[classes].masked_fill(skipped, 0)
    return axis, classes.unsqueeze(axis), skipped, weights


@composed("nll_loss_forward nll_loss2d_forward")
def _nll(x: Tensor, target: Tensor, weight: Maybe, reduction: int, ignored: int) -> tuple[Tensor, Tensor]:
    axis, classes, skipped, weights = _labels(x, target, weight, ignored)
    losses = (-x.gather(axis, classes).squeeze(axis) * weights).masked_fill(skipped, 0)
    if reduction == _NONE and x.dim() > 1:
        return losses, x.new_zeros(())
    total_weight = weights.sum()
    return losses.sum() / total_weight if reduction == _MEAN else losses.sum(), total_weight


@composed("nll_loss_backward nll_loss2d_backward")
def _nll_backward(
    gradient: Tensor, x: Tensor, target: Tensor, weight: Maybe, reduction: int, ignored: int, total_weight: Tensor
) -> Tensor:
    axis, classes, skipped, weights = _labels(x, target, weight, ignored)
    slopes = (-(gradient / total_weight if reduction == _MEAN else gradient) * weights).masked_fill(skipped, 0)
    return x.new_zeros(x.shape).scatter_(axis, classes, slopes.unsqueeze(axis))
