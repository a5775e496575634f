"""Exact mode gives the pinned bits, whatever the machine is made to look like."""

import json
import subprocess
import sys

import pytest
import torch
from harness import ENVIRONMENT, HERE, ROOT, TIMEOUT, op_level, samebits
from recorded import LONG, long, record, write_script
from samebits import _native

pytestmark = op_level

TRAININGS = ROOT / "fixtures/pytorch_trainings.py"
PINNED = (ROOT / "fixtures/pytorch-digests.txt").read_text()
OLD_MACHINE = {"ATEN_CPU_CAPABILITY": "default", "ONEDNN_MAX_CPU_ISA": "SSE41", "MKL_CBWR": "COMPATIBLE"}
TWO_THREADS = {"OMP_NUM_THREADS": "2", "MKL_NUM_THREADS": "2"}
STAND_IN = _native.home() / "tests/standin"


def test_the_pinned_trainings_are_identical_on_other_settings(tmp_path):
    other_choices = f"""
        import runpy
        torch.backends.mkldnn.enabled = False
        torch.backends.cuda.enable_flash_sdp(False)
        torch.use_deterministic_algorithms(True)
        runpy.run_path({str(TRAININGS)!r})["main"]()
    """
    files = []
    for name, env in (("a", TWO_THREADS), ("b", OLD_MACHINE)):
        (folder := tmp_path / name).mkdir()
        command = write_script(folder, other_choices) if name == "b" else [sys.executable, TRAININGS]
        run, output = record(folder, command, "--exact", env=env)
        assert output == PINNED
        assert (run.check_complete().shown["mode"], run.shown["numerics"], run.remarks) == ("exact", 1, "")
        assert {kernel["kernel"] for kernel in run.shown["kernels"]} == {"exact"}
        files.append(run.path)
    assert json.loads(samebits("diff", *files, "--json").stdout)["verdict"] == "identical"


@pytest.mark.skipif(not (STAND_IN / "samebits-cuda.so").exists(), reason="the stand-in is not built")
def test_the_cuda_kernels_give_the_pinned_bits_on_the_stand_in(tmp_path):
    names = [] if LONG else ["recurrent", "scattering"]
    command = [sys.executable, HERE / "exact_on_stand_in.py", STAND_IN, tmp_path / "run.db", *names]
    environment = {**ENVIRONMENT, "SAMEBITS_MODULES": str(STAND_IN)}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=4 * TIMEOUT)
    assert done.returncode == 0, done.stderr
    assert done.stdout.splitlines() == [line for line in PINNED.splitlines() if LONG or line.split()[1] in names]


def run_trials(*flags, env=()):
    command = [sys.executable, HERE / "exact_trials.py", *flags]
    environment = {**ENVIRONMENT, "PYTHONHASHSEED": "0", **dict(env)}  # some samples come in the order of a set
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=3600)
    assert done.returncode == 0, done.stdout + done.stderr[-3000:]
    return done.stdout


# A refusal is no fault in the trials, so they alone would pass if nothing were covered.
MUST_BE_COVERED = (
    """
    mm bmm addmm baddbmm matmul einsum mv dot sum mean var std cumsum cumprod prod logsumexp sort topk index_put
    index_add scatter scatter_add gather add addcmul addcdiv lerp sqrt rsqrt sigmoid tanh exp log pow erf uniform normal
    bernoulli multinomial softmax log_softmax
""".split()
    + [
        f"nn.functional.{name}"
        for name in """
    linear conv1d conv2d conv_transpose1d conv_transpose2d batch_norm layer_norm group_norm instance_norm max_pool1d
    max_pool2d avg_pool1d avg_pool2d adaptive_avg_pool2d adaptive_max_pool2d interpolate.nearest interpolate.bilinear
    interpolate.bicubic scaled_dot_product_attention relu relu6 leaky_relu gelu silu hardswish hardsigmoid elu mish
    softplus cross_entropy nll_loss mse_loss l1_loss smooth_l1_loss binary_cross_entropy
    binary_cross_entropy_with_logits kl_div embedding dropout pad.reflect
    """.split()
    ]
)


def test_each_covered_op_agrees_with_float64():
    lines = run_trials(*["--all"] * LONG).splitlines()
    compared = set(lines[-2].split()[1:])
    refused = {line.split()[1].rstrip(":") for line in lines if line.startswith("refused") and "float64" not in line}
    assert set(MUST_BE_COVERED) - (compared - refused) == set()


@long
@pytest.mark.skipif(torch.__version__.startswith("2.0"), reason="its samples draw from NumPy, unseeded")
def test_each_covered_op_gives_the_same_bits_on_other_settings():
    assert run_trials("--digests", "--all", env=TWO_THREADS) == run_trials("--digests", "--all", env=OLD_MACHINE)
