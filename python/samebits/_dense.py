"""Restates a tensor of any kind as ordinary strided ones. docs/run-file.md says which."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

import torch

from ._layouts import Unreadable, is_native_float
from ._storage import check_storage

_SPARSE_INDICES = {
    "torch.sparse_coo": ("_indices",),
    "torch.sparse_csr": ("crow_indices", "col_indices"),
    "torch.sparse_bsr": ("crow_indices", "col_indices"),
    "torch.sparse_csc": ("ccol_indices", "row_indices"),
    "torch.sparse_bsc": ("ccol_indices", "row_indices"),
}
_GUARD_NAMES = ("DisableTorchFunction", "_DisableTorchDispatch", "_DisableFuncTorch", "_DisableAutocast")
_GUARDS = [getattr(torch._C, name) for name in _GUARD_NAMES if hasattr(torch._C, name)]
_FLOAT4_VALUES = (0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0, -0.0, -0.5, -1.0, -1.5, -2.0, -3.0, -4.0, -6.0)


def _never(tensor: torch.Tensor) -> bool:
    return False


# Older versions lack these, and the tensors that they tell of.
is_conj = getattr(torch.Tensor, "is_conj", _never)
is_neg = getattr(torch.Tensor, "is_neg", _never)
_is_zero = getattr(torch.Tensor, "_is_zerotensor", _never)
_is_functional = getattr(torch, "_is_functional_tensor", _never)
_functorch = getattr(torch._C, "_functorch", None)
_is_transformed = getattr(_functorch, "is_functorch_wrapped_tensor", _never)


class Dense(NamedTuple):
    values: torch.Tensor
    label: str = ""  # hashed in place of the values' dtype
    others: tuple[torch.Tensor, ...] = ()  # their hashes are appended to that of the values


def dtype_name(tensor: torch.Tensor) -> str:
    return str(tensor.dtype).rpartition(".")[2]


def needs_widening(tensor: torch.Tensor) -> bool:
    return bool(tensor.is_floating_point()) and not is_native_float(dtype_name(tensor))


@contextlib.contextmanager
def unobserved() -> Iterator[None]:
    """Keeps our ops from autograd, and from the script's subclasses, modes and transforms."""
    with contextlib.ExitStack() as stack:
        held = []  # before 2.1, some guards act from their creation until the last reference goes
        for make_guard in _GUARDS:
            held.append(make_guard())
            stack.callback(held.pop)
            if hasattr(held[-1], "__enter__"):
                stack.enter_context(held[-1])
        stack.enter_context(torch.no_grad())
        yield


def densify(tensor: torch.Tensor) -> Dense:
    """The values come back on the CPU or a CUDA device, in memory that is there. Call it under `unobserved`."""
    if tensor.is_meta or hasattr(tensor, "fake_mode"):  # asking a fake one for its address would warn
        raise Unreadable("a meta or fake tensor has no values")
    if _is_transformed(tensor) or _is_functional(tensor):
        raise Unreadable("it is wrapped by a function transform")
    if getattr(tensor, "is_nested", False):
        return _densify_nested(tensor)
    layout = str(tensor.layout)
    if layout in _SPARSE_INDICES:
        values = densify(tensor._values() if tensor.is_sparse else tensor.values())
        indices = tuple(densify(getattr(tensor, name)()).values for name in _SPARSE_INDICES[layout])
        label = f"{layout.rpartition('.')[2]} {dtype_name(tensor)} {list(tensor.shape)}"
        return Dense(values.values, label, indices)
    if tensor.is_mkldnn:
        return densify(tensor.to_dense())
    if _is_zero(tensor):
        return densify(torch.zeros((), dtype=tensor.dtype, device="cpu").expand(tensor.shape))
    if tensor.device.type in ("cpu", "cuda"):
        check_storage(tensor)
    else:
        return densify(tensor.cpu())
    if tensor.is_quantized:
        return _densify_quantized(tensor)
    if is_conj(tensor) or is_neg(tensor):
        tensor = tensor.resolve_conj().resolve_neg()
    if needs_widening(tensor):
        return Dense(_widen(tensor), dtype_name(tensor))
    return Dense(tensor)


def _widen(tensor: torch.Tensor) -> torch.Tensor:
    if dtype_name(tensor) != "float4_e2m1fn_x2":
        return tensor.to(torch.float32)
    pairs = tensor.view(torch.uint8).long()
    table = torch.tensor(_FLOAT4_VALUES, dtype=torch.float32, device=tensor.device)
    return table[torch.stack((pairs & 15, pairs >> 4), -1)]


def _densify_quantized(tensor: torch.Tensor) -> Dense:
    if tensor.qscheme() in (torch.per_tensor_affine, torch.per_tensor_symmetric):
        return Dense(tensor.int_repr(), f"{dtype_name(tensor)} {tensor.q_scale().hex()} {tensor.q_zero_point()}")
    scaling = (tensor.q_per_channel_scales(), tensor.q_per_channel_zero_points())
    return Dense(tensor.int_repr(), f"{dtype_name(tensor)} axis {tensor.q_per_channel_axis()}", scaling)


def nested_parts(tensor: torch.Tensor) -> list[torch.Tensor]:
    if str(tensor.layout) != "torch.jagged":
        return list(tensor.unbind())
    # Such a tensor's own methods are written in Python, and `unobserved` has turned those off.
    starts = tensor._offsets.tolist()
    lengths = [b - a for a, b in zip(starts, starts[1:])] if tensor._lengths is None else tensor._lengths.tolist()
    return [tensor._values.narrow(tensor._ragged_idx - 1, start, length) for start, length in zip(starts, lengths)]


def _densify_nested(tensor: torch.Tensor) -> Dense:
    parts = nested_parts(tensor)
    flat = [densify(part).values.reshape(-1) for part in parts] or [torch.zeros(0, dtype=torch.uint8, device="cpu")]
    return Dense(torch.cat(flat), f"nested {dtype_name(tensor)} {[list(part.shape) for part in parts]}")
