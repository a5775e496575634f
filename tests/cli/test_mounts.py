"""Output folders that fill up, refuse locks, vanish and return, or are shared with another run."""

import fcntl
import os
import re
import shutil
import signal
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from support import SAMEBITS, SMALL, as_flags, diff, python, samebits, show, train
from tampering import NO_LOCKS, NO_WAITING, ON_FUSE, strace

ENDLESS = ["train.steps=1e9", "train.eval_every=5", "train.checkpoint_every=5", "--threads 1"]
# In the first one, when its pages are written and its journal is still there.
KILL_IN_COMMIT = ["fdatasync:signal=KILL:when=4"]
on_any_mount = pytest.mark.parametrize("mount", [[], ON_FUSE, NO_LOCKS], ids=["local", "FUSE", "no locks"])


@pytest.fixture(autouse=True)
def _folders(_in_empty_folder, monkeypatch):
    Path("out").mkdir()
    Path("temporary").mkdir()
    monkeypatch.setenv("TMPDIR", str(Path("temporary").resolve()))


def command(mount, *arguments):
    # fcntl has other uses than locks, so it fails only for the run files.
    files = [f"--trace-path={Path.cwd() / name}" for name in ("a.db", "b.db", "c.db", "out/a.db") if mount == NO_LOCKS]
    return [*(strace(os.devnull, *mount) if mount else []), *files, SAMEBITS, *map(str, arguments)]


def run(mount, *arguments, status=0):
    done = subprocess.run(command(mount, *arguments), capture_output=True, text=True, timeout=120)
    assert done.returncode == status, done.stdout + done.stderr
    return done


@contextmanager
def training(mount, *changes):
    words = command(mount, "train", SMALL, "-o", "out/a.db", *as_flags([*ENDLESS, *changes]))
    with subprocess.Popen(words, stderr=subprocess.PIPE, stdout=subprocess.DEVNULL, text=True) as process:
        watchdog = threading.Timer(300, process.kill)
        watchdog.start()
        try:
            wait_for(process, "after 5 steps")
            yield process
        finally:
            watchdog.cancel()
            process.kill()


def wait_for(process, words):
    assert any(words in line for line in process.stderr), f"it ended without saying '{words}'"


def stop(process):
    """Returns its last line."""
    process.send_signal(signal.SIGTERM)
    line = process.stderr.readlines()[-1]
    assert process.wait() == 2
    return line


def expect_undisturbed(path, status):
    """The file holds what a run of its length gives when nothing goes wrong."""
    steps = show(path)["steps"]
    assert (show(path)["status"], steps >= 5) == (status, True)
    train("b.db", *ENDLESS, f"--steps {steps}", "train.checkpoint_every=0", "--force")
    samebits("diff", path, "b.db", "--steps", f"0:{steps}")
    return steps


def test_on_a_full_disk_the_run_stops_and_resumes_elsewhere():
    script = 'mount -t tmpfs -o size=1m none out && { "$@"; status=$?; cp -r out moved; exit $status; }'
    private = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, "sh"]
    if subprocess.run([*private, "true"], capture_output=True).returncode != 0:
        pytest.skip("a small disk cannot be mounted here")
    shutil.rmtree("moved")
    words = command([], "train", SMALL, "-o", "out/a.db", *as_flags(ENDLESS))
    done = subprocess.run([*private, *words], capture_output=True, text=True, timeout=120)
    assert done.returncode == 2
    assert re.search("cannot write out/a.db: .*(disk is full|No space left)", done.stderr.splitlines()[-1])
    steps = expect_undisturbed("moved/a.db", "unfinished")
    train("moved/a.db", *ENDLESS, "--resume", f"--steps {steps + 3}")
    expect_undisturbed("moved/a.db", "complete")


@pytest.mark.parametrize("first", [1, 300])
def test_a_disk_that_stays_full_leaves_what_was_committed_and_no_empty_file(first):
    full = [f"pwrite64:error=ENOSPC:when={first}+"]
    line = run(full, "train", SMALL, "-o", "out/a.db", *as_flags(ENDLESS), status=2).stderr.splitlines()[-1]
    assert line == "samebits: cannot write out/a.db: database or disk is full"
    if first == 1:
        assert os.listdir("out") == []
    else:
        expect_undisturbed("out/a.db", "unfinished")


