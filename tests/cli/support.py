"""Runs the command as a user would. SAMEBITS names another build of it."""

import gzip
import json
import os
import re
import sqlite3
import struct
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[2]
SAMEBITS = os.environ.get("SAMEBITS", str(ROOT / "build/samebits"))
SMALL = ROOT / "fixtures/small.yaml"
DEEP = ROOT / "fixtures/deep.yaml"


def samebits(*arguments, status=0, env=None, timeout=600):
    command, environment = [SAMEBITS, *map(str, arguments)], {**os.environ, **(env or {})}
    done = subprocess.run(command, capture_output=True, text=True, timeout=timeout, env=environment)
    assert done.returncode == status, done.stdout + done.stderr
    return done


def refusal(*arguments):
    """The one line with which the command refuses."""
    done = samebits(*arguments, status=2)
    assert done.stdout == ""
    (line,) = done.stderr.splitlines()
    assert line.startswith("samebits: ")
    return line


def python(script, *words):
    """A command that plays a recorded training."""
    setup = f"import os, sys, time; sys.path.append({str(Path(__file__).parent)!r}); from fake_recorder import *\n"
    return ["--", sys.executable, "-c", setup + script, *map(str, words)]


def as_flags(changes):
    """KEY=VALUE is an override; anything else is flags."""
    return [word for change in changes for word in (change.split() if change[0] == "-" else ["--set", change])]


def train(path, *changes, config=SMALL, **how):
    return samebits("train", config, "-o", path, *as_flags(changes), **how)


def least_memory(path, *changes, **how):
    """The size that a refusal names, as --memory-limit takes it."""
    line = train(path, *changes, "--memory-limit 1", status=2, **how).stderr
    return re.search(r"the run needs ([\d.]+ \w+):", line)[1].replace(" ", "")


def show(path):
    return json.loads(samebits("show", path, "--json").stdout)


def diff(expected, *arguments):
    """The verdict on a.db and b.db, whose text, JSON and exit status must agree."""
    status = ["identical", "diverged", "incomplete"].index(expected)
    assert samebits("diff", "a.db", "b.db", *arguments, status=status).stdout.startswith(expected.upper())
    verdict = json.loads(samebits("diff", "a.db", "b.db", "--json", *arguments, status=status).stdout)
    assert verdict["verdict"] == expected
    assert bool(verdict["findings"]) == (expected == "diverged")
    return verdict


def contents():
    """Of the working folder, to show that nothing in it has changed."""
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


def query(path, sql, *values):
    with closing(sqlite3.connect(path)) as database, database:
        return database.execute(sql, values).fetchall()


def read_safetensors(path):
    content = Path(path).read_bytes()
    (length,) = struct.unpack_from("<Q", content)
    header, body = json.loads(content[8 : 8 + length]), content[8 + length :]
    del header["__metadata__"]
    assert length % 8 == 0
    assert max(entry["data_offsets"][1] for entry in header.values()) == len(body)
    dtypes = {"F32": "<f4", "I32": "<i4", "F64": "<f8"}
    return {
        name: np.frombuffer(body[slice(*entry["data_offsets"])], dtypes[entry["dtype"]]).reshape(entry["shape"]).copy()
        for name, entry in header.items()
    }


def idx_bytes(array):
    return struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape) + array.astype(np.uint8).tobytes()


def random_dataset():
    generator = np.random.RandomState(1)
    return {
        "train-images-idx3-ubyte": generator.randint(256, size=(100, 12, 12)),
        "train-labels-idx1-ubyte": generator.randint(10, size=100),
        "t10k-images-idx3-ubyte": generator.randint(256, size=(30, 12, 12)),
        "t10k-labels-idx1-ubyte": generator.randint(10, size=30),
    }


def write_idx(folder, arrays, zipped=False):
    """Returns the override that trains on them."""
    Path(folder).mkdir()
    for name, array in arrays.items():
        content = idx_bytes(array)
        Path(folder, name + ".gz" * zipped).write_bytes(gzip.compress(content) if zipped else content)
    return f"data={{format: idx, path: '{folder}'}}"
