"""Which value each tensor holds, and so which earlier op's output an op reads.

Values are kept by storage and view, so aliases and in-place ops need no more than a look-up. A tensor is fingerprinted
when it is written, and again only where something may have written it unseen.
"""

from __future__ import annotations

import functools
import math
import struct
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import torch

from .. import _source
from .._dense import densify, unobserved
from .._prints import Printer, Unreadable
from .._trace import BLANK, KEEP_SKETCHES, MODEL, Value, pool
from . import dispatch

if TYPE_CHECKING:
    from .._recording import Recording

View = tuple[int, Any, Any, Any]  # offset, shape, strides, dtype

_MOST_VIEWS = 512  # of one storage
_SWEEP_EVERY = 8192  # new storages
_MOST_CHECKED = 1 << 20  # elements; a data set is not fingerprinted anew for each batch that is drawn from it
_MOST_ROWS = 1 << 20


@functools.lru_cache(maxsize=4096)
def shape_text(dtype: Any, shape: Any) -> str:
    return f"{str(dtype).rpartition('.')[2]}[{','.join(map(str, shape))}]"


def row_hashes(rows: bytearray) -> tuple[int, ...]:
    return struct.unpack(f"{len(rows) // 8}Q", rows)


@functools.lru_cache(maxsize=4096)
def _span(view: View) -> tuple[int, int]:
    """In bytes."""
    offset, shape, strides, dtype = view
    size = getattr(dtype, "itemsize", 0) or torch._utils._element_size(dtype)
    return offset * size, (offset + 1 + sum((count - 1) * step for count, step in zip(shape, strides))) * size


def _overlap(a: View, b: View) -> bool:
    (a_start, a_end), (b_start, b_end) = _span(a), _span(b)
    return a_start < b_end and b_start < a_end


def _remember(views: dict[View, Value], view: View, value: Value) -> None:
    views.pop(view, None)
    if len(views) >= _MOST_VIEWS:
        del views[next(iter(views))]
    views[view] = value


class Block:
    """A storage. The weak reference also keeps its address from being used again."""

    __slots__ = ("empty", "exposed", "outside", "valid", "weak", "written")

    def __init__(self, weak: int) -> None:
        self.weak = weak
        self.valid: dict[View, Value] = {}  # what these views hold now
        self.written: dict[View, Value] = {}  # the writes that make up its contents
        self.outside = False  # it began with contents that no op made
        self.exposed = False  # NumPy or the like can write to it
        self.empty: tuple[str, View, bytearray | None] | None = None  # where it was made unwritten, and as what

    def is_alive(self) -> bool:
        return not torch.UntypedStorage._expired(self.weak)


