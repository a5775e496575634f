"""RetinaNet on canvases that change: one result on any placement, and every command that reads such a run."""

import json
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from checksum import edit
from launcher import needs_mpi, train_on
from support import ROOT, SAMEBITS, diff, least_memory, query, read_safetensors, samebits, show, train
from test_coco_data import annotations, on_coco, write_set, write_split
from test_cuda import RTX, needs
from weight_files import write_safetensors

TINY = ROOT / "fixtures/retinanet.yaml"
# More canvases than there is room for planned passes.
MANY = ["train.steps=14", "train.batch_size=2", "data.max_size=192", "data.augment.0.resize=[40, 64, 96, 128]"]


def detect(path, *changes, **how):
    return train(path, *changes, config=TINY, **how)


def assert_same_run():
    diff("identical")
    for table in ("tensors", "metrics"):
        assert query("a.db", f"SELECT * FROM {table}") == query("b.db", f"SELECT * FROM {table}")
    assert Path("a.detections.json").read_text() == Path("b.detections.json").read_text()


@pytest.mark.slow
def test_threads_workers_memory_and_a_resume_change_nothing():
    detect("a.db", *MANY, "--threads 1", "data.workers=0")
    shapes = query("a.db", "SELECT DISTINCT shape FROM tensors WHERE name = 'backbone.body.conv1'")
    assert len(shapes) > 8
    least = least_memory("b.db", *MANY, "--threads 3", config=TINY)
    assert "recomputing" in detect("b.db", *MANY, "--threads 3", f"--memory-limit {least}", "--steps 11").stderr
    detect("b.db", *MANY, "data.workers=3", "--resume")
    assert_same_run()


@needs_mpi
def test_ranks_change_nothing():
    detect("a.db", "train.steps=5")
    train_on([[], ["--isa scalar"]], "b.db", "train.steps=5", config=TINY)
    assert_same_run()
    assert query("b.db", "SELECT DISTINCT kernel FROM kernels WHERE shard = 1") == [("exact scalar",)]


@needs("cuda")
def test_the_cuda_kernels_change_nothing():
    detect("a.db")
    detect("b.db", "--device cuda", env=RTX)
    assert_same_run()


