"""Tells the samples of a batch apart: by name where there is one, and by a hash of each one's contents."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from .._prints import Printer, Unreadable
from .._trace import Value, combine, combine_each
from .memory import row_hashes
from .trees import children, hash_of_numbers, leaves

MOST_SAMPLES = 8192  # of a batch; larger ones are compared only as wholes
_ID_KEYS = ("image_id", "img_id", "sample_id", "id", "idx", "index")
_FILE_KEYS = ("file_name", "filename", "im_file", "image_path", "img_path", "path")
_FILE_NAME = re.compile(r"[^\n]{1,1000}\.[A-Za-z][A-Za-z0-9]{1,4}")


class Samples:
    """Its hashes can be read once the printer has settled."""

    def __init__(self, count: int, names: list[str]) -> None:
        self.count, self.names = count, names
        self.first_used: int | None = None  # the stretch in which a model was first called on it
        self._columns: list[bytearray] = []
        self._items: list[list[Value | int]] = [[] for _ in range(count if count <= MOST_SAMPLES else 0)]

    def add_rows(self, printer: Printer, tensor: Any) -> None:
        if self._items and tensor.layout == torch.strided and tensor.dim() > 0 and tensor.size(0) == self.count:
            try:
                self._columns.append(printer.rows(tensor))
            except Unreadable:
                return

    def add(self, printer: Printer, part: Any, values: Mapping[int, Value], depth: int = 0) -> None:
        """`part` is a collated batch or a piece of one; `values` has its tensors' by their ids."""
        if isinstance(part, torch.Tensor) and self.count > 1:
            self.add_rows(printer, part)
        elif self.count == 1 or is_list_of_samples(part, self.count):
            for contents, sample in zip(self._items, [part] if self.count == 1 else part):
                found = (values.get(id(leaf)) or hash_of_numbers(leaf) for leaf in leaves(sample))
                contents += [each for each in found if each is not None]
        elif depth < 4:
            for inner in children(part) or ():
                self.add(printer, inner, values, depth + 1)

    def hashes(self) -> list[int]:
        columns = list(map(row_hashes, self._columns))
        if len(columns) == 1 and not any(self._items):
            return list(columns[0])
        if columns and not any(self._items):
            return combine_each(list(zip(*columns)))
        return [
            combine([*(column[index] for column in columns), *map(_hash_of, items)])
            for index, items in enumerate(self._items)
        ]


def _hash_of(item: Value | int) -> int:
    return item if isinstance(item, int) else item.hash


def is_list_of_samples(part: Any, count: int) -> bool:
    """And not of fields, as [images, labels] is for a batch of two."""
    if not isinstance(part, (list, tuple)) or len(part) != count:
        return False
    return not all(hasattr(item, "shape") and tuple(item.shape[:1]) == (count,) for item in part)


def count_samples(batch: Any) -> int:
    """A guess, for a loader that does not batch by itself."""
    if isinstance(batch, (list, tuple)) and batch and all(isinstance(item, Mapping) for item in batch):
        return len(batch)
    sizes = {leaf.size(0) for leaf in leaves(batch) if isinstance(leaf, torch.Tensor) and leaf.dim() > 0}
    return max(sizes.pop(), 1) if len(sizes) == 1 else 1


def _file_name(item: Any) -> str:
    """Only what looks like a file's name: a list of strings may well be the samples themselves."""
    item = item[0] if isinstance(item, (list, tuple)) and item else item
    if isinstance(item, os.PathLike) or (
        isinstance(item, str) and _FILE_NAME.fullmatch(item) and ("/" in item or " " not in item)
    ):
        return os.path.basename(item).replace("\n", " ")
    return ""


def names_by_index(dataset: Any, indices: Sequence[Any]) -> list[str]:
    """As "22 cat.jpg", with the index into the whole data set of which this may be a subset."""
    while isinstance(dataset, torch.utils.data.Subset):
        dataset, indices = dataset.dataset, [int(dataset.indices[index]) for index in indices]
    others = [index for index in indices if type(index) is not int]
    if not all(hasattr(index, "__index__") and getattr(index, "ndim", 0) == 0 for index in others):
        return []
    numbers = [int(index) for index in indices]
    for files in getattr(dataset, "__dict__", {}).values():
        if type(files) in (list, tuple) and files and _file_name(files[0]) and max(numbers) < len(files):
            return [f"{number} {_file_name(files[number])}" for number in numbers]
    return list(map(str, numbers))


def names_by_content(batch: Any, count: int) -> list[str]:
    if isinstance(batch, Mapping) and count > 1:
        columns = {key: batch[key] for key in (*_ID_KEYS, *_FILE_KEYS) if key in batch}
        columns = {
            key: column for key, column in columns.items() if hasattr(column, "__len__") and len(column) == count
        }
        items: Sequence[Any] = [{key: column[index] for key, column in columns.items()} for index in range(count)]
    else:
        items = batch if is_list_of_samples(batch, count) else [batch]
    names = [_name_of(item) if isinstance(item, Mapping) else "" for item in items]
    return names if len(names) == count and all(names) else []


def _name_of(sample: Mapping[Any, Any]) -> str:
    identity = next((sample[key] for key in _ID_KEYS if key in sample), "")
    if hasattr(identity, "tolist"):
        identity = identity.tolist()
    file = next((_file_name(sample[key]) for key in _FILE_KEYS if key in sample), "")
    return " ".join(f"{str(identity)[:64]} {file}".split())
