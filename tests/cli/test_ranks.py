"""`mpirun -n N samebits train`: the same bits and the same record on any ranks, and what happens when one fails."""

import re
import socket
from pathlib import Path

import numpy as np
import pytest
from launcher import needs_mpi, spy, train_on, two_hosts
from support import (
    ROOT,
    SMALL,
    as_flags,
    contents,
    diff,
    query,
    random_dataset,
    read_safetensors,
    samebits,
    show,
    train,
    write_idx,
)

pytestmark = needs_mpi

# Each epoch ends with a batch of 2, which leaves some ranks without a shard.
FOUR = ["train.shards=4", "data.samples=98", "train.clip_norm=2"]
HOST = socket.gethostname()
NO_GRACE = {"OMPI_MCA_odls_base_sigkill_timeout": "0"}  # or the launcher waits a second or two after a failure


def assert_same_record(a="a.db", b="b.db"):
    for table in ("steps", "tensors", "metrics"):
        rows = query(a, f"SELECT * FROM {table} ORDER BY 1, 2, 3, 4, 5")
        assert rows
        assert rows == query(b, f"SELECT * FROM {table} ORDER BY 1, 2, 3, 4, 5"), table
    assert show(a)["run_digest"] == show(b)["run_digest"]
    assert Path(a).with_suffix(".safetensors").read_bytes() == Path(b).with_suffix(".safetensors").read_bytes()


def complaint(done):
    """However many ranks there are, one speaks."""
    (line,) = [line for line in done.stderr.splitlines() if re.match("samebits: (?!memory|resuming|. ranks on)", line)]
    return line


@pytest.mark.parametrize("ranks", [1, 2, 3, 4])
def test_any_number_of_ranks_gives_the_record_of_one_process(ranks):
    alone = train("a.db", *FOUR)
    done = train_on(ranks, "b.db", *FOUR)
    assert done.stdout == alone.stdout.replace("a.db", "b.db").replace("a.safetensors", "b.safetensors")
    assert_same_record()
    diff("identical")
    assert show("b.db")["environment"].get("ranks") == (str(ranks) if ranks > 1 else None)
    assert {path.name for path in Path().glob("b.*")} == {"b.db", "b.safetensors", "b.checkpoints"}


def test_ranks_start_from_one_file_of_weights_wherever_it_lies():
    how = {"config": ROOT / "fixtures/resnet.yaml"}
    for name, seed in [("first", 1), ("copy", 1), ("other", 2)]:
        train(f"{name}.db", f"seed={seed}", "--steps 1", **how)
    first, copy, other = (f"model.weights={name}.safetensors" for name in ("first", "copy", "other"))
    train("a.db", "train.shards=2", first, **how)
    train_on([[first], [copy]], "b.db", "train.shards=2", **how)
    assert_same_record()
    done = train_on([[first], [other]], "c.db", "train.shards=2", status=2, env=NO_GRACE, **how)
    assert "model.weights_sha256" in complaint(done)


@pytest.mark.parametrize(("shards", "ranks", "detail"), [(7, 2, "ops"), (13, 3, "steps"), (16, 5, "auto")])
def test_ranks_with_several_subtrees_add_in_the_order_of_the_tree(shards, ranks, detail):
    changes = [f"train.shards={shards}", f"--detail {detail}", "train.optimizer={type: adam, lr: 0.01}"]
    train("a.db", *changes)
    train_on(ranks, "b.db", *changes)
    assert_same_record()


def test_ranks_may_differ_in_instruction_set_threads_and_memory():
    deep = {"config": ROOT / "fixtures/deep.yaml"}
    need = float(re.search(r"memory: ([\d.]+) MB", train("a.db", "train.shards=4", **deep).stderr)[1])
    *_, best = sets = show("a.db")["environment"]["cpu.instruction_sets"].split()
    ranks = [[f"--isa {best}"], ["--isa scalar", "--threads 2"], [f"--isa {sets[1]}", f"--memory-limit {need / 2}M"]]
    done = train_on(ranks, "b.db", "train.shards=4", **deep)
    assert re.search("rank 2: memory: .* recomputing", done.stderr)
    assert_same_record()
    run = show("b.db")
    assert (run["environment"]["isa"], run["environment"]["rank1.isa"]) == (best, "scalar")
    assert {kernel["shard"] for kernel in run["kernels"] if kernel["kernel"] == "exact scalar"} == {1}
    assert HOST not in map(str, run["environment"].values())


