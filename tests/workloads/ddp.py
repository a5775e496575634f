"""DistributedDataParallel over gloo, for torchrun. Rank 0 prints the digest."""

import torch
from common import CLASSES, labelled_pictures, print_digest, seed_everything
from torch import distributed, nn


def main():
    distributed.init_process_group("gloo")
    seed_everything(5 + distributed.get_rank())  # so that the broadcast of rank 0's weights matters
    layers = [nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.AdaptiveAvgPool2d(2), nn.Flatten(), nn.Dropout(0.1)]
    model = nn.parallel.DistributedDataParallel(nn.Sequential(*layers, nn.Linear(32, len(CLASSES))))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9)
    dataset = labelled_pictures(32, 16)
    sampler = torch.utils.data.DistributedSampler(dataset, seed=5)
    for epoch in range(2):
        sampler.set_epoch(epoch)
        for images, labels in torch.utils.data.DataLoader(dataset, batch_size=4, sampler=sampler):
            optimizer.zero_grad()
            loss = nn.functional.cross_entropy(model(images), labels)
            loss.backward()
            optimizer.step()
        total = loss.detach().clone()
        distributed.all_reduce(total)
    if distributed.get_rank() == 0:
        print_digest([*model.state_dict().values(), total])
    distributed.destroy_process_group()


if __name__ == "__main__":
    main()
