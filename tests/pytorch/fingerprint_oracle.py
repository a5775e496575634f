"""The fingerprint, written again in NumPy from docs/run-file.md. It shares no code with the product."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

Array = Any
ROW = 1024


def mix(value: Array) -> Array:
    value = (value ^ value >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    value = (value ^ value >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return value ^ value >> np.uint64(31)


def append(start: Any, item: Any) -> Array:
    start, item = np.array(start, np.uint64, ndmin=1), np.array(item, np.uint64, ndmin=1)
    return mix(mix(start + np.uint64(0x9E3779B97F4A7C15)) ^ item)


def words_of(elements: Array) -> Array:
    padded = np.concatenate([elements, np.zeros(-len(elements) % 16, elements.dtype)])
    if padded.dtype == np.float64:
        return np.where(np.isnan(padded), np.uint64(0x7FF8 << 48), padded.view(np.uint64)).view(np.uint32)
    if padded.dtype.kind == "f":
        return np.where(np.isnan(padded), np.uint32(0x7FC00000), padded.astype(np.float32).view(np.uint32))
    return padded.view(np.uint32) if padded.itemsize == 8 else padded.view(f"u{padded.itemsize}").astype(np.uint32)


def hash_of(dtype: str | int, shape: tuple[int, ...], elements: Array) -> int:
    """`elements` is flat, with a complex number as its two parts."""
    words, keys = words_of(elements), append(1, np.arange(ROW))
    values = np.zeros(1, np.uint64)
    for index, first in enumerate(range(0, len(words), ROW)):
        row, sums = words[first : first + ROW], []
        for half in (keys, keys >> np.uint64(32)):
            keyed = (row + half[: len(row)].astype(np.uint32)).astype(np.uint64)
            sums.append((keyed[::2] * keyed[1::2]).sum(keepdims=True))
        values += mix(mix(sums[0] + append(3, index)) ^ sums[1])
    if isinstance(dtype, str):
        dtype = ["float32", "int32"].index(dtype) if dtype in ("float32", "int32") else hash_bytes(dtype.encode())
    result = append(0, dtype)
    for item in (*shape, values):
        result = append(result, item)
    return int(result[0])


def hash_bytes(data: bytes) -> int:
    return hash_of(2, (len(data),), np.frombuffer(data, np.uint8))


def sketch_of(elements: Array) -> list[float]:
    """The eight sums and the norm, but for the rounding of the additions."""
    values = np.where(np.isfinite(elements), elements, 0).astype(np.float64)
    position = np.arange(len(values), dtype=np.uint64)
    column, row_key = position % np.uint64(ROW), append(3, position // np.uint64(ROW))
    negated = (append(2, column) ^ row_key >> np.uint64(3)) & np.uint64(1)
    which = ((column + row_key) % np.uint64(8)).astype(np.int64)
    sums = np.bincount(which, np.where(negated == 1, -values, values), 8)
    return [*sums.tolist(), math.sqrt(float((values * values).sum()))]