def test_two_hosts_give_the_same_record_and_move_twice_the_gradient():
    wide = [*FOUR, "model.layers.4.conv.channels=512", "train.eval_every=0", "--detail steps"]
    train("a.db", *wide)
    with two_hosts(slots=(3, 1)) as (hosts, count_sent):
        done = train_on(4, "b.db", *wide, **hosts)
        sent = count_sent()
    assert "4 ranks on 2 hosts, linked by MPI" in done.stderr
    assert_same_record()
    gradient = sum(tensor.nbytes for tensor in read_safetensors("a.safetensors").values())
    assert 1.35 < sent / 12 / gradient < 1.7  # twice three quarters, but half of that in the step with two shards


@pytest.mark.parametrize(("shards", "subtrees"), [(4, [1, 1, 1]), (8, [1, 2, 2])])
def test_exact_mode_only_copies_and_sends_what_it_says(shards, subtrees):
    wide = [f"train.shards={shards}", "model.layers.4.conv.channels=512", "data.samples=96", "train.eval_every=0"]
    done = train_on([[spy(log=f"sent{rank}")] for rank in range(3)], "a.db", *wide, "--detail steps")
    gradient = sum(tensor.nbytes for tensor in read_safetensors("a.safetensors").values())
    sent, all_reduces = np.transpose([np.loadtxt(f"sent{rank}") for rank in range(3)])
    assert not all_reduces.any()
    sent[0] -= 2 * gradient  # the weights, for the last evaluation
    assert sent / 12 / gradient == pytest.approx([(count + 1) * 2 / 3 for count in subtrees], rel=0.02)
    assert float(re.search(r"up to ([\d.]+) kB", done.stderr)[1]) * 1e3 == pytest.approx(max(sent) / 12, rel=0.02)


def test_each_rank_dumps_its_own_shards():
    dumps = [*FOUR, "--dump 1:conv2", "--dump 1:linear1.bias"]
    train("a.db", *dumps)
    train_on(2, "b.db", *dumps)
    a, b = ({path.name[1:]: path.read_bytes() for path in Path().glob(f"{side}.step*")} for side in "ab")
    assert len(a) == 10
    assert a == b


def test_ranks_stop_early_and_resume_as_one_process_does():
    stopping = [*FOUR, "train.steps=200", "data.validation=0.25", "train.early_stopping={every: 3, patience: 2}"]
    train("a.db", *stopping)
    assert show("a.db")["stopped_early"]
    train_on(3, "b.db", *stopping, "--resume", "--steps 4")
    train_on(2, "b.db", *stopping, "--resume")
    assert "nothing to resume" in train_on(2, "b.db", *stopping, "--resume").stderr
    assert_same_record()
    assert re.search(r"steps 0 to 3 +3 ranks, the first on", samebits("show", "b.db").stdout)


@pytest.mark.parametrize("detail", ["steps", "ops"])
def test_the_first_nan_is_found_on_any_rank(detail):
    wild = [*FOUR, "train.optimizer.lr=1e30", f"--detail {detail}"]
    alone = train("a.db", *wild, status=2)
    assert "The first op to make a NaN" in complaint(alone)
    assert complaint(train_on(3, "b.db", *wild, status=2)) == complaint(alone)
    assert query("a.db", "SELECT * FROM steps") == query("b.db", "SELECT * FROM steps")


# The vendor modes


