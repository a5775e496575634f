"""What the workloads share: seeding, generated pictures, and the digest that each prints last."""

import hashlib
import random

import numpy as np
import torch

CLASSES = ["red", "green", "blue"]


def seed_everything(seed=5):
    random.seed(seed)
    np.random.seed(seed)
    torch.manual_seed(seed)


def scene(index, height, width, count=None):
    """A noisy picture (height, width, RGB) with rectangles, their corners (x0, y0, x1, y1), and their classes."""
    generator = np.random.RandomState(index)
    picture = generator.randint(96, size=(height, width, 3)).astype(np.uint8)
    boxes, labels = [], []
    for number in range(count or generator.randint(1, 4)):
        label = (index + number) % len(CLASSES)
        w, h = generator.randint(width // 4, width // 2), generator.randint(height // 4, height // 2)
        x, y = generator.randint(width - w), generator.randint(height - h)
        picture[y : y + h, x : x + w, label] = 220
        boxes.append((x, y, x + w, y + h))
        labels.append(label)
    return picture, boxes, labels


def as_tensor(picture):
    return torch.from_numpy(picture).permute(2, 0, 1).float() / 255


def labelled_pictures(count, size):
    scenes = [scene(index, size, size, count=1) for index in range(count)]
    pictures = torch.stack([as_tensor(picture) for picture, _, _ in scenes])
    return torch.utils.data.TensorDataset(pictures, torch.tensor([labels[0] for _, _, labels in scenes]))


def print_digest(tensors):
    digest = hashlib.sha256()
    for tensor in tensors:
        values = tensor.detach().contiguous().numpy()
        assert np.isfinite(values).all(), "NaNs would hide a difference"
        digest.update(values.tobytes())
    print("final", digest.hexdigest())
