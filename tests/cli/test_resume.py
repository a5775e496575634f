"""Checkpoints and --resume: however a run is cut off, it ends as one that was not."""

import fcntl
import hashlib
import json
import os
import random
import resource
import shutil
import signal
import sqlite3
import subprocess
import time
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import numpy as np
import pytest
from checksum import edit
from launcher import MPIRUN, SETTINGS, has_mpi
from support import (
    SAMEBITS,
    SMALL,
    as_flags,
    contents,
    diff,
    python,
    query,
    random_dataset,
    read_safetensors,
    refusal,
    samebits,
    show,
    train,
    write_idx,
)

EVERY_4 = ["train.checkpoint_every=4", "train.keep_checkpoints=9"]
# With every kind of state: running statistics, two moments, a schedule, random draws, and best weights.
STATEFUL = [
    "model.layers.4.conv.channels=8",
    "train.shards=4",
    "train.steps=1e6",
    "train.optimizer={type: adamw, lr: 0.01}",
    "train.schedule={type: cosine, warmup: 20}",
    "train.eval_every=7",
    "train.checkpoint_every=3",
    "data.validation=0.2",
    "train.early_stopping={every: 5, patience: 1e5}",
]
# Each is the words before the command, and its flags.
PLACEMENTS = [
    ([], ["--threads 1"]),
    ([], ["--threads 2", "data.workers=0"]),
    ([], ["--threads 3", "data.workers=3"]),
    ([], ["--threads 1", "--isa scalar"]),
]
# A killed launcher cannot remove its own files, so they go in the test's folder.
LITTER = ["OMPI_MCA_orte_tmpdir_base=litter", "OMPI_MCA_btl_vader_backing_directory=litter"]
LAUNCHER = ["env", *LITTER, *(f"{name}={value}" for name, value in SETTINGS.items()), *MPIRUN]
PLACEMENTS += [([*LAUNCHER, "-n", ranks], ["--threads 1"]) for ranks in "234" if has_mpi]


def checkpoints(stem="a"):
    return {int(path.name.split("-")[0]): path for path in Path(f"{stem}.checkpoints").glob("*-*.safetensors")}


def resume(*changes, **how):
    return train("a.db", "--resume", *changes, **how)


def refused(*changes):
    before = contents()
    line = refusal("train", SMALL, "-o", "a.db", "--resume", *as_flags(changes))
    assert contents() == before
    return line


def as_if_killed(after):
    """Leaves a.db with all its steps and no end, and its checkpoints up to that many steps."""
    edit("a.db", "DELETE FROM run WHERE key IN ('weights_sha256', 'ended', 'run_digest', 'steps')")
    edit("a.db", "UPDATE run SET value = 'unfinished' WHERE key = 'status'")
    edit("a.db", "UPDATE stretches SET status = 'unfinished', ended = ''")
    for steps, path in checkpoints().items():
        if steps > after:
            path.unlink()


def stretches():
    return [(each["first_step"], each["steps"], each["status"]) for each in show("a.db")["stretches"]]


def expect_the_same_run():
    """a.db has all that b.db has, once, and no more."""
    assert diff("identical")["notes"] == []
    for rows in ("* FROM steps", "* FROM metrics", "step, stage, shard, start, hashes, sketches FROM traces"):
        assert query("a.db", f"SELECT {rows}") == query("b.db", f"SELECT {rows}")
    assert Path("a.safetensors").read_bytes() == Path("b.safetensors").read_bytes()
    assert sorted(path.name for path in Path().glob("a.*")) == ["a.checkpoints", "a.db", "a.safetensors"]


def kill_job(process):
    """The launcher gives each rank a process group of its own, but they stay in its POSIX session."""
    os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    for pid in [int(name) for name in os.listdir("/proc") if name.isdigit()]:
        with suppress(ProcessLookupError):
            if os.getsid(pid) == process.pid:
                os.kill(pid, signal.SIGKILL)
    with suppress(FileNotFoundError), open("a.db") as run:
        fcntl.flock(run, fcntl.LOCK_SH)  # which waits until rank 0 is gone


@contextmanager
def running(*changes, launcher=()):
    """Ends by killing all of the job."""
    words = [*launcher, SAMEBITS, "train", SMALL, "-o", "a.db", "--resume", *as_flags(changes)]
    with subprocess.Popen(
        words,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL),  # the tests may run under nohup
    ) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                kill_job(process)
            process.said = process.stderr.read()  # which ends when the last of the job is gone