def test_vendor_mode_records_its_all_reduce_and_diff_blames_the_ranks():
    vendor = ["train.shards=3", "--mode vendor", "--threads 1"]
    ring = {"OMPI_MCA_coll_libnbc_iallreduce_algorithm": "ring"}
    train_on([[spy(log="sent")], [], []], "a.db", *vendor, env=ring)
    assert np.loadtxt("sent")[1] == 12
    (settings,) = query("a.db", "SELECT DISTINCT settings FROM kernels WHERE primitive = 'all_reduce'")
    assert settings == ("algorithm=ring protocol=ob1/self,vader ranks=3",)
    train_on(3, "b.db", *vendor, env=ring)
    diff("identical")

    for detail, phase in [("auto", "reduce"), ("steps", "backward")]:
        train("b.db", *vendor, "--force", f"--detail {detail}")
        (finding,) = diff("diverged")["findings"]
        assert (finding["step"], finding["phase"], finding["cause"]) == (0, phase, "distribution")
        assert [evidence["key"] for evidence in finding["evidence"]] == ["ranks", "sum of gradients"]
    a, b = read_safetensors("a.safetensors"), read_safetensors("b.safetensors")
    assert all(np.allclose(a[name], b[name], atol=1e-4) for name in a)


def test_one_process_cannot_replay_an_all_reduce_but_passes_within_the_noise():
    vendor = ["train.shards=3", "--mode vendor", "--threads 1", "train.steps=3"]
    train_on(3, "a.db", *vendor, env={"OMPI_MCA_coll_libnbc_iallreduce_algorithm": "ring"})
    assert (
        "its 3 ranks added their gradients in an all-reduce" in samebits("replay", "a.db", "--step", 1, status=2).stderr
    )
    samebits("noise", SMALL, "--twins", 2, *as_flags(vendor))
    said = samebits("check", "a.db", "--noise", "band.db", "--threads", 1).stdout
    assert said.startswith("PASSED")
    assert "Cause    distribution" in said


def test_a_rank_with_other_vendor_kernels_is_blamed_at_its_own_shard():
    vendor = ["train.shards=2", "--mode vendor", "model.layers.0.conv.channels=64"]
    train_on(2, "a.db", *vendor)
    if show("a.db")["environment"]["openblas.core"] not in ("Haswell", "Zen", "SkylakeX", "Cooperlake"):
        pytest.skip("OpenBLAS does not use its AVX2 or AVX-512 kernels")
    train_on([[], [{"OPENBLAS_CORETYPE": "Nehalem"}]], "b.db", *vendor)
    (finding,) = diff("diverged")["findings"]
    assert (finding["cause"], finding["shard"], finding["confidence"]) == ("kernel", 1, "high")
    assert "Nehalem" in finding["evidence"][0]["b"]
    assert "algorithm=rabenseifner" in str(show("a.db")["kernels"])


# Refusals


def test_more_ranks_than_shards_are_refused_with_the_remedy():
    line = complaint(train_on(3, "a.db", "train.shards=2", status=2))
    assert "3 ranks cannot share train.shards: 2" in line
    assert "--set train.shards=3" in line
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ("train.optimizer.lr=0.1", "train.optimizer.lr is 0.1 for rank 2 on HOST, and 0.05 for rank 0 on HOST"),
        ("--mode vendor", "--mode is vendor for rank 2 on HOST, and exact for rank 0"),
        ("data.path=other", "the SHA-256 of the train_labels is [0-9a-f]{64} for rank 2 on HOST, and"),
        ("data.path=missing", "rank 2 on HOST: .*missing"),
    ],
)
def test_a_rank_with_another_experiment_or_other_data_is_named(change, words):
    arrays = random_dataset()
    data = write_idx("data", arrays)
    arrays["train-labels-idx1-ubyte"][7] ^= 1
    write_idx("other", arrays)
    done = train_on([[], [], [change]], "a.db", "train.shards=4", data, status=2)
    assert re.search(words.replace("HOST", HOST), complaint(done))
    assert not list(Path().glob("a.*"))


@pytest.mark.parametrize("flag", ["--force", "--resume"])
def test_a_rank_that_does_not_fit_ends_the_job_before_any_file_is_touched(flag):
    train("a.db", *FOUR)
    before = contents()
    done = train_on([[], ["--memory-limit 1K"]], "a.db", *FOUR, flag, status=2, env=NO_GRACE)
    assert f"rank 1 on {HOST}: --memory-limit is 1.00 kB" in done.stderr
    assert contents() == before


