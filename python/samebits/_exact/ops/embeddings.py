"""Embeddings' gradients, and bags of embeddings. Looking one up only moves values."""

from __future__ import annotations

import math
from typing import Any, Optional

import torch
from torch import Tensor

from ..primitives import apply, require_float32
from ..rules import Uncovered, direct
from .arithmetic import add, divide, multiply
from .reductions import total
from .scatters import check_range, scatter, sum_rows

Maybe = Optional[Tensor]
_BAG_SUM, _BAG_MEAN = 0, 1


@direct("embedding_dense_backward")
def _embedding_backward(gradient: Tensor, words: Tensor, count: int, padding: int, by_frequency: bool) -> Tensor:
    words = words.reshape(-1)
    result = sum_rows(count, words, gradient.reshape(len(words), gradient.size(-1)))
    if padding >= 0:
        result[padding] = 0
    return divide(result, words.bincount(minlength=count).clamp_min(1)[:, None]) if by_frequency else result


@direct("embedding_renorm_")
def _embedding_renorm(table: Tensor, words: Tensor, most: float, order: float) -> Tensor:
    used = words.unique()
    rows = table[used]
    norms = apply("pow", total(apply("pow", rows.abs(), order), 1, True), 1 / order)
    if math.isinf(order):
        norms = rows.abs().amax(1, True)
    table[used] = torch.where(norms > most, multiply(rows, divide(most, add(norms, 1e-7))), rows)
    return table


@direct("_embedding_bag.default _embedding_bag_forward_only.default")
def _embedding_bag(
    table: Tensor, words: Tensor, offsets: Tensor, by_frequency: bool = False, mode: int = _BAG_SUM,
    sparse: bool = False, weights: Maybe = None, has_last_offset: bool = False, padding: int = -1,
) -> Any:  # fmt: skip
    if mode not in (_BAG_SUM, _BAG_MEAN):
        return NotImplemented  # a maximum only compares
    require_float32(table, weights)
    check_range(words, len(table))
    if len(offsets) and (offsets[0] != 0 or offsets[-1] > len(words)):
        raise RuntimeError("the offsets must begin at 0, and stay within the input")
    count, positions = len(offsets) - has_last_offset, torch.arange(len(words), device=words.device)
    bags = torch.searchsorted(offsets.long().contiguous(), positions, right=True) - 1
    kept = ((words != padding) & (bags >= 0) & (bags < count)).nonzero().view(-1)
    sizes = bags[kept].bincount(minlength=count)
    sums = sum_rows(count, bags[kept], table, words[kept], None if weights is None else weights[kept])
    result = divide(sums, sizes.clamp_min(1)[:, None]) if mode == _BAG_MEAN else sums
    return result, bags.to(words.dtype), sizes.to(words.dtype), sizes.to(words.dtype, copy=True)


@direct("_embedding_bag_backward")
def _embedding_bag_backward(
    gradient: Tensor, words: Tensor, offsets: Tensor, bags: Tensor, sizes: Tensor, winners: Tensor, count: int,
    by_frequency: bool, mode: int, sparse: bool, weights: Maybe, padding: int = -1,
) -> Tensor:  # fmt: skip
    if sparse or by_frequency:
        raise Uncovered("its gradient is sparse, or scaled by frequency")
    if mode not in (_BAG_SUM, _BAG_MEAN):
        filled = (sizes[: len(gradient)] > 0).nonzero().view(-1)
        return scatter(gradient.new_zeros(count, gradient.size(1)), 0, winners[filled].long(), gradient[filled], True)
    kept = ((words != padding) & (bags >= 0) & (bags < len(gradient))).nonzero().view(-1)
    shares = divide(gradient, sizes.clamp_min(1)[:, None]) if mode == _BAG_MEAN else gradient
    return sum_rows(count, words[kept], shares, bags[kept], None if weights is None else weights[kept])


@direct("_embedding_bag_dense_backward")
def _embedding_bag_dense_backward(
    gradient: Tensor, words: Tensor, bags: Tensor, sizes: Tensor, winners: Tensor, count: int, by_frequency: bool,
    mode: int, weights: Maybe, padding: int = -1,
) -> Tensor:  # fmt: skip
    return _embedding_bag_backward(
        gradient, words, bags, bags, sizes, winners, count, by_frequency, mode, False, weights, padding
    )


@direct("_embedding_bag_per_sample_weights_backward")
def _bag_weights_backward(
    gradient: Tensor, table: Tensor, words: Tensor, offsets: Tensor, bags: Tensor, mode: int, padding: int = -1
) -> Tensor:
    return total(multiply(gradient[bags.clamp(0, len(gradient) - 1)], table[words]), 1).masked_fill(words == padding, 0)
