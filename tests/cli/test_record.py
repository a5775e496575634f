"""`samebits record` as a parent process and as the writer of the file. tests/pytorch has the tests that need torch."""

import os
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from support import SAMEBITS, python, query, refusal, samebits, show

PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}


def record(script, *flags, **how):
    return samebits("record", *flags, *python(script), **how)


def start(script, **how):
    """Returns once the script has printed a line."""
    process = subprocess.Popen([SAMEBITS, "record", *python(script)], **PIPES, **how)
    assert process.stdout.readline()
    return process


def ending():
    shown = show("run.db")
    return shown["status"], shown["steps"]


def losses():
    return [loss for (loss,) in query("run.db", "SELECT loss FROM steps ORDER BY step")]


def test_streams_and_status_are_the_commands():
    command = [SAMEBITS, "record", "--", "sh", "-c", "cat; echo complaint >&2; exit 7"]
    done = subprocess.run(command, input="a\nb", capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (7, "a\nb")
    assert done.stderr.startswith("complaint\n")
    assert "no step was recorded" in done.stderr
    assert ending() == ("failed", 0)


def test_the_command_inherits_no_descriptor_and_no_signal_setting():
    probe = ["sh", "-c", "ls /proc/self/fd; exec grep -E '^Sig(Blk|Ign)' /proc/self/status"]
    assert samebits("record", "--", *probe).stdout == subprocess.run(probe, capture_output=True, text=True).stdout


def test_python_sees_its_own_path_and_sitecustomize():
    Path("site").mkdir()
    Path("site/sitecustomize.py").write_text("print('mine')\n")
    probe = [sys.executable, "-c", "import sys, sitecustomize; print(sys.path, sitecustomize.__file__)"]
    plain = subprocess.run(probe, capture_output=True, text=True, env={**os.environ, "PYTHONPATH": "site"})
    assert samebits("record", "--", *probe, env={"PYTHONPATH": "site"}).stdout == plain.stdout


@pytest.mark.parametrize(
    "flags", ["--steps 0", "--steps x", "--detail all", "--dump fc1", "--dump -1:fc1", "-o no/a.db", "--bogus"]
)
def test_bad_flags_run_nothing(flags):
    refusal("record", *flags.split(), "--", "touch", "ran")
    assert os.listdir() == []


def test_a_command_that_cannot_run_leaves_no_file():
    Path("train.py").touch()
    assert "no such command" in samebits("record", "--", "no-such-program", status=127).stderr
    assert "python ./train.py" in samebits("record", "--", "./train.py", status=126).stderr
    refusal("record")
    assert os.listdir() == ["train.py"]


def test_only_force_overwrites_and_never_the_script():
    record("Sender().train(1).end()")
    assert "--force" in refusal("record", "--", "true")
    assert "part of the command" in refusal("record", "--force", "--", "cat", "run.db")
    assert ending() == ("complete", 1)
    record("Sender().train(2).end()", "--force")
    assert ending() == ("complete", 2)


def test_odd_paths_and_a_long_tmpdir():
    folder = Path(os.fsdecode(b"caf\xe9 ?#%" + b"long" * 40)).absolute()
    folder.mkdir()
    command = [SAMEBITS, "record", "-o", folder / "a.db", *python("Sender().train(2).end()")]
    subprocess.run(command, env={**os.environ, "TMPDIR": str(folder)}, check=True, capture_output=True)
    assert os.listdir(folder) == ["a.db"]
    os.rename(folder / "a.db", "run.db")
    assert ending() == ("complete", 2)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_is_passed_on_and_back(number):
    process = start("sender = Sender().train(3); print(flush=True); time.sleep(60)")
    process.send_signal(number)
    process.communicate(timeout=30)
    assert process.returncode == -number
    assert ending()[0] != "complete"
    assert ending()[1] == 3


def test_ignored_signals_stay_ignored():
    def as_nohup_and_some_schedulers():
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)

    process = start("Sender().train(3).end(); print(flush=True); input()", preexec_fn=as_nohup_and_some_schedulers)
    process.send_signal(signal.SIGHUP)
    process.communicate("\n", timeout=30)
    assert process.returncode == 0
    assert ending() == ("complete", 3)


