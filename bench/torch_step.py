"""The peer for a training step: the example models, or torchvision's, in PyTorch.

Usage: torch_step.py MODEL LAYOUT THREADS STEPS. It prints the GFLOP and the seconds of a step, and torch's version.

It gets every advantage that plain PyTorch has: its batch is ready in memory, and nothing is recorded.
"""

import sys
import time
from collections.abc import Callable

import scenes
import torch
from torch import nn


def fashion_cnn() -> nn.Module:
    def block(inputs: int, outputs: int) -> list[nn.Module]:
        return [nn.Conv2d(inputs, outputs, 3, padding=1), nn.BatchNorm2d(outputs), nn.ReLU(True), nn.MaxPool2d(2)]

    head = [nn.Flatten(), nn.Linear(64 * 7 * 7, 128), nn.ReLU(True), nn.Linear(128, 10)]
    return nn.Sequential(*block(1, 32), *block(32, 64), *head)


def fashion_mlp() -> nn.Module:
    hidden = [nn.Linear(784, 512), nn.ReLU(True), nn.Linear(512, 512), nn.ReLU(True)]
    return nn.Sequential(nn.Flatten(), *hidden, nn.Linear(512, 10))


def make_model(name: str) -> tuple[nn.Module, tuple[int, ...]]:
    """With the shape of its batch."""
    if name in EXAMPLES:
        build, batch_size = EXAMPLES[name]
        return build(), (batch_size, 1, 28, 28)
    import torchvision  # not for the examples, whose memory it would add to

    if name == "retinanet-r101":
        detection = torchvision.models.detection
        pyramid = detection.backbone_utils.resnet_fpn_backbone(
            backbone_name="resnet101",
            weights=None,
            norm_layer=nn.BatchNorm2d,
            trainable_layers=5,
            returned_layers=[2, 3, 4],
            extra_blocks=torchvision.ops.feature_pyramid_network.LastLevelP6P7(256, 256),
        )
        return detection.RetinaNet(pyramid, 3, min_size=scenes.ROWS), (2, 3, scenes.ROWS, scenes.COLUMNS)
    return torchvision.models.get_model(name, num_classes=10), (16, 3, 224, 224)


EXAMPLES = {"fashion-cnn": (fashion_cnn, 64), "fashion-mlp": (fashion_mlp, 128)}
LAYOUTS = {"contiguous": torch.contiguous_format, "channels_last": torch.channels_last}


def loss_of(name: str, model: nn.Module, images: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    if name != "retinanet-r101":
        return nn.functional.cross_entropy(model(images), labels)
    target = {"boxes": torch.tensor(scenes.BOXES).float(), "labels": torch.arange(len(scenes.BOXES)) % 3}
    return sum(model(list(images), [target] * len(images)).values())


def count_gflop(model: nn.Module, forward: Callable[[], object]) -> float:
    """Of the products and convolutions in a step: the forward pass, and the gradients that it calls for."""
    counts: list[int] = []

    def count(layer: nn.Module, inputs: tuple[torch.Tensor, ...], output: torch.Tensor) -> None:
        counts.append(2 * output.numel() * layer.weight[0].numel() * (2 + inputs[0].requires_grad))

    hooks = [each.register_forward_hook(count) for each in model.modules() if isinstance(each, (nn.Conv2d, nn.Linear))]
    forward()
    for hook in hooks:
        hook.remove()
    return sum(counts) / 1e9


def time_steps(name: str, layout: torch.memory_format, steps: int) -> tuple[float, float]:
    model, shape = make_model(name)
    model = model.to(memory_format=layout)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.00025 if name == "retinanet-r101" else 0.01, momentum=0.9)
    # Enough batches that the loss stays up: near zero, gradients turn denormal and slow.
    batches = [
        (torch.randn(shape).to(memory_format=layout), torch.randint(10, shape[:1]))
        for _ in range(min(steps, 200) if name in EXAMPLES else 2)
    ]
    gflop, start = count_gflop(model, lambda: loss_of(name, model, *batches[0])), 0.0
    for step in range(-20 if name in EXAMPLES else -2, steps):
        if step == 0:
            start = time.perf_counter()
        images, labels = batches[step % len(batches)]
        optimizer.zero_grad()
        loss_of(name, model, images, labels).backward()
        optimizer.step()
    return gflop, (time.perf_counter() - start) / steps


if __name__ == "__main__":
    torch.set_num_threads(int(sys.argv[3]))
    print(*time_steps(sys.argv[1], LAYOUTS[sys.argv[2]], int(sys.argv[4])), torch.__version__)
