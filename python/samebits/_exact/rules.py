"""The table of how ops are computed. The modules in `ops/` fill it in.

A rule takes its op's arguments. It is named as "add" for all overloads, as "norm.Scalar" for one, or with a namespace
other than aten. It also serves the op's in-place and `out=` forms: if it has a parameter `out`, it may write there, and
any other result is copied.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])


class Uncovered(Exception):
    """There is no exact way to compute this call. The text says why."""

    @classmethod
    def in_dtype(cls, dtype: object) -> Uncovered:
        return cls(f"it computes in {str(dtype).rpartition('.')[2]}")


class Rule(NamedTuple):
    function: Callable[..., Any]
    is_composed: bool
    takes_integers: bool
    takes_out: bool


RULES: dict[str, Rule] = {}


def _register(names: str, is_composed: bool, integers: bool) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        rule = Rule(function, is_composed, integers, "out" in inspect.signature(function).parameters)
        RULES.update((name if "::" in name else f"aten::{name}", rule) for name in names.split())
        return function

    return register


def direct(names: str, integers: bool = False) -> Callable[[Function], Function]:
    """For a rule that launches the engine's kernels. Any torch op in it is PyTorch's own, and so must not round.

    A call that takes and gives nothing but integers stays with PyTorch, unless `integers` is set.
    """
    return _register(names, False, integers)


def composed(names: str, integers: bool = False) -> Callable[[Function], Function]:
    """For a rule in ordinary torch code, whose ops are made exact in their turn."""
    return _register(names, True, integers)
