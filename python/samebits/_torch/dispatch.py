"""Routes every op through the recorder, as the program called it: `dropout`, `lstm` and `scaled_dot_product_attention`
are each one op, whichever kernels the device has for them."""

from __future__ import annotations

import contextlib
import functools
import sys
from collections.abc import Callable, Iterator
from typing import Any

import torch

from .keys import EXACT, RECORDER, find_op, full_name
from .plans import Plan, is_of_interest

_C = torch._C
_KEY = RECORDER.key
exclude, is_excluded = RECORDER.exclude, RECORDER.is_excluded
_TRACING_MODES = ("FakeTensorMode", "ProxyTorchDispatchMode", "FunctionalTensorMode")
_count_modes = getattr(_C, "_len_torch_dispatch_stack", int)

Handler = Callable[[Any, "tuple[Any, ...]", "dict[str, Any]"], Any]
_handler: Handler | None = None
_last_signs = (0, 0)


class Hidden:
    """Within it, this thread's ops reach neither our kernels, nor a __torch_function__, nor a dispatch mode."""

    __slots__ = ("_guard", "_modes", "_was_excluded")

    def __enter__(self) -> None:
        self._was_excluded = exclude(True), EXACT.exclude(True)
        self._guard = _C.DisableTorchFunction()
        self._guard.__enter__()
        self._modes = _without_modes() if _count_modes() else contextlib.nullcontext()
        self._modes.__enter__()

    def __exit__(self, *error: object) -> None:
        self._modes.__exit__(None, None, None)
        self._guard.__exit__(None, None, None)
        exclude(self._was_excluded[0])
        EXACT.exclude(self._was_excluded[1])


@contextlib.contextmanager
def _without_modes() -> Iterator[None]:
    was_excluded = _C._dispatch_tls_is_dispatch_key_excluded(_C.DispatchKey.Python)
    _C._dispatch_tls_set_dispatch_key_excluded(_C.DispatchKey.Python, True)
    try:
        yield
    finally:
        _C._dispatch_tls_set_dispatch_key_excluded(_C.DispatchKey.Python, was_excluded)


def is_tracing() -> bool:
    """Whether ops are being turned into a graph, or run on fake tensors. Neither is part of the training."""
    if _C._is_tracing():
        return True
    return _count_modes() > 0 and any(
        type(_C._get_dispatch_stack_at(index)).__name__ in _TRACING_MODES for index in range(_count_modes())
    )


def enter_thread() -> None:
    if _handler is not None:
        RECORDER.include(True)


def install(handler: Handler) -> None:
    global _handler
    _handler = handler
    register_new_ops()
    enter_thread()


def uninstall() -> None:
    global _handler
    _handler = None
    RECORDER.include(False)


def without_key(keys: Any) -> Any:
    return keys.remove(_KEY).remove(EXACT.key)


def notice_new_ops() -> None:
    """Cheap enough for every call of a model. New ops come with an import, or through torch.library."""
    global _last_signs
    signs = len(sys.modules), len(getattr(getattr(torch, "library", None), "_defs", ()))
    if signs != _last_signs:
        _last_signs = signs
        register_new_ops()


def register_new_ops() -> None:
    RECORDER.register_new_ops(_kernel_for)


def _kernel_for(schema: Any) -> Callable[..., Any] | None:
    if not is_of_interest(schema):
        return None
    find = functools.partial(find_op, full_name(schema))
    # A notebook may define one of its own ops anew.
    return functools.partial(_kernel, functools.cache(find) if schema.name.startswith("aten::") else find)


def _kernel(find: Callable[[], Any], /, *args: Any, **kwargs: Any) -> Any:
    op = find()
    _C._dispatch_tls_set_dispatch_key_excluded(_KEY, True)
    try:
        with _C.DisableTorchFunction():  # it has had its turn
            if _handler is not None:
                return _handler(op, args, kwargs)
            RECORDER.include(False)  # a thread that has outlived the recording
            return Plan(op).run(args, kwargs)
    finally:
        _C._dispatch_tls_set_dispatch_key_excluded(_KEY, False)
