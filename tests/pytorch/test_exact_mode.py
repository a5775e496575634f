"""What exact mode refuses, what it sets aside, where it reaches, and what `diff` and `check` make of it."""

import json
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import samebits as api
import torch
from harness import ENVIRONMENT, SAMEBITS, TIMEOUT, needs_torch, needs_torchscript, op_level, samebits
from prelude import IMAGE, convnet, digest, mlp, train
from recorded import RunFile, finish, record, start, write_script

pytestmark = op_level

UNCOVERED = """
torch.manual_seed(0)
model = train(mlp(), epochs=1)
print(torch.ones(3).lgamma().tolist(), torch.ones(2).double().exp().dtype, torch.ones(2).sinc().shape)
"""


def test_an_uncovered_op_stops_the_run_with_its_line(tmp_path):
    _, errors = finish(start(tmp_path, write_script(tmp_path, UNCOVERED), "--exact"), status=1)
    assert "NotExact: aten::lgamma at train.py:6 is not exact: it has no exact kernel" in errors
    assert RunFile(tmp_path / "run.db").status == "failed"


def test_with_warn_the_run_goes_on_and_lists_them(tmp_path):
    run, output = record(tmp_path, write_script(tmp_path, UNCOVERED), "--exact=warn")
    assert output == "[0.0, 0.0, 0.0] torch.float64 torch.Size([2])\n"
    assert run.check_complete().shown["mode"] == "exact=warn"
    coverage = "\n".join(json.loads(samebits("diff", run.path, run.path, "--json").stdout)["coverage"])
    assert "aten::lgamma at train.py:6 is not exact" in coverage
    assert "aten::exp at train.py:6 is not exact: it computes in float64" in coverage
    assert "aten::sinc went through PyTorch's decomposition" in coverage


@pytest.fixture
def exact(tmp_path):
    torch.manual_seed(0)
    return lambda name="run.db", how=True: api.record(tmp_path / name, exact=how)


REFUSED = {
    "half": lambda: torch.ones(2, 2).bfloat16() @ torch.ones(2, 2).bfloat16(),
    "sparse": lambda: torch.eye(2).to_sparse() @ torch.eye(2),
    "from integers": lambda: torch.arange(1, 4).lgamma(),
    "random": lambda: torch.poisson(torch.ones(3)),
    "within a covered op": lambda: torch.fft.rfft(torch.ones(4)),
    "in inference": torch.inference_mode()(lambda: torch.ones(3).digamma()),
    "three dimensions": lambda: torch.conv3d(torch.ones(1, 1, 2, 2, 2), torch.ones(1, 1, 1, 1, 1)),
}


def test_nothing_uncovered_passes_in_silence_even_if_the_program_catches_it(exact, tmp_path):
    x = torch.full([2], 3.0)
    with exact():
        for call in (*REFUSED.values(), x.lgamma_):
            with pytest.raises(api.NotExact):
                call()
    assert x.tolist() == [3, 3]
    assert "aten::poisson at test_exact_mode.py" in RunFile(tmp_path / "run.db").remarks


def test_an_op_that_is_defined_later_is_refused_from_its_first_call(exact):
    with exact():
        library = torch.library.Library("latecomer", "DEF")
        library.define("twice(Tensor x) -> Tensor")
        library.impl("twice", lambda x: torch.from_numpy(2 * x.numpy()), "CPU")
        with pytest.raises(api.NotExact, match="latecomer::twice"):
            torch.ops.latecomer.twice(torch.ones(2))


@needs_torch(2, 1)  # before, its forward op has no decomposition either
def test_a_backward_op_is_refused_with_the_line_of_its_forward(exact):
    with exact():
        y = torch.nn.functional.multi_margin_loss(torch.ones(2, 3, requires_grad=True), torch.tensor([0, 1]))
        line = sys._getframe().f_lineno - 1
        with pytest.raises(api.NotExact, match=rf"_backward at test_exact_mode\.py:{line} "):
            y.backward()


