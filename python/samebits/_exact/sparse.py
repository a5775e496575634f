"""Sparse matrices, by which every scatter and resampling becomes sums in a fixed order."""

from __future__ import annotations

import math
from typing import NamedTuple

import torch
from torch import Tensor

from . import layouts
from .launcher import launch
from .primitives import require_float32
from .rules import Uncovered


class Sparse(NamedTuple):
    """Row r has the entries from starts[r] up to starts[r + 1]. The kernels trust every place to be in range."""

    starts: Tensor
    places: Tensor
    weights: Tensor

    @classmethod
    def of_entries(cls, count: int, rows: Tensor, places: Tensor, weights: Tensor) -> Sparse:
        """The entries of a row keep the order in which they are given."""
        rows, order = rows.sort(stable=True)
        starts = torch.searchsorted(rows, torch.arange(count + 1, device=rows.device))
        return cls(starts, places[order], weights[order])

    def compact(self, device: torch.device) -> Sparse:
        if self.places.numel() >= 2**31:
            raise Uncovered("it has more terms than the exact kernels can count")
        return Sparse(self.starts.to(device, torch.int32), self.places.to(device, torch.int32), self.weights.to(device))

    def times(self, source: Tensor, axis: int = 0) -> Tensor:
        """Mixes the source's slices along that axis."""
        require_float32(source)
        shape = list(source.shape)
        shape[axis] = len(self.starts) - 1
        if not (math.prod(shape) and source.numel() and self.places.numel()):
            return source.new_zeros(shape)
        if axis >= 2 and layouts.is_channels_last(source):
            return self.times(source.movedim(1, -1).contiguous(), axis - 1).movedim(-1, 1)
        groups, result = math.prod(shape[:axis]), source.new_empty(shape)
        lines = source.reshape(groups, source.size(axis), -1)
        launch("sparse_product", [*self.compact(source.device), lines], [result.view(groups, shape[axis], -1)])
        return result


def ones(count: int, device: torch.device) -> Tensor:
    return torch.ones((), dtype=torch.float32, device=device).expand(count)
