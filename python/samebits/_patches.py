"""Changes to other libraries that can be made before those are imported, lifted for a while, and undone."""

from __future__ import annotations

import contextlib
import functools
import sys
from collections.abc import Callable, Iterator, Sequence
from types import CodeType, FunctionType, ModuleType
from typing import Any

Function = Callable[..., Any]
_INHERITED = object()


class Patches:
    def __init__(self) -> None:
        self._made: list[tuple[Any, str, Any, Any]] = []
        self._codes: list[tuple[FunctionType, CodeType]] = []
        self._waiting: dict[str, list[Callable[[Any], None]]] = {}

    def replace(self, owner: Any, name: str, new: Any) -> None:
        self._made.append((owner, name, vars(owner).get(name, _INHERITED), new))
        setattr(owner, name, new)

    def replace_code(self, function: FunctionType, code: CodeType) -> None:
        """This reaches whoever holds the function already. `lifted` leaves it in place."""
        self._codes.append((function, function.__code__))
        function.__code__ = code

    def wrap(self, owner: Any, name: str, around: Function) -> None:
        """Calls go to around(original, *args, **kwargs). Does nothing if this version of the library lacks the name."""
        original = getattr(owner, name, None)
        if owner is None or original is None:
            return

        @functools.wraps(original)
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            return around(original, *args, **kwargs)

        if not isinstance(owner, ModuleType):
            self.replace(owner, name, wrapper)
        elif isinstance(getattr(original, "__self__", owner), (ModuleType, type(None))):
            wrapper.__module__, wrapper.__qualname__ = owner.__name__, name  # pickle looks it up by these
            self.replace(owner, name, wrapper)
        else:
            self.replace(owner, name, Unbound(original, around))

    def after_import(self, name: str, action: Callable[[Any], None]) -> None:
        if sys.modules.get(name) is not None:
            action(sys.modules[name])
            return
        self._waiting.setdefault(name, []).append(action)
        if self not in sys.meta_path:
            sys.meta_path.insert(0, self)

    def find_spec(self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None) -> Any:
        """As an import finder: has the others find the module, and puts the actions behind its loading."""
        if name not in self._waiting:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec is not None:
                if hasattr(spec.loader, "exec_module"):
                    spec.loader = _Loader(spec.loader, functools.partial(self._act, name))  # type: ignore[assignment]
                return spec
        return None

    def made(self) -> list[tuple[Any, Any]]:
        """Each original, with what stands in its place."""
        return [(old, new) for _, _, old, new in self._made]

    def undo(self) -> None:
        self._lift()
        self._made.clear()
        while self._codes:
            function, code = self._codes.pop()
            function.__code__ = code
        self._waiting.clear()
        if self in sys.meta_path:
            sys.meta_path.remove(self)

    @contextlib.contextmanager
    def lifted(self) -> Iterator[None]:
        lifted = self._lift()
        try:
            yield
        finally:
            for owner, name, new in reversed(lifted if self._made else []):  # unless they were undone meanwhile
                setattr(owner, name, new)

    def _lift(self) -> list[tuple[Any, str, Any]]:
        lifted = []
        for owner, name, old, new in reversed(self._made):
            if vars(owner).get(name) is not new:  # someone has wrapped ours, and keeps calling it
                continue
            if old is _INHERITED:
                delattr(owner, name)
            else:
                setattr(owner, name, old)
            lifted.append((owner, name, new))
        return lifted

    def _act(self, name: str) -> None:
        for action in self._waiting.pop(name, ()):
            action(sys.modules[name])


class Unbound:
    """Stands for a built-in, or a bound method such as `random.seed`: it does not bind again, and pickles as that."""

    def __init__(self, original: Function, around: Function) -> None:
        self.__wrapped__, self._around = original, around

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._around(self.__wrapped__, *args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__wrapped__, name)

    def __reduce__(self) -> Any:
        return self.__wrapped__.__reduce__()


class _Loader:
    def __init__(self, loader: Any, then: Callable[[], None]) -> None:
        self._loader, self._then = loader, then

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        self._then()