def test_a_shard_is_padded_for_its_own_images():
    detect("a.db", *MANY, "--steps 4", *(f"--dump {step}:batch" for step in range(4)))
    smaller = 0
    for step in range(4):
        images = read_safetensors(f"a.step{step}.batch.data.safetensors")["input"]
        sql = "SELECT shape FROM tensors WHERE name = 'backbone.body.conv1' AND step = ? ORDER BY shard"
        for image, (shape,) in zip(images, query("a.db", sql, step)):
            canvas = [(int(np.flatnonzero(image.any((other, 2))).max()) // 32 + 1) * 32 for other in (1, 0)]
            assert shape == f"float32[1,{canvas[0] // 2},{canvas[1] // 2},2]"
            smaller += tuple(canvas) != image.shape[:2]
    assert smaller > 0


def test_exact_kernels_are_listed_for_one_canvas():
    detect("a.db", *MANY)
    sql = "SELECT count(*) FROM kernels WHERE place = 'backbone.body.conv1' AND phase = 'forward'"
    assert query("a.db", sql)[0][0] <= 2  # with and without running statistics


def test_a_reference_is_small_and_still_tells_the_kernel():
    detect("a.db", "--detail steps")
    assert Path("a.db").stat().st_size < 100_000  # and a step adds 100 bytes
    detect("b.db", "--mode vendor")
    edit("b.db", "UPDATE kernels SET settings = 'x math=tf32' WHERE output = 'backbone.fpn.extra_blocks.p7'")
    (finding,) = diff("diverged")["findings"]
    assert finding["cause"] == "precision"
    assert "kernel of backbone.fpn.extra_blocks.p7" in [each["key"] for each in finding["evidence"]]


def test_a_finding_cites_the_kernel_of_its_own_canvas():
    detect("a.db", *MANY, "--mode vendor", "--steps 4")
    detect("b.db", *MANY, "--steps 4")
    (finding, *_) = diff("diverged")["findings"]
    sql = "SELECT shape FROM tensors WHERE step = 0 AND shard = 0 AND name = ?"
    ((shape,),) = query("a.db", sql, finding["where"])
    edit("a.db", "UPDATE kernels SET kernel = 'another canvas' WHERE shape != ? AND problem != ''", shape)
    assert query("a.db", "SELECT 1 FROM kernels WHERE place = ? AND kernel = 'another canvas'", finding["where"])
    assert diff("diverged")["findings"][0]["evidence"] == finding["evidence"]


@pytest.mark.parametrize(
    ("change", "where", "cause"),
    [
        ("model.focal_gamma=1.5", "loss.classification.p3", "hyperparameter"),
        ("model.smooth_l1_beta=0", "loss.bbox_regression.p3", "hyperparameter"),
        ("model.foreground_iou=0.6", "targets", "hyperparameter"),
        ("model.anchor_ratios=[0.5, 1, 3]", "targets", "hyperparameter"),
        ("model.nms_iou=0.3", None, None),
    ],
)
def test_diff_names_a_changed_setting(change, where, cause):
    detect("a.db")
    detect("b.db", change)
    if where is None:  # only the evaluation has it
        assert any("metrics were not compared" in line for line in diff("identical")["coverage"])
        return
    (finding,) = diff("diverged")["findings"]
    assert (finding["where"], finding["cause"]) == (where, cause)
    assert [each["key"] for each in finding["evidence"]] == [change.partition("=")[0]]


def test_a_frozen_stage_is_not_taken_for_a_tensor_of_another_shape():
    detect("a.db", "--steps 1")
    detect("b.db", "--steps 1", "model.frozen_stages=3")
    printed = samebits("diff", "a.db", "b.db", status=1).stdout
    assert "backbone.fpn.inner_blocks.0.0 (conv)\n  The op has other outputs.\n" in printed


class TestWeights:
    STILL = ("model.head_convs=2", "train.optimizer={lr: 0}", "--steps 1")

    @pytest.fixture
    def trained(self):
        detect("trained.db", "model.head_convs=2")
        return read_safetensors("trained.safetensors")

    def test_names_before_torchvision_0_13(self, trained):
        def old(name):
            name = re.sub(r"(_blocks\.\d)\.0", r"\1", name)
            return re.sub(r"\.conv\.(\d)\.0", lambda match: f".conv.{2 * int(match[1])}", name)

        renamed = {old(name): each for name, each in trained.items()}
        assert {"head.regression_head.conv.2.bias", "backbone.fpn.inner_blocks.1.weight"} <= renamed.keys()
        detect("a.db", write_safetensors("w", renamed), *self.STILL)
        np.testing.assert_equal(read_safetensors("a.safetensors"), trained)

    @pytest.mark.usefixtures("trained")
    def test_what_they_freeze_is_on_record(self):
        start = ["model.weights=trained.safetensors", "model.head_convs=2"]
        detect("a.db", *start, "--steps 1")
        frozen = query("a.db", "SELECT value FROM config WHERE key LIKE 'model.frozen%' ORDER BY key")
        assert frozen == [("true",), ("2",)]
        detect("a.db", *start, "model.frozen_batch_norm=true", "model.frozen_stages=2", "--resume")

    def test_another_number_of_classes(self, trained):
        told = detect("a.db", "model.weights=trained.safetensors", "model.classes=4", *self.STILL).stderr
        assert "cls_logits has 36 outputs, and the file's 27, so it starts afresh" in told
        detect("b.db", "model.classes=4", *self.STILL)
        fresh = {name: each for name, each in read_safetensors("b.safetensors").items() if "cls_logits" in name}
        np.testing.assert_equal(read_safetensors("a.safetensors"), trained | fresh)


def test_the_record_follows_every_detection_even_where_no_box_is_to_be_found():
    write_set()
    write_split("set/val.json", "set/val", annotations(1) | {"annotations": []}, 10)
    done = train("a.db", *on_coco("set"), "model.frozen_batch_norm=true", "model.score_threshold=0.001")
    assert "test split has no boxes to find" in done.stderr
    assert "AP" not in done.stdout
    found = json.loads(Path("a.detections.json").read_text())
    assert dict(query("a.db", "SELECT name, value FROM metrics")) == {
        "mean_score": pytest.approx(np.mean([each["score"] for each in found]), rel=1e-12),
        "mean_area": pytest.approx(np.mean([np.prod(each["bbox"][2:]) / (20 * 30) for each in found]), rel=1e-12),
    }


def test_early_stopping_needs_boxes_to_validate_on():
    content = annotations(5)
    write_set(content | {"annotations": content["annotations"][:1]})
    stopping = ["data.validation=0.4", "train.early_stopping={patience: 1}"]
    assert "the 2 held-out images have none" in train("a.db", *on_coco("set"), *stopping, status=2).stderr


def test_detections_do_not_outlive_their_weights():
    found = Path("a.detections.json")
    detect("a.db", "seed=6")
    detect("b.db")
    samebits("check", "a.db", "--update", "--set", "seed=5")
    assert found.read_text() == Path("b.detections.json").read_text()
    train("a.db", "--steps 1", "--force")
    assert not found.exists()

    detect("a.db", "train.steps=100000", "--steps 1", "--force")
    command = [SAMEBITS, "train", TINY, "-o", "a.db", "--set", "train.steps=100000", "--resume"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, stdout=subprocess.DEVNULL, text=True) as process:
        next(line for line in process.stderr if "/100000 steps" in line)
        process.terminate()
        process.communicate()
    assert Path("a.safetensors").exists()
    assert not found.exists()


def test_check_and_replay_repeat_a_run():
    detect("a.db")
    assert samebits("check", "a.db").stdout.startswith("IDENTICAL")
    for place in ("targets", "loss.classification.p4", "backbone.fpn.upsample0", "head.regression_head.bbox_reg.p3"):
        assert samebits("replay", "a.db", "--step", 1, "--op", place).stdout.startswith("REPRODUCED")


@pytest.mark.parametrize(("alpha", "gamma"), [(0.25, 2), (0.6, 0.5), (0.5, 0)])
@pytest.mark.parametrize("lr", [0, 30])  # the latter makes the logits sure, rightly or wrongly
def test_the_focal_loss_follows_its_definition(alpha, gamma, lr):
    place = "loss.classification.p3"
    settings = [f"model.focal_alpha={alpha}", f"model.focal_gamma={gamma}", f"train.optimizer={{lr: {lr}}}"]
    detect("a.db", *settings, "train.shards=1", "model.freeze=[backbone]", f"--dump 1:{place}")
    tensors = read_safetensors(f"a.step1.{place}.forward.safetensors")
    logits = tensors["head.classification_head.cls_logits.p3"].astype(np.float64).reshape(3, -1, 3)
    assert lr == 0 or np.abs(logits).max() > 15
    labels, divisors = (tensors["targets"][:, : logits.shape[1], field : field + 1] for field in (0, 1))
    is_label = labels == np.arange(3)

    def terms(x):
        surprise = np.logaddexp(0, np.where(is_label, -x, x))
        weight = np.where(is_label, alpha, 1 - alpha) * (labels != -2) / divisors / 3
        return weight * (-np.expm1(-surprise)) ** gamma * surprise

    assert tensors[place] == pytest.approx(terms(logits).sum(), rel=2e-6)
    gradient = read_safetensors(f"a.step1.{place}.backward.safetensors")[f"{place}.input_grad"]
    slopes = (terms(logits + 1e-5) - terms(logits - 1e-5)) / 2e-5
    np.testing.assert_allclose(gradient.reshape(logits.shape), slopes, rtol=2e-5, atol=1e-37)


def test_upsampling_repeats_pixels():
    layers = "[{conv: {channels: 2, kernel: 3}}, {upsample: 3}, flatten, {linear: 10}]"
    train("a.db", f"model.layers={layers}", "train.shards=1", "--steps 1", "--dump 0:upsample1")
    forward, backward = (
        read_safetensors(f"a.step0.upsample1.{phase}.safetensors") for phase in ("forward", "backward")
    )
    np.testing.assert_array_equal(forward["upsample1"], forward["conv1"].repeat(3, 1).repeat(3, 2))
    count, rows, columns, channels = forward["conv1"].shape
    sums = backward["flatten1.input_grad"].reshape(count, rows, 3, columns, 3, channels).sum((2, 4), np.float64)
    np.testing.assert_allclose(backward["upsample1.input_grad"], sums, atol=1e-6 * np.abs(sums).max())


def test_early_stopping_watches_the_precision_and_the_detections_are_those_of_the_best_weights():
    stopping = ["data.validation=0.25", "train.steps=40", "train.early_stopping={every: 1, patience: 2}"]
    printed = detect("a.db", *stopping).stdout
    run = show("a.db")
    values = [
        value for (value,) in query("a.db", "SELECT value FROM metrics WHERE name = 'validation_ap' ORDER BY step")
    ]
    assert run["stopped_early"]
    assert run["best_steps"] == np.argmax(values) + 1 == len(values) - 2
    ((best,),) = query("a.db", "SELECT value FROM metrics WHERE name = 'best_ap50'")
    assert re.search(rf"^AP50 +{best:.4f}$", printed, re.MULTILINE)
    detect("b.db", *stopping[:2], f"--steps {run['best_steps']}")
    assert json.loads(Path("a.detections.json").read_text()) == json.loads(Path("b.detections.json").read_text()) != []


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        (["data={format: shapes}"], "a detector needs boxes"),
        (["model={type: resnet18}"], "this is a classifier, and the data has boxes"),
        (["model={layers: [flatten, {linear: 3}]}"], "this is a classifier, and the data has boxes"),
        (["model.backbone=resnet5O"], "resnet50"),
        (["model.background_iou=0.6"], "must be at most model.foreground_iou"),
        (["model.classes=2"], "is 2, but the data has 3"),
        (["data.validation=0.25", "train.early_stopping={patience: 1, metric: loss}"], "ap50"),
        (["train.steps=40", "data.augment.0.resize=[16, 64, 64, 64]"], "one sample of 32x32 leaves it a single value"),
    ],
)
def test_what_cannot_work_is_refused_before_any_file(changes, words):
    assert words in detect("a.db", *changes, status=2).stderr
    assert not list(Path().iterdir())


def test_small_test_images_are_no_matter_for_batch_norm():
    assert "AP50" in detect("a.db", "data.size=16").stdout


@pytest.mark.slow
def test_it_learns_to_find_shapes():
    data = ["data.samples=1024", "data.test_samples=32", "data.size=64", "data.max_size=128", "data.augment=[flip]"]
    model = ["model.width=8", "model.channels=16", "model.anchor_size=16", "model.score_threshold=0.05"]
    steps = (
        "train={steps: 600, batch_size: 4, optimizer: {type: adam, lr: 0.005}, schedule: {type: cosine, warmup: 20}}"
    )
    detect("a.db", *data, *model, steps, "--detail steps")
    assert query("a.db", "SELECT value FROM metrics WHERE name = 'ap50'")[0][0] > 0.75
