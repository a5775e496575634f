"""Whole trainings, repeated in float64 PyTorch from the same weights, batches and dropout masks.

This holds the meanings and defaults to PyTorch's: layers, shards, optimizers, schedules, clipping and saved weights.
"""

import math

import numpy as np
import pytest
from support import query, random_dataset, read_safetensors, show, train, write_idx

pytestmark = pytest.mark.slow
torch = pytest.importorskip("torch")
nn, schedulers = torch.nn, torch.optim.lr_scheduler

STEPS = 9  # past the short batch that ends the first epoch
LAYERS = """[{conv: {channels: 6, kernel: 3, padding: 1, bias: false}}, batch_norm, relu,
  {max_pool: {kernel: 3, stride: 2, padding: 1}}, {conv: {channels: 6, kernel: 3, padding: 2, dilation: 2, groups: 3}},
  {add: max_pool1}, {avg_pool: {kernel: 3, stride: 2, padding: 1}}, flatten, {dropout: 0.25}, {linear: 10}]"""


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv1 = nn.Conv2d(1, 6, 3, padding=1, bias=False)
        self.batch_norm1 = nn.BatchNorm2d(6)
        self.conv2 = nn.Conv2d(6, 6, 3, padding=2, dilation=2, groups=3)
        self.linear1 = nn.Linear(54, 10)

    def forward(self, images, mask=1):
        pooled = nn.functional.max_pool2d(self.batch_norm1(self.conv1(images)).relu(), 3, 2, 1)
        return self.linear1(nn.functional.avg_pool2d(self.conv2(pooled) + pooled, 3, 2, 1).flatten(1) * mask)


def load(path):
    model = Model().double()
    model.load_state_dict({name: torch.from_numpy(x) for name, x in read_safetensors(path).items()})
    return model


def as_input(pixels):
    return (torch.from_numpy(pixels).double().unsqueeze(1) / 255 - 0.4) / 0.3


def backward_over_shards(model, step, shards, images, labels):
    """As DDP would, but weighted by sample count. Only shard 0 moves the running statistics."""
    total = 0
    for shard in range(shards):
        part = slice(len(labels) * shard // shards, len(labels) * (shard + 1) // shards)
        suffix = f".shard{shard}" if shards > 1 else ""
        mask = read_safetensors(f"a.step{step}.dropout1.forward{suffix}.safetensors")["dropout1.mask"]
        model.batch_norm1.momentum = 0.1 if shard == 0 else 0
        loss = nn.functional.cross_entropy(model(images[part], torch.from_numpy(mask)), labels[part])
        loss = loss * len(labels[part]) / len(labels)
        loss.backward()
        total += loss.item()
    return total


def warmed_up(optimizer):
    parts = [schedulers.LinearLR(optimizer, total_iters=3), schedulers.CosineAnnealingLR(optimizer, STEPS - 3, 1e-4)]
    return schedulers.SequentialLR(optimizer, parts, [3])


SCHEDULES = {
    "constant": lambda optimizer: schedulers.LambdaLR(optimizer, lambda _: 1),
    "{type: step, step_size: 4}": lambda optimizer: schedulers.StepLR(optimizer, 4),
    "{type: cosine, warmup: 3, min_lr: 1e-4}": warmed_up,
}
CONSTANT, STEP, COSINE = SCHEDULES
OPTIMIZERS = {"sgd": torch.optim.SGD, "adam": torch.optim.Adam, "adamw": torch.optim.AdamW}


@pytest.mark.parametrize(
    ("kind", "settings", "schedule", "shards", "clip_norm"),
    [
        ("sgd", {"lr": 0.05}, CONSTANT, 1, None),
        ("sgd", {"lr": 0.05, "momentum": 0.9, "dampening": 0.3, "weight_decay": 0.1}, STEP, 3, None),
        ("sgd", {"lr": 0.05, "momentum": 0.9, "nesterov": True, "weight_decay": 0.1}, COSINE, 2, 1.5),
        ("adam", {}, CONSTANT, 1, None),
        ("adam", {"lr": 0.01, "betas": [0.8, 0.9], "eps": 0.001, "weight_decay": 0.1}, COSINE, 4, None),
        ("adamw", {"lr": 0.02}, STEP, 1, 0.5),
    ],
)
def test_training_follows_pytorch(kind, settings, schedule, shards, clip_norm):
    arrays = random_dataset()
    common = [
        write_idx("data", arrays),
        "data.mean=0.4",
        "data.std=0.3",
        f"model.layers={LAYERS}",
        f"train.steps={STEPS}",
    ]
    still = ["train.optimizer={lr: 0}", "model.layers.1.batch_norm.momentum=0"]
    train("start.db", *common, *still, "--steps 1")
    changes = [f"train.optimizer={dict(settings, type=kind)}", f"train.schedule={schedule}", f"train.shards={shards}"]
    changes += [f"train.clip_norm={clip_norm}"] if clip_norm else []
    train("a.db", *common, *changes, *(f"--dump {step}:dropout1" for step in range(STEPS)))

    model = load("start.safetensors")
    optimizer = OPTIMIZERS[kind](model.parameters(), **settings)
    scheduler = SCHEDULES[schedule](optimizer)
    clipped = 0
    for step, lr, loss, samples in query("a.db", "SELECT step, lr, loss, samples FROM step_records"):
        ids = np.frombuffer(samples, "<i4")
        images, labels = (
            as_input(arrays["train-images-idx3-ubyte"][ids]),
            torch.from_numpy(arrays["train-labels-idx1-ubyte"][ids]),
        )
        optimizer.zero_grad()
        assert loss == pytest.approx(backward_over_shards(model, step, shards, images, labels), rel=1e-5)
        assert lr == pytest.approx(optimizer.param_groups[0]["lr"], rel=1e-12)
        clipped += clip_norm is not None and nn.utils.clip_grad_norm_(model.parameters(), clip_norm) > clip_norm
        optimizer.step()
        scheduler.step()
    assert bool(clipped) == bool(clip_norm)

    ours = load("a.safetensors").eval()
    for name, expected in model.state_dict().items():
        if expected.is_floating_point():
            np.testing.assert_allclose(ours.state_dict()[name], expected, rtol=1e-5, atol=2e-6, err_msg=name)

    scores, labels = (
        ours(as_input(arrays["t10k-images-idx3-ubyte"])),
        torch.from_numpy(arrays["t10k-labels-idx1-ubyte"]),
    )
    metrics = show("a.db")["metrics"]
    assert metrics["accuracy"] == (scores.argmax(1) == labels).double().mean().item()
    assert metrics["top5_accuracy"] == (scores.topk(5).indices == labels[:, None]).sum().item() / len(labels)
    assert metrics["test_loss"] == pytest.approx(nn.functional.cross_entropy(scores, labels).item(), rel=1e-5)


def test_starting_weights_have_pytorchs_distribution():
    train("a.db", "train.optimizer={lr: 0}", "--steps 1")
    weights = read_safetensors("a.safetensors")
    for name, layer in {"conv2": nn.Conv2d(9, 64, 3), "linear1": nn.Linear(576, 10)}.items():
        ours, theirs = weights[f"{name}.weight"], layer.weight.detach().numpy()
        assert abs(ours).max() == pytest.approx(abs(theirs).max(), rel=0.01)
        assert ours.std() == pytest.approx(theirs.std(), rel=0.06)
        assert abs(ours.mean()) < 4 * ours.std() / math.sqrt(ours.size)
        assert 0.5 < abs(weights[f"{name}.bias"]).max() / abs(theirs).max() < 1.01
