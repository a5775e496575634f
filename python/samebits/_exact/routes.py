"""Takes each op that arrives on our dispatch key to its rule, to PyTorch's decomposition of it, or to a refusal."""

from __future__ import annotations

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol

import torch
from torch import Tensor

from .._torch.keys import EXACT, find_op, full_name
from .._torch.plans import Plan
from .._torch.trees import tensors_in
from .rules import RULES, Rule, Uncovered
from .untouched import has_kernel, stays_with_pytorch

_C = torch._C
_KEY = EXACT.key
_set_excluded = _C._dispatch_tls_set_dispatch_key_excluded
_PLAIN = (Tensor, torch.nn.Parameter)
# What a rule raises when it is given arguments that PyTorch, too, may refuse.
_COMPLAINTS = (RuntimeError, IndexError, ValueError, TypeError, ArithmeticError, AssertionError)


class Reporter(Protocol):
    stops: bool

    def note_decomposed(self, op: str) -> None: ...

    def note_uncovered(self, op: str, reason: str) -> None:
        """Raises if it `stops`."""


class _Thread(threading.local):
    def __init__(self) -> None:
        self.decomposing: list[str] = []


_thread = _Thread()
_reporter: Reporter | None = None


def install(reporter: Reporter | None) -> None:
    global _reporter
    _reporter = reporter
    register_new_ops()
    enter_thread()


def enter_thread() -> None:
    EXACT.include(_reporter is not None)


def register_new_ops() -> None:
    EXACT.register_new_ops(lambda schema: None if stays_with_pytorch(schema) else _kernel_for(full_name(schema)))


@contextlib.contextmanager
def with_pytorch_kernels(on: bool = True) -> Iterator[None]:
    before = EXACT.exclude(on)
    try:
        yield
    finally:
        EXACT.exclude(before)


def _kernel_for(name: str) -> Callable[..., Any]:
    # A notebook may define one of its own ops anew.
    find = functools.partial(_cached_route if name.startswith("aten::") else _Route, name)

    def kernel(*args: Any, **kwargs: Any) -> Any:
        _set_excluded(_KEY, True)
        try:
            with _C.DisableTorchFunction():  # it has had its turn
                return find().run(args, kwargs)
        finally:
            _set_excluded(_KEY, False)

    return kernel


def _has_floats(values: Sequence[Any]) -> bool | None:
    """None if the tensors have no values for us to compute with. Raises if they have values that we cannot read."""
    found = False
    for value in values:
        if isinstance(value, Tensor):
            # A subclass's __torch_dispatch__ brings the ops on its parts back here.
            if value.is_meta or (type(value) not in _PLAIN and _C._dispatch_keys(value).has(_C.DispatchKey.Python)):
                return None
            if value.layout is not torch.strided or value.is_nested or value.is_quantized:
                raise Uncovered("it has a sparse, nested or quantized tensor")
            found = found or value.is_floating_point() or value.is_complex()
        elif type(value) is list:
            if (inner := _has_floats(value)) is None:
                return None
            found = found or inner
        elif isinstance(value, torch.dtype):
            found = found or value.is_floating_point or value.is_complex
        elif type(value) in (float, complex):
            found = True
    return found


