"""A k-fold fine-tune of MobileNetV3: image files, augmentation in workers, and loaded weights for each new model."""

from pathlib import Path

import numpy as np
import torch
from common import CLASSES, print_digest, scene, seed_everything
from PIL import Image
from torch.utils.data import DataLoader, Subset
from torchvision import transforms
from torchvision.datasets import ImageFolder
from torchvision.models import mobilenet_v3_small

PICTURES, FOLDS = 24, 3
AUGMENT = [transforms.RandomResizedCrop(64), transforms.RandomHorizontalFlip(), transforms.ColorJitter(0.2, 0.2)]


def write_pictures(root):
    for index in range(PICTURES):
        picture, _, (label,) = scene(index, 72, 80, count=1)
        (root / CLASSES[label]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(picture).save(root / CLASSES[label] / f"{index:02}.jpg")


def fine_tune(loader):
    model = mobilenet_v3_small(num_classes=10)
    model.load_state_dict(torch.load("pretrained.pt"))
    model.features[:4].requires_grad_(False)
    model.classifier[-1] = torch.nn.Linear(model.classifier[-1].in_features, len(CLASSES))
    optimizer = torch.optim.Adam([weight for weight in model.parameters() if weight.requires_grad], lr=1e-3)
    for images, labels in loader:
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(images), labels).backward()
        optimizer.step()
    return model.eval()


def main():
    seed_everything()
    write_pictures(Path("pictures"))
    torch.save(mobilenet_v3_small(num_classes=10).state_dict(), "pretrained.pt")
    augmented = ImageFolder("pictures", transforms.Compose([*AUGMENT, transforms.ToTensor()]))
    plain = ImageFolder("pictures", transforms.Compose([transforms.CenterCrop(64), transforms.ToTensor()]))

    order, weights = np.random.permutation(PICTURES), []
    for fold, held_out in enumerate(np.array_split(order, FOLDS)):
        model = fine_tune(DataLoader(Subset(augmented, np.setdiff1d(order, held_out)), 8, shuffle=True, num_workers=2))
        with torch.no_grad():
            batches = DataLoader(Subset(plain, held_out), 8, num_workers=1)
            right = sum((model(images).argmax(1) == labels).sum().item() for images, labels in batches)
        print(f"fold {fold}: {right} of {len(held_out)}")
        weights += model.state_dict().values()
    print_digest(weights)


if __name__ == "__main__":
    main()
