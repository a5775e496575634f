"""Sets aside whatever in PyTorch would compute behind the dispatcher's back, or choose its way by the device."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

import torch

from .._patches import Function, Patches
from .._torch.settings import reduced_precision

_C = torch._C
# On a GPU, these turn to slower Python code when deterministic algorithms are asked for.
_CHOOSE_BY_DETERMINISM = ("torch.nn.functional", "torchvision.ops.roi_align")


class Switches:
    def __init__(self, patches: Patches, notice: Callable[[str], None]) -> None:
        self._patches, self._notice = patches, notice
        # From its profiles, TorchScript would fuse ops into kernels of its own.
        self._profiled_scripts = _C._jit_set_profiling_mode(False)
        self._fast_path = getattr(torch.backends, "mha", None)
        if self._fast_path:
            patches.replace(self._fast_path, "_is_fastpath_enabled", False)
            patches.wrap(self._fast_path, "set_fastpath_enabled", lambda original, value: None)
        patches.wrap(torch.autocast, "__enter__", self._enter_autocast)
        patches.wrap(getattr(torch.amp, "GradScaler", torch.cuda.amp.GradScaler), "__init__", self._make_scaler)
        patches.wrap(torch, "set_flush_denormal", self._flush_denormals)
        patches.wrap(torch, "are_deterministic_algorithms_enabled", _ask_for_determinism)
        patches.after_import("torch._dynamo.eval_frame", self._disable_compiler)
        # The order in which einsum contracts would depend on whether this package is installed.
        patches.after_import("torch.backends.opt_einsum", lambda module: patches.wrap(module, "is_available", _never))
        patches.after_import("torchvision.ops.boxes", self._suppress_by_class)
        torch.set_flush_denormal(False)

    def restore(self) -> None:
        _C._jit_set_profiling_mode(self._profiled_scripts)

    def notice_reduced_precision(self) -> None:
        paths = [("cuda", "matmul"), ("mkldnn", "matmul"), ("mkldnn", "conv")]
        if any(reduced_precision(*path) for path in paths + [("cudnn", "conv")] * torch.cuda.is_initialized()):
            self._notice("TF32 or another reduced precision is allowed, but exact mode computes in float32")

    def _enter_autocast(self, original: Function, context: Any) -> Any:
        if context._enabled:
            context._enabled = False
            self._notice("autocast is asked for, but exact mode computes in float32")
        return original(context)

    def _make_scaler(self, original: Function, scaler: Any, *args: Any, **kwargs: Any) -> None:
        """It would be off on a machine with no GPU, and scaling moves the point where gradients underflow."""
        original(scaler, *args, **kwargs)
        if scaler._enabled:
            scaler._enabled = False
            self._notice("GradScaler is off, since exact mode computes in float32")

    def _flush_denormals(self, original: Function, on: bool) -> Any:
        if on:
            self._notice("flushing denormals is asked for, but exact mode keeps them")
        return original(False)

    def _disable_compiler(self, module: Any) -> None:
        def compile_nothing(original: Function, context: Any, function: Any) -> Any:
            if not context.callback or isinstance(function, torch.nn.Module):  # whose wrapper comes back with its call
                return original(context, function)
            self._notice("torch.compile is asked for, but exact mode runs the code as it is written")
            return function

        self._patches.wrap(module._TorchDynamoContext, "__call__", compile_nothing)

    def _suppress_by_class(self, boxes: Any) -> None:
        """Up to a count that depends on the device, batched_nms would shift the classes apart, which rounds."""
        if hasattr(boxes, "_batched_nms_vanilla"):
            self._patches.replace(boxes, "_batched_nms_coordinate_trick", boxes._batched_nms_vanilla)


def _never(original: Function) -> bool:
    return False


def _ask_for_determinism(original: Function) -> Any:
    return sys._getframe(2).f_globals.get("__name__") not in _CHOOSE_BY_DETERMINISM and original()