def wait_for_a_step(process):
    said = ""
    while "steps  loss" not in said and (line := process.stderr.readline()):
        said += line
    return said


def steps_on_record():
    done = subprocess.run([SAMEBITS, "show", "a.db", "--json"], capture_output=True, text=True)
    assert done.returncode == 0 or not checkpoints(), done.stderr
    return json.loads(done.stdout)["steps"] if done.returncode == 0 else 0


def test_fifty_kills_at_random_moments_change_no_bit():
    seed = random.randrange(2**32)
    print("the moments were drawn with seed", seed)
    dice = random.Random(seed)
    kills, steps, start_ups, placement = 0, 0, {}, None
    Path("litter").mkdir()
    while kills < 50:
        placement = dice.choice([each for each in PLACEMENTS if each != placement])
        # Some die while they start, some while they end, and most in between.
        when = "start" if kills < 3 else dice.choice(["start", "end", "middle", "middle", "middle"])
        stop = [f"--steps {steps + 2}"] if when == "end" else []
        started, said = time.monotonic(), ""
        with running(*STATEFUL, *placement[1], *stop, launcher=placement[0]) as process:
            if when != "start":
                said = wait_for_a_step(process)
                start_ups[bool(placement[0])] = time.monotonic() - started
            start_up = start_ups.get(bool(placement[0]), 0.02)
            time.sleep(dice.uniform(0, {"start": start_up, "middle": 0.05, "end": 0.02}[when]))
        assert process.returncode in (0, -signal.SIGKILL), said + process.said
        assert "warning" not in said + process.said
        kills += process.returncode != 0
        steps = steps_on_record()
        assert max(checkpoints(), default=0) <= steps

    resume(*STATEFUL, f"--steps {steps + 10}")
    train("b.db", *STATEFUL, f"--steps {steps + 10}", "train.checkpoint_every=0")
    expect_the_same_run()
    assert query("a.db", "SELECT step FROM steps") == [(step,) for step in range(steps + 10)]
    assert show("a.db")["run_digest"] == show("b.db")["run_digest"]
    assert len({each["environment"]["threads"] for each in show("a.db")["stretches"]}) > 1
    assert any("ranks" in each["environment"] for each in show("a.db")["stretches"]) == has_mpi
    assert len(os.listdir("a.checkpoints")) == 2


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_leaves_a_checkpoint_of_the_last_step(number):
    endless = [*STATEFUL, "train.checkpoint_every=0"]
    with running(*endless) as process:
        wait_for_a_step(process)
        second_job = ["train", SMALL, "-o", "a.db", "--resume", *as_flags(endless)]
        assert "another run is writing" in refusal(*second_job)
        assert "another run is writing" in refusal(*second_job, "--memory-limit", "1K")  # as on a GPU that is taken
        process.send_signal(number)
        assert process.wait() == 2
    assert "--resume goes on" in process.said
    steps = show("a.db")["steps"]
    assert list(checkpoints()) == [steps]
    assert "taken again" not in resume(*endless, f"--steps {steps + 3}").stderr
    assert stretches() == [(0, steps, "interrupted"), (steps, 3, "complete")]
    train("b.db", *endless, f"--steps {steps + 3}")
    expect_the_same_run()


@pytest.mark.parametrize(("pause", "status"), [(0.02, 2), (1, -signal.SIGTERM)])
def test_a_second_signal_kills_unless_it_comes_with_the_first(pause, status):
    with running("train.steps=1e6") as process:
        wait_for_a_step(process)
        with closing(sqlite3.connect("a.db")) as reader:  # for which the last checkpoint waits
            reader.executescript("BEGIN; SELECT * FROM run")
            process.terminate()
            time.sleep(pause)
            process.terminate()
        assert process.wait() == status
    assert show("a.db")["status"] == ("interrupted" if status == 2 else "unfinished")


def test_a_signal_while_the_data_loads_leaves_the_old_run_alone():
    train("a.db")
    before = contents()
    with subprocess.Popen([SAMEBITS, "train", SMALL, "-o", "a.db", "--force", "--set", "data.samples=2e6"]) as process:
        time.sleep(0.15)
        process.terminate()
    assert process.returncode == -signal.SIGTERM
    assert contents() == before