def test_ranks_need_the_module_and_the_right_launcher():
    launched = {"OMPI_COMM_WORLD_SIZE": "2", "SAMEBITS_MODULES": "."}
    assert "libopenmpi-dev" in train("a.db", *FOUR, env=launched, status=2).stderr
    assert "Open MPI's mpirun" in train("a.db", *FOUR, env={"PMI_SIZE": "2", "MPI_LOCALNRANKS": "2"}, status=2).stderr
    train("a.db", *FOUR, env={"SAMEBITS_MODULES": "."})


def test_a_check_under_the_launcher_says_that_it_checks_no_ranks():
    train("a.db", "--steps 1")
    assert "trains alone" in samebits("check", "a.db", env={"OMPI_COMM_WORLD_SIZE": "2"}).stderr
    assert "trains alone" not in samebits("check", "a.db").stderr


# Faults


def resumes_to_the_right_end(*changes):
    """From a checkpoint of the last step on record."""
    steps = show("b.db")["steps"]
    assert 0 < steps < 12
    assert f"after {steps} steps\n" in train("b.db", *FOUR, *changes, "--resume").stderr
    train("a.db", *FOUR, *changes)
    assert_same_record()


@pytest.mark.parametrize("odd", [0, 2])
def test_a_rank_whose_weights_differ_is_named_and_the_step_is_not_recorded(odd):
    ranks = [[spy(fault="flip:21")] if rank == odd else [] for rank in range(3)]
    line = complaint(train_on(ranks, "b.db", *FOUR, "--detail steps", status=2))
    (step,) = re.findall(f"step (\\d+): rank {odd} on {HOST} has other weights than 2 of the 3 ranks", line)
    run = show("b.db")
    assert (run["status"], run["steps"]) == ("failed", int(step))
    assert f"rank {odd} has other weights" in run["failure"]  # without its host
    train("a.db", *FOUR, "--detail steps")
    diff("incomplete")
    train("b.db", *FOUR, "--detail steps", "--resume")
    assert_same_record()


# Rank 2's transfers: 5 to meet, then in each step an order, 2 of a report, 2 of the exchange and 2 of another report.
@pytest.mark.slow
@pytest.mark.parametrize(
    "transfers",
    [
        pytest.param(27, id="in its shards"),
        pytest.param(31, id="before the digests"),
        pytest.param(48, id="evaluating"),
    ],
)
def test_a_killed_rank_ends_the_job_and_leaves_a_file_and_a_checkpoint(transfers):
    done = train_on([[], [], [spy(fault=f"kill:{transfers}")]], "b.db", *FOUR, status=None)
    assert re.search(f"rank 2 on {HOST} does not answer.* --resume goes on", complaint(done))
    assert show("b.db")["status"] == "failed"
    resumes_to_the_right_end()


@pytest.mark.slow
def test_a_rank_that_hangs_on_another_host_is_named_at_the_deadline():
    with two_hosts(slots=(2, 1)) as (hosts, _):
        done = train_on([[], [], [spy(fault="stop:30")]], "b.db", *FOUR, "--rank-timeout 3", status=None, **hosts)
    assert "rank 2 on far does not answer after 3 s" in complaint(done)
    resumes_to_the_right_end()


@pytest.mark.slow
def test_the_others_end_the_job_if_rank_0_hangs():
    changes = [*FOUR, "train.checkpoint_every=2", "--rank-timeout 2"]
    done = train_on([[spy(fault="stop:31")], []], "b.db", *changes, status=None)
    assert f"rank 1 on {HOST}: rank 0 on {HOST} does not answer after 2 s" in done.stderr
    train("b.db", *FOUR, "--resume")
    train("a.db", *FOUR)
    assert_same_record()


def test_a_signal_to_any_rank_ends_the_run_in_good_order():
    done = train_on([[], [spy(fault="term:27")]], "b.db", *FOUR, status=2)
    assert "interrupted after" in complaint(done)
    assert show("b.db")["status"] == "interrupted"
    resumes_to_the_right_end()
