"""Copies and averages of the weights that the program keeps, such as an EMA. They are results of a run, although no
optimizer knows them and they may never be evaluated."""

from __future__ import annotations

import collections
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from .._trace import Value, hash_text
from .trees import node_of

if TYPE_CHECKING:
    from .watcher import Watcher


class Copies:
    def __init__(self, watcher: Watcher) -> None:
        self._watcher = watcher
        # By storage and view.
        self._written: dict[tuple[Any, ...], tuple[Value, str]] = {}

    def note(self, inputs: Sequence[Value], tensors: Sequence[Any], outputs: Sequence[Value], source: str) -> None:
        """Of an op outside modules."""
        shapes = [value.shape.partition("[")[2] for value in inputs if value.is_weight]
        if not shapes or self._watcher.training.is_stepping():
            return
        for tensor, value in zip(tensors, outputs):
            is_copy = tensor.is_floating_point() and not node_of(tensor) and value.shape.partition("[")[2] in shapes
            if is_copy and (found := self._watcher.memory.find(tensor)):
                value.is_weight = True
                self._written[found] = (value, source)

    def conclude(self) -> list[tuple[Value, Value]]:
        """A result for each line that has written some that are still there."""
        by_source = collections.defaultdict(list)
        for (block, view), (value, source) in self._written.items():
            if block.is_alive() and block.valid.get(view) is value:
                by_source[source].append(value)
        self._written = {}
        return [
            self._watcher.calls.add_result(hash_text(" ".join(value.shape for value in values)), "copy", source, values)
            for source, values in by_source.items()
        ]
