"""torchvision's EfficientNet-B0: depthwise convolutions, stochastic depth, channels_last, clipping and a schedule."""

import torch
from common import CLASSES, labelled_pictures, print_digest, seed_everything
from torchvision.models import efficientnet_b0


def main():
    seed_everything()
    model = efficientnet_b0(num_classes=len(CLASSES)).to(memory_format=torch.channels_last)
    loader = torch.utils.data.DataLoader(labelled_pictures(24, 64), batch_size=8, shuffle=True)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 3e-3, epochs=2, steps_per_epoch=len(loader))
    criterion = torch.nn.CrossEntropyLoss(label_smoothing=0.1)
    for _ in range(2):
        for images, labels in loader:
            optimizer.zero_grad()
            criterion(model(images.to(memory_format=torch.channels_last)), labels).backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            schedule.step()
    print_digest(model.state_dict().values())


if __name__ == "__main__":
    main()
