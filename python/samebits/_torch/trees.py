"""Walks the nests of lists, dicts and objects that batches and models' outputs come in."""

from __future__ import annotations

import numbers
from collections.abc import Iterator, Mapping
from types import FunctionType, ModuleType
from typing import Any

import torch

from .._prints import Unreadable, take_array
from .._trace import Value, hash_text

_DEEPEST = 8
_OPAQUE = (torch.nn.Module, torch.optim.Optimizer, torch.utils.data.Dataset, type, ModuleType, FunctionType)
_PLAIN = (int, float, str, bool, type(None))


def children(item: Any) -> list[Any] | None:
    """None for a leaf."""
    if isinstance(item, (list, tuple)):
        return list(item)
    if isinstance(item, Mapping):
        return list(item.values())
    if isinstance(item, (torch.Tensor, *_OPAQUE)) or type(item).__module__.startswith("torch.fx"):
        return None
    fields = getattr(item, "__dict__", None)
    return list(fields.values()) if isinstance(fields, dict) else None


def leaves(item: Any) -> Iterator[Any]:
    waiting, entered = [(item, 0)], set()
    while waiting:
        item, depth = waiting.pop()
        inner = None if type(item) in _PLAIN else children(item)
        if inner is None:
            yield item
        elif depth < _DEEPEST and id(item) not in entered:
            if inner:
                entered.add(id(item))
            waiting += [(each, depth + 1) for each in reversed(inner)]


def tensors_in(item: Any) -> Iterator[Any]:
    return (leaf for leaf in leaves(item) if isinstance(leaf, torch.Tensor))


def node_of(tensor: Any) -> Any:
    """Its grad_fn. Asking for that raises if it is a view that was made under no_grad and has been written since."""
    try:
        return tensor.grad_fn
    except RuntimeError:
        return None


def hash_of_array(leaf: Any) -> int | None:
    if not hasattr(type(leaf), "__array_interface__") or not hasattr(leaf, "strides"):
        return None
    try:
        return Value(take_array(leaf), "").hash
    except Unreadable:
        return None


def hash_of_numbers(leaf: Any) -> int | None:
    """Of a NumPy array or a number. Text is left out, since paths differ between machines."""
    return hash_text(str(leaf)) if isinstance(leaf, numbers.Number) else hash_of_array(leaf)
