"""The public functions. The file is written and compared by the `samebits` command, here as under `record`.

Every Python that a recorded command starts imports this, so what only notebooks need is imported where it is used.
"""

from __future__ import annotations

import contextlib
import json
import os
import warnings
from collections.abc import Iterator
from typing import Any, Literal, Union

from . import _native, _recording
from ._errors import Error
from ._options import VARIABLES
from ._verdict import Verdict

Path = Union[str, "os.PathLike[str]"]
Exact = Union[bool, Literal["warn"]]


def _command(*words: str) -> list[str]:
    return [str(_native.home() / "samebits"), *words]


def _complaint(stderr: bytes) -> Error:
    return Error(stderr.decode(errors="replace").strip().removeprefix("samebits: "))


def version() -> str:
    import subprocess

    return subprocess.check_output(_command("--version"), text=True).split()[-1]


class _Writer:
    """`samebits record` around a shell that tells us its variables, and then waits to be told how to exit."""

    def __init__(self, options: list[str]) -> None:
        import subprocess
        import tempfile

        quoted = " ".join(f'"${name}"' for name in VARIABLES)
        script = f"printf '%s\\0' {quoted}; exec >&-; read -r status; exit ${{status:-1}}"
        self._messages = tempfile.TemporaryFile()  # noqa: SIM115
        # In a group of its own, or interrupting a cell would end it.
        self._process = subprocess.Popen(
            _command("record", *options, "--", "/bin/sh", "-c", script),
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self._messages, start_new_session=True,
        )  # fmt: skip
        assert self._process.stdout
        told = b""
        while told.count(b"\0") < len(VARIABLES):
            if not (more := os.read(self._process.stdout.fileno(), 1 << 16)):
                raise _complaint(self.end())
            told += more
        self.variables = dict(zip(VARIABLES, map(os.fsdecode, told.split(b"\0"))))
        self.replaced = {name: os.environ.get(name) for name in VARIABLES}
        self.pid = os.getpid()

    def end(self) -> bytes:
        self._process.communicate(b"0\n")
        with self._messages:
            self._messages.seek(0)
            return self._messages.read()


_writer: _Writer | None = None


def _is_under_command() -> bool:
    return _writer is None and "SAMEBITS_RECORD" in os.environ and _recording.current is not None


def start(path: Path = "run.db", *, detail: str = "auto", force: bool = False, exact: Exact = False) -> None:
    """Records until `stop`, or the end of the process, taking in the weights and generator states that exist.

    `detail`, `force` and `exact` are the flags of `samebits record`. Under that command, this does nothing.
    """
    import atexit

    global _writer
    if exact not in (False, True, "warn"):
        raise ValueError(f'exact is False, True or "warn", not {exact!r}')
    if _is_under_command():
        if exact and _recording.current and _recording.current.options.mode == "native":
            raise Error("`samebits record` is recording this process, and exact mode needs its flag --exact")
        warnings.warn(f"`samebits record` is recording this process, so {path} is not written", stacklevel=2)
        return
    if _writer is not None:
        raise Error("a recording is under way; call samebits.stop() first")
    flags = ["--force"] * force + ["--exact=warn" if exact == "warn" else "--exact"] * bool(exact)
    _writer = _Writer([f"--output={os.fspath(path)}", f"--detail={detail}", *flags])
    os.environ.update(_writer.variables)  # for workers that are spawned
    atexit.register(_stop)
    try:
        _recording.begin(_writer.variables, from_start=False)
    except BaseException as error:
        _stop(f"the recording could not begin ({type(error).__name__})")
        raise


def _stop(failure: str = "") -> None:
    import atexit

    global _writer
    writer, _writer = _writer, None
    recording, _recording.current = _recording.current, None
    atexit.unregister(_stop)
    if writer is None or recording is None:
        return
    if failure and recording.active:
        with recording.guard:  # `finish` tells of it only if there was a step
            recording.link.send({"kind": "end", "failure": failure})
    recording.finish(failure)
    recording.end_exact_mode()
    for name, value in writer.replaced.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
    if writer.pid == os.getpid():
        import logging

        for line in writer.end().decode(errors="replace").splitlines():
            logging.getLogger("samebits").log(logging.WARNING if ": warning: " in line else logging.INFO, "%s", line)


def stop() -> None:
    """Ends the recording and closes the file. Its warnings go to the logger "samebits"."""
    if _is_under_command():
        return
    if _writer is None:
        raise Error("nothing is being recorded; call samebits.start(path) first")
    _stop()


@contextlib.contextmanager
def record(path: Path = "run.db", *, detail: str = "auto", force: bool = False, exact: Exact = False) -> Iterator[None]:
    """`start` and `stop` around a block. An exception in the block marks the run as failed."""
    start(path, detail=detail, force=force, exact=exact)
    failure = ""
    try:
        yield
    except BaseException as error:
        if not (isinstance(error, SystemExit) and not error.code):
            failure = f"the block ended with {type(error).__name__}"
        raise
    finally:
        if _writer is not None:
            _stop(failure)


def log_config(config: Any = None, /, **settings: Any) -> None:
    """Adds a mapping, namespace or dataclass, and any keywords, to the run's config. Does nothing if not recording."""
    from collections.abc import Mapping

    if hasattr(config, "_asdict"):
        config = config._asdict()
    elif fields := getattr(type(config), "__dataclass_fields__", None):  # it may have slots
        config = {name: getattr(config, name, None) for name in fields}
    if config is not None and not isinstance(config, Mapping) and not hasattr(config, "__dict__"):
        raise TypeError(f"log_config takes a mapping, a namespace or a dataclass, not {type(config).__name__}")
    if (recording := _recording.current) and recording.active:
        with recording.guard:
            recording.config.add({} if config is None else config)
            recording.config.add(settings)


def step() -> None:
    """Ends a step. From the first call on, nothing else does. Does nothing if not recording."""
    if (recording := _recording.current) and recording.active and recording.watcher:
        recording.watcher.steps.end_by_hand()


def diff(a: Path, b: Path, *more: Path, steps: str | None = None) -> Verdict:
    """Compares two or more run files, as `samebits diff` does. `steps` is a range such as "0:100"."""
    import subprocess

    paths = [os.fspath(path) for path in (a, b, *more)]

    def run(*options: str) -> str:
        command = _command("diff", *options, *([f"--steps={steps}"] if steps else []), "--", *paths)
        done = subprocess.run(command, capture_output=True, check=False)
        if not done.stdout:
            raise _complaint(done.stderr)
        return done.stdout.decode(errors="replace")

    return Verdict(json.loads(run("--json")), run())