class Memory:
    def __init__(self, recording: Recording) -> None:
        self.printer = Printer()
        self._trace, self._link, self._streams = recording.trace, recording.link, recording.streams
        self._blocks: dict[int, Block] = {}
        self._next_sweep = _SWEEP_EVERY
        self._loose: dict[int, Value] = {}  # this stretch's values that no storage identifies, by hash
        self.place = ""  # of the op that is reading
        self.loading = 0  # inside load_state_dict
        self.blind = not dispatch.AVAILABLE  # some ops run unseen
        self.latest: list[Value] = []  # what those may have read

    def take(self, tensor: Any) -> Value:
        try:
            fingerprint = self.printer.take(tensor, self._trace.keep == KEEP_SKETCHES)
        except Unreadable as error:
            if not tensor.is_meta and type(tensor).__name__ != "FakeTensor":
                self._link.admit(f"some tensors could not be read, and are not compared: {error}")
            return Value.of_hash(0, "unreadable")
        return Value(fingerprint, shape_text(tensor.dtype, () if getattr(tensor, "is_nested", False) else tensor.shape))

    def read(self, tensor: Any, partly: bool = False, saved: Value | None = None, name: str = "") -> Value:
        """`saved` stands for what an op kept for its backward pass unseen. `name` is a parameter's."""
        found = self._locate(tensor)
        if found is None:
            return self._read_loose(tensor, name)
        storage, view = found
        block = self._blocks.get(storage._cdata)
        if block is None:
            is_torchs = getattr(storage, "resizable", bool)()
            if saved is not None and (is_torchs or not hasattr(storage, "resizable")):
                return saved
            block = self._add(storage)
            block.outside, block.exposed = True, not is_torchs
        value = block.valid.get(view)
        if value is None:
            value = self._read_new_view(tensor, block, view, name)
            _remember(block.valid, view, value)
        elif block.exposed and not (partly and tensor.numel() > _MOST_CHECKED):
            value = self._confirm(tensor, value, self.take(tensor))
        value.is_read = True
        return value

    def write(self, tensor: Any, value: Value, is_new: bool = False) -> None:
        """`is_new`: the op claims to have made it. If the storage is known, it is really a view of an input."""
        found = self._locate(tensor)
        if found is None:
            self.printer.settle()
            self._loose[value.hash] = value
            return
        storage, view = found
        block = self._blocks.get(storage._cdata)
        if block is None:
            block = self._add(storage)
            block.outside = not is_new
        elif is_new:
            return
        elif (before := block.valid.get(view)) is not None and before.is_weight:
            value.owner, value.is_weight = before.owner, True
            value.origin |= MODEL
        if is_new or tensor.numel() * tensor.element_size() >= storage.nbytes():
            block.valid, block.written, block.outside, block.empty = {view: value}, {view: value}, False, None
        else:
            block.valid = {other: held for other, held in block.valid.items() if not _overlap(other, view)}
            _remember(block.valid, view, value)
            _remember(block.written, view, value)

    def arrive(self, tensor: Any, value: Value) -> None:
        """From a loader. It may be a view of the data set, or share its memory with NumPy."""
        self.write(tensor, value)
        if (found := self.find(tensor)) is not None:
            found[0].exposed |= not getattr(tensor.untyped_storage(), "resizable", bool)() and not tensor.is_shared()

    def rename(self, tensor: Any, value: Value) -> None:
        """The same contents, as the output of another op."""
        if (found := self.find(tensor)) is not None:
            found[0].valid[found[1]] = value
            if found[1] in found[0].written:
                found[0].written[found[1]] = value
        else:
            self._loose[value.hash] = value

    def allocate(self, tensor: Any, source: str) -> None:
        if (found := self._locate(tensor)) is not None and found[0]._cdata not in self._blocks:
            # To tell later whether an extension has filled it.
            small = tensor.device.type == "cpu" and tensor.numel() <= _MOST_CHECKED
            self._add(found[0]).empty = (source, found[1], self.take(tensor).print if small else None)

    def expose(self, tensor: Any) -> None:
        if (found := self.find(tensor)) is not None:
            found[0].exposed = True

    def expect(self, tensor: Any, value: Value) -> None:
        """Something will write it later. `value` stands for that in the trace."""
        self.write(tensor, value)
        if (found := self.find(tensor)) is not None:
            found[0].valid.pop(found[1], None)

    def verify(self, tensors: Iterable[Any]) -> list[Value]:
        """As `read`, but trusting nothing."""
        taken = [(tensor, self.read(tensor), self.take(tensor)) for tensor in tensors]
        return [self._confirm(*each) for each in taken]

    def find(self, tensor: Any) -> tuple[Block, View] | None:
        found = self._locate(tensor)
        block = self._blocks.get(found[0]._cdata) if found else None
        return (block, found[1]) if found and block else None

    def distrust(self) -> None:
        """After something that may have written anywhere."""
        self.blind = True
        for block in self._blocks.values():
            block.exposed = True

    def end_stretch(self) -> None:
        self._loose = {key: value for key, value in self._loose.items() if value.stretch == self._trace.stretch - 1}
        self.sweep()

    def sweep(self, everything: bool = False) -> None:
        for address in [address for address, block in self._blocks.items() if everything or not block.is_alive()]:
            torch.UntypedStorage._free_weak_ref(self._blocks.pop(address).weak)
        self._next_sweep = 2 * len(self._blocks) + _SWEEP_EVERY

    @staticmethod
    def _locate(tensor: Any) -> tuple[Any, View] | None:
        """None for a sparse tensor and the like, and for any where writes are not seen."""
        if dispatch.AVAILABLE:
            try:
                return tensor.untyped_storage(), (tensor.storage_offset(), tensor.shape, tensor.stride(), tensor.dtype)
            except RuntimeError:
                pass
        return None

    def _add(self, storage: Any) -> Block:
        if len(self._blocks) >= self._next_sweep:
            self.sweep()
        block = self._blocks[storage._cdata] = Block(storage._weak_ref())
        return block

    def _confirm(self, tensor: Any, held: Value, found: Value) -> Value:
        self.printer.settle()
        if found.hash == held.hash:
            return held
        found.origin, found.owner, found.batch = held.origin & ~BLANK, held.owner, held.batch
        inputs = [held, *self._streams.drawn_outside_torch()]
        self._trace.add(
            "unseen" if self.blind else "changed", held.owner or self.place, _source.line(), inputs, "", (found,)
        )
        self.write(tensor, found)
        return found

    def _read_loose(self, tensor: Any, name: str) -> Value:
        value = self.take(tensor)
        self.printer.settle()
        known = self._loose.setdefault(value.hash, value)
        if known is value and value.hash:
            self._enter(tensor, value, name, not dispatch.AVAILABLE and bool(self.latest))
        return known

    def _read_new_view(self, tensor: Any, block: Block, view: View, name: str) -> Value:
        value = self.take(tensor)
        written = block.written
        parts = [(other, held) for other, held in written.items() if len(written) == 1 or _overlap(other, view)]
        if block.outside or block.empty:
            parts = [part for part in parts if _overlap(part[0], view)]
        if parts:
            arguments = f"slice={view[0]}+{','.join(map(str, view[2]))}"
            if block.empty and sum(math.prod(other[1]) for other, _ in parts) < tensor.numel():
                arguments += f" ~unwritten={block.empty[0]}"
            for _, held in parts:
                value.origin |= held.origin if len(parts) == 1 else held.origin & ~BLANK
                held.is_read = True
            value.lineage = pool(held.lineage for _, held in parts)
            value.batch, value.is_weight = parts[-1][1].batch, parts[-1][1].is_weight
            self._trace.add(
                "view", name or self.place, _source.line(), [held for _, held in parts], arguments, (value,)
            )
        elif block.empty:
            source, made_as, then = block.empty
            filled = block.exposed or (then is not None and made_as == view and then[:8] != value.print[:8])
            if filled:
                self._enter(tensor, value, name, not block.exposed)
            else:
                value.origin = BLANK
                self._trace.add("unwritten", name or self.place, source, (), "", (value,))
        else:
            self._enter(tensor, value, name, self.blind and not block.exposed)
        return value

    def _enter(self, tensor: Any, value: Value, name: str, unseen: bool) -> None:
        """Adds the op by which contents come in that no op of ours has made."""
        trace, place, source = self._trace, name or self.place, _source.line()
        if self.loading:
            trace.add("loaded", place, source, (), "~by=load_state_dict", (value,))
        elif name:
            trace.add("loaded", place, source, self._streams.drawn_unseen(), "", (value,))
        elif unseen:
            value.origin = MODEL
            trace.add("unseen", place, source, self.latest, "", (value,))
        else:
            outputs, arguments = [value], ""
            if trace.keep and tensor.device.type == "cpu" and value.hash and tensor.layout == torch.strided:
                if tensor.dim() == 0 or (tensor.numel() <= 4 and tensor.dim() == 1 and tensor.is_floating_point()):
                    with unobserved():  # torch.func has tensors that tolist cannot read
                        arguments = f"value={densify(tensor).values.tolist()}".replace(" ", "")
                elif len(tensor) <= _MOST_ROWS:
                    outputs.append(Value.of_hash(pool(row_hashes(self.printer.rows(tensor))), "rows in any order"))
            trace.add("external", place, source, self._streams.drawn_outside_torch(), arguments, outputs)
