"""Routes every op through a function of ours, by a kernel on a dispatch key that PyTorch leaves spare.

A TorchDispatchMode would be simpler, but PyTorch takes other paths while one is active, and some of them round
differently. This key lies above autograd and autocast, so an op arrives as the program called it: `dropout`, `lstm` and
`scaled_dot_product_attention` are each one op, whichever kernels the device has for them.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torch

from .plans import is_of_interest

_C = torch._C
AVAILABLE = int(torch.__version__.partition(".")[0]) >= 2
_KEY_NAME = "DeferredInit"
_KEY = _C._dispatch_key_parse(_KEY_NAME) if AVAILABLE else None

Handler = Callable[[Any, "tuple[Any, ...]", "dict[str, Any]"], Any]
_handler: Handler | None = None
_libraries: dict[str, Any] = {}  # a registration lasts as long as its library
_considered: set[str] = set()


class Hidden:
    """Within it, this thread's ops reach neither our handler nor a __torch_function__."""

    __slots__ = ("_guard", "_was_excluded")

    def __enter__(self) -> None:
        self._was_excluded = exclude(True)
        self._guard = _C.DisableTorchFunction()
        self._guard.__enter__()

    def __exit__(self, *error: object) -> None:
        self._guard.__exit__(None, None, None)
        exclude(self._was_excluded)


def exclude(excluded: bool) -> bool:
    """For this thread. Returns how it was."""
    if not AVAILABLE:
        return False
    before: bool = _C._dispatch_tls_is_dispatch_key_excluded(_KEY)
    _C._dispatch_tls_set_dispatch_key_excluded(_KEY, excluded)
    return before


def is_excluded() -> bool:
    return bool(_C._dispatch_tls_is_dispatch_key_excluded(_KEY))


def enter_thread() -> None:
    """Autograd's threads inherit this from whoever calls backward."""
    if AVAILABLE and _handler is not None:
        _C._dispatch_tls_set_dispatch_key_included(_KEY, True)


def install(handler: Handler) -> None:
    global _handler
    _handler = handler
    register_new_ops()
    enter_thread()


def uninstall() -> None:
    global _handler
    _handler = None
    if AVAILABLE:
        _C._dispatch_tls_set_dispatch_key_included(_KEY, False)


def register_new_ops() -> None:
    """Views and the like skip the key. Before torch 2.5 there is no catch-all for the rest, so each needs a kernel."""
    if not AVAILABLE:
        return
    if not _libraries:
        everything = _libraries["_"] = _C._dispatch_library("IMPL", "_", "")
        if hasattr(everything, "fallback"):
            everything.fallback(_KEY, _kernel)
        else:
            everything.fallback_fallthrough(_KEY_NAME)
    has_fallback = hasattr(_libraries["_"], "fallback")
    names = set(_C._dispatch_get_all_op_names()) - _considered
    _considered.update(names)
    for schema in _C._jit_get_all_schemas() if names else ():
        name = f"{schema.name}.{schema.overload_name}".rstrip(".")
        if name not in names or is_of_interest(schema) == has_fallback:
            continue
        namespace, _, short_name = schema.name.partition("::")
        if namespace not in _libraries:
            _libraries[namespace] = _C._dispatch_library("IMPL", namespace, "")
        if has_fallback:
            kernel = torch.library.fallthrough_kernel
        else:
            kernel = functools.partial(_kernel_by_name, namespace, short_name, schema.overload_name or "default")
        _libraries[namespace].impl(name, _KEY, kernel)


@functools.cache
def _find_op(namespace: str, name: str, overload: str) -> Any:
    return getattr(getattr(getattr(torch.ops, namespace), name), overload)


def _kernel_by_name(namespace: str, name: str, overload: str, /, *args: Any, **kwargs: Any) -> Any:
    return _kernel(_find_op(namespace, name, overload), *args, **kwargs)


def _kernel(op: Any, /, *args: Any, **kwargs: Any) -> Any:
    _C._dispatch_tls_set_dispatch_key_excluded(_KEY, True)
    try:
        with _C.DisableTorchFunction():  # it has had its turn
            if _handler is not None:
                return _handler(op, args, kwargs)
            _C._dispatch_tls_set_dispatch_key_included(_KEY, False)  # a thread that has outlived the recording
            return op._op(*args, **kwargs)
    finally:
        _C._dispatch_tls_set_dispatch_key_excluded(_KEY, False)
