"""Writing and adding at indices that may repeat. The last write wins, and sums go in the order of the indices."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Optional

import torch
from torch import Tensor

from ..primitives import apply, axis_of
from ..rules import Uncovered, direct
from ..sparse import Sparse, ones
from .arithmetic import add, divide, multiply

Maybe = Optional[Tensor]


def _put(target: Tensor, indices: Sequence[Tensor], values: Tensor, accumulate: bool) -> None:
    """`indices` are flat, and pick from the target's leading axes. `values` has a row for each pick."""
    places = torch.zeros_like(indices[0], dtype=torch.int64)
    for index, size in zip(indices, target.shape):
        places = places * size + torch.where(index < 0, index + size, index)
    target[tuple(indices)]  # raises if any is out of range
    places, order = places.sort(stable=True)
    ends = places.unique_consecutive(return_counts=True)[1].cumsum(0)
    last = order[ends - 1]
    picks = tuple(index[last] for index in indices)
    if not accumulate:
        target[picks] = values[last]
        return
    sums = Sparse(torch.cat([ends.new_zeros(1), ends]), order, ones(len(order), order.device)).times(values)
    target[picks] = apply("add", target[picks], sums)


def _expand_masks(target: Tensor, indices: Sequence[Maybe]) -> list[Maybe]:
    expanded: list[Maybe] = []
    for index in indices:
        if index is None or index.dtype not in (torch.bool, torch.uint8):
            expanded.append(None if index is None else index.to(target.device))
        elif index.shape != target.shape[len(expanded) :][: index.dim()]:
            raise IndexError("The shape of the mask does not match the shape of the indexed tensor")
        else:
            expanded += index.to(target.device).nonzero().unbind(1)
    return expanded


@direct("_index_put_impl_", integers=True)
def _index_put_(
    target: Tensor, indices: Sequence[Maybe], values: Tensor, accumulate: bool = False, unsafe: bool = False
) -> Any:
    given = [index for index in indices if index is not None]
    cannot_repeat = len(given) == 1 and given[0].dtype in (torch.bool, torch.uint8)
    is_order_free = not (target.is_floating_point() or target.is_complex()) if accumulate else values.numel() == 1
    if cannot_repeat or is_order_free or not values.numel() or not given or values.dtype != target.dtype:
        return NotImplemented
    expanded = _expand_masks(target, indices)
    axes = [axis for axis, index in enumerate(expanded) if index is not None]
    picks = torch.broadcast_tensors(*(expanded[axis] for axis in axes))
    moved = target.movedim(axes, list(range(len(axes))))
    rest, rank = moved.shape[len(axes) :], picks[0].dim()
    # Indexed axes that adjoin leave their result in their place, and others in front.
    before = axes[0] if axes[-1] - axes[0] == len(axes) - 1 else 0
    shape = (*rest[:before], *picks[0].shape, *rest[before:])
    values = values.to(target.device).view(values.shape[max(values.dim() - len(shape), 0) :]).expand(shape)
    rows = values.movedim(list(range(before, before + rank)), list(range(rank))).reshape(picks[0].numel(), *rest)
    if rows.numel():
        _put(moved, [pick.reshape(-1) for pick in picks], rows, accumulate)
    return target


def check_range(index: Tensor, size: int) -> None:
    """Unlike in indexing, a negative one does not count from the end."""
    if index.numel() and not ((index >= 0) & (index < size)).all():
        raise IndexError(f"an index is out of bounds for a dimension of size {size}")


def scatter(x: Tensor, dim: int, index: Tensor, source: Tensor, accumulate: bool) -> Tensor:
    if x.dtype != source.dtype or (index.numel() and index.dtype not in (torch.int32, torch.int64)):
        raise RuntimeError("scatter(): the dtypes do not fit")
    result, axis = x.clone(), axis_of(x, dim)
    if not index.numel():
        return result
    target, index, source = torch.atleast_1d(result, index, source)
    values = source[tuple(map(slice, index.shape))]
    if values.shape != index.shape:
        raise RuntimeError("scatter(): the index is larger than the source")
    current = target.gather(axis, index)  # raises if any is out of range
    if index.size(axis) == 1:
        target.scatter_(axis, index, add(current, values) if accumulate else values)
        return result
    grid = list(torch.meshgrid([torch.arange(size, device=x.device) for size in index.shape], indexing="ij"))
    grid[axis] = index
    _put(target, [each.reshape(-1) for each in grid], values.reshape(-1), accumulate)
    return result


