"""Convolutions in one and two dimensions. A transposed one is the gradient of a plain one, and the other way round."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor

from ..launcher import launch
from ..layouts import new_image
from ..primitives import apply, reduce, require_float32
from ..rules import Uncovered, direct

Sizes = Sequence[int]
_TO_ENGINE = (0, 2, 3, 1)  # it lists the channels last, whatever the strides


def _pair(sizes: Sizes, rank: int, neutral: int) -> tuple[int, int]:
    """A convolution in one dimension is one over a single row."""
    if len(sizes) not in (1, rank - 2):
        raise RuntimeError(f"expected {rank - 2} values, but got {list(sizes)}")
    return (neutral, sizes[0]) if rank == 3 else (sizes[0], sizes[-1])


def _as_image(x: Tensor) -> Tensor:
    return x.unsqueeze(2) if x.dim() == 3 else x


class _Convolution:
    """Always the plain one, from an `image` to a `result`."""

    def __init__(self, x: Tensor, weight: Tensor, stride: Sizes, padding: Sizes, dilation: Sizes, groups: int) -> None:
        require_float32(x, weight)
        rank = weight.dim()
        if rank not in (3, 4) or x.dim() != rank:
            raise Uncovered("only convolutions in one and two dimensions have exact kernels")
        self.input, self.weight, self._is_flat = _as_image(x), _as_image(weight), rank == 3
        self._axes = list(
            zip(self.weight.shape[2:], _pair(stride, rank, 1), _pair(padding, rank, 0), _pair(dilation, rank, 1))
        )
        self._geometry = (*(value for pair in zip(*self._axes) for value in pair), groups)

    def result_size(self, image_size: Sizes) -> list[int]:
        return [
            (size + 2 * padding - dilation * (taps - 1) - 1) // stride + 1
            for size, (taps, stride, padding, dilation) in zip(image_size, self._axes)
        ]

    def image_size(self, result_size: Sizes, extra: Sizes) -> list[int]:
        if not all(0 <= more < max(stride, dilation) for more, (_, stride, _, dilation) in zip(extra, self._axes)):
            raise RuntimeError("output padding must be smaller than either stride or dilation")
        return [
            (size - 1) * stride - 2 * padding + dilation * (taps - 1) + 1 + more
            for size, more, (taps, stride, padding, dilation) in zip(result_size, extra, self._axes)
        ]

    def filled_out(self, result: Tensor, image_size: Sizes) -> Tensor:
        """A dilated convolution may have more output padding than a stride, which leaves room for more windows."""
        rows, columns = (whole - size for whole, size in zip(self.result_size(image_size), result.shape[2:]))
        return torch.nn.functional.pad(result, (0, columns, 0, rows)) if rows or columns else result

    def run(self, primitive: str, a: Tensor, b: Tensor, shape: Sizes, bias: Tensor | None = None) -> Tensor:
        if min(shape[2:]) < 1 and a.numel():
            raise RuntimeError("Kernel size can't be greater than actual input size")
        out = new_image(shape, self.input, self.weight)
        if a.numel() and b.numel():
            inputs = [a.permute(_TO_ENGINE), b.permute(_TO_ENGINE), *([] if bias is None else [bias])]
            launch(primitive, inputs, [out.permute(_TO_ENGINE)], geometry=self._geometry)
        else:
            out.zero_()
        return out.squeeze(2) if self._is_flat else out


@direct("_convolution")  # which is what torch.jit.trace records
def _convolution(
    x: Tensor, weight: Tensor, bias: Tensor | None, stride: Sizes, padding: Sizes, dilation: Sizes, transposed: bool,
    output_padding: Sizes, groups: int, *choices: bool,
) -> Tensor:  # fmt: skip
    plain = _Convolution(x, weight, stride, padding, dilation, groups)
    if not transposed:
        shape = (len(x), len(weight), *plain.result_size(plain.input.shape[2:]))
        return plain.run("convolution", plain.input, plain.weight, shape, bias)
    size = plain.image_size(plain.input.shape[2:], _pair(output_padding, x.dim(), 0))
    shape = (len(x), weight.size(1) * groups, *size)
    y = plain.run("convolution_input_gradient", plain.filled_out(plain.input, size), plain.weight, shape)
    return y if bias is None else apply("add", y, bias.view(shape[1], *[1] * (x.dim() - 2)), out=y)


@direct("convolution_backward")
def _convolution_backward(
    gradient: Tensor, x: Tensor, weight: Tensor, bias_sizes: Sizes | None, stride: Sizes, padding: Sizes,
    dilation: Sizes, transposed: bool, output_padding: Sizes, groups: int, wanted: Sequence[bool],
) -> tuple[Tensor | None, ...]:  # fmt: skip
    plain = _Convolution(x, weight, stride, padding, dilation, groups)
    of_input = of_weight = of_bias = None
    if wanted[2]:
        of_bias = reduce("copy", [0, *range(2, x.dim())], gradient).view(gradient.size(1))
    gradient = _as_image(gradient)
    image, result = (
        (gradient, plain.filled_out(plain.input, gradient.shape[2:])) if transposed else (plain.input, gradient)
    )
    if wanted[0] and transposed:
        of_input = plain.run("convolution", image, plain.weight, result.shape)
        of_input = of_input[tuple(map(slice, x.shape))]
    elif wanted[0]:
        of_input = plain.run("convolution_input_gradient", result, plain.weight, image.shape)
    if wanted[1]:
        of_weight = plain.run("convolution_filter_gradient", result, image, plain.weight.shape)
    return of_input, of_weight, of_bias