def test_a_run_outlives_the_reader_of_its_progress():
    reading, writing = os.pipe()
    os.close(reading)
    subprocess.run([SAMEBITS, "train", SMALL, "-o", "a.db"], stdout=subprocess.DEVNULL, stderr=writing, check=True)
    os.close(writing)
    assert list(checkpoints()) == [12]


def test_a_checkpoint_holds_the_weights_by_their_names_and_is_sealed():
    train("a.db")
    state, weights = read_safetensors(checkpoints()[12]), read_safetensors("a.safetensors")
    trained = [name for name in weights if "running" not in name]
    assert set(state) == {*weights, *(f"optimizer/{name}.momentum" for name in trained)}
    assert all(np.array_equal(state[name], weights[name]) for name in weights)
    assert all(state[f"optimizer/{name}.momentum"].shape == weights[name].shape for name in trained)
    content = checkpoints()[12].read_bytes()
    metadata = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])["__metadata__"]
    assert (metadata["steps"], metadata["run_digest"]) == ("12", show("a.db")["run_digest"])
    assert hashlib.sha256(content.replace(metadata["sha256"].encode(), b"0" * 64)).hexdigest() == metadata["sha256"]


def test_a_run_goes_on_in_another_folder_and_show_lists_its_stretches():
    assert "resum" not in train("x.db", "--resume", "--steps 5", "--threads 1").stderr
    Path("there").mkdir()
    for name in ("db", "checkpoints", "safetensors"):
        shutil.move(f"x.{name}", f"there/a.{name}")
    os.chdir("there")
    assert "resuming a.db from its checkpoint after 5 steps\n" in resume("--threads 3").stderr
    train("b.db", "--threads 1")
    expect_the_same_run()
    assert stretches() == [(0, 5, "complete"), (5, 7, "complete")]
    assert [each["environment"]["threads"] for each in show("a.db")["stretches"]] == ["1", "3"]
    text = " ".join(samebits("show", "a.db").stdout.split())
    assert (
        text.index("steps 0 to 4") < text.index(" 1 thread;") < text.index("steps 5 to 11") < text.index("3 threads;")
    )
    threads = {"key": "threads", "a": "1, then 3 from step 5", "b": "1", "section": "environment"}
    assert threads in diff("identical")["differences"]
    samebits("check", "a.db")


def test_a_run_file_that_was_moved_without_its_checkpoints_keeps_its_steps():
    train("x.db", "--steps 5")
    Path("x.db").rename("a.db")
    assert "Move their folder to a.checkpoints, or make an empty one" in refused()
    Path("a.checkpoints").mkdir()
    assert "5 steps on record are taken again" in resume().stderr

    Path("a.db").unlink()
    shutil.rmtree("a.checkpoints")
    train("a.db", "train.optimizer.lr=1e30", status=2)  # which ends before its first
    assert "starts from step 0" in resume("train.optimizer.lr=1e30", status=2).stderr


def test_a_dump_of_a_step_that_is_behind_is_warned_of():
    train("a.db", "--steps 5")
    said = resume("--dump 4:loss", "--dump 5:loss").stderr
    assert (said.count("--dump"), said.count("--dump 4:loss: that step is not taken again")) == (1, 1)
    assert {path.name.split(".")[1] for path in Path().glob("a.step*")} == {"step5"}
    assert "--dump 11:loss: that step is not taken again" in resume("--dump 11:loss").stderr


def test_a_finished_run_is_left_as_it_is():
    printed = train("a.db").stdout
    before = contents()
    done = resume("--threads 3", "train.eval_every=1")
    assert (done.stdout, done.stderr) == (printed, "a.db is complete, so there is nothing to resume\n")
    assert contents() == before


@pytest.mark.parametrize(("after", "words"), [(12, "after 12 steps\n"), (8, "4 steps on record are"), (0, "step 0")])
def test_steps_beyond_the_checkpoint_are_taken_again(after, words):
    train("b.db")
    train("a.db", *EVERY_4)
    as_if_killed(after)
    for draft in ("a.db.77.part", "a.safetensors.77.part", "a.checkpoints/000016-0123abcd.safetensors.77.part"):
        Path(draft).touch()
    assert words in resume(*EVERY_4).stderr
    expect_the_same_run()
    assert stretches() == [(0, after, "unfinished"), (after, 12 - after, "complete")][after == 0 :]
    assert len(os.listdir("a.checkpoints")) == 3


