"""Results: what a run yields and the run digest leaves out, since another run need not have it.

Each is a pair of hashes. The subject says what it is, and is equal in two runs that do the same; the value must then be
equal too.
"""

from __future__ import annotations

from collections.abc import Sequence

from .._prints import Printer
from .._trace import EVALUATION, Trace, Value, combine, pool

_MOST_WAITING = 256  # before a GPU is waited for


class Results:
    def __init__(self, trace: Trace, printer: Printer) -> None:
        self._trace, self._printer = trace, printer
        self._waiting: list[tuple[Value, Value, Sequence[Value], bool]] = []
        self._packed = bytearray()
        self.sum_of_subjects = 0  # so far

    def add(self, subject: int, place: str, source: str, values: Sequence[Value], ordered: bool = True) -> None:
        self.sum_of_subjects += subject
        pair = Value.of_hash(subject, "subject"), Value.of_hash(0, "result")
        self._trace.add("result", place, source, values, "", pair, EVALUATION)
        self._waiting.append((*pair, values, ordered))
        if len(self._waiting) >= _MOST_WAITING:
            self._settle()

    def take(self) -> bytes:
        """All so far, as the run file has them."""
        self._settle()
        packed, self._packed = self._packed, bytearray()
        return bytes(packed)

    def _settle(self) -> None:
        self._printer.settle()
        for subject, result, values, ordered in self._waiting:
            result.print[:] = Value.of_hash((combine if ordered else pool)(value.hash for value in values), "").print
            self._packed += subject.print[:8] + result.print[:8]
        self._waiting = []
