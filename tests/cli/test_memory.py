"""--memory-limit. tests/c/test_memory.c has random graphs and small devices."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from support import DEEP, SAMEBITS, SMALL, as_flags, diff, least_memory, query, refusal, samebits, show, train

UNITS = {"kB": 1e3, "MB": 1e6}


def need_of(done):
    number, unit = re.search(r"memory: ([\d.]+) (\w+) \(state", done.stderr).groups()
    return round(float(number) * UNITS[unit])


def expect_the_same_records():
    assert diff("identical")["notes"] == []
    assert show("a.db")["run_digest"] == show("b.db")["run_digest"]
    for table in ("step_records", "traces", "tensors", "kernels", "metrics"):
        rows = query("a.db", f"SELECT * FROM {table}")
        assert rows
        assert rows == query("b.db", f"SELECT * FROM {table}")


def test_half_the_memory_leaves_four_shards_record_dumps_and_weights_as_they_are():
    changes = ["--threads 1", "--detail ops", "--dump 1:batch_norm2", "--dump 2:dropout1", "--dump 2:conv1"]
    free = train("a.db", *changes, config=DEEP)
    assert "nothing is recomputed" in free.stderr
    half = need_of(free) // 2
    limited = train("b.db", *changes, f"--memory-limit {half}", config=DEEP)
    assert "would exceed the limit" in limited.stderr
    assert 0.8 * half < need_of(limited) <= 1.01 * half
    expect_the_same_records()
    saved = sorted(Path().glob("a.*safetensors"))
    assert len(saved) == 3 * 2 * 4 + 1
    assert all(path.read_bytes() == Path("b" + path.name[1:]).read_bytes() for path in saved)


@pytest.mark.parametrize("mode", ["exact", "vendor"])
def test_a_limit_that_is_too_low_touches_no_file_and_names_one_that_works(mode):
    changes = [f"--mode {mode}", "--threads 2"]
    train("a.db", *changes, config=DEEP)
    before = {path: path.read_bytes() for path in Path().iterdir() if path.is_file()}
    line = refusal("train", DEEP, "-o", "a.db", "--force", *as_flags(changes), "--memory-limit", "500k")
    assert "--memory-limit is 500 kB" in line
    assert "Raise the limit" in line
    least = least_memory("b.db", *changes, config=DEEP)
    assert {path: path.read_bytes() for path in Path().iterdir() if path.is_file()} == before
    train("b.db", *changes, f"--memory-limit {least}", config=DEEP)
    expect_the_same_records()
    assert "conv2" in samebits("replay", "b.db", "--step", 1, "--op", "conv2").stdout


@pytest.mark.parametrize(
    ("change", "remedy"),
    [
        ("data.size=64", "More train.shards"),
        ("model.layers=[flatten, {linear: 4000}, {linear: 10}]", "a smaller model"),
        ("data.size=8", "Fewer --threads"),
    ],
)
def test_the_remedy_goes_by_what_takes_the_memory(change, remedy):
    assert remedy in refusal("train", SMALL, "--set", change, "--threads", 2, "--memory-limit", 1)


def test_a_size_that_is_none_is_refused():
    assert "a size such as 500M" in refusal("train", SMALL, "--memory-limit", "half")


def test_the_first_nan_is_blamed_on_the_same_op_under_a_limit():
    changes = ["train.optimizer.lr=1e30", "--detail steps"]
    free = train("a.db", *changes, config=DEEP, status=2).stderr.splitlines()[-1]
    assert "The first op to make a NaN" in free
    least = least_memory("b.db", *changes, config=DEEP)
    assert train("b.db", *changes, f"--memory-limit {least}", config=DEEP, status=2).stderr.splitlines()[-1] == free


@pytest.mark.slow  # and a sanitizer's own memory would count
def test_resident_memory_falls_by_what_the_limit_saves():
    def peak(*changes):
        flags = as_flags(["--steps 1", "--threads 1", "--force", "data.size=64", "train.shards=1", *changes])
        # A child's peak begins at its parent's size, so a small Python stands between this one and the command.
        probe = "import os, sys; print(os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)[2].ru_maxrss)"
        said = subprocess.check_output([sys.executable, "-c", probe, SAMEBITS, "train", DEEP, "-o", "a.db", *flags])
        assert b"run digest" in said
        return int(said.split()[-1]) * 1024

    assert peak() - peak("--memory-limit 50M") > 50e6  # of the 110 MB that it would take
