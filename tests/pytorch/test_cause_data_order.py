"""`data-order`: the same samples, in another order or split."""

from pathlib import Path

import numpy as np
import torch
from harness import DATA, MARKED
from prelude import Samples, arrays, batches, loader, mlp, train, training
from torch.utils.data import DistributedSampler, Subset


def test_shuffling_on_one_side_only_is_another_order(compare):
    def script(shuffle):
        return train(mlp(), loader(shuffle=shuffle, generator=torch.Generator().manual_seed(1)))

    compare(script, False, True).diverged("data-order", 0, DATA)


def test_two_swapped_samples_show_at_the_first_batch_that_holds_one(compare):
    def script(swap):
        order = list(range(32))
        if swap:
            order[17], order[29] = 29, 17
        return train(mlp(), loader(sampler=order))

    compare(script, False, True).diverged("data-order", 2, DATA)


def test_the_order_within_a_batch_counts(compare):
    def script(descending):
        def collate(samples):
            samples.sort(key=lambda sample: sample[1], reverse=descending)
            return torch.stack([x for x, _ in samples]), torch.tensor([y for _, y in samples])  # <-

        return train(mlp(), loader(collate_fn=collate))

    compare(script, False, True).diverged("data-order", 0, (*DATA, MARKED))


def test_another_validation_fold_leaves_another_training_split(compare):
    def script(fold):
        kept = [index for index in range(40) if index // 8 != fold]
        return train(mlp(), loader(Subset(Samples(40), kept)))

    compare(script, 2, 4).diverged("data-order", 2, DATA)


def test_a_directory_listed_in_another_order_gives_the_same_indices_other_samples(compare):
    def script(backwards):
        for index, (x, y) in enumerate(zip(*arrays())):
            np.save(f"{index:02}-{y}.npy", x)

        class Folder(torch.utils.data.Dataset):
            files = sorted(Path().glob("*.npy"), reverse=backwards)  # as another file system might list them

            def __len__(self):
                return len(self.files)

            def __getitem__(self, index):
                return torch.from_numpy(np.load(self.files[index])), int(self.files[index].stem[-1])

        return train(mlp(), loader(Folder()))

    compare(script, False, True).diverged("data-order", 0, DATA)


def test_a_forgotten_set_epoch_repeats_the_first_order(compare):
    def script(set_epoch):
        model, sampler = mlp(), DistributedSampler(Samples(), num_replicas=1, rank=0)
        for step in training(model, loader(sampler=sampler)):
            if set_epoch and step == 4:
                sampler.set_epoch(1)
        return model

    compare(script, True, False).diverged("data-order", 4, DATA)


def test_dropping_the_short_batch_starts_the_next_epoch_early(compare):
    def script(drop_last):
        model = mlp()
        for step in training(model, loader(Samples(28), drop_last=drop_last), epochs=3):
            if step == 8:
                return model

    compare(script, False, True).diverged("data-order", 3, DATA)


def test_order_is_recognized_with_no_data_loader(compare):
    def script(order):
        data = batches()
        return train(mlp(), [data[index] for index in order], epochs=1)

    runs = compare(script, [0, 1, 2, 3, 4, 5, 6, 7], [0, 1, 2, 7, 6, 5, 4, 3])
    runs.diverged("data-order", 3, (*DATA, "fc1"))
