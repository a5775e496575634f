"""Describes a dtype, shape and strides to the C library. Knows dtypes by the names that torch and NumPy share."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from typing import NamedTuple

from ._native import hash_bytes

# sb_encoding, in capture/array.h.
_BITS = {1: 0, 2: 1, 4: 2, 8: 3}
_FLOATS = {"float16": 4, "bfloat16": 5, "float32": 6, "float64": 7}
_COMPLEX_PARTS = {"complex32": "float16", "bcomplex32": "bfloat16", "complex64": "float32", "complex128": "float64"}
_ENGINE_DTYPES = {"float32": 0, "int32": 1}


class Unreadable(Exception):
    """A tensor has no fingerprint. The text says why."""


class Layout(NamedTuple):
    packed: bytes  # an sb_layout
    element_bytes: int
    span: int  # the bytes from the start of the first element to the end of the last; 0 if there is none


def is_native_float(dtype: str) -> bool:
    return dtype in _FLOATS or dtype in _COMPLEX_PARTS


def layout_of(dtype: str, element_bytes: int, shape: Sequence[int], strides: Sequence[int], label: str = "") -> Layout:
    """`strides` are in bytes. A `label` is hashed in place of the dtype, for values that were converted to it."""
    if dtype in _COMPLEX_PARTS:
        encoding, parts = _FLOATS[_COMPLEX_PARTS[dtype]], 2
    elif dtype in _FLOATS:
        encoding, parts = _FLOATS[dtype], 1
    elif element_bytes in _BITS:
        encoding, parts = _BITS[element_bytes], 1
    else:
        encoding, parts = _BITS[1], element_bytes
    name = label or dtype
    number = _ENGINE_DTYPES[name] if name in _ENGINE_DTYPES else hash_bytes(name.encode())
    packed = struct.pack(f"Q{3 + 2 * len(shape)}q", number, encoding, parts, len(shape), *shape, *strides)
    span = 0 if 0 in shape else element_bytes + sum((size - 1) * stride for size, stride in zip(shape, strides))
    return Layout(packed, element_bytes, span)
