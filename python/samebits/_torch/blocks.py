"""A storage, the views that tensors take of it, and the values that those hold."""

from __future__ import annotations

from typing import Any

import torch

from .._trace import Value

_MOST_VIEWS = 512  # of one storage


class Form:
    """What a tensor is like, apart from where it lies."""

    def __init__(self, tensor: Any) -> None:
        is_nested = getattr(tensor, "is_nested", False)
        shape = () if is_nested else tensor.shape
        self.dtype, self.device, self.kind = tensor.dtype, tensor.device, tensor.device.type
        self.text = f"{str(tensor.dtype).rpartition('.')[2]}[{','.join(map(str, shape))}]"
        self.count, self.is_scalar = tensor.numel(), not shape
        if is_nested or tensor.layout != torch.strided:
            self.layout = "nested" if is_nested else str(tensor.layout).rpartition(".")[2]
        elif tensor.is_contiguous():
            self.layout = "contiguous"
        else:
            channels_last = len(shape) == 4 and tensor.is_contiguous(memory_format=torch.channels_last)
            self.layout = "channels_last" if channels_last else "strided"


class View(Form):
    """A form, and its place in a storage. There is one object for each, so they compare by identity."""

    def __init__(self, tensor: Any, packed: bytes | None) -> None:
        super().__init__(tensor)
        offset, strides, size = tensor.storage_offset(), tensor.stride(), tensor.element_size()
        last = offset + sum((count - 1) * step for count, step in zip(tensor.shape, strides))
        self.start, self.end, self.size = offset * size, (last + 1) * size, self.count * size  # in bytes
        self.slice = f"{offset}+{','.join(map(str, strides))}"
        self.packed = packed  # for the printer's short way

    def overlaps(self, other: View) -> bool:
        return bool(self.start < other.end and other.start < self.end)


def _put(views: dict[View, Value] | None, view: View, value: Value) -> dict[View, Value]:
    views = views or {}
    views.pop(view, None)
    if len(views) >= _MOST_VIEWS:
        del views[next(iter(views))]
    views[view] = value
    return views


class Block:
    """Most are written whole, and then need no dict: a step makes thousands, for Python's collector to walk."""

    __slots__ = ("_parts", "_valid", "empty", "exposed", "value", "view", "weak")

    def __init__(self, storage: Any, view: View | None = None, value: Value | None = None) -> None:
        self.weak = storage._weak_ref()  # which also keeps the storage's address from being used again
        self.exposed = False  # NumPy or the like can write to it
        self.empty: tuple[str, View, bytearray | None] | None = None  # where it was made unwritten, and as what
        self.view, self.value = view, value  # the write that covered it, while there has been no other
        self._parts: dict[View, Value] | None = None  # or else the writes that make it up
        self._valid: dict[View, Value] | None = None  # what other views are known to hold

    def is_alive(self) -> bool:
        return not torch.UntypedStorage._expired(self.weak)

    def get(self, view: View) -> Value | None:
        if view is self.view:
            return self.value
        return self._valid.get(view) if self._valid else None

    def parts_in(self, view: View) -> list[tuple[View, Value]]:
        if self.view and self.value:
            return [(self.view, self.value)]
        return [part for part in (self._parts or {}).items() if part[0].overlaps(view)]

    def remember(self, view: View, value: Value) -> None:
        """With no write: the same contents have been read, or named."""
        if view is self.view:
            self.value = value
            return
        self._valid = _put(self._valid, view, value)
        if self._parts and view in self._parts:
            self._parts[view] = value

    def write_all(self, view: View, value: Value) -> None:
        self.view, self.value = view, value
        self._parts = self._valid = self.empty = None

    def write_part(self, view: View, value: Value, is_there: bool = True) -> None:
        if self.view and self.value:
            self._parts, self.view, self.value = {self.view: self.value}, None, None
        self._parts = _put(self._parts, view, value)
        self._valid = {other: held for other, held in (self._valid or {}).items() if not other.overlaps(view)}
        if is_there:
            self._valid = _put(self._valid, view, value)

    def expect(self, view: View, value: Value) -> None:
        """`value` stands for contents that are still to come, and replaces all that lay there."""
        self.write_part(view, value, is_there=False)
        parts = (self._parts or {}).items()
        self._parts = {part: held for part, held in parts if part.start < view.start or view.end < part.end}
        self._parts[view] = value
