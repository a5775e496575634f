"""However a program spreads over processes, its steps end in one file, in an order that repeats."""

import getpass
import json
import multiprocessing
import os
import shlex
import signal
import socket
import struct
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import samebits
import torch
from harness import op_level
from prelude import batches, digest, evaluate, loader, mlp, seed_everything, train
from recorded import RunFile, finish, long, record, start, write_script

pytestmark = pytest.mark.filterwarnings("ignore")
METHODS = ["fork", pytest.param("spawn", marks=long), pytest.param("forkserver", marks=long)]


def seeded_training(seed=0, data=None):
    seed_everything(seed)
    return train(mlp(), data or batches(3), epochs=1)


def recorded(path, work):
    with samebits.record(path):
        work()
    return RunFile(path).check_complete()


@pytest.mark.parametrize("method", METHODS[:2])
@pytest.mark.parametrize("persistent", [False, True])
def test_loader_workers_change_nothing(method, persistent, tmp_path):
    def work():
        seed_everything(0)
        # More workers than batches: one never gets to work.
        data = loader(
            None, 16, shuffle=True, num_workers=3, persistent_workers=persistent, multiprocessing_context=method
        )
        model = mlp()
        evaluate(model)
        model(batches(1)[0][0])
        results.append(digest(train(model, data)))

    results = []
    work()
    assert recorded(tmp_path / "a.db", work).steps == 4
    assert results[0] == results[1]


def test_workers_leave_the_steps_of_an_inference_alone(tmp_path):
    def work(workers):
        seed_everything(0)
        model = mlp()
        for _ in range(3):
            evaluate(model, loader(num_workers=workers))

    a, b = (recorded(tmp_path / f"{count}.db", lambda count=count: work(count)) for count in (0, 1))
    assert a.steps == b.steps == 12
    assert a.digest == b.digest


@pytest.mark.parametrize("method", METHODS)
def test_children_count_on_from_one_another_in_the_order_of_their_start(method, tmp_path):
    command = write_script(
        tmp_path,
        f"""
        import multiprocessing, time
        def work(seed):
            time.sleep(0.5 - seed / 2)
            seed_everything(seed)
            train(mlp(), batches(3), epochs=1)
        if __name__ == "__main__":
            children = [multiprocessing.get_context({method!r}).Process(target=work, args=(n,)) for n in (0, 1)]
            [child.start() for child in children]
            [child.join() for child in children]
        """,
    )
    run = record(tmp_path, command)[0].check_complete(steps=6)
    assert run.digest == recorded(tmp_path / "b.db", lambda: [seeded_training(0), seeded_training(1)]).digest


def test_a_child_that_does_not_train_adds_nothing(tmp_path):
    def work():
        model = mlp()
        model(batches(1)[0][0])
        child = multiprocessing.get_context("fork").Process(target=torch.ones, args=(1,))
        child.start()
        child.join()
        train(model, batches(3), epochs=1)

    assert recorded(tmp_path / "a.db", work).steps == 3


def test_a_child_goes_on_though_another_thread_was_being_recorded_at_the_fork(tmp_path):
    with samebits.record(tmp_path / "a.db"), ThreadPoolExecutor(1) as other:
        seeded_training()
        lock = samebits._recording.current.guard.lock
        other.submit(lock.acquire).result()
        if (child := os.fork()) == 0:
            signal.alarm(20)
            os._exit(int(torch.ones(2).sum() != 2))
        other.submit(lock.release).result()
        assert os.waitpid(child, 0)[1] == 0