def test_a_step_that_comes_out_otherwise_the_second_time_is_told():
    train("a.db", *EVERY_4)
    as_if_killed(8)
    chain, altered = bytes(32), 9
    for step, bits, hashes in query("a.db", "SELECT step, loss_bits, hashes FROM step_records ORDER BY step"):
        bits ^= step == altered
        inputs, weights, buffers = (hashes[at : at + 8][::-1] for at in (8, 32, 16))
        link = step.to_bytes(8, "little") + inputs + bits.to_bytes(8, "little") + weights + buffers
        chain = hashlib.sha256(chain + link).digest()
        edit("a.db", "UPDATE step_records SET loss_bits = ?, chain = ? WHERE step = ?", bits, chain[:8], step)
    assert resume().stderr.count("warning: step 9 was taken twice with different results") == 1
    (warning,) = show("a.db")["warnings"]
    train("b.db")
    assert diff("identical")["notes"] == [f"in a.db, {warning}"]


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: content[:-1] + bytes([content[-1] ^ 1]),
        lambda content: content.replace(b'"format":"pt"', b'"format":"np"'),
        lambda content: content[: len(content) // 2],
        lambda content: b"",
        lambda content: checkpoints()[4].read_bytes(),
    ],
)
def test_a_damaged_checkpoint_is_reported_and_the_one_before_is_used(damage):
    train("b.db")
    train("a.db", *EVERY_4, "--steps 10")
    last = checkpoints()[10]
    last.write_bytes(damage(last.read_bytes()))
    said = resume(*EVERY_4).stderr
    assert f"the checkpoint {last} is damaged" in said
    assert "from its checkpoint after 8 steps" in said
    expect_the_same_run()
    assert sorted(checkpoints()) == [4, 8, 12]


@pytest.mark.parametrize("steps", [0, 5])
def test_a_commit_cut_in_half_is_undone(steps):
    train("b.db")
    if steps:
        resume(f"--steps {steps}")
        shutil.copy("a.db", "live.db")
    database = sqlite3.connect("live.db", isolation_level=None)
    database.executescript("PRAGMA cache_size = 1; BEGIN; CREATE TABLE x AS SELECT zeroblob(1e6);")
    for suffix in ("", "-journal"):
        shutil.copy(f"live.db{suffix}", f"a.db{suffix}")
    database.close()
    assert Path("a.db").stat().st_size > Path("live.db").stat().st_size
    resume()
    expect_the_same_run()
    assert stretches()[-1][0] == steps


def test_an_empty_file_is_a_run_that_never_began():
    Path("a.db").touch()
    resume()
    assert stretches() == [(0, 12, "complete")]


def test_a_changed_experiment_is_refused_by_its_key():
    train("a.db", "--steps 5")
    for change, words in [
        ("train.optimizer.lr=0.02", "train.optimizer.lr is 0.02, and was 0.05"),
        ("seed=6", "seed is 6, and was 5"),
        ("train.shards=2", "train.shards is 2, and was 1"),
        ("model.layers.8=null", "model.layers.8.dropout.p is absent"),
        ("data.augment=null", "data.augment.0.flip.p is absent, and was 0.5"),
        ("data.validation=0.1", "data.validation is 0.1, and was 0"),
        ("train.steps=11", "train.steps is 11, and was 12; it can only be raised"),
        ("--steps 4", "it has 5 steps already"),
        ("--force", "give one of them"),
        ("--no-record", "needs the run file"),
    ]:
        assert words in refused(change)
    edit("a.db", "UPDATE run SET value = 'vendor' WHERE key = 'mode'")
    assert "give --mode vendor" in refused()
    edit("a.db", "UPDATE run SET value = iif(key = 'mode', 'exact', '0') WHERE key IN ('mode', 'numerics')")
    assert "use the version that started it" in refused()


def test_the_steps_can_be_raised_unless_the_schedule_depends_on_them():
    train("a.db", "train.steps=7")
    resume()
    train("b.db")
    expect_the_same_run()
    assert show("a.db")["config_sha256"] == show("b.db")["config_sha256"]
    train("a.db", "--force", "train.schedule=cosine")
    assert "train.steps is 13, and was 12, over which the schedule" in refused(
        "train.schedule=cosine", "train.steps=13"
    )


