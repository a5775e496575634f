"""The numbers that come of evaluations. Each is a result, which decides the verdict; here it is also kept by value, for
bands, reports and `show`."""

from __future__ import annotations

import numbers
import re
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from .. import _source
from .._patches import Function
from .._trace import EVALUATION, Value, combine, hash_text
from .results import Results

if TYPE_CHECKING:
    from .._recording import Recording

# They compute their scores outside torch. The module, the class if any, and the function that returns them.
_EVALUATORS = (
    ("detectron2.evaluation.evaluator", None, "inference_on_dataset"),
    ("transformers.trainer", "Trainer", "evaluate"),
    ("ultralytics.engine.trainer", "BaseTrainer", "validate"),
)
_NO_RESULT = re.compile(r"time$|per_second$|(^|_)mem_|^epoch$|^loss$")
_MOST = 32  # in a stretch


def _scores_in(item: Any, prefix: str = "") -> Iterator[tuple[str, float]]:
    for key, value in item.items() if isinstance(item, Mapping) else ():
        if isinstance(value, numbers.Real) and not _NO_RESULT.search(str(key)):
            yield f"{prefix}{key}", float(value)
        yield from _scores_in(value, f"{prefix}{key}/")


class Metrics:
    def __init__(self, recording: Recording, results: Results) -> None:
        self._recording, self._results = recording, results
        self._sums: dict[str, tuple[int, float]] = {}  # by name: the subject, and the value
        self._last_names: set[str] = set()
        for module, owner, function in _EVALUATORS:
            self._watch(module, owner, function)

    def add(self, name: str, subject: int, value: float) -> None:
        """A line that reads a number from each batch gives their sum."""
        if name in self._sums or len(self._sums) < _MOST:
            subject_so_far, total = self._sums.get(name, (0, 0.0))
            self._sums[name] = combine((subject_so_far, subject)), total + value

    def take(self, with_frequent: bool) -> dict[str, tuple[int, float]]:
        """Those of this stretch. One is frequent if the stretch before had it too."""
        sums, self._sums = self._sums, {}
        frequent, self._last_names = self._last_names, set(sums)
        return {name: each for name, each in sums.items() if with_frequent or name not in frequent}

    def _watch(self, module: str, owner: str | None, function: str) -> None:
        def wrap(found: Any) -> None:
            self._recording.patches.wrap(getattr(found, owner, None) if owner else found, function, self._evaluate)

        self._recording.after_import(module, wrap)

    def _evaluate(self, original: Function, *args: Any, **kwargs: Any) -> Any:
        before, subjects = dict(self._sums), self._results.sum_of_subjects
        scores = original(*args, **kwargs)
        with self._recording.guard:
            self._sums = before  # what an evaluator reads on the way is no metric
            evaluated = (self._results.sum_of_subjects - subjects) % 2**64
            for name, value in _scores_in(scores[0] if isinstance(scores, tuple) and scores else scores):
                self.add(name, hash_text(name), value)
                score, source = Value.of_hash(hash_text(repr(value)), "number"), _source.line()
                self._recording.trace.add("score", name, source, (), "", (score,), EVALUATION)
                self._results.add(combine((hash_text(name), evaluated)), name, source, (score,))
        return scores