@direct("scatter", integers=True)
def _scatter(x: Tensor, dim: int, index: Tensor, source: Tensor | float, reduce: str | None = None) -> Any:
    is_floating = x.is_floating_point() or x.is_complex()
    if not isinstance(source, Tensor) or (reduce and not is_floating):
        return NotImplemented  # equal values give one result in any order
    if reduce not in (None, "add"):
        raise Uncovered(f"it combines by {reduce}")
    return scatter(x, dim, index, source, reduce is not None)


@direct("scatter_add")
def _scatter_add(x: Tensor, dim: int, index: Tensor, source: Tensor) -> Tensor:
    return scatter(x, dim, index, source, True)


@direct("scatter_reduce")
def _scatter_reduce(
    x: Tensor, dim: int, index: Tensor, source: Tensor, reduce: str, include_self: bool = True
) -> Tensor:
    if reduce in ("amax", "amin"):
        return x.scatter_reduce(dim, index, source, reduce, include_self=include_self).add_(0)  # for one kind of zero
    if reduce not in ("sum", "mean"):
        raise Uncovered(f"it combines by {reduce}")
    sums = scatter(x if include_self else x.scatter(dim, index, 0), dim, index, source, True)
    if reduce == "sum":
        return sums
    counts = torch.full_like(x, include_self, dtype=torch.int64).scatter_add_(dim, index, torch.ones_like(index).long())
    return divide(sums, counts.clamp_min(1))


def _put_slices(x: Tensor, dim: int, index: Tensor, source: Tensor, accumulate: bool) -> Tensor:
    result, axis = x.clone(), axis_of(x, dim)
    target, rows = (each.movedim(axis, 0) for each in torch.atleast_1d(result, source))
    if index.dim() > 1 or rows.shape != (index.numel(), *target.shape[1:]) or x.dtype != source.dtype:
        raise RuntimeError("the source does not fit the index and the tensor")
    check_range(index, len(target))
    if rows.numel():
        _put(target, [index.reshape(-1)], rows, accumulate)
    return result


@direct("index_add")
def _index_add(x: Tensor, dim: int, index: Tensor, source: Tensor, alpha: float = 1) -> Tensor:
    return _put_slices(x, dim, index, source if alpha == 1 else multiply(source, alpha), True)


@direct("index_copy", integers=True)
def _index_copy(x: Tensor, dim: int, index: Tensor, source: Tensor) -> Tensor:
    return _put_slices(x, dim, index, source, False)


@direct("put", integers=True)
def _put_flat(x: Tensor, index: Tensor, source: Tensor, accumulate: bool = False) -> Any:
    if index.numel() != source.numel() or index.dtype is not torch.int64:
        return NotImplemented
    flat = x.clone(memory_format=torch.contiguous_format).view(-1)
    done = _index_put_(flat, [index.reshape(-1)], source.reshape(-1), accumulate)
    return done if done is NotImplemented else flat.view(x.shape)


def sum_rows(count: int, rows: Tensor, values: Tensor, places: Maybe = None, weights: Maybe = None) -> Tensor:
    """Row rows[i] of the result takes in weights[i] * values[places[i]]."""
    places = torch.arange(len(rows), device=rows.device) if places is None else places
    weights = ones(len(rows), rows.device) if weights is None else weights
    return Sparse.of_entries(count, rows.long(), places, weights).times(values)


@direct("bincount")
def _bincount(x: Tensor, weights: Tensor, minlength: int = 0) -> Tensor:
    if weights.shape != x.shape:
        raise RuntimeError("bincount: input and weights should have the same length")
    return sum_rows(len(x.bincount(minlength=minlength)), x, weights)
