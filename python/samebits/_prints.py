"""Fingerprints of torch tensors and NumPy arrays. The C library computes them; this finds it their memory."""

from __future__ import annotations

import contextlib
import functools
import os
import struct
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Callable

import torch

from . import _dense, _native
from ._cuda_prints import QUEUES, CudaQueues, NotOnDevice
from ._dense import is_conj, is_neg
from ._layouts import Layout, Unreadable, layout_of
from ._native import hash_bytes
from ._storage import TORCH_LIBRARY, address_of, storage_bytes

if TYPE_CHECKING:
    import numpy

__all__ = ["Printer", "Unreadable", "hash_bytes", "take_array"]

_HASH = struct.Struct("Q")
_PLAIN_TYPES = frozenset((torch.Tensor, torch.nn.Parameter))
_MOST_LAYOUTS = 8192  # shapes that change with every batch would fill memory
_MOST_REMARKS = 4


def _layout(tensor: torch.Tensor, label: str = "") -> Layout:
    size = tensor.element_size()
    return layout_of(_dense.dtype_name(tensor), size, tensor.shape, [step * size for step in tensor.stride()], label)


class Printer:
    """Takes fingerprints, from any thread. It changes nothing about a tensor, and raises Unreadable for one that has no
    values to read. A result for a CUDA tensor is not valid until `settle`, and must keep its length until then."""

    def __init__(self, queues: CudaQueues = QUEUES) -> None:
        self.remarks: list[str] = []
        self._queues = queues
        self._library = _native.library()
        self._take = self._library.sb_library_take
        self._known: dict[tuple[Any, ...], tuple[bytes, int, int, int | None]] = {}  # a Layout, and the GPU

    def take(self, tensor: torch.Tensor, sketched: bool) -> bytearray:
        """An sb_fingerprint, whose first 8 bytes are the hash."""
        if place := self._locate(tensor):
            layout, address, gpu = place
            if gpu is None:
                return bytearray(self._take(layout, address, sketched))
            try:
                return self._queues.take(gpu, layout, address, sketched)
            except NotOnDevice:
                pass
        with self._reading(tensor):
            return self._take_dense(_dense.densify(tensor), sketched)

    def layout_on_cpu(self, tensor: torch.Tensor) -> bytes | None:
        """For `take_as`, if the tensor is an ordinary one."""
        place = self._locate(tensor)
        return place[0] if place and place[1] and place[2] is None and not tensor.is_complex() else None

    def take_as(self, tensor: torch.Tensor, layout: bytes, offset: int, sketched: bool) -> bytearray:
        """As `take`, for a caller that knows the layout, the offset in bytes, and that the storage holds it."""
        try:
            if type(tensor) in _PLAIN_TYPES and not is_neg(tensor) and (address := address_of(tensor)) > offset:
                return bytearray(self._take(layout, address, sketched))
        except RuntimeError:
            pass
        return self.take(tensor, sketched)

    def rows(self, tensor: torch.Tensor) -> bytearray:
        """For each index of the leading axis, the hash that `take(tensor[index])` gives, as a native uint64."""
        if (place := self._locate(tensor)) and place[2] is None and tensor.dim() > 0:
            return self._rows_on_cpu(place[0], place[1], len(tensor))
        with self._reading(tensor):
            if getattr(tensor, "is_nested", False):
                return self._hash_each(_dense.nested_parts(tensor))
            if tensor.dim() == 0:
                raise Unreadable("a scalar has no rows")
            values, label, others = _dense.densify(tensor)
            if others or values.shape[: tensor.dim()] != tensor.shape:
                return self._hash_each([tensor[index] for index in range(len(tensor))])
            if (gpu := self._queues.cuda.gpu_of(values)) is not None:
                try:
                    return self._queues.rows(gpu, _layout(values, label).packed, address_of(values), len(values))
                except NotOnDevice as reason:
                    values = self._copy_back(values, reason)
            return self._rows_on_cpu(_layout(values, label).packed, address_of(values), len(values))

    def settle(self) -> None:
        """Waits for the GPUs, and fills in the results taken so far. Raises Unreadable if a GPU lost some."""
        self._queues.settle()

    def borrow_threads(self) -> bool:
        """From now on, this thread's large CPU tensors are shared among torch's OpenMP threads, if it has any.

        Call it only when torch has run a parallel op on this thread, as after a whole step. If we were the first to
        start those threads, they could inherit another denormal mode, and a forked child could hang waiting for them.
        """
        return bool(self._library.sb_library_borrow_threads(os.fsencode(TORCH_LIBRARY), torch.get_num_threads()))

    def _locate(self, tensor: torch.Tensor) -> tuple[bytes, int, int | None] | None:
        """The packed layout, address and GPU of an ordinary tensor. Thousands of calls a step come this way, and
        whatever is out of the ordinary fails a test here, or raises."""
        try:
            if type(tensor) in _PLAIN_TYPES and not (is_neg(tensor) or is_conj(tensor)):
                key = (tensor.dtype, tensor.shape, tensor.stride(), tensor.device)
                layout, element_bytes, span, gpu = self._known.get(key) or self._learn(key, tensor)
                offset = tensor.storage_offset() * element_bytes
                if span == 0:
                    return layout, 0, None
                if (address := address_of(tensor)) > offset and offset + span <= storage_bytes(tensor):
                    return layout, address, gpu
        except (RuntimeError, LookupError):
            pass
        return None

    def _learn(self, key: tuple[Any, ...], tensor: torch.Tensor) -> tuple[bytes, int, int, int | None]:
        if tensor.is_quantized or _dense.needs_widening(tensor) or tensor.device.type not in ("cpu", "cuda"):
            raise LookupError
        if len(self._known) >= _MOST_LAYOUTS:
            self._known.clear()
        known = self._known[key] = (*_layout(tensor), self._queues.cuda.gpu_of(tensor))
        return known

    @contextlib.contextmanager
    def _reading(self, tensor: torch.Tensor) -> Iterator[None]:
        try:
            with _dense.unobserved():
                if self._queues.cuda.gpu_of(tensor) is not None:
                    self._queues.check_readable()
                yield
        except (RuntimeError, TypeError, ValueError, AttributeError, IndexError) as error:
            raise Unreadable(str(error).partition("\n")[0] or type(error).__name__) from None

    def _take_dense(self, dense: _dense.Dense, sketched: bool) -> bytearray:
        result = self._take_strided(dense.values, dense.label, sketched)
        others = [self._take_strided(other, "", False) for other in dense.others]

        def append_others() -> None:
            for other in others:
                hashes = (*_HASH.unpack_from(result), *_HASH.unpack_from(other))
                _HASH.pack_into(result, 0, self._library.sb_library_hash_append(*hashes))

        if others:
            self._once_filled(dense.values, append_others)
        return result

    def _take_strided(self, values: torch.Tensor, label: str, sketched: bool) -> bytearray:
        if (gpu := self._queues.cuda.gpu_of(values)) is not None:
            try:
                return self._queues.take(gpu, _layout(values, label).packed, address_of(values), sketched)
            except NotOnDevice as reason:
                values = self._copy_back(values, reason)
        return bytearray(self._take(_layout(values, label).packed, address_of(values), sketched))

    def _rows_on_cpu(self, layout: bytes, address: int, count: int) -> bytearray:
        hashes = bytearray(_HASH.size * count)
        self._library.sb_library_rows(layout, address, _native.pinned(hashes))
        return hashes

    def _hash_each(self, tensors: list[torch.Tensor]) -> bytearray:
        results = [self._take_dense(_dense.densify(each), False) for each in tensors]
        hashes = bytearray(_HASH.size * len(results))

        def collect() -> None:
            hashes[:] = b"".join(result[: _HASH.size] for result in results)

        if tensors:
            self._once_filled(tensors[0], collect)
        return hashes

    def _once_filled(self, source: torch.Tensor, finish: Callable[[], None]) -> None:
        if self._queues.cuda.gpu_of(source) is None:
            finish()
        else:
            self._queues.once_filled(finish)

    def _copy_back(self, values: torch.Tensor, reason: NotOnDevice) -> torch.Tensor:
        remark = f"CUDA tensors were copied to the CPU for their fingerprints, which is slow: {reason}."
        if remark not in self.remarks and len(self.remarks) < _MOST_REMARKS:
            self.remarks.append(remark)
        return values.cpu()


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
