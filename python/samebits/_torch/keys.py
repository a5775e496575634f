"""Dispatch keys that PyTorch leaves spare, on which we put kernels of our own.

A TorchDispatchMode would be simpler, but PyTorch takes other paths while one is active, and some of them round
differently.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

_C = torch._C
AVAILABLE = int(torch.__version__.partition(".")[0]) >= 2
_has_fallback = getattr(_C, "_dispatch_has_backend_fallback", lambda _key: False)


def full_name(schema: Any) -> str:
    return f"{schema.name}.{schema.overload_name}".rstrip(".")


def find_op(name: str) -> Any:
    namespace, _, rest = name.partition("::")
    short_name, _, overload = rest.partition(".")
    return getattr(getattr(getattr(torch.ops, namespace), short_name), overload or "default")


class SpareKey:
    """A thread meets the key's kernels while it includes the key and does not exclude it."""

    def __init__(self, name: str) -> None:
        self._name = name
        self.key = _C._dispatch_key_parse(name) if AVAILABLE else None
        self._libraries: dict[str, Any] = {}  # a registration lasts as long as its library
        self._considered: set[str] = set()

    def include(self, included: bool) -> None:
        """For this thread. Autograd's threads inherit it from whoever calls backward."""
        if AVAILABLE:
            _C._dispatch_tls_set_dispatch_key_included(self.key, included)

    def exclude(self, excluded: bool) -> bool:
        """For this thread. Returns how it was."""
        if not AVAILABLE:
            return False
        before: bool = _C._dispatch_tls_is_dispatch_key_excluded(self.key)
        _C._dispatch_tls_set_dispatch_key_excluded(self.key, excluded)
        return before

    def is_excluded(self) -> bool:
        return bool(_C._dispatch_tls_is_dispatch_key_excluded(self.key))

    def register_new_ops(self, kernel_for: Callable[[Any], Callable[..., Any] | None]) -> None:
        """Each schema gets a kernel of its own. Ops with none skip the key, and as a rule so do unknown ones.

        One catch-all kernel would do, but PyTorch fails an assertion in it as soon as there is a __torch_dispatch__.
        """
        if not AVAILABLE:
            return
        if not self._libraries and not _has_fallback(self.key):
            self._library("_").fallback_fallthrough(self._name)
        names = set(_C._dispatch_get_all_op_names()) - self._considered
        self._considered.update(names)
        for schema in _C._jit_get_all_schemas() if names else ():
            name = full_name(schema)
            if name in names and (kernel := kernel_for(schema)):
                names.remove(name)
                self._library(name.partition("::")[0]).impl(name, self.key, kernel)
        # From 2.16 PyTorch has a fallback of its own on Fake, which each of the others has to be led past.
        for name in () if "_" in self._libraries else names:
            self._library(name.partition("::")[0]).impl(name, self.key, torch.library.fallthrough_kernel)

    def knows(self, name: str) -> bool:
        return name in self._considered

    def _library(self, namespace: str) -> Any:
        if namespace not in self._libraries:
            self._libraries[namespace] = _C._dispatch_library("IMPL", namespace, "")
        return self._libraries[namespace]


# Above autograd and autocast, where an op arrives as the program called it.
RECORDER = SpareKey("DeferredInit")
# Below them and above every device and layout, where the ops arrive that have kernels.
EXACT = SpareKey("Fake")
