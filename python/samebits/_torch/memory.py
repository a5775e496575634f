"""Which value each tensor holds, and so which earlier op's output an op reads.

Values are kept by storage and view, so aliases and in-place ops need no more than a look-up. A tensor is fingerprinted
when it is written, and again only where something may have written it unseen.
"""

from __future__ import annotations

import struct
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Optional

import torch

from .. import _source
from .._dense import densify, unobserved
from .._prints import Printer, Unreadable
from .._trace import BLANK, KEEP_SKETCHES, MODEL, Value, pool
from . import keys
from .blocks import Block, Form, View

if TYPE_CHECKING:
    from .._recording import Recording

_SWEEP_EVERY = 256  # new storages; what a weak reference keeps of a dead one splits up the heap
_MOST_CHECKED = 1 << 20  # elements; a data set is not fingerprinted anew for each batch that is drawn from it
_MOST_VIEWS = 1 << 15  # shapes that change with every batch would fill memory
_MOST_ROWS = 1 << 20

Location = tuple[Any, View, Optional[Block]]  # a tensor's storage, its view of that, and what is known to lie there


def row_hashes(rows: bytearray) -> tuple[int, ...]:
    return struct.unpack(f"{len(rows) // 8}Q", rows)


class Memory:
    def __init__(self, recording: Recording) -> None:
        self.printer = Printer()
        self._trace, self._link, self._streams = recording.trace, recording.link, recording.streams
        self._blocks: dict[int, Block] = {}
        self._views: dict[tuple[Any, ...], View] = {}
        self._next_sweep = _SWEEP_EVERY
        self._loose: dict[int, Value] = {}  # this stretch's values that no storage identifies, by hash
        self.place = ""  # of the op that is reading
        self.stand_ins = 0  # how often `read` has given `saved`
        self.loading = 0  # inside load_state_dict
        self.blind = not keys.AVAILABLE  # some ops run unseen
        self.latest: list[Value] = []  # what those may have read

    def take(self, tensor: Any, found: Location | None = None) -> Value:
        """Fingerprints it. `found` is from `locate`."""
        sketched = self._trace.keep == KEEP_SKETCHES
        try:
            if found and (view := found[1]).packed and view.end <= found[0].nbytes():
                return Value(self.printer.take_as(tensor, view.packed, view.start, sketched), view.text, view)
            fingerprint = self.printer.take(tensor, sketched)
        except Unreadable as error:
            if not tensor.is_meta and type(tensor).__name__ != "FakeTensor":
                self._link.admit(f"some tensors could not be read, and are not compared: {error}")
            return Value.of_hash(0, "unreadable")
        form = found[1] if found else Form(tensor)
        return Value(fingerprint, form.text, form)

    def read(self, tensor: Any, partly: bool = False, saved: Value | None = None, name: str = "") -> Value:
        """`saved` stands for what an op kept for its backward pass unseen. `name` is a parameter's."""
        found = self.locate(tensor)
        if found is None:
            return self._read_loose(tensor, name)
        storage, view, block = found
        if block is None:
            is_torchs = getattr(storage, "resizable", bool)()
            if saved is not None and (is_torchs or not hasattr(storage, "resizable")):
                self.stand_ins += 1
                return saved
            block = self._add(storage)
            block.exposed = not is_torchs
        value = block.value if view is block.view else block.get(view)
        if value is None:
            value = self.take(tensor, found)
            self._add_new_view(tensor, value, block, view, name)
            block.remember(view, value)
        elif block.exposed and not (partly and tensor.numel() > _MOST_CHECKED):
            value = self._confirm(tensor, value, self.take(tensor, found))
        value.is_read = True
        return value

    def write(self, tensor: Any, value: Value, is_new: bool = False, found: Location | None = None) -> None:
        """`is_new`: the op claims to have made it. If the storage is known, it is really a view of an input."""
        found = found or self.locate(tensor)
        if found is None:
            self.printer.settle()
            self._loose[value.hash] = value
            return
        storage, view, block = found
        if is_new:
            if block is None:
                self._add(storage, view, value)
            return
        if block is None:
            block = self._add(storage)
        elif (before := block.value if view is block.view else block.get(view)) and before.is_weight:
            value.owner, value.is_weight = before.owner, True
            value.origin |= MODEL
        if view.size >= storage.nbytes():
            block.write_all(view, value)
        else:
            block.write_part(view, value)

    def arrive(self, tensor: Any, value: Value) -> None:
        """From a loader. It may be a view of the data set, or share its memory with NumPy."""
        self.write(tensor, value)
        if (found := self.find(tensor)) is not None:
            found[0].exposed |= not getattr(tensor.untyped_storage(), "resizable", bool)() and not tensor.is_shared()

    def rename(self, tensor: Any, value: Value) -> None:
        """The same contents, as the output of another op."""
        if (found := self.find(tensor)) is not None:
            found[0].remember(found[1], value)
        else:
            self._loose[value.hash] = value

    def allocate(self, tensor: Any, source: str) -> None:
        if (found := self.locate(tensor)) is not None and found[2] is None:
            # To tell later whether an extension has filled it.
            small = tensor.device.type == "cpu" and tensor.numel() <= _MOST_CHECKED
            self._add(found[0]).empty = (source, found[1], self.take(tensor).print if small else None)

    def expose(self, tensor: Any) -> None:
        if (found := self.find(tensor)) is not None:
            found[0].exposed = True

    def expect(self, tensor: Any, value: Value) -> None:
        """Something will write it later. `value` stands for that in the trace."""
        if (found := self.locate(tensor)) is not None:
            (found[2] or self._add(found[0])).expect(found[1], value)

    def verify(self, tensors: Iterable[Any]) -> list[Value]:
        """As `read`, but trusting nothing."""
        taken = [(tensor, self.read(tensor), self.take(tensor, self.locate(tensor))) for tensor in tensors]
        return [self._confirm(*each) for each in taken]

    def find(self, tensor: Any) -> tuple[Block, View] | None:
        found = self.locate(tensor)
        return (found[2], found[1]) if found and found[2] else None

    def peek(self, tensor: Any) -> Value | None:
        """What it is known to hold, with no trace of the asking."""
        found = self.find(tensor)
        return found[0].get(found[1]) if found else None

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
        self._next_sweep = len(self._blocks) * 9 // 8 + _SWEEP_EVERY

    def locate(self, tensor: Any) -> Location | None:
        """None for a sparse tensor and the like, and for any where writes are not seen."""
        if not keys.AVAILABLE:
            return None
        try:
            storage = tensor.untyped_storage()
            key = (tensor.storage_offset(), tensor.shape, tensor.stride(), tensor.dtype, tensor.is_cpu or tensor.device)
            view = self._views.get(key)
        except (RuntimeError, TypeError):
            return None
        if view is None:
            if tensor.is_nested:
                return None
            if len(self._views) >= _MOST_VIEWS:  # then what the blocks hold is found again as new views
                self._views.clear()
            view = self._views[key] = View(tensor, self.printer.layout_on_cpu(tensor))
        return storage, view, self._blocks.get(storage._cdata)

    def _add(self, storage: Any, view: View | None = None, value: Value | None = None) -> Block:
        if len(self._blocks) >= self._next_sweep:
            self.sweep()
        block = self._blocks[storage._cdata] = Block(storage, view, value)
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
            self._enter(tensor, value, name, not keys.AVAILABLE and bool(self.latest))
        return known

    def _add_new_view(self, tensor: Any, value: Value, block: Block, view: View, name: str) -> None:
        if parts := block.parts_in(view):
            arguments = f"slice={view.slice}"
            if block.empty and sum(other.count for other, _ in parts) < view.count:
                arguments += f" ~unwritten={block.empty[0]}"
            for _, held in parts:
                value.origin |= held.origin if len(parts) == 1 else held.origin & ~BLANK
                held.is_read = True
            value.lineage = pool(held.lineage for _, held in parts)
            last_view, last = parts[-1]
            value.batch, value.is_weight = last.batch, last.is_weight
            value.owner = last.owner if (last_view.text, last_view.slice) == (view.text, view.slice) else ""
            self._trace.add(
                "view", name or self.place, _source.line(), [held for _, held in parts], arguments, (value,)
            )
        elif block.empty:
            source, made_as, then = block.empty
            filled = block.exposed or (then is not None and made_as is view and then[:8] != value.print[:8])
            if filled:
                self._enter(tensor, value, name, not block.exposed)
            else:
                value.origin = BLANK
                self._trace.add("unwritten", name or self.place, source, (), "", (value,))
        else:
            self._enter(tensor, value, name, self.blind and not block.exposed)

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
