"""Ranks with --device cuda, on the stand-in for GPUs and the double of NCCL, which matches calls across ranks."""

import re
from pathlib import Path

import pytest
from launcher import needs_mpi, train_on
from support import query, show, train
from test_cuda import TINY, machine, needs, needs_vendors
from test_ranks import HOST, assert_same_record, complaint

pytestmark = [needs_mpi, needs("nccl")]

SMALL_RUN = [*TINY, "train.shards=4", "data.samples=34"]


def test_nccl_only_copies_and_gives_the_record_of_one_cpu():
    cards = [[machine(gpus=3, capability=capability)] for capability in (75, 75, 70)]
    done = train_on(cards, "b.db", *SMALL_RUN, "--device cuda", env={"STANDIN_NCCL_COPIES_ONLY": "1"})
    assert "3 ranks on 1 host, linked by NCCL;" in done.stderr
    train("a.db", *SMALL_RUN)
    assert_same_record()
    environment = show("b.db")["environment"]
    assert (environment["rank2.device"], environment["rank2.gpu.capability"]) == ("cuda:2", "7.0")
    assert "library.nccl" in environment


@pytest.mark.parametrize(("second", "why"), [("cpu", "uses no GPU"), ("cuda", "shares its GPU with rank 0")])
def test_where_nccl_cannot_serve_gradients_go_through_the_host(second, why):
    done = train_on([["--device cuda"], [f"--device {second}"]], "b.db", *SMALL_RUN, env=machine(gpus=1))
    assert f"linked by MPI (not NCCL: rank 1 on {HOST} {why})" in done.stderr
    train("a.db", *SMALL_RUN)
    assert_same_record()


@needs_vendors
@pytest.mark.parametrize(
    ("gpus", "choice"), [(2, "NCCL.* algorithm=RING protocol=SIMPLE"), (1, "MPI.* algorithm=rabenseifner")]
)
def test_vendor_mode_records_the_all_reduce(gpus, choice):
    train_on(2, "b.db", *SMALL_RUN, "--device cuda", "--mode vendor", env=machine(gpus=gpus))
    rows = query("b.db", "SELECT DISTINCT kernel || ' ' || settings FROM kernels WHERE primitive = 'all_reduce'")
    assert re.match(choice, *rows[0])
    train("a.db", *SMALL_RUN)
    assert show("b.db")["metrics"]["test_loss"] == pytest.approx(show("a.db")["metrics"]["test_loss"], rel=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize(("fault", "words"), [("hangs", "has not ended after"), ("fails", "NCCL")])
def test_a_transfer_that_hangs_or_fails_ends_the_job_with_a_checkpoint(fault, words):
    faulty = machine(gpus=2, **{f"nccl_{fault}": 1}, nccl_fault_at=5)
    done = train_on(2, "b.db", *SMALL_RUN, "--device cuda", "--rank-timeout 2", env=faulty, status=2)
    assert words in complaint(done)
    run = show("b.db")
    assert (run["status"], run["steps"]) == ("failed", 2)
    assert [path.name[:6] for path in Path("b.checkpoints").iterdir()] == ["000002"]
    train("b.db", *SMALL_RUN, "--resume")
    train("a.db", *SMALL_RUN)
    assert_same_record()
