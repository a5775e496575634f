"""The check of the kernels' PTX can fail. scripts/test runs it on the kernels themselves."""

import subprocess

import pytest
from check_ptx import check, cuda_commands
from support import ROOT

COMMANDS = cuda_commands(ROOT / "build")
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not COMMANDS, reason="the build has no CUDA module")]
ROUNDED = "chain = sb_fma(x[i], y[i], chain);"


@pytest.fixture
def kernel():
    return next((flags, source) for flags, source, _ in COMMANDS if source.endswith("thin_product.cu"))


def planted(kernel, tmp_path, statement, family=75):
    flags, source = kernel
    text = (ROOT / source).read_text()
    assert ROUNDED in text
    copy = tmp_path / "planted.cu"
    copy.write_text(text.replace(ROUNDED, "{ float v = x[i] * y[i]; " + statement + " }"))
    return check(flags, copy, family)[0]


def test_a_multiply_and_add_that_round_apart_pass(kernel, tmp_path):
    assert planted(kernel, tmp_path, "chain = v * v + chain;") == []


@pytest.mark.parametrize(
    ("statement", "instruction"),
    [
        ('asm("{.reg .f32 t; mul.f32 t, %1, %1; add.f32 %0, t, %0;}" : "+f"(chain) : "f"(v));', "mul.f32"),
        ("chain += __expf(v);", "ex2.approx"),
        ("atomicAdd(problem.c.data, v);", ".add.f32"),
        ("chain = fmaxf(chain, v);", "max.f32"),
    ],
    ids=["unrounded multiply-add", "approximation", "float atomic", "maximum"],
)
def test_a_planted_instruction_is_found(kernel, tmp_path, statement, instruction):
    assert any(instruction in fault and "thin_product" in fault for fault in planted(kernel, tmp_path, statement))


def test_packed_arithmetic_is_found(kernel, tmp_path):
    if "100" not in subprocess.check_output([kernel[0][0], "--list-gpu-code"], text=True):
        pytest.skip("this toolkit knows no GPU with packed arithmetic")
    statement = "float2 two = __fmul2_rn({v, chain}, {v, v}); chain = two.x + two.y;"
    assert any("f32x2" in fault for fault in planted(kernel, tmp_path, statement, 100))


@pytest.mark.parametrize(("flag", "instruction"), [("-fmad=true", "add.f32"), ("-ftz=true", ".ftz")])
def test_a_changed_flag_is_found(kernel, flag, instruction):
    flags, source = kernel
    assert flag.replace("true", "false") in flags
    flags = [flag if word == flag.replace("true", "false") else word for word in flags]
    assert any(instruction in fault for fault in check(flags, source, 75)[0])


def test_a_spill_is_found(kernel, tmp_path):
    source = tmp_path / "hungry.cu"
    source.write_text("""
        __global__ void __launch_bounds__(1024, 1) hungry(volatile float *x) {
            float kept[100];
            #pragma unroll
            for (int i = 0; i < 100; i++) kept[i] = x[i];
            #pragma unroll
            for (int i = 0; i < 100; i++) x[i] = kept[99 - i];
        }""")
    assert any("spill" in fault for fault in check(kernel[0], source, 75)[0])
