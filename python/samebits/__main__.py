"""`samebits` and `python -m samebits`: this process becomes the command in bin/, and leaves no trace of Python."""

import os
import signal
import sys
from pathlib import Path
from typing import NoReturn

COMMAND = Path(__file__).resolve().parent / "bin" / "samebits"


def undo_locale_coercion() -> None:
    """In the C locale Python sets LC_CTYPE, which a recorded program would inherit. The kernel keeps the original."""
    try:
        entries = Path("/proc/self/environ").read_bytes().split(b"\0")
    except OSError:
        return
    os.environ.pop("LC_CTYPE", None)
    for name, _, value in (entry.partition(b"=") for entry in entries):
        if name == b"LC_CTYPE":
            os.environb[name] = value


def main() -> NoReturn:
    undo_locale_coercion()
    # Python ignores these two, and an ignored signal stays ignored across exec.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execv(COMMAND, [str(COMMAND), *sys.argv[1:]])
    except OSError as error:
        advice = "Install the package with pip; in a checkout, the command is build/samebits."
        print(f"samebits: cannot run {COMMAND}: {error.strerror}. {advice}", file=sys.stderr)
        sys.exit(2)


if __name__ == "__main__":
    main()