def test_a_mistake_reads_as_it_does_without_exact_mode(exact):
    mistakes = [
        lambda: torch.ones(2, 3) @ torch.ones(2, 3),
        lambda: torch.ones(2, 2) @ torch.ones(2, 2).double(),
        lambda: torch.ones(2).add_(torch.ones(3, 2)),
        lambda: torch.ones(1).expand(3).mul_(2),
        lambda: torch.nn.functional.cross_entropy(torch.ones(1, 3), torch.tensor([5])),
        lambda: torch.ones(3).index_put_((torch.tensor([7, 7]),), torch.ones(2), accumulate=True),
    ]

    def messages():
        return [str(pytest.raises((RuntimeError, IndexError), mistake).value) for mistake in mistakes]

    usual = messages()
    with exact():
        assert messages() == usual


def trained(wrap=lambda model: model):
    torch.manual_seed(0)
    model = mlp()
    train(wrap(model), epochs=1)
    return digest(model)


def test_reduced_precision_is_computed_in_float32_with_a_notice(exact, tmp_path):
    with exact():
        expected = trained()
        try:
            torch.set_float32_matmul_precision("medium")
            torch.set_flush_denormal(True)
            with torch.autocast("cpu", torch.bfloat16):
                assert trained() == expected
            assert (torch.tensor(1e-30) * 1e-10).item() > 0
        finally:
            torch.set_float32_matmul_precision("highest")
    remarks = RunFile(tmp_path / "run.db").remarks
    assert all(word in remarks for word in ("autocast", "TF32", "denormals"))


@needs_torch(2, 3)
def test_compilers_and_gradient_scaling_are_set_aside(exact, tmp_path):
    with exact():
        expected = trained()
        assert trained(torch.compile) == expected
        assert all(key.startswith("_orig_mod.") for key in torch.compile(mlp()).state_dict())
        assert torch.amp.GradScaler("cpu").scale(torch.ones(1)).item() == 1
    remarks = RunFile(tmp_path / "run.db").remarks
    assert all(word in remarks for word in ("torch.compile", "GradScaler"))


@needs_torchscript
def test_a_scripted_model_trains_as_the_model_does(exact):
    with exact():
        assert trained(torch.jit.script) == trained()


@needs_torchscript
def test_traced_and_frozen_models_compute_what_the_model_does(exact):
    model, x = convnet().eval(), torch.randn(2, *IMAGE)
    with exact():
        expected, traced = model(x), torch.jit.trace(model, x)
        frozen = torch.jit.freeze(torch.jit.script(model))
        assert all(torch.equal(each(x), expected) for each in (traced, frozen) for _ in range(4))
    assert torch.allclose(traced(x), expected, atol=1e-6)


def test_what_runs_beyond_reach_is_said(exact, tmp_path):
    replicated = torch.nn.DataParallel(mlp())
    replicated.device_ids = [0, 1]
    with ThreadPoolExecutor(1) as pool:
        pool.submit(int).result()
        with exact(), pytest.raises(api.NotExact, match="DataParallel"):
            replicated(torch.ones(2, 12))
    assert "running before exact mode began" in RunFile(tmp_path / "run.db").remarks


def test_an_update_is_recorded_where_there_is_no_module(tmp_path):
    script = """
        weight = torch.ones(3, requires_grad=True)
        descend(torch.optim.SGD([weight], 0.1), weight.square().sum())
    """
    run, _ = record(tmp_path, write_script(tmp_path, script), "--exact")
    assert ("samebits::sgd_",) in run.query("SELECT op FROM tensors")


def test_new_threads_are_exact_and_pytorch_is_itself_again_afterwards(exact):
    usual, in_thread = trained(), []
    with exact():
        ours = trained()
        thread = threading.Thread(target=lambda: in_thread.append(trained()))
        thread.start()
        thread.join()
    assert in_thread == [ours] != [usual]
    assert trained() == usual


def test_spawned_and_forked_workers_draw_alike(tmp_path):
    script = """
        class Draws(torch.utils.data.Dataset):
            __len__ = lambda self: 2
            __getitem__ = lambda self, index: torch.randn(3, generator=torch.Generator().manual_seed(index)).exp()

        if __name__ == "__main__":
            for how in ({}, *({"num_workers": 1, "multiprocessing_context": way} for way in ("fork", "spawn"))):
                print(digest(list(torch.utils.data.DataLoader(Draws(), **how))))
    """
    _, output = record(tmp_path, write_script(tmp_path, script), "--exact")
    first, *others = output.split()
    assert others == [first, first]


