"""Activations and softmax, with their gradients."""

from __future__ import annotations

import functools
import math
from typing import Any

import torch
from torch import Tensor

from ..launcher import MAXIMUM
from ..primitives import FLOAT32, affine, apply, axes_of, reduce
from ..rules import Uncovered, composed, direct
from .arithmetic import clamp

_GELU_SLOPE, _GELU_CUBIC = math.sqrt(2 / math.pi), 0.044715


for _op, _formula in {"silu": "silu", "hardsigmoid": "hard_sigmoid", "hardswish": "hard_swish"}.items():
    direct(_op)(functools.partial(apply, _formula))
for _op, _formula in {"hardsigmoid": "hard_sigmoid", "hardswish": "hard_swish"}.items():
    direct(f"{_op}_backward")(functools.partial(apply, f"{_formula}_gradient"))
for _op in ("silu", "sigmoid", "tanh"):
    direct(f"{_op}_backward")(functools.partial(apply, f"{_op}_gradient"))


@direct("relu")
def _relu(x: Tensor, out: Tensor | None = None) -> Tensor:
    return apply("relu", x, out=out) if x.dtype is FLOAT32 else x.masked_fill(x <= 0, 0)


@direct("threshold")
def _threshold(x: Tensor, threshold: float, value: float) -> Tensor:
    return x.masked_fill(x <= threshold, value)


@direct("threshold_backward")
def _threshold_backward(gradient: Tensor, x: Tensor, threshold: float) -> Tensor:
    if threshold == 0 and x.dtype is FLOAT32:
        return apply("relu_gradient", gradient, x)
    return gradient.masked_fill(x <= threshold, 0)


@direct("hardtanh")
def _hardtanh(x: Tensor, least: float = -1, most: float = 1, out: Tensor | None = None) -> Tensor:
    return clamp(x, least, most, out) if x.is_floating_point() else NotImplemented


@direct("hardtanh_backward")
def _hardtanh_backward(gradient: Tensor, x: Tensor, least: float, most: float) -> Tensor:
    return gradient.masked_fill((x <= least) | (x >= most), 0)


@direct("hardshrink")
def _hardshrink(x: Tensor, bound: float = 0.5) -> Tensor:
    return x.masked_fill(x.abs() <= bound, 0)


@composed("softshrink")
def _softshrink(x: Tensor, bound: float = 0.5) -> Tensor:
    if not 0 <= bound <= torch.finfo(x.dtype).max:
        raise RuntimeError("lambda must be greater or equal to 0")
    return x - x.clamp(-bound, bound)


@direct("hardshrink_backward softshrink_backward")
def _shrink_backward(gradient: Tensor, x: Tensor, bound: float) -> Tensor:
    return gradient.masked_fill(x.abs() <= bound, 0)


@composed("leaky_relu _prelu_kernel")
def _leaky_relu(x: Tensor, slope: Tensor | float = 0.01) -> Tensor:
    return torch.where(x > 0, x, x * slope)


@composed("leaky_relu_backward")
def _leaky_relu_backward(gradient: Tensor, x: Tensor, slope: float, is_result: bool) -> Tensor:
    if is_result and slope < 0:
        raise RuntimeError("In-place leakyReLu backward calculation is triggered with a negative slope")
    return torch.where(x > 0, gradient, gradient * slope)


@composed("_prelu_kernel_backward")
def _prelu_backward(gradient: Tensor, x: Tensor, slope: Tensor) -> tuple[Tensor, Tensor]:
    return torch.where(x > 0, gradient, gradient * slope), (gradient * x).masked_fill(x > 0, 0)