class _Route:
    def __init__(self, name: str) -> None:
        self._op = find_op(name)
        self._plan, schema = Plan(self._op), self._op._schema
        self._name: str = schema.name
        written = [each for each in schema.arguments if each.alias_info and each.alias_info.is_write]
        self._outs = [each.name for each in written if each.kwarg_only]
        self._written = [index for index, each in enumerate(schema.arguments) if each in written]
        self._in_place = False
        # What a foreach op runs on the CPU is a loop over ordinary ops, which serves any device.
        loops = ("CompositeExplicitAutograd", "CPU") if name.startswith("aten::_foreach_") else ()
        self._loop = next((getattr(_C.DispatchKey, key) for key in loops if has_kernel(name, key)), None)
        self._rule = self._find_rule(schema.name, schema.overload_name or "default")

    def _find_rule(self, name: str, overload: str) -> Rule | None:
        rule = RULES.get(f"{name}.{overload}") or RULES.get(name)
        if rule is None and name.endswith("_") and not self._outs:
            rule = RULES.get(f"{name[:-1]}.{overload}") or RULES.get(name[:-1])
            self._in_place = True
        return rule

    def run(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if _reporter is None:
            enter_thread()  # it has outlived exact mode
            return self._plan.run(args, kwargs)
        try:
            result = self._compute(args, kwargs)
        except Uncovered as gap:
            reason = str(gap)
        except _COMPLAINTS as error:
            if "out of memory" in str(error) or "allocate memory" in str(error):
                raise
            reason = f"the exact kernels do not take these arguments ({str(error).splitlines()[0]})"
        else:
            return result if result is not NotImplemented else self._plan.run(args, kwargs)
        if _reporter.stops:
            self._raise_pytorchs_own_error(args, kwargs)
            _reporter.note_uncovered(self._name, reason)
        result = self._plan.run(args, kwargs)
        _reporter.note_uncovered(self._name, reason)
        return result

    def _compute(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """NotImplemented, as from a rule, means that PyTorch's own kernel is exact for this call."""
        has_floats = _has_floats((*args, *kwargs.values()) if kwargs else args)
        if has_floats is None or str(kwargs.get("device")) == "meta":
            return NotImplemented
        if self._loop is not None:
            with with_pytorch_kernels(False):
                return self._op._op_dk(self._loop, *args, **kwargs)
        rule = self._rule
        if not (has_floats or self._plan.random or (rule and rule.takes_integers)):
            result = self._plan.run(args, kwargs)
            if not _has_floats(list(tensors_in(result))):  # integers in and out leave nothing to round
                return result
        return self._follow(rule, args, kwargs) if rule else self._decompose(args, kwargs)

    def _follow(self, rule: Rule, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        targets = [args[0]] if self._in_place else [kwargs[name] for name in self._outs]
        if targets:
            kwargs = {name: value for name, value in kwargs.items() if name not in self._outs}
            if rule.takes_out:
                kwargs["out"] = targets[0]
        _set_excluded(_KEY, not rule.is_composed)
        try:
            result = rule.function(*args, **kwargs)
        finally:
            _set_excluded(_KEY, True)
        if not targets or result is NotImplemented:
            return result
        for target, value in zip(targets, result if len(targets) > 1 else (result,)):
            if value is not target:
                self._deliver(target, value)
        return tuple(targets) if len(targets) > 1 else targets[0]

    def _deliver(self, target: Tensor, value: Tensor) -> None:
        if not torch.can_cast(value.dtype, target.dtype) or target.device != value.device:
            raise RuntimeError(f"a result of {value.dtype} on {value.device} does not fit its output")
        if target.shape != value.shape:
            if self._in_place:
                raise RuntimeError(f"output with shape {list(target.shape)} doesn't match {list(value.shape)}")
            target.resize_(value.shape)
        target.copy_(value)

    def _decompose(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        with with_pytorch_kernels():
            from torch._decomp import decomposition_table

        register_new_ops()
        decomposition, stack = decomposition_table.get(self._op), _thread.decomposing
        if decomposition is None or self._name in stack:
            raise Uncovered("it has no exact kernel")
        for tensor in tensors_in((args, kwargs)):
            if tensor.dim() and (tensor.is_floating_point() or tensor.is_complex()) and tensor.dtype != torch.float32:
                raise Uncovered.in_dtype(tensor.dtype)
        stack.append(self._name)
        try:
            with with_pytorch_kernels(False):
                result = decomposition(*args, **kwargs)
        finally:
            stack.pop()
        if result is NotImplemented:
            raise Uncovered("it has no exact kernel")
        assert _reporter
        _reporter.note_decomposed(self._name)
        return result

    def _raise_pytorchs_own_error(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        """A mistake in the program should read as it always does. The trial leaves the program's tensors alone."""

        def copied(value: Any) -> Any:
            return [copied(each) for each in value] if type(value) is list else _copy_with_strides(value)

        if self._name.startswith("aten::"):
            with torch.random.fork_rng(devices=[]):
                self._plan.run(
                    tuple(copied(value) if index in self._written else value for index, value in enumerate(args)),
                    {name: copied(value) if name in self._outs else value for name, value in kwargs.items()},
                )


def _copy_with_strides(tensor: Tensor | None) -> Tensor | None:
    if tensor is None or tensor.layout is not torch.strided or tensor.is_nested or 0 not in tensor.stride():
        return None if tensor is None else tensor.clone()
    return (
        tensor.as_strided(
            [size if stride else min(size, 1) for size, stride in zip(tensor.shape, tensor.stride())], tensor.stride()
        )
        .clone()
        .expand(tensor.shape)
    )


_cached_route = functools.cache(_Route)
