"""What a run leaves behind, and what becomes of it after a kill or damage."""

import hashlib
import os
import pty
import re
import shutil
import signal
import struct
import subprocess
import time
from pathlib import Path

import pytest
from checksum import MASK, append, mix
from support import (
    SAMEBITS,
    SMALL,
    diff,
    query,
    random_dataset,
    read_safetensors,
    refusal,
    samebits,
    show,
    train,
    write_idx,
)


def test_show_gives_the_digest_steps_metrics_and_every_default():
    printed = train("a.db").stdout
    run = show("a.db")
    assert run["run_digest"] in printed
    assert run["run_digest"] in samebits("show", "a.db").stdout
    assert (run["steps"], run["status"]) == (12, "complete")
    assert (
        run["metrics"]["accuracy"]
        == query("a.db", "SELECT value FROM metrics WHERE name = 'accuracy' AND step = 11")[0][0]
    )
    assert run["config"]["model.layers.3.max_pool.stride"] == "2"
    assert run["config"]["model.layers.1.batch_norm.eps"] == "1e-05"
    assert {"conv1.weight", "dropout1", "data/shuffle", "data/flip"} <= run["seeds"].keys()
    assert {"cpu", "isa", "os", "compiler", "compiler.flags", "library.sqlite"} <= run["environment"].keys()
    assert sorted(os.listdir()) == ["a.checkpoints", "a.db", "a.safetensors"]


def test_recording_changes_no_bit():
    train("a.db", "--detail ops", "--dump 3:conv2")
    assert show("a.db")["run_digest"] in train("b.db", "--no-record").stdout
    assert Path("a.safetensors").read_bytes() == Path("b.safetensors").read_bytes()
    assert not Path("b.db").exists()


def test_the_weights_have_pytorchs_names_and_shapes_and_the_recorded_digest():
    train("a.db")
    weights = read_safetensors("a.safetensors")
    assert weights["conv2.weight"].shape == (64, 9, 3, 3)
    assert weights["linear1.weight"].shape == (10, 576)
    assert weights["batch_norm1.running_var"].shape == (9,)
    assert hashlib.sha256(b"".join(x.tobytes() for x in weights.values())).hexdigest() == show("a.db")["weights_sha256"]


def test_the_sqlite_shell_reads_every_table():
    if not shutil.which("sqlite3"):
        pytest.skip("sqlite3 is not installed")
    train("a.db", "train.shards=2")
    for table in ("config", "seeds", "environment", "data", "kernels", "steps", "metrics", "tensors"):
        assert subprocess.check_output(["sqlite3", "a.db", f"SELECT 1 FROM (SELECT * FROM {table}) LIMIT 1"]) == b"1\n"
    rows = query("a.db", "SELECT shard, shape, arguments FROM tensors WHERE step = 6 AND name = 'dropout1'")
    assert rows == [(0, "float32[2,576]", "p=0.25"), (1, "float32[2,576]", "p=0.25")]
    assert set(
        query("a.db", "SELECT phase, place FROM tensors WHERE phase IN ('forward', 'backward', 'optimizer')")
    ) <= set(query("a.db", "SELECT phase, place FROM kernels"))


