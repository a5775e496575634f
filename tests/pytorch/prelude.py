"""The little training that the cases vary. Unless they say otherwise: 32 samples, batches of 8, two epochs, 8 steps."""

import hashlib
import random
from collections import OrderedDict

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F
from torch.utils.data import DataLoader, Dataset

IMAGE = (3, 12, 12)


def seed_everything(seed):
    random.seed(seed)
    np.random.seed(seed)
    torch.manual_seed(seed)


def arrays(count=32, shape=(12,)):
    """Distinct inputs and their labels, made with no generator."""
    inputs = np.sin(np.arange(count * np.prod(shape)) ** 1.5).reshape(count, *shape)
    return inputs.astype(np.float32), np.arange(count) % 3


class Samples(Dataset):
    """`transform` takes and returns a NumPy array."""

    def __init__(self, count=32, shape=(12,), transform=None):
        self.inputs, self.labels = arrays(count, shape)
        self.transform = transform

    def __len__(self):
        return len(self.labels)

    def __getitem__(self, index):
        x = self.transform(self.inputs[index]) if self.transform else self.inputs[index]
        return torch.as_tensor(x, dtype=torch.float32), self.labels[index]


def loader(samples=None, batch_size=8, **options):
    return DataLoader(Samples() if samples is None else samples, batch_size, **options)


def images():
    return loader(Samples(shape=IMAGE))


def batches(count=8, shape=(12,)):
    """A list of batches, for loops with no DataLoader."""
    inputs, labels = arrays(8 * count, shape)
    return list(zip(torch.from_numpy(inputs).split(8), torch.from_numpy(labels).split(8)))


def sequence(**layers):
    return nn.Sequential(OrderedDict((name, layer) for name, layer in layers.items() if layer is not None))


def mlp(**changes):
    """`changes` replaces layers by name; None leaves one out."""
    layers = dict(fc1=nn.Linear(12, 16), norm=None, act=nn.Tanh(), drop=nn.Dropout(0.25), fc2=nn.Linear(16, 3))
    return sequence(**{**layers, **changes})


def convnet():
    return sequence(
        conv1=nn.Conv2d(3, 16, 3),
        act1=nn.Tanh(),
        conv2=nn.Conv2d(16, 16, 3),
        act2=nn.Tanh(),
        flatten=nn.Flatten(),
        drop=nn.Dropout(0.25),
        head=nn.Linear(16 * 8 * 8, 3),
    )


def sgd(model, lr=0.1, **options):
    return torch.optim.SGD(model.parameters(), lr=lr, **options)


def loss_on(model, batch):
    x, y = batch
    return F.cross_entropy(model(x), y)


def descend(optimizer, loss):
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()


def training(model, data=None, optimizer=None, epochs=2, loss=loss_on):
    """Trains, and after each step yields the number of the next."""
    data = loader() if data is None else data
    optimizer = optimizer or sgd(model)
    step = 0
    for _ in range(epochs):
        for batch in data:
            descend(optimizer, loss(model, batch))
            step += 1
            yield step


def train(model, *arguments, **options):
    for _ in training(model, *arguments, **options):
        pass
    return model


def evaluate(model, data=None):
    """The mean loss. It draws nothing, and leaves the model in training mode."""
    data = data or batches(2)
    model.eval()
    with torch.no_grad():
        total = sum(loss_on(model, batch).item() for batch in data)
    model.train()
    return total / len(data)


def digest(value):
    """Of the values alone, whatever their names and layouts."""

    def plain(item):
        if isinstance(item, nn.Module):
            item = list(item.state_dict().values())
        if isinstance(item, (list, tuple)):
            return [plain(part) for part in item]
        return item.tolist() if isinstance(item, torch.Tensor) else item

    return hashlib.sha256(repr(plain(value)).encode()).hexdigest()


def print_result(value):
    if value is not None:
        print("result", digest(value), flush=True)


def print_weights_after_each_update():
    def printing(step):
        def step_and_print(optimizer, *arguments, **options):
            loss = step(optimizer, *arguments, **options)
            if not torch.distributed.is_initialized() or torch.distributed.get_rank() == 0:
                print("weights", digest([group["params"] for group in optimizer.param_groups]), flush=True)
            return loss

        return step_and_print

    for kind in (torch.optim.SGD, torch.optim.Adam, torch.optim.RMSprop, torch.optim.LBFGS):
        kind.step = printing(kind.step)
