"""RetinaNet at full size, and on real photos."""

from pathlib import Path

import pytest
import retinanet_twin as twin
from probe import SAMPLES
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from support import ROOT, samebits, show, train

EXAMPLE = ROOT / "examples/retinanet-r101.yaml"


@pytest.mark.parametrize("backbone", ["resnet18", "resnet50", "resnet101"])
def test_a_step_and_the_detections_agree_with_torchvision(backbone):
    errors = twin.errors_of_a_step({"backbone": backbone}, 128, 1)
    print(errors)
    assert all(ours < max(3e-5, 3 * theirs) for ours, theirs in errors.values()), errors
    in_score, in_box = twin.detection_errors({"backbone": backbone}, 128)
    print(in_score, in_box)
    assert in_score < 1e-4
    assert in_box < 1e-2


def test_the_example_gives_one_digest_on_any_placement():
    data = ["data.format=shapes", "data.test_samples=2", "data.size=64", "data.augment.0.resize=[64, 96]", "--steps 3"]
    placements = [["--threads 1", "data.workers=0"], ["--threads 3", "data.workers=2"], ["--isa scalar"]]
    placements += [["--isa avx2"]] if "avx2" in Path("/proc/cpuinfo").read_text() else []
    paths = [f"{number}.db" for number in range(len(placements))]
    for path, placement in zip(paths, placements):
        train(path, *data, *placement, config=EXAMPLE)
    assert samebits("diff", *paths).stdout.startswith("IDENTICAL")


@pytest.mark.skipif(not (SAMPLES / "bccd").is_dir(), reason="there is no copy of BCCD beside the checkout")
def test_it_finds_blood_cells(pretrained_resnet18):
    data = [f"data.path={SAMPLES / 'bccd'}", "data.size=288", "data.augment.0.resize=[256, 288, 320]"]
    model = ["model.backbone=resnet18", "model.channels=64", "model.head_convs=2", "model.anchor_size=24"]
    optimizer = "{type: adamw, lr: 0.001, groups: [{match: backbone.body, lr: 0.0001}]}"
    steps = f"train={{steps: 1200, batch_size: 2, optimizer: {optimizer}, schedule: {{type: cosine, warmup: 50}}}}"
    changes = [*data, *model, f"model.weights={pretrained_resnet18}", steps]
    print(train("a.db", *changes, config=EXAMPLE, timeout=3600).stdout)
    ours = [show("a.db")["metrics"][name] for name in ("ap", "ap50", "ap75")]
    assert ours[1] >= 0.6

    truth = COCO(str(SAMPLES / "bccd/coco/test.json"))
    evaluation = COCOeval(truth, truth.loadRes("a.detections.json"), "bbox")
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    assert ours == pytest.approx(evaluation.stats[:3], abs=1e-6)
