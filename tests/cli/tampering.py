"""Changes what system calls do for one process, by strace."""

import os
import shutil

import pytest

NO_LOCKS = ["flock:error=ENOLCK", "fcntl:error=ENOLCK"]
ON_FUSE = ["statfs:poke_exit=@arg2=46557365"]  # its magic number
NO_WAITING = ["clock_nanosleep:retval=0"]


def strace(log, *calls):
    """The start of a command line. A call is a name, to which strace's ':error=EIO:when=3' and the like may be added.

    The command keeps the process, so it gets the signals.
    """
    if not shutil.which("strace"):
        pytest.skip("strace is not installed")
    names = ",".join("?" + call.split(":")[0] for call in calls)  # Arm lacks some
    injections = [f"--inject=?{call}" for call in calls if ":" in call]
    no_leak_check = f"ASAN_OPTIONS={os.environ.get('ASAN_OPTIONS', '')}:detect_leaks=0"  # it cannot run under a tracer
    return ["strace", "-D", "--quiet=path-resolution", "-E", no_leak_check, "-o", log, f"--trace={names}", *injections]
