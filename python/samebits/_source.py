"""Which line of the user's program, or of a library other than torch, is running."""

from __future__ import annotations

import functools
import os
import sys
from types import FrameType

_PACKAGE = os.path.dirname(os.path.abspath(__file__)) + os.sep
_STANDARD = os.path.dirname(os.__file__) + os.sep
_IS_FUNCTION = 1  # inspect.CO_OPTIMIZED


@functools.cache
def _name_of(path: str) -> str:
    """Short, and the same on every machine. Empty for code that is not of interest."""
    for folder in ("/site-packages/", "/dist-packages/"):
        if folder in path and not path.startswith(_PACKAGE):
            inner = path.rpartition(folder)[2]
            return "" if inner.startswith(("torch/", "numpy/")) else inner
    torch = getattr(sys.modules.get("torch"), "__path__", ())
    if path.startswith((_PACKAGE, _STANDARD, "<frozen", *(folder + os.sep for folder in torch))):
        return ""
    return os.path.basename(path)


def find_frame(ours: int = 0) -> FrameType | None:
    """`ours`: so many of the callers are the recorder's, and need no look."""
    frame: FrameType | None = sys._getframe(1 + ours)
    while frame is not None and not _name_of(frame.f_code.co_filename):
        frame = frame.f_back
    return frame


def line(ours: int = 0) -> str:
    """As "train.py:27" or "detectron2/layers/wrappers.py:113"; empty if there is none."""
    frame = find_frame(ours + 1)
    return f"{_name_of(frame.f_code.co_filename)}:{frame.f_lineno}" if frame else ""


def variables_of(frame: FrameType) -> dict[str, object]:
    """Before Python 3.13 a function's frame keeps the copy that it hands out, and with it tensors that the program has
    let go of."""
    variables = dict(frame.f_locals)
    if sys.hexversion < 0x030D0000 and frame.f_code.co_flags & _IS_FUNCTION and not sys.gettrace():
        frame.f_locals.clear()
    return variables


def is_library_import() -> bool:
    """Whether a module is being imported, with none of the user's code inside that."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and not is_users(_name_of(frame.f_code.co_filename).replace("<string>", "")):
        if frame.f_code.co_name == "_find_and_load":
            return True
        frame = frame.f_back
    return False


def is_called_by(function: str) -> bool:
    """Whether a function of that name is running, with none of the user's code inside it."""
    users = find_frame()
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and frame is not users and frame.f_code.co_name != function:
        frame = frame.f_back
    return frame is not None and frame is not users


def is_users(source: str) -> bool:
    return bool(source) and "/" not in source
