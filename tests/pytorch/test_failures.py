"""Whatever happens to the recording, the training goes on with the same bits, and the file does not pass for whole."""

import os
import resource
import signal
import time

import pytest
import samebits
from harness import op_level
from prelude import batches, digest, loader, mlp, seed_everything, train, training
from recorded import RunFile, finish, long, record, start, write_script
from samebits import _api, _link, _prints, _recording, _trace


def trained(after_step=lambda step: None):
    seed_everything(0)
    model = mlp()
    for step in training(model, loader(shuffle=True), epochs=1):
        after_step(step)
    return digest(model)


def break_call(monkeypatch, owner, name, count, action):
    original, calls = getattr(owner, name), []

    def broken(*args, **kwargs):
        calls.append(None)
        if len(calls) == count:
            action()
        return original(*args, **kwargs)

    monkeypatch.setattr(owner, name, broken)


@pytest.mark.parametrize(
    ("owner", "name", "count"),
    [(_prints.Printer, "take", 3), (_trace.Trace, "add", 25), (_trace.Trace, "add", 60), (_trace.Trace, "cut", 2)],
)
def test_a_fault_in_the_recorder_ends_only_the_recording(owner, name, count, tmp_path, monkeypatch, caplog):
    expected = trained()
    with samebits.record(tmp_path / "a.db"):
        break_call(monkeypatch, owner, name, count, lambda: 1 / 0)
        assert trained() == expected
    run = RunFile(tmp_path / "a.db")
    assert run.status == "failed"
    assert "ZeroDivisionError" in run.shown["failure"]
    assert "incomplete" in caplog.text


@op_level
@pytest.mark.parametrize("count", [25, 60])
@pytest.mark.parametrize("error", [TimeoutError, KeyboardInterrupt])
def test_what_a_signal_handler_raises_reaches_the_program(error, count, tmp_path, monkeypatch):
    def handler(*_):
        raise error

    before = signal.signal(signal.SIGUSR1, handler)
    with samebits.record(tmp_path / "a.db"):
        break_call(monkeypatch, _trace.Trace, "add", count, lambda: signal.raise_signal(signal.SIGUSR1))
        with pytest.raises(error):
            trained()
        train(mlp(), batches(2))
    signal.signal(signal.SIGUSR1, before)
    assert f"interrupted by {error.__name__}" in RunFile(tmp_path / "a.db").shown["failure"]


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP])
def test_the_training_outlives_a_writer_that_dies_or_hangs(number, tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("TMPDIR", str(tmp_path))  # a killed writer leaves its socket behind
    expected = trained()
    monkeypatch.setattr(_link, "_PATIENCE", 2)
    with samebits.record(tmp_path / "a.db"):
        writer = _api._writer._process
        assert trained(lambda step: step == 2 and writer.send_signal(number)) == expected
        for _ in range(200):  # until the socket is full
            if _recording.current.active:
                trained()
        writer.send_signal(signal.SIGCONT)
    assert "goes on unrecorded" in caplog.text
    assert RunFile(tmp_path / "a.db").status != "complete"


ENDLESS = """
    import time
    for step in training(mlp(), batches(2), epochs=10**6):
        if step == 3:
            print(os.getpid(), flush=True)
            time.sleep(100)
"""


@long
def test_ctrl_c_keeps_the_steps_so_far(tmp_path):
    process = start(tmp_path, write_script(tmp_path, ENDLESS), start_new_session=True)
    process.stdout.readline()
    time.sleep(0.2)
    process.send_signal(signal.SIGINT)
    assert "KeyboardInterrupt" in finish(process, -signal.SIGINT)[1]
    run = RunFile(tmp_path / "run.db")
    assert (run.status, run.steps) == ("interrupted", 3)


@long
def test_a_killed_trainer_leaves_its_steps(tmp_path):
    process = start(tmp_path, write_script(tmp_path, ENDLESS))
    os.kill(int(process.stdout.readline()), signal.SIGKILL)
    finish(process, -signal.SIGKILL)
    run = RunFile(tmp_path / "run.db")
    assert (run.status, run.steps) == ("failed", 3)


@long
def test_a_file_that_cannot_grow(tmp_path):
    command = write_script(tmp_path, "seed_everything(0)\nprint_result(train(mlp(), epochs=60))")
    run, output = record(
        tmp_path, command, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (200_000,) * 2)
    )
    assert output == finish(start(tmp_path, command, None))[0]
    assert run.status != "complete"
