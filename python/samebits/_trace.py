"""The ops of the present stretch, which runs from one update of the weights to the next.

A stretch stands alone: a value from an earlier one enters it through a `carried` op. docs/run-file.md lists the ops
that are the recorder's own.
"""

from __future__ import annotations

import itertools
import struct
from array import array
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from ._native import FINGERPRINT_BYTES, hash_bytes, hash_pieces

SETUP, DATA, FORWARD, BACKWARD, REDUCE = "setup", "data", "forward", "backward", "reduce"
OPTIMIZER, EVALUATION = "optimizer", "evaluation"
KEEP_STEP, KEEP_HASHES, KEEP_SKETCHES = range(3)
# Bits of a value's origin: it depends on weights; on what an evaluation returned; on nothing but zeros and the like.
MODEL, EVALUATED, BLANK = 1, 2, 4

# These bound the memory. A long evaluation must not crowd out the training that follows it.
MOST_OPS, MOST_SIDE_OPS = 120_000, 20_000
_SIDE_PHASES = frozenset((SETUP, DATA, EVALUATION))
_HASH = struct.Struct("Q")
_NO_NAMES: Iterator[str] = iter(())

_Site = tuple[str, str, str]  # an op, its place and its source


def combine(hashes: Iterable[int]) -> int:
    """The hash of a sequence of hashes."""
    return hash_bytes(b"".join(map(_HASH.pack, hashes)))


def combine_each(rows: Sequence[Sequence[int]]) -> list[int]:
    """`combine` of each of some rows of one length, in one call of the library."""
    return hash_pieces(array("Q", itertools.chain.from_iterable(rows)).tobytes(), len(rows))


def pool(hashes: Iterable[int]) -> int:
    """The same for hashes in any order."""
    return sum(hashes) % 2**64


def hash_text(text: str) -> int:
    return hash_bytes(text.encode(errors="replace"))


class Value:
    """The contents of a tensor, or the state of a generator, at one moment."""

    __slots__ = (
        "batch",
        "form",
        "is_read",
        "is_weight",
        "lineage",
        "name",
        "origin",
        "owner",
        "print",
        "shape",
        "stretch",
    )

    def __init__(self, fingerprint: bytearray, shape: str, form: Any = None) -> None:
        self.print = fingerprint
        self.shape = shape
        self.form = form  # a tensor's
        self.name = ""
        self.stretch = -1  # the one in which it has that name
        self.owner = ""  # the parameter that it is, or whose gradient or optimizer state
        self.is_weight = False  # a parameter or a buffer, or a copy or an average of one
        self.is_read = False
        self.origin = 0
        self.lineage = 0  # a hash of how it was computed from evaluations, if it was
        self.batch: Any = None  # the one that it was computed from

    @classmethod
    def of_hash(cls, value: int, kind: str) -> Value:
        return cls(bytearray(_HASH.pack(value).ljust(FINGERPRINT_BYTES, b"\0")), kind)

    @property
    def hash(self) -> int:
        """For a tensor on a GPU, only once the printer has settled."""
        hash_value: int = _HASH.unpack_from(self.print)[0]
        return hash_value


class Packed(NamedTuple):
    """A stretch's ops, as capture/pytorch/message.h lays them out."""

    op_count: int = 0
    words: bytes = b""
    prints: bytes = b""


class Trace:
    def __init__(self) -> None:
        self.phase = SETUP
        self.stretch = 0
        self.keep = KEEP_SKETCHES
        self.tensor_count = 0
        self.overflowed = False
        self._words: list[str] = []  # not a tuple for each op, which would keep Python's collector busy
        self._prints: list[bytearray] = []
        self._op_count = self._side_ops = 0
        # A site's nth output has the same name in every step, so that the file can store an op list once.
        self._names: dict[_Site, list[str]] = {}
        self._unused_names: dict[_Site, Iterator[str]] = {}  # in this stretch
        self._name_count = 0

    def add(
        self,
        op: str,
        place: str,
        source: str,
        inputs: Sequence[Value] = (),
        arguments: str = "",
        outputs: Sequence[Value] = (),
        phase: str = "",
    ) -> None:
        phase, stretch = phase or self.phase, self.stretch
        self.tensor_count += len(outputs)
        if not self.keep:
            for value in outputs:
                value.stretch = stretch
            return
        if phase in _SIDE_PHASES:
            self._side_ops += 1
            if self._side_ops > MOST_SIDE_OPS:
                self.overflowed = True
                return
        if self._op_count >= MOST_OPS:
            self.overflowed = True
            return
        names = []
        for value in inputs:
            if value.stretch != stretch:
                self._carry(value, phase, source)
            names.append(value.name)
        words, site = self._words, (op, place, source)
        words += (phase, op, place, source, " ".join(names), arguments)
        for value in outputs:
            value.name = next(self._unused_names.get(site, _NO_NAMES), "") or self._new_name(site)
            value.stretch = stretch
            words += (value.name, value.shape)
            self._prints.append(value.print)
        words.append("")
        self._op_count += 1

    def cut(self) -> Packed:
        """Ends the stretch."""
        ops = Packed(self._op_count, _pack_words(self._words), b"".join(self._prints))
        self._words, self._prints = [], []
        self.tensor_count = self._op_count = self._side_ops = 0
        self.stretch += 1
        if self._name_count > 2 * MOST_OPS:
            self._names.clear()
            self._name_count = 0
        if ops.op_count:
            self._unused_names = dict(zip(self._names, map(iter, self._names.values())))
        return ops

    def _carry(self, value: Value, phase: str, source: str) -> None:
        site = ("carried", value.owner, source)
        value.name = next(self._unused_names.get(site, _NO_NAMES), "") or self._new_name(site)
        value.stretch = self.stretch
        self._words += (phase, "carried", value.owner, "", "", "", value.name, value.shape, "")
        self._prints.append(value.print)
        self.tensor_count += 1
        self._op_count += 1

    def _new_name(self, site: _Site) -> str:
        """The site's iterator does not yield it, since one that has run out stays so."""
        name = f"t{self._name_count}"
        self._name_count += 1
        self._names.setdefault(site, []).append(name)
        return name


def _pack_words(words: list[str]) -> bytes:
    text = "\0".join((*words, ""))
    if text.count("\0") > len(words):  # a program may put anything in a name
        return _pack_words([word.partition("\0")[0] for word in words])
    return text.encode(errors="replace")