@pytest.mark.skipif(not hasattr(getattr(torch.distributed, "Work", None), "boxed"), reason="needs a newer torch")
def test_ranks_are_added_in_one_order_whatever_the_buckets(tmp_path):
    script = """
        from torch import distributed, multiprocessing

        def work(rank):
            distributed.init_process_group("gloo", init_method=f"file://{os.getcwd()}/meeting", rank=rank, world_size=3)
            terms = torch.full([1000], [1.0, 2.0**24, -(2.0**24)][rank])
            distributed.all_reduce(terms, async_op=True).wait()
            assert terms.tolist() == [0] * 1000  # any other first pair leaves the 1
            terms = torch.full([5], [1.0, 2.0**24, -(2.0**24)][rank])
            distributed.reduce(terms, 1)
            assert rank != 1 or terms.tolist() == [0] * 5
            digests = []
            for megabytes in (25, 1e-4):
                torch.manual_seed(0)
                model = nn.parallel.DistributedDataParallel(mlp(drop=None), bucket_cap_mb=megabytes)
                digests.append(digest(train(model, batches(9)[rank::3])))
            assert digests[0] == digests[1]

            model.zero_grad()
            loss_on(model, batches(3)[rank]).backward()
            alone = mlp(drop=None)
            alone.load_state_dict(model.module.state_dict())
            (sum(loss_on(alone, batch) for batch in batches(3)) / 3).backward()
            assert torch.allclose(alone.fc1.weight.grad, model.module.fc1.weight.grad, atol=1e-7)
            distributed.destroy_process_group()

        multiprocessing.start_processes(work, nprocs=3, start_method="fork")
    """
    record(tmp_path, write_script(tmp_path, script), "--exact")[0].check_complete()


def test_diff_names_exact_mode_when_only_one_run_has_it(exact, tmp_path):
    for name, how in (("a.db", False), ("b.db", True), ("c.db", "warn")):
        with exact(name, how):
            trained()
    (finding,) = api.diff(tmp_path / "a.db", tmp_path / "b.db").findings
    assert (finding["cause"], finding["step"], finding["confidence"]) == ("kernel", 0, "high")
    assert finding["evidence"] == [{"key": "mode", "a": "native", "b": "exact"}]
    assert "--exact" in finding["advice"]
    assert api.diff(tmp_path / "b.db", tmp_path / "c.db").identical


def test_what_numpy_does_is_not_cured_and_diff_names_it(exact, tmp_path):
    import numpy as np
    from prelude import Samples, loader

    for seed, name in enumerate(("a.db", "b.db")):
        with exact(name):
            torch.manual_seed(0)
            np.random.seed(seed)
            train(mlp(), loader(Samples(transform=lambda x: x + np.random.rand())), epochs=1)
    assert [finding["cause"] for finding in api.diff(tmp_path / "a.db", tmp_path / "b.db").findings] == ["seed"]


def test_a_kernel_that_departs_from_exact_mode_is_blamed_on_the_hardware(exact, tmp_path, monkeypatch):
    from samebits._exact.ops import products

    def faulty(primitive, inputs, outputs, launch=products.launch):
        launch(primitive, inputs, outputs)
        outputs[0].view(torch.int32)[0, 0] ^= 1 << 8

    for name in ("a.db", "b.db"):
        with exact(name):
            trained()
        monkeypatch.setattr(products, "launch", faulty)
    finding = api.diff(tmp_path / "a.db", tmp_path / "b.db").findings[0]
    assert (finding["cause"], finding["op"]) == ("hardware", "aten::linear")


def test_check_takes_the_mode_of_its_reference(tmp_path):
    command = write_script(tmp_path, "torch.manual_seed(0)\ntrain(mlp(), epochs=1)")
    record(tmp_path, command, "--exact")
    words = [SAMEBITS, "check", "run.db", "--", *command, "{out}"]
    environment = {**ENVIRONMENT, "ATEN_CPU_CAPABILITY": "default"}
    done = subprocess.run(words, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=TIMEOUT)
    assert done.returncode == 0, done.stdout + done.stderr


def test_a_wrong_value_is_refused(tmp_path):
    done = samebits("record", "-o", tmp_path / "run.db", "--exact=yes", "--", "true")
    assert (done.returncode, done.stderr) == (2, "samebits: --exact takes no value but warn, not 'yes'\n")
    assert "for a command" in samebits("vary", "--exact", "config.yaml").stderr
    with pytest.raises(ValueError, match="exact is False, True or"):
        api.start(tmp_path / "run.db", exact="yes")