@op_level
def test_a_module_with_flags_in_an_odd_place(tmp_path):
    folder = tmp_path / os.fsdecode(b"caf\xe9 'x' " + b"long" * 30)
    (folder / "site").mkdir(parents=True)
    (folder / "site/sitecustomize.py").write_text("import builtins\nbuiltins.greeting = 'hello'\n")
    script = """
        import argparse
        parser = argparse.ArgumentParser()
        parser.add_argument("--api-key")
        parser.add_argument("--data", default=os.path.expanduser("~/data"))
        parser.parse_args()
        seed_everything(0)
        print(greeting)
        train(mlp(), batches(3))
        print("not stopped")
    """
    write_script(folder, script)
    paths = os.pathsep.join([str(folder / "site"), str(Path(__file__).parent)])
    flags = ["--steps", "3", "--detail", "ops:1:2", "--dump", "1:fc2", "--dump", "1:nothing"]
    environment = {"TMPDIR": str(folder), "PYTHONPATH": paths, "MY_TOKEN": "hunter2"}
    run, output = record(folder, [sys.executable, "-m", "train", "--api-key", "hunter2"], *flags, env=environment)
    assert output == "hello\n"
    assert run.check_complete(steps=3).digest == recorded(tmp_path / "b.db", seeded_training).digest
    assert run.shown["weights_sha256"] == RunFile(tmp_path / "b.db").shown["weights_sha256"]
    assert run.query("SELECT DISTINCT step FROM tensors") == [(1,)]
    assert "1:nothing matched no" in run.remarks
    dump = (folder / "run.step1.fc2.safetensors").read_bytes()
    (length,) = struct.unpack_from("<Q", dump)
    shapes = {
        name.split()[-1]: entry["shape"]
        for name, entry in json.loads(dump[8 : 8 + length]).items()
        if "forward" in name
    }
    assert (shapes["output"], shapes["bias"], shapes["input"][0]) == ([8, 3], [3], 8)
    for secret in ("hunter2", os.path.expanduser("~/"), socket.gethostname(), f"/{getpass.getuser()}/"):
        assert len(secret) < 5 or secret.encode() not in run.path.read_bytes()


@long
def test_a_shell_script_with_several_trainings(tmp_path):
    python = shlex.join(write_script(tmp_path, "seed_everything(int(sys.argv[1]))\ntrain(mlp(), batches(3), epochs=1)"))
    launcher = shlex.join([sys.executable, "-c", f"import subprocess; subprocess.run({python + ' 1'!r}, shell=True)"])
    command = ["sh", "-c", f"{python} 0; {launcher}"]
    both = recorded(tmp_path / "b.db", lambda: [seeded_training(0), seeded_training(1)])
    assert record(tmp_path, command)[0].check_complete(steps=6).digest == both.digest
    first = record(tmp_path, command, "--steps", "3")[0].check_complete(steps=3)
    assert first.shown["weights_sha256"] == recorded(tmp_path / "c.db", seeded_training).shown["weights_sha256"]
    assert record(tmp_path, ["sh", "-c", f"{python} 0; {python} x; true"])[0].steps == 3


RANKS = """
    import contextlib
    torch.distributed.init_process_group("gloo")
    rank, way = torch.distributed.get_rank(), sys.argv[1]
    seed_everything(rank)
    model = nn.parallel.DistributedDataParallel(mlp(norm=nn.BatchNorm1d(16)))
    with model.join() if way == "uneven" else contextlib.nullcontext():
        for step in training(model, batches(8)[rank::2][: 2 if rank and way == "uneven" else 4], epochs=1):
            if way == "dies" and rank and step == 2:
                os.kill(os.getpid(), 9)
    if not rank:
        print_result(model)
    torch.distributed.barrier()
    torch.distributed.destroy_process_group()
"""


def torchrun(folder, way):
    with socket.socket() as spare:
        spare.bind(("127.0.0.1", 0))
        port = spare.getsockname()[1]
    launcher = ["torch.distributed.run", "--nproc_per_node=2", "--master_addr=127.0.0.1", f"--master_port={port}"]
    launcher.append("--max_restarts=0")  # torch 1.9 restarts by default, and then hangs
    return [sys.executable, "-m", *launcher, write_script(folder, RANKS)[1], way]


distributed = pytest.mark.skipif(not torch.distributed.is_available(), reason="this torch has no gloo")


@distributed
@pytest.mark.parametrize("way", ["even", pytest.param("uneven", marks=long)])
def test_all_ranks_end_in_one_file(way, tmp_path):
    run = record(tmp_path, torchrun(tmp_path, way))[0].check_complete(steps=4)
    last_steps = run.query("SELECT shard, max(step) FROM tensors WHERE op = 'batch' OR phase = 'backward' GROUP BY 1")
    assert last_steps[0] == (0, 3)
    assert len(last_steps) == 2


@long
@distributed
def test_ranks_repeat_with_the_bits_of_an_unrecorded_run(tmp_path):
    (a, output), (b, _) = (record(tmp_path, torchrun(tmp_path, "even")) for _ in range(2))
    assert a.digest == b.digest
    assert output == finish(start(tmp_path, torchrun(tmp_path, "even"), None))[0]


@long
@distributed
def test_a_rank_that_dies(tmp_path):
    run, _ = record(tmp_path, torchrun(tmp_path, "dies"), status=1)
    assert (run.status, run.steps) == ("failed", 2)
