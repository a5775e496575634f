"""The PyTorch training that the manual uses: a small CNN on generated stripes. It knows nothing of samebits."""

import argparse
from pathlib import Path

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


def stripes(count: int) -> TensorDataset:
    """Noisy images whose stripes run across (class 0) or down (class 1)."""
    labels = torch.arange(count) % 2
    across = (torch.arange(24) % 4 < 2).float().expand(3, 24, 24)
    clean = torch.stack([across.transpose(1, 2), across])[labels]
    return TensorDataset(clean + 2 * torch.randn(count, 3, 24, 24), labels)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=5)
    parser.add_argument("--lr", type=float, default=0.05)
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--output", type=Path, help="a folder for the final weights")
    options = parser.parse_args()

    torch.manual_seed(options.seed)
    batches = DataLoader(stripes(320), batch_size=32, shuffle=True)
    test_images, test_labels = stripes(100).tensors
    model = nn.Sequential()
    model.add_module("conv1", nn.Conv2d(3, 16, 3, padding=1))
    model.add_module("norm", nn.BatchNorm2d(16))
    model.add_module("relu", nn.ReLU())
    model.add_module("conv2", nn.Conv2d(16, 16, 3, stride=2))
    model.add_module("pool", nn.MaxPool2d(4))
    model.add_module("flatten", nn.Flatten())
    model.add_module("head", nn.Linear(64, 2))
    optimizer = torch.optim.SGD(model.parameters(), lr=options.lr, momentum=0.9)

    for epoch in range(options.epochs):
        model.train()
        for images, labels in batches:
            loss = nn.functional.cross_entropy(model(images), labels)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        model.eval()
        with torch.no_grad():
            accuracy = (model(test_images).argmax(1) == test_labels).float().mean().item()
        print(f"epoch {epoch}: loss {loss.item():.6f}, accuracy {accuracy:.2f}")

    if options.output:
        options.output.mkdir(parents=True, exist_ok=True)
        torch.save(model.state_dict(), options.output / "weights.pt")


if __name__ == "__main__":
    main()
