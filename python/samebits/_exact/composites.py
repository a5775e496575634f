"""The ops that PyTorch breaks up by device, above autograd. Here each has one decomposition for all devices."""

from __future__ import annotations

import math
import warnings
from typing import Any

import torch
from torch import Tensor

from . import recurrent


def _dropout_mask(x: Tensor, p: float, train: bool) -> Tensor | None:
    if not 0 <= p <= 1:
        raise RuntimeError(f"dropout probability has to be between 0 and 1, but got {p}")
    if not (train and p and x.numel()):
        return None
    return torch.empty_like(x).bernoulli_(1 - p).mul_(1 / (1 - p)) if p < 1 else x.new_zeros(())


def dropout(x: Tensor, p: float, train: bool) -> Tensor:
    mask = _dropout_mask(x, p, train)
    return x if mask is None else x * mask


def dropout_(x: Tensor, p: float, train: bool) -> Tensor:
    mask = _dropout_mask(x, p, train)
    return x if mask is None else x.mul_(mask)


def attention(
    query: Tensor, key: Tensor, value: Tensor, attn_mask: Tensor | None = None, dropout_p: float = 0.0,
    is_causal: bool = False, *, scale: float | None = None, enable_gqa: bool = False,
) -> Tensor:  # fmt: skip
    if attn_mask is not None and attn_mask.dtype not in (torch.bool, torch.float32, query.dtype):
        raise RuntimeError(
            f"Expected attn_mask dtype to be bool or float or to match query dtype, not {attn_mask.dtype}"
        )
    if enable_gqa:
        key, value = (each.repeat_interleave(query.size(-3) // each.size(-3), -3) for each in (key, value))
    scores = (query * (1 / math.sqrt(max(query.size(-1), 1)) if scale is None else scale)) @ key.transpose(-2, -1)
    if is_causal:
        later = torch.ones(scores.shape[-2:], dtype=torch.bool, device=scores.device).triu(1)
        scores = scores.masked_fill(later, -math.inf)
    if attn_mask is None:
        return dropout(scores.softmax(-1), dropout_p, True) @ value
    scores = scores.masked_fill(~attn_mask, -math.inf) if attn_mask.dtype is torch.bool else scores + attn_mask
    blind = (scores == -math.inf).all(-1, keepdim=True)  # such a query attends to nothing
    return dropout(scores.masked_fill(blind, 0).softmax(-1).masked_fill(blind, 0), dropout_p, True) @ value


def batch_norm(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, mean: Tensor | None, variance: Tensor | None,
    training: bool, momentum: float, eps: float, cudnn_enabled: bool,
) -> Tensor:  # fmt: skip
    given = {"running_mean": mean, "running_var": variance, "weight": weight, "bias": bias}
    for name, values in given.items():
        if values is None and x.numel() and not training and name.startswith("running"):
            raise RuntimeError(f"{name} must be defined in evaluation mode")
        if values is not None and x.numel() and values.numel() != x.size(1):
            raise RuntimeError(f"{name} should contain {x.size(1)} elements not {values.numel()}")
    if x.numel():
        return torch.native_batch_norm(x, weight, bias, mean, variance, training, momentum, eps)[0]
    return sum((each.sum() for each in (weight, bias) if each is not None), x.clone())  # they get gradients of zero


def rms_norm(x: Tensor, shape: list[int], weight: Tensor | None = None, eps: float | None = None) -> Tensor:
    if not shape or list(x.shape[-len(shape) :]) != shape or (weight is not None and list(weight.shape) != shape):
        raise RuntimeError(f"Given normalized_shape={shape}, expected an input and a weight that end in that shape")
    squares = (x * x).mean(list(range(-len(shape), 0)), keepdim=True)
    normalized = x * (squares + (torch.finfo(x.dtype).eps if eps is None else eps)).rsqrt()
    return normalized if weight is None else normalized * weight


def grid_sampler(x: Tensor, *arguments: Any) -> Tensor:
    return (torch.grid_sampler_3d if x.dim() == 5 else torch.grid_sampler_2d)(x, *arguments)


def override() -> Any:
    """Returns the registrations, whose end brings PyTorch's own back."""
    library = torch._C._dispatch_library("IMPL", "aten", "")
    known = set(torch._C._dispatch_get_all_op_names())
    ours = {"dropout": dropout, "dropout_": dropout_, "scaled_dot_product_attention": attention}
    ours |= {"batch_norm": batch_norm, "rms_norm": rms_norm, "grid_sampler": grid_sampler, **recurrent.composites()}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # that a kernel is overridden
        for name, function in ours.items():
            if f"aten::{name}" in known:
                library.impl(name, torch._C.DispatchKey.CompositeImplicitAutograd, function)
    return library
