"""One process's part in a recording, from its start to its end. Nothing here imports torch: that is left to the
program, and `_torch` is attached once it has."""

from __future__ import annotations

import atexit
import contextlib
import os
import sys
import threading
from collections.abc import Callable, Mapping
from types import TracebackType
from typing import TYPE_CHECKING, Any

from ._config import Config
from ._errors import Error
from ._generators import Generators
from ._link import Link
from ._options import Options
from ._patches import Function, Patches
from ._streams import Streams
from ._trace import Trace

if TYPE_CHECKING:
    from ._exact.mode import ExactMode
    from ._torch.watcher import Watcher

current: Recording | None = None


def begin(variables: Mapping[str, str], from_start: bool) -> Recording:
    """`from_start`: the process has just begun, so no generator can have been seeded yet."""
    global current
    current = Recording(Options(variables))
    current.watch(from_start)
    return current


def _after_fork() -> None:
    if current:
        current.after_fork()


os.register_at_fork(after_in_child=_after_fork)  # not for each recording, since it cannot be undone


def _is_from_signal(error: BaseException) -> bool:
    """A handler runs between any two instructions, ours included, and what it raises is meant for the program."""
    import signal
    import traceback

    handlers = [signal.getsignal(number) for number in signal.valid_signals()]
    functions = [getattr(handler, "func", handler) for handler in handlers if callable(handler)]
    codes = [getattr(each, "__code__", None) or getattr(type(each).__call__, "__code__", None) for each in functions]
    return any(frame.f_code in codes for frame, _ in traceback.walk_tb(error.__traceback__))


class Guard:
    """Encloses the recorder's own work: one thread at a time, unseen by torch's hooks and by ours. An exception in it
    ends the recording, and reaches the program only if a signal caused it."""

    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        self.lock = threading.RLock()
        self.hide: Callable[[], contextlib.AbstractContextManager[Any]] = contextlib.nullcontext
        self._hidden: list[contextlib.AbstractContextManager[Any]] = []

    def __enter__(self) -> None:
        self.lock.acquire()
        self._hidden.append(self.hide())
        self._hidden[-1].__enter__()

    def __exit__(self, kind: Any, error: BaseException | None, traceback: TracebackType | None) -> bool:
        try:
            self._hidden.pop().__exit__(None, None, None)
            return error is not None and self._recording.fail(error)
        finally:
            self.lock.release()


class Recording:
    def __init__(self, options: Options) -> None:
        self.options = options
        self.active = True
        self.guard = Guard(self)
        self.patches = Patches()
        self.link = Link(options.socket)
        self.trace = Trace()
        self.streams = Streams(self.trace, self.link)
        self.config = Config(self)
        self.watcher: Watcher | None = None
        self.exact: ExactMode | None = None
        self._exact_patches = Patches()

    def watch(self, from_start: bool) -> None:
        if self.options.mode != "native":  # not under the guard: the program must not go on without it
            self._exact_patches.after_import("torch", self._begin_exact_mode)
        if self.options.change:
            from . import _changes

            _changes.make(self)
        Generators(self, from_start)
        self.after_import("torch", lambda _: self._attach(from_start))
        self.after_import("multiprocessing.process", self._watch_children)
        self.patches.wrap(os, "_exit", self._exit_at_once)
        atexit.register(self._at_exit)

    def after_import(self, name: str, action: Callable[[Any], None]) -> None:
        def guarded(module: Any) -> None:
            with self.guard:
                action(module)

        self.patches.after_import(name, guarded)

    def finish(self, failure: str = "") -> None:
        with self.guard:
            if self.active and self.watcher:
                self.watcher.finish(failure)
        self._detach()

    def end_exact_mode(self) -> None:
        if self.exact:
            self.exact.end()
        self.exact = None
        self._exact_patches.undo()

    def _begin_exact_mode(self, torch: Any) -> None:
        from ._torch import keys

        if not keys.AVAILABLE:
            raise Error(f"exact mode needs torch 2.0 or later, and this is {torch.__version__}")
        from ._exact.mode import ExactMode

        self.exact = ExactMode(self, self._exact_patches)

    def fail(self, error: BaseException) -> bool:
        """Ends the recording, whose work `error` has cut short. False if that is the program's, and must be raised."""
        is_ours = isinstance(error, Exception) and not _is_from_signal(error)
        if self.active:
            try:
                self._report(error, is_ours)
            finally:
                self._detach()
            if is_ours and self.options.is_rerun and not (self.watcher and self.watcher.is_worker):
                raise SystemExit(1)  # or it would train to its end, for nobody
        return is_ours

    def _report(self, error: BaseException, is_ours: bool) -> None:
        if is_ours and os.environ.get("SAMEBITS_DEBUG"):
            sys.excepthook(type(error), error, error.__traceback__)
        kind = type(error).__name__
        failure = f"the recorder stopped ({kind}: {error})" if is_ours else f"the recorder was interrupted by {kind}"
        try:
            self.link.warn(f"{failure}; the rest of the program is not recorded, and the file is incomplete")
            self.link.flush()
            self.link.send({"kind": "end", "failure": failure})
        except Exception:
            import logging

            # A loader's workers may outlive a recording that has ended well.
            if is_ours and not (self.options.is_rerun or (self.watcher and self.watcher.is_worker)):
                logging.getLogger("samebits").warning("samebits: %s; the program goes on unrecorded", failure)

    def _detach(self) -> None:
        self.active = False
        if self.watcher:
            self.watcher.detach()
        self.patches.undo()
        self.link.close(for_good=True)
        atexit.unregister(self._at_exit)

    def _attach(self, from_start: bool) -> None:
        from ._torch.watcher import Watcher

        self.link.connect()
        self.watcher = Watcher(self, from_start)
        self.watcher.attach()

    def _at_exit(self) -> None:
        # A shell script may hide the exit status. An interactive Python goes on after an exception.
        error = None if hasattr(sys, "ps1") else getattr(sys, "last_value", None)
        self.finish(f"a process ended with {type(error).__name__}" if error else "")

    def _exit_at_once(self, original: Function, status: int) -> None:
        self.finish(f"a process exited with {status}" if status else "")
        original(status)

    def _watch_children(self, module: Any) -> None:
        def run(original: Function, process: Any, *args: Any, **kwargs: Any) -> Any:
            with self.guard:  # so that the writer knows of it before a sibling trains
                if self.watcher and self.active:
                    self.link.connect()
            status = original(process, *args, **kwargs)
            self.finish(f"a process exited with {status}" if status else "")
            return status

        self.patches.wrap(module.BaseProcess, "_bootstrap", run)

    def after_fork(self) -> None:
        if self.active:
            self.guard.lock = threading.RLock()
            self.link.close()
            with self.guard:
                if self.watcher:
                    self.watcher.after_fork()