def test_without_locks_runs_are_written_resumed_and_read():
    run(NO_LOCKS, "train", SMALL, "-o", "a.db", "--steps", 5)
    run(NO_LOCKS, "train", SMALL, "-o", "a.db", "--resume")
    run(NO_LOCKS, "train", SMALL, "-o", "b.db")
    assert run(NO_LOCKS, "diff", "a.db", "b.db").stdout.startswith("IDENTICAL over 12 steps")
    run(NO_LOCKS, "record", "-o", "c.db", *python("Sender().train(3).end()"))
    assert (show("c.db")["steps"], show("c.db")["status"]) == (3, "complete")
    assert os.listdir("temporary") == []


@pytest.mark.parametrize("mount", [ON_FUSE, NO_LOCKS], ids=["FUSE", "no locks"])
def test_a_commit_that_a_kill_cut_in_half_is_undone_on_such_a_mount(mount):
    train("a.db", "--steps 5")
    run(KILL_IN_COMMIT, "train", SMALL, "-o", "a.db", "--resume", status=-signal.SIGKILL)
    assert Path("a.db-journal").stat().st_size > 0
    run(mount, "train", SMALL, "-o", "a.db", "--resume")
    assert not Path("a.db-journal").exists()
    train("b.db")
    diff("identical")


@on_any_mount
def test_a_folder_may_vanish_and_return(mount):
    with training(mount) as process:
        os.rename("out", "away")
        for _ in range(2):
            wait_for(process, "warning: no checkpoint")
        os.rename("away", "out")  # which fails if the run has made another
        assert "interrupted after" in stop(process)
    steps = expect_undisturbed("out/a.db", "interrupted")
    assert f"checkpoint after {steps} steps" in train("out/a.db", *ENDLESS, "--resume", f"--steps {steps + 1}").stderr


@on_any_mount
def test_at_its_end_a_run_waits_for_its_folder(mount):
    with training(mount) as process:
        os.rename("out", "away")
        process.send_signal(signal.SIGTERM)
        wait_for(process, "the folder out is gone; waiting")
        os.rename("away", "out")
        assert process.wait() == 2
    expect_undisturbed("out/a.db", "interrupted")
    assert Path("out/a.safetensors").exists()


def test_a_mount_that_comes_back_with_an_older_copy_gets_the_newest():
    with training(ON_FUSE) as process:
        older = Path("out/a.db").read_bytes()
        wait_for(process, "after 20 steps")
        process.send_signal(signal.SIGSTOP)
        Path("out/older").write_bytes(older)
        os.rename("out/older", "out/a.db")
        process.send_signal(signal.SIGCONT)
        assert "interrupted after" in stop(process)
    assert expect_undisturbed("out/a.db", "interrupted") >= 20


def test_if_it_never_returns_the_run_and_the_weights_are_kept_elsewhere():
    with training(ON_FUSE + NO_WAITING) as process:
        os.rename("out", "away")
        line = stop(process)
    weights, path = re.search(r"the weights are kept in (.*); the run is kept in (.*)", line).groups()
    expect_undisturbed(path, "failed")
    assert Path(weights).read_bytes() == Path("b.safetensors").read_bytes()
    assert not Path("out").exists()


@on_any_mount
def test_a_recording_outlasts_the_absence_of_its_folder(mount):
    script = """
sender = Sender().train(2)
os.rename("out", "away")
sender.train(2).may_go_on()
time.sleep(1.2)
os.rename("away", "out")
sender.train(2).end()
"""
    run(mount, "record", "-o", "out/a.db", *python(script))
    assert (show("out/a.db")["steps"], show("out/a.db")["status"]) == (6, "complete")


def test_a_file_that_is_removed_ends_the_run_with_that_message():
    with training([]) as process:
        os.remove("out/a.db")
        assert "out/a.db was removed or replaced while it was being written" in process.stderr.readlines()[-1]
        assert process.wait() == 2


@on_any_mount
def test_of_runs_that_start_together_on_one_file_one_gets_it(mount):
    starts = [command(mount, "train", SMALL, "-o", "a.db", "--set", f"seed={seed}") for seed in range(4)]
    processes = [subprocess.Popen(each, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) for each in starts]
    endings = [(*process.communicate(), process.returncode) for process in processes]
    ((result, _, _),) = [ending for ending in endings if ending[2] == 0]
    assert sum(bool(re.search("a.db exists|another run is writing", error)) for _, error, _ in endings) == 3
    assert show("a.db")["run_digest"] in result