def documented_hash(array):
    """docs/run-file.md, written out again."""
    words = array.ravel().view("<u4").tolist()
    words += [0] * (-len(words) % 16)
    total = 0
    for row in range(0, len(words), 1024):
        sums = []
        for shift in (0, 32):
            keyed = [word + (append(1, i) >> shift) & 2**32 - 1 for i, word in enumerate(words[row : row + 1024])]
            sums.append(sum(x * y for x, y in zip(keyed[::2], keyed[1::2])) & MASK)
        total += mix(mix(sums[0] + append(3, row // 1024) & MASK) ^ sums[1])
    result = append(0, array.dtype.kind == "i")
    for size in array.shape:
        result = append(result, size)
    return f"{append(result, total & MASK):016x}"


def test_hashes_and_the_chain_are_what_the_manual_says():
    train("a.db", "--dump 6:max_pool1")
    for name, array in read_safetensors("a.step6.max_pool1.forward.safetensors").items():
        assert query("a.db", "SELECT hash FROM tensors WHERE step = 6 AND name = ?", name) == [
            (documented_hash(array),)
        ]
    chain = bytes(32)
    for step, inputs, loss, weights, buffers in query("a.db", "SELECT step, inputs, loss, weights, buffers FROM steps"):
        link = struct.pack("<QQdQQ", step, int(inputs, 16), loss, int(weights, 16), int(buffers, 16))
        chain = hashlib.sha256(chain + link).digest()
    assert chain.hex() == show("a.db")["run_digest"]


def test_a_thousand_steps_at_the_least_detail_are_small_enough_for_git():
    train(
        "a.db",
        "train.steps=1000",
        "train.batch_size=2",
        "train.optimizer.lr=0.001",
        "train.eval_every=0",
        "--detail steps",
    )
    assert Path("a.db").stat().st_size < 200_000


def test_the_file_holds_no_user_name_and_no_stray_variable(tmp_path):
    home = tmp_path / "ada-lovelace"
    home.mkdir()
    train("a.db", write_idx(home / "data", random_dataset()), env={"HOME": str(home), "API_TOKEN": "hunter2"})
    assert show("a.db")["config"]["data.path"] == "~/data"
    assert not re.search(b"lovelace|hunter2", Path("a.db").read_bytes())


def test_nothing_is_overwritten_without_force():
    train("a.db")
    first = Path("a.db").read_bytes(), Path("a.safetensors").read_bytes()
    assert "--force" in refusal("train", SMALL, "-o", "a.db")
    refusal("train", SMALL, "-o", "a.db", "--force", "--set", "model.layers.9.linear=3")
    Path("a.db").rename("kept.db")
    assert "a.2.safetensors" in train("a.db", "seed=1").stdout
    assert (Path("kept.db").read_bytes(), Path("a.safetensors").read_bytes()) == first
    train("a.db", "--force")
    assert show("a.db")["run_digest"] == show("kept.db")["run_digest"]


def test_force_spares_the_config_and_leaves_no_weights_beside_the_wrong_run():
    shutil.copy(SMALL, "c.yaml")
    assert "is the config" in refusal("train", "c.yaml", "-o", "./c.yaml", "--force")
    train("a.db")
    assert "a.2.safetensors" in train("a.db", "--force", "--no-record", "seed=9").stdout
    train("a.db", "--force", "train.optimizer.lr=1e30", status=2)
    assert not Path("a.safetensors").exists()


@pytest.mark.parametrize("detail", ["auto", "steps"])
def test_a_non_finite_loss_names_the_first_op(detail):
    done = train("a.db", "train.optimizer.lr=1e30", f"--detail {detail}", status=2)
    first = r"step 1: the loss is not finite. The first op to make a NaN or Inf was conv2 \(conv, forward\)"
    assert re.search(first, done.stderr)
    run = show("a.db")
    assert (run["status"], run["steps"], run["metrics"]["loss"]) == ("failed", 2, None)
    assert re.search(first, run["failure"])
    assert not Path("a.safetensors").exists()


@pytest.fixture
def endless():
    """A run into a.db that has committed some steps."""
    flags = ["--set", "train.steps=1e9", "--set", "train.eval_every=0", "--threads", "1"]
    with subprocess.Popen(
        [SAMEBITS, "train", SMALL, "-o", "a.db", *flags], stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            process.stderr.readline()
            while show("a.db")["steps"] == 0:
                assert process.poll() is None
                time.sleep(0.1)
            yield process
        finally:
            process.kill()


def test_a_killed_run_is_read_to_its_last_commit_and_never_passes(endless):
    endless.kill()
    endless.wait()
    run = show("a.db")
    assert run["status"] == "unfinished"
    train("b.db", f"train.steps={run['steps']}", "train.eval_every=0")
    assert show("b.db")["run_digest"] == run["run_digest"]
    assert diff("incomplete")["steps_compared"] == run["steps"]
    diff("identical", "--steps", f"0:{run['steps']}")
    shutil.copy("a.db", "b.db")
    diff("incomplete")
    train("a.db", "--force")
    assert show("a.db")["steps"] == 12


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_the_run_in_good_order(endless, number):
    assert "another run is writing" in refusal("train", SMALL, "-o", "a.db", "--force")
    endless.send_signal(number)
    assert endless.wait() == 2
    assert show("a.db")["status"] == "interrupted"
    assert sorted(os.listdir()) == ["a.checkpoints", "a.db", "a.safetensors"]


def test_progress_is_a_bar_on_a_terminal_and_plain_lines_elsewhere():
    last = r"12/12 steps  loss [\d.]+  [\d.]+ steps/s  0:00 left  data wait \d+%"
    plain = train("a.db").stderr
    assert re.search(f"^{last}$", plain, re.MULTILINE)
    assert "after 6 steps: test accuracy" in plain
    assert "\x1b" not in plain

    ours, theirs = pty.openpty()
    subprocess.run(
        [SAMEBITS, "train", SMALL], stderr=theirs, stdout=subprocess.DEVNULL, env={"TERM": "xterm"}, check=True
    )
    os.write(theirs, b"end")
    drawn = b""
    while not drawn.endswith(b"end"):
        drawn += os.read(ours, 4096)
    os.close(ours)
    os.close(theirs)
    assert re.search(rf"\r\[=+\] {last}", drawn.decode())
