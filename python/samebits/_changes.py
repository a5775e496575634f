"""Those of `vary`'s changes that no environment variable makes. cli/changes.c chooses one for each run."""

from __future__ import annotations

import glob
import os
import pathlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from ._patches import Function, Patches, Unbound

if TYPE_CHECKING:
    from ._recording import Recording


class _Entries:
    """As what os.scandir returns."""

    def __init__(self, entries: Iterator[Any]) -> None:
        self._entries = entries

    def __iter__(self) -> _Entries:
        return self

    __enter__ = __iter__

    def __next__(self) -> Any:
        return next(self._entries)

    def close(self, *_: Any) -> None:
        self._entries = iter(())

    __exit__ = close


def _list_backwards(original: Function, *args: Any, **kwargs: Any) -> Any:
    return original(*args, **kwargs)[::-1]


def _scan_backwards(original: Function, *args: Any, **kwargs: Any) -> _Entries:
    return _Entries(reversed(list(original(*args, **kwargs))))


def _reverse_listings(patches: Patches) -> None:
    """glob, pathlib and os.walk all come to two functions, of which some Pythons keep copies in a class."""
    owners = [os, getattr(pathlib, "_NormalAccessor", None), getattr(glob, "_StringGlobber", None)]
    for name, around in (("listdir", _list_backwards), ("scandir", _scan_backwards)):
        original = getattr(os, name)
        for owner in owners:
            if getattr(owner, name, None) is original:
                patches.replace(owner, name, Unbound(original, around))


def _build_loader(original: Function, loader: Any, *args: Any, **kwargs: Any) -> None:
    original(loader, *args, **kwargs)
    # Trainers build a second loader from the first one's settings, which must not undo the change.
    if not isinstance(loader.num_workers, _Changed):
        loader.num_workers = _Changed(2 if loader.num_workers < 2 else 1)
    if getattr(loader, "prefetch_factor", 0) is None:
        loader.prefetch_factor = 2


class _Changed(int):
    """A number of workers that is ours."""


def make(recording: Recording) -> None:
    change, patches = recording.options.change, recording.patches

    def fix_autotuning(cudnn: Any) -> None:
        switch = vars(type(cudnn))["benchmark"]
        switch.setter(change == "autotuning")
        patches.replace(switch, "setter", lambda _: None)

    if change == "listings":
        _reverse_listings(patches)
    elif change == "workers":
        recording.after_import(
            "torch", lambda torch: patches.wrap(torch.utils.data.DataLoader, "__init__", _build_loader)
        )
    elif change in ("autotuning", "no-autotuning"):
        recording.after_import("torch", lambda torch: fix_autotuning(torch.backends.cudnn))