@pytest.mark.parametrize("mount", [[], ON_FUSE], ids=["local", "FUSE"])
@pytest.mark.parametrize("flag", ["--force", "--resume"])
def test_a_second_run_is_kept_out_whatever_its_flags(mount, flag):
    with training(mount) as process:
        process.send_signal(signal.SIGSTOP)
        second = run(mount, "train", SMALL, "-o", "out/a.db", flag, *as_flags(ENDLESS), status=2)
        assert "another run is writing out/a.db" in second.stderr
        process.send_signal(signal.SIGCONT)
        stop(process)
    expect_undisturbed("out/a.db", "interrupted")


def test_where_no_lock_keeps_it_out_neither_run_is_lost():
    # It must not be stopped between its look at the name and its rename, so it publishes rarely.
    with training(NO_LOCKS, "--force", "train.checkpoint_every=0") as process:
        process.send_signal(signal.SIGSTOP)
        second = run(NO_LOCKS, "train", SMALL, "-o", "out/a.db", "--force", "--set", "seed=6").stdout
        weights = Path("out/a.safetensors").read_bytes()
        process.send_signal(signal.SIGCONT)
        line = stop(process)
    assert show("out/a.db")["run_digest"] in second
    assert Path("out/a.safetensors").read_bytes() == weights
    expect_undisturbed(re.search("another run has replaced out/a.db; .* the run is kept in (.*)", line)[1], "failed")


def test_the_name_is_locked_at_every_moment_though_each_copy_is_another_file():
    with training([*ON_FUSE, "rename:delay_exit=20000", "renameat:delay_exit=20000"]) as process:
        seen = set()
        while len(seen) < 5:
            wait_for(process, "after")
            for _ in range(200):
                with open("out/a.db") as file:
                    seen.add(os.fstat(file.fileno()).st_mtime_ns)
                    with suppress(BlockingIOError):
                        fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                        assert os.fstat(file.fileno()).st_nlink == 0, "the file under the name was free"
                time.sleep(0.0005)


def test_final_weights_outlive_a_run_file_that_can_no_longer_be_written():
    train("whole.db", "--steps 5")
    subprocess.run([*strace("calls", "pwrite64"), SAMEBITS, "train", SMALL, "--steps", "5"], capture_output=True)
    count = Path("calls").read_text().count("pwrite64(")
    for first in range(count - 60, count, 10):
        line = run([f"pwrite64:error=ENOSPC:when={first}+"], "train", SMALL, "--steps", 5, "--force", status=2).stderr
        rescued = re.search("the weights are kept in (.*)", line)
        assert Path(rescued[1] if rescued else "run.safetensors").read_bytes() == Path("whole.safetensors").read_bytes()


@on_any_mount
def test_a_link_to_a_run_file_leads_to_its_journal_too_and_stays_a_link(mount):
    train("out/a.db", "--steps 5")
    for name in ("a.db", "a.checkpoints"):
        Path(name).symlink_to(f"out/{name}")
    run(KILL_IN_COMMIT, "train", SMALL, "-o", "a.db", "--resume", status=-signal.SIGKILL)
    assert Path("out/a.db-journal").exists()
    assert show("a.db")["status"] == "complete"
    run(mount, "train", SMALL, "-o", "a.db", "--resume")
    assert (Path("a.db").is_symlink(), show("out/a.db")["steps"]) == (True, 12)


def test_a_path_that_is_too_long_for_sqlite_is_written_and_read():
    folder = Path(*["long" * 50] * 4)
    folder.mkdir(parents=True)
    train(folder / "a.db", "--steps 5")
    train(folder / "a.db", "--resume")
    assert show(folder / "a.db")["steps"] == 12


def test_the_journal_of_an_earlier_file_of_that_name_costs_no_run():
    run(KILL_IN_COMMIT, "train", SMALL, "-o", "a.db", status=-signal.SIGKILL)
    train("whole.db", "--steps 5")
    shutil.copy("whole.db", "a.db")
    assert "If a.db-journal was left by another file of that name" in train("a.db", "--resume", status=2).stderr
    assert Path("a.db").read_bytes() == Path("whole.db").read_bytes()
