"""Interpolation, average pooling and the gradients of padding. Each is a sparse matrix for each axis, applied from the
last axis to the first, and its gradient is the same with the transposes. The weights are worked out in float64."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, Optional

import torch
from torch import Tensor

from ..layouts import format_of
from ..primitives import axis_of, rounded
from ..rules import composed, direct
from ..sparse import Sparse

Taps = list[tuple[int, float]]  # the inputs of one output, with their weights
# A function that gives the taps of an output; the sizes of the input and the output; and the function's own settings.
Axis = tuple[Any, ...]
Scale = Optional[float]


@functools.lru_cache(maxsize=512)
def _matrix(axis: Axis, transposed: bool, device: torch.device) -> Sparse:
    taps_of, size, count, *settings = axis
    if min(size, count) < 1:
        raise RuntimeError("Input and output sizes should be greater than 0")
    entries = [(output, *tap) for output in range(count) for tap in taps_of(output, size, count, *settings)]
    outputs, inputs = (torch.tensor([entry[i] for entry in entries], dtype=torch.int64, device="cpu") for i in (0, 1))
    weights = torch.tensor([entry[2] for entry in entries], dtype=torch.float32, device="cpu")
    if not ((inputs >= 0) & (inputs < size)).all():
        raise RuntimeError("a window reaches beyond its input")
    rows = (size, inputs, outputs) if transposed else (count, outputs, inputs)
    return Sparse.of_entries(*rows, weights).compact(device)


def resample(x: Tensor, axes: Sequence[Axis], transposed: bool = False) -> Tensor:
    """Along the last axes of x."""
    result, memory_format = x.float() if x.dtype is torch.uint8 else x, format_of(x)
    for dim, axis in reversed(list(enumerate(axes, x.dim() - len(axes)))):
        if dim < 0 or result.size(dim) != axis[2 if transposed else 1]:
            raise RuntimeError(f"the sizes do not fit {list(x.shape)}")
        result = _matrix(axis, transposed, x.device).times(result, dim)
    result = result.round().clamp(0, 255).byte() if x.dtype is torch.uint8 else result
    return result.contiguous(memory_format=memory_format)


def _pick(x: Tensor, axes: Sequence[Axis]) -> Tensor:
    """For any dtype, where each output has one input."""
    result = x
    for dim, axis in enumerate(axes, 2):
        result = result.index_select(dim, _matrix(axis, False, x.device).places)
    return result.contiguous(memory_format=format_of(x))


def _step(size: int, count: int, corners: bool, scale: Scale) -> float:
    if corners:
        return (size - 1) / (count - 1) if count > 1 else 0.0
    return 1 / scale if scale and scale > 0 else size / count


def _nearest(centre: float, output: int, size: int, count: int, corners: bool, scale: Scale) -> Taps:
    """In float32, since its rounding decides which input PyTorch takes."""
    if count in (size, 2 * size) and not centre:  # whatever the scale
        return [(output * size // count, 1.0)]
    return [(min(math.floor(rounded((output + centre) * rounded(_step(size, count, False, scale)))), size - 1), 1.0)]


def _position(output: int, size: int, count: int, corners: bool, scale: Scale) -> float:
    step = _step(size, count, corners, scale)
    return step * output if corners else step * (output + 0.5) - 0.5


def _linear(output: int, size: int, count: int, corners: bool, scale: Scale) -> Taps:
    if size == count:
        return [(output, 1.0)]
    position = max(_position(output, size, count, corners, scale), 0)
    left = min(math.floor(position), size - 1)
    part = min(position - left, 1)
    return [(left, 1 - part), (min(left + 1, size - 1), part)]


def _keys_cubic(a: float, distance: float) -> float:
    x = abs(distance)
    return ((a + 2) * x - (a + 3)) * x * x + 1 if x <= 1 else (((x - 5) * x + 8) * x - 4) * a if x < 2 else 0.0


def _cubic(output: int, size: int, count: int, corners: bool, scale: Scale) -> Taps:
    position = _position(output, size, count, corners, scale)
    inputs = range(math.floor(position) - 1, math.floor(position) + 3)
    return [(min(max(each, 0), size - 1), _keys_cubic(-0.75, each - position)) for each in inputs]


def _antialiased(
    kernel: Callable[[float], float], radius: int, output: int, size: int, count: int, corners: bool, scale: Scale
) -> Taps:
    step = _step(size, count, corners, scale)
    centre, width = step * (output + 0.5), max(step, 1)
    inputs = range(max(int(centre - radius * width + 0.5), 0), min(int(centre + radius * width + 0.5), size))
    weights = [kernel((each + 0.5 - centre) / width) for each in inputs]
    total = math.fsum(weights) or 1
    return [(each, weight / total) for each, weight in zip(inputs, weights)]


def _register_interpolation(name: str, taps_of: Callable[..., Taps]) -> None:
    def axes(sizes: Sequence[int], counts: Sequence[int], settings: tuple[Any, ...]) -> list[Axis]:
        corners, *scales = (False, *settings) if "nearest" in name else settings
        if len(sizes) != len(counts):
            raise RuntimeError(f"It is expected output_size equals to {len(sizes)}")
        return [(taps_of, *pair, corners, scale) for *pair, scale in zip(sizes, counts, [*scales, None, None, None])]

    @direct(name, integers=True)
    def forward(x: Tensor, counts: Sequence[int], *settings: Any) -> Tensor:
        return (_pick if "nearest" in name and x.dtype is not torch.float32 else resample)(
            x, axes(x.shape[2:], counts, settings)
        )

    @direct(f"{name}_backward")
    def backward(gradient: Tensor, counts: Sequence[int], shape: Sequence[int], *settings: Any) -> Tensor:
        return resample(gradient, axes(shape[2:], counts, settings), transposed=True)


for _rank, _name in enumerate(("linear", "bilinear", "trilinear"), 1):
    _register_interpolation(f"upsample_nearest{_rank}d", functools.partial(_nearest, 0.0))
    _register_interpolation(f"_upsample_nearest_exact{_rank}d", functools.partial(_nearest, 0.5))
    _register_interpolation(f"upsample_{_name}{_rank}d", _linear)
_register_interpolation("upsample_bicubic2d", _cubic)
_register_interpolation("_upsample_bilinear2d_aa", functools.partial(_antialiased, lambda x: max(1 - abs(x), 0), 1))
_register_interpolation(
    "_upsample_bicubic2d_aa", functools.partial(_antialiased, functools.partial(_keys_cubic, -0.5), 2)
)


def _reflected(output: int, size: int, count: int, before: int) -> Taps:
    place = abs(output - before)
    return [(min(place, 2 * (size - 1) - place), 1.0)]


def _replicated(output: int, size: int, count: int, before: int) -> Taps:
    return [(min(max(output - before, 0), size - 1), 1.0)]


def _padding_backward(taps_of: Callable[..., Taps], gradient: Tensor, x: Tensor, padding: Sequence[int]) -> Tensor:
    """The padding is listed from the last axis."""
    axes = [(taps_of, x.size(-1 - i), gradient.size(-1 - i), before) for i, before in enumerate(padding[::2])]
    return resample(gradient, axes[::-1], transposed=True)


for _rank in (1, 2, 3):
    direct(f"reflection_pad{_rank}d_backward")(functools.partial(_padding_backward, _reflected))
    direct(f"replication_pad{_rank}d_backward")(functools.partial(_padding_backward, _replicated))


def _unfolded(output: int, size: int, count: int, taps: int, stride: int, padding: int, dilation: int) -> Taps:
    """The outputs run over the windows, and within each over its taps."""
    place = output // taps * stride + output % taps * dilation - padding
    return [(place, 1.0)] if 0 <= place < size else []


@direct("unfold_backward")
def _unfold_backward(gradient: Tensor, shape: Sequence[int], dim: int, taps: int, stride: int) -> Any:
    if not (shape and gradient.numel()):
        return NotImplemented
    axis = dim % len(shape)
    lines = gradient.movedim(axis, -2).flatten(-2)
    folded = resample(lines, [(_unfolded, shape[axis], lines.size(-1), taps, stride, 0, 1)], transposed=True)
    return folded.movedim(-1, axis_of(folded, axis)).contiguous()


@direct("col2im")
def _fold(
    columns: Tensor, sizes: Sequence[int], taps: Sequence[int], dilation: Sequence[int], padding: Sequence[int],
    stride: Sequence[int],
) -> Tensor:  # fmt: skip
    settings = list(zip(taps, stride, padding, dilation))
    counts = [(size + 2 * pad - gap * (n - 1) - 1) // step + 1 for size, (n, step, pad, gap) in zip(sizes, settings)]
    windows = columns.unflatten(-1, counts).unflatten(-3, (-1, *taps))  # ..., channel, 2 of taps, 2 of windows
    image = windows.movedim((-2, -4, -1, -3), (-4, -3, -2, -1)).flatten(-2).flatten(-3, -2)
    axes = [(_unfolded, size, count, *each) for size, count, each in zip(sizes, image.shape[-2:], settings)]
    return resample(image, axes, transposed=True).contiguous()


@composed("grid_sampler_2d_backward")
def _grid_sample_backward(gradient: Tensor, x: Tensor, grid: Tensor, *settings: Any) -> tuple[Tensor, Tensor]:
    """PyTorch has a decomposition of the forward op alone, so this is autograd's way back through that."""
    from torch._decomp.decompositions import grid_sampler_2d

    with torch.inference_mode(False), torch.enable_grad():
        inputs = [each.detach().requires_grad_() for each in (x, grid)]
        of_x, of_grid = torch.autograd.grad(
            grid_sampler_2d(*inputs, *settings[:3]), inputs, gradient, allow_unused=True
        )
    return of_x, torch.zeros_like(grid) if of_grid is None else of_grid
