"""The ops of the present stretch, which runs from one update of the weights to the next.

A stretch stands alone: a value from an earlier one enters it through a `carried` op. docs/run-file.md lists the ops
that are the recorder's own.
"""

from __future__ import annotations

import itertools
import struct
from array import array
from collections.abc import Iterable, Sequence
from typing import Any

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

    def __init__(self, fingerprint: bytearray, shape: str) -> None:
        self.print = fingerprint
        self.shape = shape
        self.form: Any = None  # a tensor's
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
        return int(_HASH.unpack_from(self.print)[0])


class Trace:
    def __init__(self) -> None:
        self.phase = SETUP
        self.stretch = 0
        self.keep = KEEP_SKETCHES
        self.tensor_count = 0
        self.overflowed = False
        self._rows: list[tuple[str, ...]] = []
        self._prints: list[bytearray] = []
        self._side_ops = 0
        # The nth output of a site has the same name in every step, so that the file can store an op list once.
        self._names: dict[tuple[str, str, str], list[str]] = {}
        self._used: dict[tuple[str, str, str], int] = {}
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
        phase = phase or self.phase
        self.tensor_count += len(outputs)
        if not self.keep:
            for value in outputs:
                value.stretch = self.stretch
            return
        if phase in _SIDE_PHASES:
            self._side_ops += 1
        if len(self._rows) >= MOST_OPS or (self._side_ops > MOST_SIDE_OPS and phase in _SIDE_PHASES):
            self.overflowed = True
            return
        for value in inputs:
            if value.stretch != self.stretch:
                self.tensor_count += 1
                self._append([phase, "carried", value.owner, "", "", ""], ("carried", value.owner, source), (value,))
        row = [phase, op, place, source, " ".join([value.name for value in inputs]), arguments]
        self._append(row, (op, place, source), outputs)

    def cut(self) -> tuple[list[tuple[str, ...]], bytes]:
        """Ends the stretch, and gives its ops and their outputs' fingerprints."""
        ops = self._rows, b"".join(self._prints)
        self._rows, self._prints, self._used = [], [], {}
        self.tensor_count = self._side_ops = 0
        self.stretch += 1
        if self._name_count > 2 * MOST_OPS:
            self._names, self._name_count = {}, 0
        return ops

    def _append(self, row: list[str], site: tuple[str, str, str], outputs: Sequence[Value]) -> None:
        if not outputs:
            self._rows.append(tuple(row))
            return
        names = self._names.get(site) or self._names.setdefault(site, [])
        used = self._used.get(site, 0)
        for value in outputs:
            if used == len(names):
                names.append(f"t{self._name_count}")
                self._name_count += 1
            value.name, value.stretch = names[used], self.stretch
            row += (value.name, value.shape)
            self._prints.append(value.print)
            used += 1
        self._used[site] = used
        self._rows.append(tuple(row))  # of strings alone, which Python's collector soon stops following
