"""Finds and loads libsamebits.so. python/native/library.h documents its entry points."""

from __future__ import annotations

import ctypes
import functools
import os
from ctypes import c_char_p, c_double, c_int, c_int64, c_uint64, c_void_p
from pathlib import Path
from typing import Any

LIBRARY_NAME = "libsamebits.so"
FINGERPRINT_BYTES = 88


class Fingerprint(ctypes.Structure):
    _fields_ = (("words", c_uint64 * (FINGERPRINT_BYTES // 8)),)


# The result, then the arguments.
_SIGNATURES: dict[str, tuple[Any, ...]] = {
    "error": (c_char_p,),
    "keep_at": (c_int, c_char_p, c_int64, c_int64),
    "take": (Fingerprint, c_char_p, c_void_p, c_int),
    "rows": (None, c_char_p, c_void_p, c_void_p),
    "hash_bytes": (c_uint64, c_char_p, c_int64),
    "hash_pieces": (None, c_char_p, c_int64, c_int64, c_void_p),
    "hash_append": (c_uint64, c_uint64, c_uint64),
    "borrow_threads": (c_int, c_char_p, c_int),
    "primitive": (c_int, c_char_p),
    "formula": (c_int, c_char_p),
    "open_cpu": (c_int, c_int, c_int, c_void_p),
    "check_kernels": (c_int, c_void_p),
    "close": (None, c_void_p),
    "launch": (c_int64, c_void_p, c_char_p, c_void_p, c_int64, c_void_p),
    "exp": (c_double, c_double),
    "log": (c_double, c_double),
    "cos_pi": (c_double, c_double),
    "power": (c_double, c_double, c_int64),
    "open_gpu": (c_int, c_char_p, c_int, c_void_p),
    "open_queue": (c_int, c_void_p, c_void_p, c_void_p),
    "queue_take": (c_int, c_void_p, c_char_p, c_void_p, c_int, c_void_p),
    "queue_rows": (c_int, c_void_p, c_char_p, c_void_p, c_void_p),
    "settle": (c_int, c_void_p),
    "start_watching": (c_int, c_char_p),
    "stop_watching": (c_void_p,),
    "free": (None, c_void_p),
}


def home() -> Path:
    """The folder that holds the library, the command and its modules."""
    package = Path(__file__).resolve().parent
    folders = [package / "bin", package.parent.parent / "build"]
    if named := os.environ.get("SAMEBITS_HOME"):
        folders.insert(0, Path(named).absolute())
    for folder in folders:
        if (folder / LIBRARY_NAME).is_file():
            return folder
    raise FileNotFoundError(
        f"{LIBRARY_NAME} is in none of {', '.join(map(str, folders))}; "
        "run scripts/build, or set SAMEBITS_HOME to the folder that has it"
    )


@functools.cache
def library() -> ctypes.CDLL:
    loaded = ctypes.CDLL(str(home() / LIBRARY_NAME))
    for name, (result, *arguments) in _SIGNATURES.items():
        function = getattr(loaded, f"sb_library_{name}")
        function.restype, function.argtypes = result, arguments
    return loaded


def last_error() -> str:
    """The text of this thread's last failure in the library."""
    return str(library().sb_library_error().decode(errors="replace"))


def pinned(buffer: bytearray) -> ctypes.Array[ctypes.c_char]:
    """The buffer, for C to write in. While this lives, the buffer does too, and cannot change its length."""
    return (ctypes.c_char * len(buffer)).from_buffer(buffer)


def keep_at(detail: str, step: int, tensors_per_step: int) -> int:
    """What `--detail` keeps of a step: 0 for its row alone, 1 for its ops' hashes, 2 for their sketches too."""
    keep: int = library().sb_library_keep_at(os.fsencode(detail), step, tensors_per_step)
    if keep < 0:
        raise ValueError(last_error())
    return keep


def hash_bytes(data: bytes) -> int:
    """A hash of 64 bits."""
    data = bytes(data)
    return int(library().sb_library_hash_bytes(data, len(data)))


def hash_pieces(data: bytes, count: int) -> list[int]:
    """`hash_bytes` of each of so many equal pieces."""
    hashes = (c_uint64 * count)()
    library().sb_library_hash_pieces(data, len(data) // count, count, hashes)
    return hashes[:]
