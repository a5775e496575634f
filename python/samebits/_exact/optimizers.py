"""SGD, Adam and AdamW by the engine's formulas, whether the program asks for the plain, foreach or fused form.

An update is an op of ours, so that the recorder sees it like any other.
"""

from __future__ import annotations

import functools
import inspect
import math
import sys
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor

from .._patches import Function, Patches
from .launcher import MOST_AXES, launch
from .routes import with_pytorch_kernels
from .scalars import power

_library = torch.library.Library("samebits", "DEF")
_library.define(
    "sgd_(Tensor(a!) weight, Tensor gradient, Tensor(b!)? velocity, float lr, float weight_decay, float momentum, "
    "float dampening, bool nesterov) -> ()"
)
_library.define(
    "adam_(Tensor(a!) weight, Tensor gradient, Tensor(b!) mean, Tensor(c!) square, int step, float lr, "
    "float weight_decay, bool decoupled, float beta1, float beta2, float eps) -> ()"
)
_signature_of = functools.lru_cache(maxsize=8)(inspect.signature)
_note_change = getattr(torch.autograd.graph, "increment_version", lambda tensor: None)


def _update(formula: str, weight: Tensor, gradient: Tensor, state: list[Tensor], *constants: float) -> None:
    with with_pytorch_kernels(), torch._C.DisableTorchFunction():
        if weight.numel():
            launch("map", [weight, gradient, *state], [weight, *state], formula=formula, constants=constants)


def _sgd_op(
    weight: Tensor, gradient: Tensor, velocity: Tensor | None,
    lr: float, decay: float, momentum: float, dampening: float, nesterov: bool,
) -> None:  # fmt: skip
    formula = "sgd" if velocity is None else "sgd_nesterov" if nesterov else "sgd_momentum"
    _update(formula, weight, gradient, [] if velocity is None else [velocity], -lr, decay, momentum, 1 - dampening)


def _adam_op(
    weight: Tensor, gradient: Tensor, mean: Tensor, square: Tensor,
    step: int, lr: float, decay: float, decoupled: bool, beta1: float, beta2: float, eps: float,
) -> None:  # fmt: skip
    rate, correction = lr / (1 - power(beta1, step)), math.sqrt(1 - power(beta2, step))
    decays = (0.0, 1 - lr * decay) if decoupled else (decay, 1.0)
    _update("adam", weight, gradient, [mean, square], -rate, *decays, 1 - beta1, beta2, 1 - beta2, correction, eps)


_library.impl("sgd_", _sgd_op, "CompositeExplicitAutograd")
_library.impl("adam_", _adam_op, "CompositeExplicitAutograd")


def _sgd(call: Any) -> None:
    for index, (weight, gradient) in enumerate(zip(call.params, call.d_p_list)):
        velocity, dampening = call.momentum_buffer_list[index] if call.momentum else None, call.dampening
        if call.momentum and velocity is None:
            velocity, dampening = torch.zeros_like(weight), 0
            call.momentum_buffer_list[index] = velocity
        settings = map(float, (call.lr, call.weight_decay, call.momentum, dampening))
        torch.ops.samebits.sgd_(weight, -gradient if call.maximize else gradient, velocity, *settings, call.nesterov)
        _note_change(weight)


def _adam(call: Any, decoupled: bool = False) -> None:
    decoupled = decoupled or getattr(call, "decoupled_weight_decay", False)
    settings = (float(call.lr), float(call.weight_decay), decoupled, *map(float, (call.beta1, call.beta2, call.eps)))
    for weight, gradient, *state, step in zip(
        call.params, call.grads, call.exp_avgs, call.exp_avg_sqs, call.state_steps
    ):
        step += 1
        torch.ops.samebits.adam_(weight, -gradient if call.maximize else gradient, *state, int(step), *settings)
        _note_change(weight)


def _suits(tensor: Tensor | None) -> bool:
    if tensor is None:
        return True
    is_dense = tensor.layout is torch.strided and not torch._C._dispatch_keys(tensor).has(torch._C.DispatchKey.Python)
    return bool(is_dense and tensor.dtype is torch.float32 and tensor.dim() <= MOST_AXES and not tensor.is_meta)


def _step(ours: Callable[[Any], None], original: Function, *args: Any, **kwargs: Any) -> Any:
    bound = _signature_of(original).bind(*args, **kwargs)
    bound.apply_defaults()
    given = bound.arguments
    tensors = [
        tensor for name, value in given.items() if isinstance(value, list) and name != "state_steps" for tensor in value
    ]
    if not (given.get("amsgrad") or torch.is_grad_enabled()) and all(map(_suits, tensors)):
        return ours(SimpleNamespace(**given))
    given.update((form, False) for form in ("foreach", "fused", "capturable") if form in given)
    return original(*bound.args, **bound.kwargs)


def replace(patches: Patches) -> None:
    for name, ours in (("sgd", _sgd), ("adam", _adam), ("adamw", functools.partial(_adam, decoupled=True))):
        patches.wrap(sys.modules[f"torch.optim.{name}"], name, functools.partial(_step, ours))
    # The others would take their foreach form on a GPU alone, and it may round otherwise.
    patches.wrap(torch.optim.swa_utils, "_get_foreach_kernels_supported_devices", lambda original: [])
    for name, module in list(sys.modules.items()):
        if name.startswith("torch.optim."):
            patches.wrap(module, "_default_to_fused_or_foreach", lambda original, *args, **kwargs: (False, False))
