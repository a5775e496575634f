"""Colour, and where there must be none."""

import contextlib
import fcntl
import os
import pty
import struct
import subprocess
import termios
from pathlib import Path
from string import ascii_uppercase

import pytest
from support import SAMEBITS, SMALL, samebits, train


def on_terminal(*words, stream="stdout", columns=80, **variables):
    """What a terminal gets of that stream."""
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))
    streams = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, stream: theirs}
    environment = {**os.environ, "NO_COLOR": "", "TERM": "xterm", **variables}
    with subprocess.Popen([SAMEBITS, *words], env=environment, **streams):
        os.close(theirs)
        shown = b""
        with contextlib.suppress(OSError):  # which is how a terminal ends
            while more := os.read(ours, 4096):
                shown += more
    os.close(ours)
    return shown.decode().replace("\r\n", "\n")


@pytest.mark.parametrize(
    ("change", "status", "coloured"),
    [
        ("--threads 1", 0, "\x1b[1;32mIDENTICAL\x1b[0m"),
        ("seed=6", 1, "\x1b[1;31mDIVERGED\x1b[0m"),
        ("--steps 2", 2, "\x1b[1;33mINCOMPLETE\x1b[0m"),
    ],
    ids=["identical", "diverged", "incomplete"],
)
def test_only_a_terminal_gets_the_verdict_in_colour(change, status, coloured):
    train("a.db")
    train("b.db", change)
    diff = ["diff", "a.db", "b.db"]
    plain = samebits(*diff, status=status, env={"TERM": "xterm", "NO_COLOR": ""}).stdout
    assert "\x1b" not in plain
    assert on_terminal(*diff, "--junit", "a.xml", "--html", "a.html") == coloured + plain.lstrip(ascii_uppercase)
    assert "\x1b" not in Path("a.xml").read_text() + Path("a.html").read_text()
    assert on_terminal(*diff, NO_COLOR="1") == on_terminal(*diff, TERM="dumb") == plain
    assert on_terminal(*diff, "--json") == samebits(*diff, "--json", status=status).stdout


@pytest.mark.parametrize("columns", [30, 80, 200])
def test_the_bar_needs_no_escape_sequence_and_leaves_nothing_behind(columns):
    shown = on_terminal("train", SMALL, stream="stderr", columns=columns)
    assert "\x1b" not in shown
    screen = []
    for line in shown.split("\n"):
        *drawings, last = line.split("\r")
        assert all(len(drawing) < columns for drawing in drawings)
        row = ""
        for drawing in [*drawings, last]:
            row = drawing + row[len(drawing) :]
        screen.append(row.rstrip())
    assert "12/12 steps" in shown
    assert screen == [line for line in train("b.db").stderr.split("\n") if "/12 steps" not in line]
