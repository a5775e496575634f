"""Reads a run file, and runs scripts under the command, for the tests of the recorder itself."""

import json
import os
import sqlite3
import subprocess
import sys
import textwrap
from contextlib import closing

import pytest
from harness import ENVIRONMENT, SAMEBITS, TIMEOUT, samebits

LONG = bool(os.environ.get("SAMEBITS_LONG_TESTS"))
long = pytest.mark.skipif(not LONG, reason="set SAMEBITS_LONG_TESTS=1, as scripts/check-pytorch does")


class RunFile:
    def __init__(self, path):
        self.path = path
        shown = samebits("show", path, "--json")
        assert shown.returncode == 0, shown.stderr
        self.shown = json.loads(shown.stdout)
        self.status, self.steps, self.digest = (self.shown[key] for key in ("status", "steps", "run_digest"))
        self.remarks = "\n".join(row[0] for row in self.query("SELECT * FROM remarks"))

    def query(self, sql):
        with closing(sqlite3.connect(self.path)) as database:
            return database.execute(sql).fetchall()

    def check_complete(self, steps=None):
        assert self.status == "complete", self.shown
        assert "the recorder" not in self.remarks
        assert steps is None or self.steps == steps
        return self


def write_script(folder, text, name="train.py"):
    (folder / name).write_text("import os, sys, torch\nfrom prelude import *\n" + textwrap.dedent(text))
    return [sys.executable, name]


def start(folder, command, *flags, env=(), **how):
    """Under `record`, which writes run.db, unless the flags are None."""
    recorder = [] if flags == (None,) else [SAMEBITS, "record", "--force", *flags, "--"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([*recorder, *command], cwd=folder, env={**ENVIRONMENT, **dict(env)}, **pipes, **how)


def finish(process, status=0):
    output, errors = process.communicate(timeout=TIMEOUT)
    assert process.returncode == status, errors
    return output, errors


def record(folder, command, *flags, status=0, **how):
    """Gives the file and the command's stdout."""
    output, _ = finish(start(folder, command, *flags, **how), status)
    return RunFile(folder / "run.db"), output