@composed("elu")
def _elu(x: Tensor, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Tensor:
    return torch.where(x > 0, x * scale, (x * input_scale).expm1() * (alpha * scale))


@composed("celu")
def _celu(x: Tensor, alpha: float = 1) -> Tensor:
    return _elu(x, alpha, 1, 1 / alpha)


@composed("elu_backward")
def _elu_backward(
    gradient: Tensor, alpha: float, scale: float, input_scale: float, is_result: bool, x: Tensor
) -> Tensor:
    below = x + alpha * scale if is_result else (x * input_scale).exp() * (alpha * scale)
    return torch.where(x > 0, gradient * scale, gradient * input_scale * below)


def _gelu_gate(x: Tensor, approximate: str) -> Tensor:
    """(1 + tanh u) / 2 is the sigmoid of 2u."""
    if approximate != "tanh":
        raise RuntimeError("approximate argument must be either none or tanh.")
    return apply(
        "sigmoid", apply("multiply", x, affine(apply("square", x), 2 * _GELU_SLOPE * _GELU_CUBIC, 2 * _GELU_SLOPE))
    )


@direct("gelu")
def _gelu(x: Tensor, approximate: str = "none") -> Tensor:
    return apply("gelu", x) if approximate == "none" else apply("multiply", x, _gelu_gate(x, approximate))


@direct("gelu_backward")
def _gelu_backward(gradient: Tensor, x: Tensor, approximate: str = "none") -> Tensor:
    if approximate == "none":
        return apply("gelu_gradient", gradient, x)
    gate, slope = _gelu_gate(x, approximate), affine(apply("square", x), 6 * _GELU_SLOPE * _GELU_CUBIC, 2 * _GELU_SLOPE)
    return apply("multiply", gradient, apply("add", gate, apply("multiply", apply("sigmoid_gradient", x, gate), slope)))


def _softplus_of(x: Tensor) -> Tensor:
    return x.clamp_min(0) + (-x.abs()).exp().log1p()


@composed("softplus")
def _softplus(x: Tensor, beta: float = 1, threshold: float = 20) -> Tensor:
    scaled = x * beta
    return torch.where(scaled > threshold, x, _softplus_of(scaled) / beta)


@composed("softplus_backward")
def _softplus_backward(gradient: Tensor, x: Tensor, beta: float, threshold: float) -> Tensor:
    scaled = x * beta
    return torch.where(scaled > threshold, gradient, gradient * scaled.sigmoid())


@composed("mish")
def _mish(x: Tensor) -> Tensor:
    return x * _softplus_of(x).tanh()


@composed("mish_backward")
def _mish_backward(gradient: Tensor, x: Tensor) -> Tensor:
    gate = _softplus_of(x).tanh()
    return gradient * (gate + x * x.sigmoid() * (1 - gate * gate))


@composed("log_sigmoid_forward")
def _log_sigmoid(x: Tensor) -> tuple[Tensor, Tensor]:
    return -_softplus_of(-x), x.new_empty(0)


@composed("log_sigmoid_backward")
def _log_sigmoid_backward(gradient: Tensor, x: Tensor, buffer: Tensor) -> Tensor:
    return gradient * (-x).sigmoid()


def _halves(x: Tensor, dim: int) -> tuple[Tensor, Tensor]:
    if x.size(dim) % 2:
        raise RuntimeError("Halving dimension must be even")
    return x.narrow(dim, 0, x.size(dim) // 2), x.narrow(dim, x.size(dim) // 2, x.size(dim) // 2)


@composed("glu")
def _glu(x: Tensor, dim: int = -1) -> Tensor:
    value, gate = _halves(x, dim)
    return value * gate.sigmoid()


@composed("glu_backward")
def _glu_backward(gradient: Tensor, x: Tensor, dim: int) -> Tensor:
    value, gate = _halves(x, dim)
    gate = gate.sigmoid()
    return torch.cat([gradient * gate, torch.ops.aten.sigmoid_backward(gradient * value, gate)], dim)


@direct("_softmax")
def _softmax(x: Tensor, dim: int, half_to_float: bool) -> Tensor:
    x, axes = (x.float() if half_to_float else x).contiguous(), axes_of(x, dim)
    powers = apply("exp_difference", x, reduce("copy", axes, x, combine=MAXIMUM))
    return apply("divide", powers, reduce("copy", axes, powers), out=powers)


@direct("_log_softmax")
def _log_softmax(x: Tensor, dim: int, half_to_float: bool) -> Tensor:
    x, axes = (x.float() if half_to_float else x).contiguous(), axes_of(x, dim)
    largest = reduce("copy", axes, x, combine=MAXIMUM)
    return apply("norm_apply", x, largest, 1.0, -apply("log", reduce("exp_difference", axes, x, largest)))


@direct("_softmax_backward_data")
def _softmax_backward(gradient: Tensor, y: Tensor, dim: int, dtype: torch.dtype) -> Tensor:
    """Where one y is nearly 1, its gradient all but cancels the mean. A second mean takes out that rounding."""
    axes = axes_of(y, dim)
    centred = apply("add_scaled", gradient.contiguous(), reduce("multiply", axes, gradient, y), constants=(-1,))
    return apply("norm_apply", centred, reduce("multiply", axes, centred, y), y, 0.0, out=centred).to(dtype)


@direct("_log_softmax_backward_data")
def _log_softmax_backward(gradient: Tensor, y: Tensor, dim: int, dtype: torch.dtype) -> Tensor:
    total = reduce("copy", axes_of(y, dim), gradient)
    return apply("norm_apply", apply("exp", y), 0.0, -total, gradient).to(dtype)


@direct("_scaled_dot_product_flash_attention_for_cpu")
def _fused_attention(*args: Any, **kwargs: Any) -> Any:
    """PyTorch's decomposition of it does not return what its gradient needs."""
    raise Uncovered("attention has no exact kernel within vmap, where PyTorch chooses one by the device")
