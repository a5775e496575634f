"""The settings that the program was given: by argparse, to a trainer that we know, or through log_config."""

from __future__ import annotations

import contextlib
import enum
import numbers
import os
import re
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from . import _source
from ._patches import Function

if TYPE_CHECKING:
    from ._recording import Recording

# The module, the class, and where its config is once it has been built.
_TRAINERS: tuple[tuple[str, str, Function], ...] = (
    ("detectron2.engine.defaults", "DefaultTrainer", lambda trainer: trainer.cfg),
    ("transformers.trainer", "Trainer", lambda trainer: trainer.args.to_dict()),
    ("ultralytics.engine.trainer", "BaseTrainer", lambda trainer: trainer.args),
)
_SECRET = re.compile(r"(^|[._-])(token|secret|password|passwd|credentials?|(api|access|private|wandb)[_-]?key)$", re.I)
_LOGIN_IN_URL = re.compile(r"(?<=://)[^/@\s]+@")
_SEED = re.compile(r"(^|\.)(random_|manual_?|rng_)?seed$", re.I)
_MOST_KEYS, _LONGEST_VALUE, _DEEPEST = 2000, 300, 8


def spell(value: Any, depth: int = 0) -> str:
    """Text that is the same in two runs that were given the same: no addresses, and no order of a set."""
    if value is None or isinstance(value, (str, numbers.Number, enum.Enum, os.PathLike)):
        return str(value)
    if depth < _DEEPEST and isinstance(value, (list, tuple, set, frozenset)):
        items = [spell(item, depth + 1) for item in value]
        return f"[{','.join(items if isinstance(value, (list, tuple)) else sorted(items))}]"
    if depth < _DEEPEST and isinstance(value, Mapping):
        return "{" + ",".join(f"{key}:{text}" for key, text in flatten(value, depth=depth + 1)) + "}"
    if type(value).__module__ == "torch" and type(value).__name__ in ("dtype", "device"):
        return str(value)
    return str(getattr(value, "__name__", type(value).__name__))


def flatten(config: Any, prefix: str = "", depth: int = 0) -> Iterator[tuple[str, str]]:
    fields = config if isinstance(config, Mapping) else vars(config)
    for key, value in fields.items():
        name = f"{prefix}{key}"
        nested = isinstance(value, Mapping) or hasattr(type(value), "__dataclass_fields__")
        if nested and depth < _DEEPEST and (isinstance(value, Mapping) or hasattr(value, "__dict__")):
            yield from flatten(value, f"{name}.", depth + 1)
        elif _SECRET.search(name) and isinstance(value, str) and value:
            yield name, "(withheld)"
        else:
            yield name, _LOGIN_IN_URL.sub("", spell(value, depth))[:_LONGEST_VALUE]


class Config:
    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        self._entries: dict[str, tuple[str, str]] = {}
        self._unsent: set[str] = set()
        self.is_users = False  # and not only a launcher's
        recording.after_import("argparse", self._watch_argparse)
        for module, name, find in _TRAINERS:
            self._watch_trainer(module, name, find)

    def add(self, config: Any, prefix: str = "", role: str = "") -> None:
        self.is_users |= _source.is_users(_source.line())
        for key, value in flatten(config, prefix):
            if len(self._entries) < _MOST_KEYS and self._entries.get(key) != (value, role):
                self._entries[key] = (value, role)
                self._unsent.add(key)

    def send(self) -> None:
        if self._unsent:
            for key, (value, role) in self._entries.items():
                if key in self._unsent:
                    self._recording.link.state("config", key, value, "seed" if _SEED.search(key) else role)
            self._unsent = set()

    def check_seeds(self) -> None:
        applied = self._recording.streams.applied
        for key, (value, _) in self._entries.items():
            if not (_SEED.search(key) and value.isdecimal()):
                continue
            if value not in applied and str(int(value) + 1) not in applied:  # some trainers add the rank, from 1
                self._recording.link.warn(
                    f"{key} is set to {value} in the config, and was never applied to a generator"
                )

    def _watch_argparse(self, argparse: Any) -> None:
        def parse(original: Function, *args: Any, **kwargs: Any) -> Any:
            namespace, rest = original(*args, **kwargs)
            with self._recording.guard:
                if hasattr(namespace, "__dict__"):
                    self.add(namespace)
            return namespace, rest

        self._recording.patches.wrap(argparse.ArgumentParser, "parse_known_args", parse)

    def _watch_trainer(self, module: str, name: str, find: Function) -> None:
        def build(original: Function, trainer: Any, *args: Any, **kwargs: Any) -> None:
            original(trainer, *args, **kwargs)
            with self._recording.guard, contextlib.suppress(AttributeError):
                self.add(find(trainer))

        patches = self._recording.patches
        self._recording.after_import(module, lambda found: patches.wrap(getattr(found, name, None), "__init__", build))
