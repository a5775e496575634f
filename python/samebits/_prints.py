"""Fingerprints of torch tensors and NumPy arrays. The C library computes them; this finds it their memory."""

from __future__ import annotations

import contextlib
import functools
import struct
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import torch

from . import _dense, _native
from ._dense import address_of, is_conj, is_neg, storage_bytes
from ._layouts import Layout, Unreadable, is_native_float, layout_of
from ._native import hash_bytes

if TYPE_CHECKING:
    import numpy

__all__ = ["Printer", "Unreadable", "hash_bytes", "take_array"]

_HASH = struct.Struct("Q")
_PLAIN_TYPES = frozenset((torch.Tensor, torch.nn.Parameter))
_MOST_LAYOUTS = 8192  # shapes that change with every batch would fill memory


def _layout(tensor: torch.Tensor, label: str = "") -> Layout:
    size = tensor.element_size()
    return layout_of(_dense.dtype_name(tensor), size, tensor.shape, [step * size for step in tensor.stride()], label)


@contextlib.contextmanager
def _reading() -> Iterator[None]:
    try:
        with _dense.unobserved():
            yield
    except (RuntimeError, TypeError, ValueError, AttributeError, IndexError) as error:
        raise Unreadable(str(error).partition("\n")[0] or type(error).__name__) from None


class Printer:
    """Takes fingerprints, from any thread. It changes nothing about a tensor, and raises Unreadable for one that has no
    values to read. A result for a CUDA tensor holds zeros until `settle`, and must keep its length until then."""

    def __init__(self) -> None:
        self.remarks: list[str] = []
        self._library = _native.library()
        self._take = self._library.sb_library_take
        self._layouts: dict[tuple[Any, ...], Layout] = {}

    def take(self, tensor: torch.Tensor, sketched: bool) -> bytearray:
        """An sb_fingerprint, whose first 8 bytes are the hash."""
        # Thousands of calls a step take this path. Whatever is out of the ordinary fails a test in it, or raises.
        try:
            if type(tensor) in _PLAIN_TYPES and not (is_neg(tensor) or is_conj(tensor)):
                key = (tensor.dtype, tensor.shape, tensor.stride(), tensor.device)
                packed, element_bytes, span = self._layouts.get(key) or self._learn(key, tensor)
                offset = tensor.storage_offset() * element_bytes
                if offset + span <= storage_bytes(tensor) and (address := address_of(tensor)) > offset:
                    return bytearray(self._take(packed, address, sketched))
        except (RuntimeError, LookupError):
            pass
        with _reading():
            return self._take_dense(_dense.densify(tensor), sketched)

    def rows(self, tensor: torch.Tensor) -> bytearray:
        """For each index of the leading axis, the hash that `take(tensor[index])` gives, as a native uint64."""
        with _reading():
            if getattr(tensor, "is_nested", False):
                return self._hash_each(_dense.nested_parts(tensor))
            if tensor.dim() == 0:
                raise Unreadable("a scalar has no rows")
            values, label, others = _dense.densify(tensor)
            if others or values.shape[: tensor.dim()] != tensor.shape:
                return self._hash_each([tensor[index] for index in range(len(tensor))])
            values = values.cpu()
            hashes = bytearray(_HASH.size * len(values))
            self._library.sb_library_rows(_layout(values, label).packed, address_of(values), _native.address_of(hashes))
            return hashes

    def settle(self) -> None:
        """Waits for the GPUs, and fills in the results taken so far."""

    def _learn(self, key: tuple[Any, ...], tensor: torch.Tensor) -> Layout:
        converted = tensor.is_quantized or (
            tensor.is_floating_point() and not is_native_float(_dense.dtype_name(tensor))
        )
        if converted or tensor.device.type != "cpu":
            raise LookupError
        if len(self._layouts) >= _MOST_LAYOUTS:
            self._layouts.clear()
        layout = self._layouts[key] = _layout(tensor)
        return layout

    def _take_dense(self, dense: _dense.Dense, sketched: bool) -> bytearray:
        values = dense.values.cpu()
        result = bytearray(self._take(_layout(values, dense.label).packed, address_of(values), sketched))
        for other in dense.others:
            self._append(result, self._take_dense(_dense.Dense(other), False))
        return result

    def _append(self, result: bytearray, other: bytearray) -> None:
        _HASH.pack_into(
            result, 0, self._library.sb_library_hash_append(*_HASH.unpack_from(result), *_HASH.unpack_from(other))
        )

    def _hash_each(self, tensors: list[torch.Tensor]) -> bytearray:
        return bytearray().join(self._take_dense(_dense.densify(each), False)[: _HASH.size] for each in tensors)


@functools.lru_cache(maxsize=1024)
def _array_layout(dtype: numpy.dtype[Any], shape: tuple[int, ...], strides: tuple[int, ...]) -> bytes:
    return layout_of(dtype.name, dtype.itemsize, shape, strides).packed


def take_array(array: numpy.ndarray[Any, Any]) -> bytearray:
    """The fingerprint, with no sketch, that a tensor of the same dtype, shape and values has."""
    dtype = array.dtype
    if dtype.hasobject or dtype.names:
        raise Unreadable(f"an array of {dtype} does not hold plain numbers")
    if dtype.char in "gG":
        array = _split_long_doubles(array)
        packed = layout_of("float64", 8, array.shape, array.strides, dtype.name).packed
    else:
        if not dtype.isnative:
            array = array.astype(dtype.newbyteorder("="))
        packed = _array_layout(array.dtype, array.shape, array.strides)
    interface = array.__array_interface__  # for a NumPy scalar, this owns the memory that it names
    return bytearray(_native.library().sb_library_take(packed, interface["data"][0], False))


def _split_long_doubles(array: numpy.ndarray[Any, Any]) -> numpy.ndarray[Any, Any]:
    """As pairs of float64, since on x86 a long double has six bytes of padding that nothing writes."""
    import numpy

    parts = numpy.stack((array.real, array.imag), -1)
    with numpy.errstate(all="ignore"):
        high = parts.astype(numpy.float64)
        low = numpy.where(numpy.isfinite(high), parts - high, 0).astype(numpy.float64)
    return numpy.stack((high, low), -1)
