"""The classifiers at full size: against torchvision and timm, on real photos, and on each instruction set."""

import re

import pytest
import torch
from photo_sets import SHARED
from support import ROOT, read_safetensors, samebits, show, train
from torchvision_twins import as_images, errors_of_a_step, stir
from weight_files import write_safetensors

TYPES = ["resnet18", "resnet34", "resnet50", "resnet101", "mobilenet_v3_small", "mobilenet_v3_large"]
RESNET18, FINETUNE = ROOT / "examples/resnet18.yaml", ROOT / "examples/mobilenet-finetune.yaml"
PHOTOS = SHARED / "hymenoptera"
needs_photos = pytest.mark.skipif(not PHOTOS.is_dir(), reason="the photos are not here")


def shapes(count):
    return ["data.format=shapes", f"data.samples={count}", "data.test_samples=2"]


@pytest.mark.parametrize("name", TYPES)
def test_a_step_agrees_with_torchvision(name):
    errors = errors_of_a_step({"type": name}, 224, 2)
    print(name, errors)
    assert all(ours < 1e-5 for ours, _ in errors.values())


@pytest.mark.parametrize(
    ("name", "in_timm"),
    [
        ("resnet50", "resnet50"),
        ("mobilenet_v3_small", "mobilenetv3_small_100"),
        ("mobilenet_v3_large", "mobilenetv3_large_100"),
    ],
)
def test_timms_weights_give_timms_scores(name, in_timm):
    torch.manual_seed(1)
    model = pytest.importorskip("timm").create_model(in_timm, num_classes=10)
    stir(model)
    head = "fc" if name == "resnet50" else "classifier.3"
    changes = [
        *shapes(4),
        f"model={{type: {name}, classes: 10}}",
        write_safetensors("w", model.state_dict()),
        "--steps 1",
    ]
    if name != "resnet50":
        assert "batch_norm_eps=1e-5" in train("b.db", *changes, config=RESNET18).stderr
        changes += ["model.batch_norm_eps=1e-5", "model.dropout=0"]
    assert "warning" not in train("a.db", *changes, "--dump 0:batch", f"--dump 0:{head}", config=RESNET18).stderr
    images = as_images(read_safetensors("a.step0.batch.data.safetensors")["input"])
    ours = torch.from_numpy(read_safetensors(f"a.step0.{head}.forward.safetensors")[head])
    theirs = model.double()(images.double())
    assert (ours - theirs).norm() < 1e-5 * theirs.norm()


@needs_photos
@pytest.mark.parametrize("name", TYPES)
def test_one_digest_whatever_the_placement(name):
    isas = re.findall(r"^  (scalar|avx2|avx512|neon) +ok", samebits("doctor").stdout, re.MULTILINE)
    digests = set()
    for number, isa in enumerate(isas):
        changes = [f"data.path={PHOTOS}", f"model.type={name}", "train.batch_size=2", "data.size=64", "--steps 2"]
        train(
            f"{isa}.db", *changes, f"--isa {isa}", f"--threads {3 - number}", f"data.workers={number}", config=RESNET18
        )
        digests.add(show(f"{isa}.db")["run_digest"])
    assert len(digests) == 1


@needs_photos
def test_a_pretrained_resnet18_learns_ants_from_bees(pretrained_resnet18):
    changes = [
        f"data.path={PHOTOS}",
        f"model.weights={pretrained_resnet18}",
        "train.steps=40",
        "train.schedule.warmup=5",
    ]
    train("a.db", *changes, "model.freeze=[conv1, bn1, layer1, layer2]", config=RESNET18)
    assert show("a.db")["metrics"]["accuracy"] >= 0.9


@needs_photos
def test_the_fine_tuning_example_needs_only_a_path():
    train("a.db", f"data.path={PHOTOS}", "--steps 2", config=FINETUNE)
    assert show("a.db")["metrics"].keys() >= {"accuracy", "validation_accuracy"}
