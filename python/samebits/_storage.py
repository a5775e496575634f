"""Where a tensor's memory is, and how much there is, asked in ways that leave no trace."""

from __future__ import annotations

import os
from ctypes import PyDLL, byref, c_int64, c_void_p
from typing import Any

import torch

from ._layouts import Unreadable

TORCH_LIBRARY = os.path.join(os.path.dirname(torch.__file__), "lib", "libtorch_cpu.so")

# data_ptr would make a copy-on-write tensor copy itself.
address_of = getattr(torch.Tensor, "const_data_ptr", torch.Tensor.data_ptr)


def _from_stable_interface(name: str) -> Any:
    for path in (TORCH_LIBRARY, os.path.basename(TORCH_LIBRARY)):  # a distribution may keep it elsewhere
        try:
            return PyDLL(path, os.RTLD_NOLOAD)[name]
        except (OSError, AttributeError):
            continue
    return None


_get_storage_size = _from_stable_interface("aoti_torch_get_storage_size")


def storage_bytes(tensor: torch.Tensor) -> int:
    """Only for a tensor that has an address, or torch logs an error."""
    # In recent versions a storage's Python object stays on as a second owner of the memory. Autograd then adds
    # gradients into new tensors and not in place, which may give them another layout.
    if _get_storage_size:
        size = c_int64()
        _get_storage_size(byref(c_void_p(tensor._cdata)), byref(size))
        return size.value
    if hasattr(tensor, "untyped_storage"):
        return int(tensor.untyped_storage().nbytes())
    return int(tensor.storage().size() * tensor.element_size())


def check_storage(tensor: torch.Tensor) -> None:
    """Torch's own ops would crash on a tensor whose storage was freed or shrunk, as FSDP does."""
    if tensor.numel() == 0:
        return
    if address_of(tensor) in (0, tensor.storage_offset() * tensor.element_size()):
        raise Unreadable(f"the storage of this {type(tensor).__name__} was freed, or never had memory")
    last = tensor.storage_offset() + sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride()))
    per_byte = {"torch.quint4x2": 2, "torch.quint2x4": 4}.get(str(tensor.dtype), 1)
    if storage_bytes(tensor) * per_byte < (last + 1) * tensor.element_size():
        raise Unreadable("its storage is too small for it")
