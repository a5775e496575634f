"""Routes every op through a function of ours, by a kernel on a dispatch key that PyTorch leaves spare.

A TorchDispatchMode would be simpler, but PyTorch takes other paths while one is active, and some of them round
differently. This key lies above autograd and autocast, so an op arrives as the program called it: `dropout`, `lstm` and
`scaled_dot_product_attention` are each one op, whichever kernels the device has for them.
"""

from __future__ import annotations

import contextlib
import functools
import sys
from collections.abc import Callable, Iterator
from typing import Any

import torch

from .plans import Plan, is_of_interest

_C = torch._C
AVAILABLE = int(torch.__version__.partition(".")[0]) >= 2
_KEY_NAME = "DeferredInit"
_KEY = _C._dispatch_key_parse(_KEY_NAME) if AVAILABLE else None
_TRACING_MODES = ("FakeTensorMode", "ProxyTorchDispatchMode", "FunctionalTensorMode")
_count_modes = getattr(_C, "_len_torch_dispatch_stack", int)

Handler = Callable[[Any, "tuple[Any, ...]", "dict[str, Any]"], Any]
_handler: Handler | None = None
_libraries: dict[str, Any] = {}  # a registration lasts as long as its library
_considered: set[str] = set()
_last_signs = (0, 0)


class Hidden:
    """Within it, this thread's ops reach neither our handler, nor a __torch_function__, nor a dispatch mode."""

    __slots__ = ("_guard", "_modes", "_was_excluded")

    def __enter__(self) -> None:
        self._was_excluded = exclude(True)
        self._guard = _C.DisableTorchFunction()
        self._guard.__enter__()
        self._modes = _without_modes() if _count_modes() else contextlib.nullcontext()
        self._modes.__enter__()

    def __exit__(self, *error: object) -> None:
        self._modes.__exit__(None, None, None)
        self._guard.__exit__(None, None, None)
        exclude(self._was_excluded)


@contextlib.contextmanager
def _without_modes() -> Iterator[None]:
    was_excluded = _C._dispatch_tls_is_dispatch_key_excluded(_C.DispatchKey.Python)
    _C._dispatch_tls_set_dispatch_key_excluded(_C.DispatchKey.Python, True)
    try:
        yield
    finally:
        _C._dispatch_tls_set_dispatch_key_excluded(_C.DispatchKey.Python, was_excluded)


def exclude(excluded: bool) -> bool:
    """For this thread. Returns how it was."""
    if not AVAILABLE:
        return False
    before: bool = _C._dispatch_tls_is_dispatch_key_excluded(_KEY)
    _C._dispatch_tls_set_dispatch_key_excluded(_KEY, excluded)
    return before


def is_excluded() -> bool:
    return bool(_C._dispatch_tls_is_dispatch_key_excluded(_KEY))


def is_tracing() -> bool:
    """Whether ops are being turned into a graph, or run on fake tensors. Neither is part of the training."""
    if _C._get_tracing_state() is not None:
        return True
    return bool(_count_modes()) and any(
        type(_C._get_dispatch_stack_at(index)).__name__ in _TRACING_MODES for index in range(_count_modes())
    )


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


def without_key(keys: Any) -> Any:
    return keys.remove(_KEY)


def notice_new_ops() -> None:
    """Cheap enough for every call of a model. New ops come with an import, or through torch.library."""
    global _last_signs
    signs = len(sys.modules), len(getattr(getattr(torch, "library", None), "_defs", ()))
    if signs != _last_signs:
        _last_signs = signs
        register_new_ops()


def register_new_ops() -> None:
    """Each op gets a kernel of its own; views, and ops that are not known yet, skip the key.

    One catch-all kernel would do, but PyTorch fails an assertion in it as soon as there is a __torch_dispatch__.
    """
    if not AVAILABLE:
        return
    if not _libraries:
        _libraries["_"] = _C._dispatch_library("IMPL", "_", "")
        _libraries["_"].fallback_fallthrough(_KEY_NAME)
    names = set(_C._dispatch_get_all_op_names()) - _considered
    _considered.update(names)
    for schema in _C._jit_get_all_schemas() if names else ():
        name = f"{schema.name}.{schema.overload_name}".rstrip(".")
        if name not in names or not is_of_interest(schema):
            continue
        names.remove(name)
        namespace, _, short_name = schema.name.partition("::")
        if namespace not in _libraries:
            _libraries[namespace] = _C._dispatch_library("IMPL", namespace, "")
        find = functools.partial(_find_op, namespace, short_name, schema.overload_name or "default")
        # A notebook may define one of its own ops anew.
        kernel = functools.partial(_kernel, functools.cache(find) if namespace == "aten" else find)
        _libraries[namespace].impl(name, _KEY, kernel)


def _find_op(namespace: str, name: str, overload: str) -> Any:
    return getattr(getattr(getattr(torch.ops, namespace), name), overload)


def _kernel(find: Callable[[], Any], /, *args: Any, **kwargs: Any) -> Any:
    op = find()
    _C._dispatch_tls_set_dispatch_key_excluded(_KEY, True)
    try:
        with _C.DisableTorchFunction():  # it has had its turn
            if _handler is not None:
                return _handler(op, args, kwargs)
            _C._dispatch_tls_set_dispatch_key_included(_KEY, False)  # a thread that has outlived the recording
            return Plan(op).run(args, kwargs)
    finally:
        _C._dispatch_tls_set_dispatch_key_excluded(_KEY, False)
