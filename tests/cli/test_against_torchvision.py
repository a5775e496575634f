"""Narrow classifiers against torchvision's. tests/vision/ does the same at full size."""

import numpy as np
import pytest
from support import ROOT, query, read_safetensors, train

pytestmark = pytest.mark.slow
torch = pytest.importorskip("torch")
twins = pytest.importorskip("torchvision_twins")


@pytest.mark.parametrize(
    "settings",
    [
        {
            "type": "resnet18",
            "width": 4,
            "freeze": ["conv1", "bn1", "layer2.0.conv2", "layer3.1.bn1.bias", "fc.weight"],
        },
        {"type": "resnet50", "width": 2, "frozen_batch_norm": True},
        {"type": "mobilenet_v3_small", "width_multiplier": 0.3},
        {"type": "mobilenet_v3_large", "width_multiplier": 0.2},
    ],
    ids=lambda settings: settings["type"],
)
def test_a_step_agrees_with_torchvision(settings):
    errors = twins.errors_of_a_step(settings, 45, 5)
    assert all(ours < 3e-5 for ours, _ in errors.values()), errors


def test_groups_follow_pytorch():
    """Each group has its own rate under the schedule, and the rest have the optimizer's."""
    groups = "[{match: '*.bias', weight_decay: 0}, {match: [linear1], lr: 0.002}]"
    common = ["model={layers: [flatten, {linear: 7}, hard_swish, {linear: 10}]}", "train.steps=5"]
    train("start.db", *common, "train.optimizer={lr: 0}", "--steps 1")
    train(
        "a.db",
        *common,
        f"train.optimizer={{type: adamw, lr: 0.01, eps: 0.001, weight_decay: 2, groups: {groups}}}",
        "train.schedule={type: cosine, min_lr: 0.001}",
        *(f"--dump {step}:batch" for step in range(5)),
    )
    start = read_safetensors("start.safetensors")
    weights = {name: torch.from_numpy(each).double().requires_grad_() for name, each in start.items()}
    w1, b1, w2, b2 = weights.values()
    groups = [{"params": [w2]}, {"params": [b1, b2], "weight_decay": 0}, {"params": [w1], "lr": 0.002}]
    optimizer = torch.optim.AdamW(groups, 0.01, eps=0.001, weight_decay=2)
    scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 5, 0.001)
    for step, lr in query("a.db", "SELECT step, lr FROM step_records"):
        batch = read_safetensors(f"a.step{step}.batch.data.safetensors")
        hidden = torch.nn.functional.hardswish(torch.from_numpy(batch["input"]).flatten(1).double() @ w1.T + b1)
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(hidden @ w2.T + b2, torch.from_numpy(batch["labels"]).long()).backward()
        assert lr == pytest.approx(optimizer.param_groups[0]["lr"])
        optimizer.step()
        scheduler.step()
    for name, ours in read_safetensors("a.safetensors").items():
        np.testing.assert_allclose(ours, weights[name].detach(), atol=2e-6, err_msg=name)


def test_starting_weights_have_torchvisions_distribution():
    settings = {"type": "mobilenet_v3_small", "width_multiplier": 0.5}
    train("a.db", f"model={settings}", "train.optimizer={lr: 0}", "--steps 1", config=ROOT / "fixtures/mobilenet.yaml")
    ours, scaled = read_safetensors("a.safetensors"), []
    torch.manual_seed(1)
    for name, theirs in twins.make_twin(settings).named_parameters():
        theirs = theirs.detach().numpy()
        if theirs.ndim == 1:
            np.testing.assert_array_equal(ours[name], theirs, err_msg=name)
        else:
            assert ours[name].std() == pytest.approx(theirs.std(), rel=5 / theirs.size**0.5), name
            scaled.append(ours[name].ravel() / ours[name].std())
    # Kolmogorov and Smirnov's test, at a level of 0.001.
    draws = torch.from_numpy(np.sort(np.concatenate(scaled))).double()
    gap = (torch.special.ndtr(draws) - torch.linspace(0, 1, len(draws))).abs().max()
    assert gap < 1.95 / len(draws) ** 0.5