def test_the_data_may_move_but_not_change():
    arrays = random_dataset()
    train("a.db", write_idx("first", arrays), "--steps 5")
    moved = write_idx("moved", arrays, zipped=True)
    arrays["train-images-idx3-ubyte"][99, 0, 0] ^= 1
    assert "changed/train-images-idx3-ubyte: the train_images are not" in refused(write_idx("changed", arrays))
    resume(moved)
    train("b.db", moved)
    expect_the_same_run()


def test_what_is_no_engine_run_is_never_written_to():
    shutil.copy(SMALL, "a.db")
    assert "is not a run file" in refused()
    samebits("record", "-o", "a.db", "--force", *python("Sender().train(3).end()"))
    assert "was not made by 'samebits train'" in refused()


def test_only_a_runs_own_checkpoints_are_used_or_pruned_and_force_leaves_none():
    train("a.db", *EVERY_4, "seed=6")
    Path("a.db").rename("old.db")
    Path("a.safetensors").unlink()
    for name in ("notes", "-12345678"):
        Path(f"a.checkpoints/{name}.safetensors").touch()
    theirs = set(os.listdir("a.checkpoints"))
    assert "they are left alone" in resume("train.checkpoint_every=1", "--steps 7").stderr
    assert "after 7 steps" in resume("train.checkpoint_every=1").stderr
    assert sorted(name[:6] for name in set(os.listdir("a.checkpoints")) ^ theirs) == ["000011", "000012"]
    train("b.db")
    expect_the_same_run()

    train("a.db", "--force", "train.optimizer.lr=1e30", status=2)
    assert sorted(os.listdir("a.checkpoints")) == ["-12345678.safetensors", "notes.safetensors"]
    assert "the loss is not finite" in resume("train.optimizer.lr=1e30", status=2).stderr
    train("c.db", "--no-record")
    assert not Path("c.checkpoints").exists()


def test_a_checkpoint_that_cannot_be_written_does_not_end_the_run():
    train("a.db", *EVERY_4)
    blocked = checkpoints()[8]
    blocked.unlink()
    (blocked / "x").mkdir(parents=True)
    assert "warning: no checkpoint after 8 steps: cannot write" in train("a.db", *EVERY_4, "--force").stderr
    assert show("a.db")["status"] == "complete"


def test_a_checkpoint_beyond_the_limit_on_file_sizes_does_not_end_the_run():
    wide = ["model.layers.4.conv.channels=512", "train.optimizer=adam", "--detail steps", "--steps 2"]
    done = subprocess.run(
        [SAMEBITS, "train", SMALL, "-o", "a.db", *as_flags(wide)],
        capture_output=True,
        text=True,
        check=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (600_000,) * 2),
    )
    assert "warning: no checkpoint after 2 steps" in done.stderr
    assert os.listdir("a.checkpoints") == []


def test_the_kernels_of_a_resumed_run_are_taken_with_the_threads_of_its_first_stretch():
    train("a.db", "--mode vendor", "--threads 3", "--steps 7")  # an epoch, so it meets every shape
    resume("--mode vendor", "--threads 1")
    assert "22 of 22 products" in train("b.db", "--kernels-from a.db").stderr
    assert show("b.db")["environment"]["openblas.threads"] == "3"
    diff("identical", "--steps", "0:7")


def test_replay_starts_from_the_nearest_sound_checkpoint():
    def replay(step, *flags):
        done = samebits("replay", "a.db", "--step", step, "--op", "conv2.weight", "--json", "--force", *flags)
        return json.loads(done.stdout), done.stderr

    train("a.db", *EVERY_4)
    assert [replay(step)[0]["first_step"] for step in (3, 4, 7)] == [0, 4, 4]
    near, _ = replay(9)
    assert "Steps 8 to 9 have" in samebits("replay", "a.db", "--step", 9).stdout
    assert "step 0 differs" in samebits("replay", "a.db", "--step", 9, "--set", "seed=6", status=2).stderr
    checkpoints()[8].write_bytes(b"")
    far, said = replay(9)
    assert "is damaged" in said
    assert (near["first_step"], far["first_step"], far["ops"]) == (8, 4, near["ops"])