def test_the_command_outlives_a_killed_writer_and_the_file_is_valid():
    script = "sender = Sender().train(3); print(flush=True); input(); print('alive')"
    process = start(script, env={**os.environ, "TMPDIR": os.getcwd()})
    deadline = time.monotonic() + 30
    while ending()[1] < 2 and time.monotonic() < deadline:
        time.sleep(0.1)
    process.kill()
    assert process.communicate("\n", timeout=30)[0] == "alive\n"
    assert ending()[0] != "complete"
    assert ending()[1] == 2
    assert query("run.db", "PRAGMA integrity_check") == [("ok",)]


def test_a_training_left_in_the_background_is_waited_for():
    record("sender = Sender().train(1)\nif os.fork() == 0: time.sleep(0.5); sender.train(1).end()")
    assert ending() == ("complete", 2)


@pytest.mark.parametrize("trains", [False, True])
def test_a_process_left_behind_does_not_hold_the_command(trains):
    process = start(
        f"sender = Sender().train({trains:d})\nif os.fork() == 0: time.sleep(0.5); print(flush=True); input()"
    )
    if trains:
        process.terminate()
    process.wait(timeout=30)
    process.communicate("\n")
    assert not trains or ending()[0] != "complete"


def test_ranks_share_steps_however_they_interleave():
    record("a, b = Sender(1, 0, 2), Sender(2, 1, 2); b.train(2, 3.0).end(); a.train(3, 1.0).end()")
    assert ending() == ("complete", 3)
    assert losses() == [2, 2, 1]
    assert query("run.db", "SELECT shard, count(*) FROM tensors GROUP BY 1") == [(0, 3), (1, 2)]


@pytest.mark.parametrize(
    "script",
    [
        "a, b = Sender(1, 0, 2), Sender(2, 1, 2); b.train(1); a.train(2).end()",
        "Sender().train(2).end('out of luck')",
        "Sender().train(2).socket.sendall(b'\\xff\\0\\0\\0\\0\\0\\0\\0{')",
    ],
)
def test_a_process_that_fails_is_not_hidden_by_the_exit_status(script):
    record(script)
    assert ending() == ("failed", 2)


def test_trainers_go_in_the_order_of_their_start():
    together = "a, b = Sender(1), Sender(2); b.train(2, 2.0, ops=2000).end(); a.train(1, 1.0).end()"
    record(f"{together}; Sender(3).train(1, 3.0).end()")
    assert ending() == ("complete", 4)
    assert losses() == [1, 2, 2, 3]


def test_steps_ends_the_file_with_its_own_weights():
    script = "Sender().train(2).end('', 'a' * 64); b = Sender(); print(b.first_step); b.train(1).end('', 'b' * 64)"
    assert record(script, "--steps", "2").stdout == "2\n"
    assert ending() == ("complete", 2)
    assert show("run.db")["weights_sha256"] == "a" * 64


@pytest.mark.parametrize(
    "message",
    [
        "socket.sendall(struct.pack('II', 1, 0) + b'{')",
        "send(kind='stretch', step=9)",
        "send(kind='stretch', step=2, ops=[['sideways', '', '', '', '', '']])",
        "send(kind='stretch', step=2, ops=[['forward']])",
        "send(kind='stretch', step=2, ops=[['forward', '', '', '', '', '']], op_bytes=13)",
        "send(kind='stretch', step=2, ops=[['forward', '', '', '', '', '']], op_bytes=15)",
        "send(kind='stretch', step=2, op_bytes=-1)",
        "send(kind='stretch', step=2, ops=[['forward', '', '', '', '', '', 't0', '']])",
        "send(kind='stretch', step=2, samples=-1)",
    ],
)
def test_a_garbled_message_costs_only_the_recording(message):
    done = record(f"Sender().train(2).{message}; time.sleep(0.1); print('alive'); sys.exit(3)", status=3)
    assert done.stdout == "alive\n"
    assert "is incomplete" in done.stderr
    assert ending()[0] != "complete"


def test_a_file_that_cannot_grow_costs_only_the_recording():
    script = "print(flush=True)\ntry: Sender().train(100, ops=500).end()\nexcept OSError: pass\nprint('alive')"
    process = start(script, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (200_000,) * 2))
    assert process.stdout.read() == "alive\n"
    assert "is incomplete" in process.communicate(timeout=30)[1]
    assert process.returncode == 0
    assert ending()[0] != "complete"
