"""The trainings that bench/record.py times. It prints its process id, and then the time and loss of each step.

Usage: record_step.py MODEL STEPS

Batches are generated in the loader at little cost, so that no slow loading hides the recorder's share of a step.
"""

import os
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import nn
from torch_step import fashion_mlp


@dataclass
class Training:
    model: nn.Module
    optimizer: torch.optim.Optimizer
    batch_size: int
    sample: Callable[[int], Any]
    loss: Callable[[Any], torch.Tensor]
    collate: Callable[[list[Any]], Any] = torch.utils.data.default_collate


@dataclass
class Samples:
    count: int
    sample: Callable[[int], Any]

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, index: int) -> Any:
        return self.sample(index)


def classifier(model: nn.Module, batch_size: int, shape: tuple[int, ...]) -> Training:
    generator = np.random.default_rng(5)
    # The labels are random at every visit, so that the loss stays up: near zero, gradients turn denormal and slow.
    pictures = generator.standard_normal((4 * batch_size, *shape), dtype=np.float32)
    return Training(
        model,
        torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9),
        batch_size,
        sample=lambda index: (pictures[index % len(pictures)], int(generator.integers(10))),
        loss=lambda batch: nn.functional.cross_entropy(model(batch[0]), batch[1]),
    )


def mlp() -> Training:
    return classifier(fashion_mlp(), 128, (1, 28, 28))


def resnet18() -> Training:
    import torchvision

    return classifier(torchvision.models.resnet18(), 16, (3, 224, 224))


def rectangles(index: int) -> dict[str, Any]:
    """A sample for Detectron2. Its size and its number of boxes vary, and with them the shapes in each step."""
    from detectron2.structures import Boxes, Instances

    generator = np.random.default_rng(index)
    height, width = [(160, 213), (192, 256)][generator.integers(2)]
    picture = generator.integers(128, size=(3, height, width), dtype=np.uint8)
    classes = generator.integers(3, size=generator.integers(5, 24))
    sizes = generator.integers(20, 64, size=(len(classes), 2))
    corners = generator.integers((width, height) - sizes)
    boxes = np.hstack([corners, corners + sizes])
    for channel, (x0, y0, x1, y1) in zip(classes, boxes):
        picture[channel, y0:y1, x0:x1] |= 128
    instances = Instances((height, width), gt_boxes=Boxes(torch.tensor(boxes)), gt_classes=torch.tensor(classes))
    return {"image_id": index, "file_name": f"{index}.jpg", "image": torch.from_numpy(picture), "instances": instances}


def retinanet() -> Training:
    from detectron2 import model_zoo, modeling, solver
    from detectron2.utils.events import EventStorage

    cfg = model_zoo.get_config("COCO-Detection/retinanet_R_101_FPN_3x.yaml")
    cfg.MODEL.DEVICE, cfg.MODEL.RETINANET.NUM_CLASSES, cfg.SOLVER.BASE_LR = "cpu", 3, 0.00025
    # From scratch, frozen layers and statistics would overflow.
    cfg.MODEL.RESNETS.NORM, cfg.MODEL.BACKBONE.FREEZE_AT = "BN", 0
    model = modeling.build_model(cfg)

    def loss(batch: list[dict[str, Any]]) -> torch.Tensor:
        with EventStorage():
            return sum(model(batch).values())

    return Training(model, solver.build_optimizer(cfg, model), 2, rectangles, loss, collate=list)


def train(training: Training, steps: int) -> None:
    samples = Samples(steps * training.batch_size, training.sample)
    for batch in torch.utils.data.DataLoader(samples, training.batch_size, collate_fn=training.collate):
        training.optimizer.zero_grad()
        loss = training.loss(batch)
        loss.backward()
        training.optimizer.step()
        print(time.monotonic(), loss.item())


if __name__ == "__main__":
    print(os.getpid(), flush=True)
    torch.manual_seed(5)
    train({"mlp": mlp, "resnet18": resnet18, "retinanet": retinanet}[sys.argv[1]](), int(sys.argv[2]))
