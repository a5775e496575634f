"""Lists the kernel behind each op and shape, as far as it can be known, at their first use."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import torch

from .._patches import Function
from .._trace import Value
from . import settings
from .plans import Plan

if TYPE_CHECKING:
    from .._link import Link
    from .ops import Site

_MOST_PROBLEMS = 20_000


class Kernels:
    def __init__(self, link: Link, is_exact: bool) -> None:
        self._link, self._is_exact = link, is_exact
        self._seen: set[tuple[str, ...]] = set()
        self._names: Any = None  # CUPTI's, once there is a CUDA op

    def prepare(
        self, plan: Plan, site: Site, phase: str, inputs: Sequence[Value], args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Function:
        """Gives the function that runs the op."""
        call: Function = plan.call
        form = inputs[0].form if inputs else None
        on_gpu = form is not None and form.kind == "cuda" and not self._is_exact
        if not (on_gpu or plan.family in ("conv", "attention")) or len(self._seen) >= _MOST_PROBLEMS:
            return call
        shapes = " ".join([value.shape for value in inputs])
        key = (phase, plan.name, site.place if plan.family else "", shapes)
        if key in self._seen:
            return call
        self._seen.add(key)
        choice = "exact" if self._is_exact else settings.chosen_kernel(plan, args, kwargs)
        if not on_gpu or torch.cuda.is_current_stream_capturing():
            self._list(key, choice)
            return call
        if self._names is None:
            from .._cupti import KernelNames

            self._names = KernelNames()
        return functools.partial(self._watch, (key, choice), call)

    def send(self) -> None:
        if self._names is not None:
            for (key, choice), names in self._names.drain():
                self._list(key, "; ".join(filter(None, (choice, *names))))
            for remark in self._names.remarks:
                self._link.admit(remark)

    def _watch(self, label: Any, call: Function, /, *args: Any, **kwargs: Any) -> Any:
        return self._names.watch(label, functools.partial(call, *args, **kwargs))

    def _list(self, key: tuple[str, ...], kernel: str) -> None:
        phase, op, place, shapes = key
        if kernel:
            self._link.state("kernels", phase, op, place, shapes, kernel, f"{op} {shapes}")
