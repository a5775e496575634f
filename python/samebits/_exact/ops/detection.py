"""torchvision's non-maximum suppression and RoIAlign, which Detectron2 and Ultralytics use too."""

from __future__ import annotations

import ctypes

import torch
from torch import Tensor

from ..primitives import require_float32
from ..rules import composed
from ..sparse import Sparse

_BLOCK = 128  # boxes that are weighed against each other at a time


def _overlap(a: Tensor, b: Tensor, threshold: float) -> Tensor:
    """Whether each of a overlaps each of b by more than that. Both are rows of x0, y0, x1, y1 and the area."""
    a, b = a[:, :, None], b[:, None]
    width, height = ((torch.minimum(a[i + 2], b[i + 2]) - torch.maximum(a[i], b[i])).relu_() for i in (0, 1))
    shared = width.mul_(height)
    return shared / (a[4] + b[4]).sub_(shared) > threshold


def _survivors(overlaps: Tensor) -> list[int]:
    """In turn, each box that is left suppresses the later ones that it overlaps. A row is one integer, a byte a box."""
    count, overlaps = len(overlaps), overlaps.cpu().contiguous()
    rows, suppressed, kept = ctypes.string_at(overlaps.data_ptr(), count * count), 0, []
    for box in range(count):
        if not suppressed >> 8 * box & 1:
            kept.append(box)
            suppressed |= int.from_bytes(rows[box * count : (box + 1) * count], "little")
    return kept


@composed("torchvision::nms")
def _nms(boxes: Tensor, scores: Tensor, threshold: float) -> Tensor:
    if boxes.dim() != 2 or boxes.size(1) != 4 or scores.shape != boxes.shape[:1]:
        raise RuntimeError("boxes should be [N, 4], and scores [N]")
    x0, y0, x1, y1 = boxes.t()
    table = torch.stack([x0, y0, x1, y1, (x1 - x0) * (y1 - y0)])
    left = scores.sort(descending=True).indices
    kept = [left[:0]]
    while len(left):
        best, left = left[:_BLOCK], left[_BLOCK:]
        kept.append(best[_survivors(_overlap(table[:, best], table[:, best], threshold))])
        left = left[~_overlap(table[:, kept[-1]], table[:, left], threshold).any(0)]
    return torch.cat(kept)


def _neighbours(position: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """The two pixels round each position, and their weights, which are 0 more than a pixel outside."""
    is_inside = (position >= -1) & (position <= size)
    position = position.masked_fill(~is_inside, 0).clamp(0, size - 1)
    low = position.long()
    part = position - low
    return torch.stack([low, (low + 1).clamp_max(size - 1)], 1), torch.stack([1 - part, part], 1) * is_inside[:, None]


def _samples(
    rois: Tensor, scale: float, bins: tuple[int, int], ratio: int, aligned: bool, samples: int, height: int, width: int
) -> tuple[Tensor, Tensor, Tensor]:
    """The entries of the matrix from pixels to bins: by bin, by the row and column of a sample, and by its corner."""
    require_float32(rois)
    images = rois[:, 0].long()
    if rois.size(1) != 5 or not ((images >= 0) & (images < samples)).all():
        raise ValueError("each box must be five numbers, of which the first is the index of an image")
    corners = rois[:, 1:] * scale - 0.5 * aligned
    start, extent = corners[:, :2].flip(1), (corners[:, 2:] - corners[:, :2]).flip(1)  # rows, then columns
    bin_size = (extent if aligned else extent.clamp_min(1)) / torch.tensor(bins, device=rois.device)
    grid = torch.full_like(bin_size, ratio).long() if ratio > 0 else bin_size.ceil().long().clamp_min(0)

    counts = grid.prod(1).repeat_interleave(bins[0] * bins[1])
    bin_of = torch.repeat_interleave(counts)
    within, roi = (
        torch.arange(len(bin_of), device=rois.device) - (counts.cumsum(0) - counts)[bin_of],
        bin_of // (bins[0] * bins[1]),
    )
    cell = torch.stack([bin_of // bins[1] % bins[0], bin_of % bins[1]], 1)
    step = torch.stack([within // grid[roi, 1], within % grid[roi, 1]], 1)
    position = start[roi] + cell * bin_size[roi] + (step + 0.5) * bin_size[roi] / grid[roi]

    (rows, row_weights), (columns, column_weights) = (
        _neighbours(position[:, 0], height),
        _neighbours(position[:, 1], width),
    )
    pixels = (images[roi, None, None] * height + rows[:, :, None]) * width + columns[:, None]
    weights = row_weights[:, :, None] * column_weights[:, None] / counts[bin_of, None, None]
    return bin_of.repeat_interleave(4), pixels.reshape(-1), weights.reshape(-1)


def _mix(matrix: Sparse, image: Tensor, samples: int, height: int, width: int) -> Tensor:
    channels = image.size(1)
    mixed = matrix.times(image.permute(0, 2, 3, 1).contiguous().view(-1, channels))
    return mixed.view(samples, height, width, channels).permute(0, 3, 1, 2).contiguous()


@composed("torchvision::roi_align")
def _roi_align(x: Tensor, rois: Tensor, scale: float, rows: int, columns: int, ratio: int, aligned: bool) -> Tensor:
    bins, pixels, weights = _samples(rois, scale, (rows, columns), ratio, aligned, len(x), x.size(2), x.size(3))
    starts = torch.searchsorted(bins, torch.arange(len(rois) * rows * columns + 1, device=x.device))
    return _mix(Sparse(starts, pixels, weights), x, len(rois), rows, columns)


@composed("torchvision::_roi_align_backward")
def _roi_align_backward(
    gradient: Tensor, rois: Tensor, scale: float, rows: int, columns: int, samples: int, channels: int, height: int,
    width: int, ratio: int, aligned: bool,
) -> Tensor:  # fmt: skip
    bins, pixels, weights = _samples(rois, scale, (rows, columns), ratio, aligned, samples, height, width)
    return _mix(Sparse.of_entries(samples * height * width, pixels, bins, weights), gradient, samples, height, width)
