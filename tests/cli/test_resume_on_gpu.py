"""Runs that change their device between stretches, on the stand-in."""

import shutil

from support import diff, query, samebits, show, train
from test_cuda import RTX, T4, TINY, needs, needs_vendors, on_gpu, root

pytestmark = needs("cuda")


def test_a_run_moves_from_the_cpu_to_a_gpu_and_back():
    changes = [
        "train.steps=4",
        "train.optimizer=adam",
        "data.validation=0.1",
        "train.early_stopping={every: 1, patience: 9}",
    ]
    train("b.db", *TINY, *changes)
    train("a.db", *TINY, *changes, "--steps 1")
    on_gpu("a.db", *changes, "--resume", "--steps 3")
    train("a.db", *TINY, *changes, "--resume")
    diff("identical")
    assert [each["environment"]["device"] for each in show("a.db")["stretches"]] == ["cpu", "cuda:0", "cpu"]
    assert query("a.db", "SELECT * FROM metrics") == query("b.db", "SELECT * FROM metrics")


@needs_vendors
def test_a_verdict_and_a_replay_go_by_the_stretch_that_took_the_step():
    on_gpu("b.db", "--mode vendor", env=T4)
    on_gpu("a.db", "--mode vendor", "--steps 1", env=T4)
    on_gpu("a.db", "--mode vendor", "--resume", "--steps 2", env=RTX)
    on_gpu("a.db", "--mode vendor", "--resume", "train.keep_checkpoints=9", env=T4)
    finding, evidence = root()
    assert (finding["step"], finding["cause"], evidence["gpu.capability"]) == (1, "kernel", ("8.6", "7.5"))
    assert "machine" not in samebits("diff", "a.db", "b.db", status=1).stdout.split("Same in both:")[1]
    samebits("replay", "a.db", "--step", 1, "--op", "loss", env=RTX)
    samebits("replay", "a.db", "--step", 2, "--op", "loss", env=T4)

    shutil.rmtree("a.checkpoints")
    assert (
        "lacks the checkpoint of its end"
        in on_gpu("a.db", "--mode vendor", "--resume", "train.steps=4", status=2).stderr
    )
