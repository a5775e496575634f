"""The examples, and the rules that the code is built by."""

import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from support import ROOT, SAMEBITS, read_safetensors, show, train

needs_fashion = pytest.mark.skipif(
    not Path("/usr/share/datasets/fashion-mnist").is_dir(), reason="dataset-fashion-mnist is not installed"
)


@pytest.mark.slow
@needs_fashion
@pytest.mark.parametrize(("name", "accuracy"), [("fashion-cnn", 0.90), ("fashion-mlp", 0.87)])
def test_the_examples_learn_fashion_mnist_to_the_pinned_bit(name, accuracy):
    train("a.db", config=ROOT / f"examples/{name}.yaml")
    run = show("a.db")
    assert run["metrics"]["accuracy"] >= accuracy
    assert f"{run['run_digest']} {name}.yaml" in (ROOT / "fixtures/example-digests.txt").read_text()


@pytest.mark.slow
def test_the_cnn_learns_the_generated_shapes():
    train("a.db", "data.format=shapes", "train.steps=200", config=ROOT / "examples/fashion-cnn.yaml")
    assert show("a.db")["metrics"]["accuracy"] > 0.9


def test_a_dropout_mask_goes_by_the_place_in_the_whole_batch():
    train("a.db", "--dump 2:dropout1")
    train("b.db", "--dump 2:dropout1", "train.shards=3")
    parts = [read_safetensors(f"b.step2.dropout1.forward.shard{i}.safetensors")["dropout1.mask"] for i in range(3)]
    assert np.array_equal(
        np.concatenate(parts), read_safetensors("a.step2.dropout1.forward.safetensors")["dropout1.mask"]
    )


def test_a_dump_keeps_the_inputs_that_the_op_overwrites():
    train("a.db", *(f"--dump {step}:{name}" for step in (1, 2) for name in ("conv1.weight", "batch_norm1")))
    for op, names in [
        ("conv1.weight.optimizer", ["conv1.weight", "conv1.weight.momentum"]),
        ("batch_norm1.forward", ["batch_norm1.running_mean", "batch_norm1.running_var"]),
    ]:
        earlier, later = (read_safetensors(f"a.step{step}.{op}.safetensors") for step in (1, 2))
        for name in names:
            assert np.array_equal(later[f"{name}.before"], earlier[name])
            assert not np.array_equal(later[f"{name}.before"], later[name])


def test_a_new_layer_shifts_no_other_draw():
    still = ["train.optimizer={lr: 0}", "--steps 1"]
    train("a.db", *still)
    train("b.db", *still, "model.layers.2={conv: {channels: 9, kernel: 1, name: extra}}")
    a, b = read_safetensors("a.safetensors"), read_safetensors("b.safetensors")
    for name in ("conv1.weight", "conv2.weight", "linear1.bias"):
        assert np.array_equal(a[name], b[name])


def test_only_exactly_rounded_functions_come_from_libm():
    def symbols(*arguments):
        listing = subprocess.check_output(["nm", "-D", *arguments], text=True)
        return {line.split()[-1].split("@")[0] for line in listing.splitlines()}

    libm = subprocess.check_output(["gcc", "-print-file-name=libm.so.6"], text=True).strip()
    offered = symbols("--defined-only", libm)
    assert {"expf", "pow", "cos"} <= offered
    for binary in (SAMEBITS, Path(SAMEBITS).with_name("libsamebits.so")):
        assert symbols("--undefined-only", binary) & offered <= {"fma", "fmaf", "sqrt", "sqrtf"}


MAY_INCLUDE = {
    "base": set(),
    "seeds": {"base"},
    "capture": {"base"},
    "engine": {"base", "seeds", "capture"},
    "compare": {"base", "capture"},
}


@pytest.mark.parametrize("layer", MAY_INCLUDE)
def test_includes_point_one_way_and_libraries_neither_print_nor_exit(layer):
    sources = list((ROOT / layer).rglob("*.[ch]")) + list((ROOT / layer).rglob("*.cu*"))
    assert sources
    for source in sources:
        text = re.sub("//.*", "", source.read_text())
        assert set(re.findall(r'#include "(\w+)/', text)) <= MAY_INCLUDE[layer] | {layer}, source
        assert not re.search(
            r"\b(stdout|stderr|(printf|puts|perror|exit|abort|assert)\()", text.replace("format(printf", "")
        ), source
