"""`rng-stream`: the seeds are the same, and extra or missing draws shifted a stream."""

import random

import numpy as np
import torch
from harness import DATA, MARKED
from prelude import Samples, batches, loader, mlp, train, training
from torch import nn


def test_an_unused_layer_built_first_shifts_the_starting_weights(compare):
    def script(spare):
        if spare:
            nn.Linear(16, 10)  # <-
        return train(mlp())

    compare(script, False, True).diverged("rng-stream", 0, ("fc1", MARKED))


def test_an_unused_layer_built_last_shifts_the_dropout_masks(compare):
    def script(spare):
        model = mlp()
        if spare:
            nn.Linear(16, 10)  # <-
        return train(model)

    compare(script, False, True).diverged("rng-stream", 0, ("drop", MARKED))


def test_one_extra_draw_shifts_the_next_mask(compare):
    def script(preview):
        model = mlp()
        for step in training(model):
            if preview and step == 3:
                print(torch.randn(4))  # <-
        return model

    compare(script, False, True).diverged("rng-stream", 3, ("drop", MARKED))


def test_peeking_at_a_batch_reshuffles_the_first_epoch(compare):
    def script(peek):
        model, data = mlp(), loader(shuffle=True)
        if peek:
            print(next(iter(data))[0].shape)  # <-
        return train(model, data)

    compare(script, False, True).diverged("rng-stream", 0, (*DATA, MARKED))


def test_a_prediction_made_in_training_mode_uses_up_a_mask(compare):
    def script(predict):
        model = mlp()
        for step in training(model):
            if predict and step == 5:
                with torch.no_grad():
                    print(model(batches()[0][0]).argmax(1))  # <-
        return model

    compare(script, False, True).diverged("rng-stream", 5, ("drop", MARKED))


def test_a_second_worker_augments_the_second_batch_from_another_stream(compare):
    def script(workers):
        noisy = Samples(transform=lambda x: torch.from_numpy(x) + 0.1 * torch.randn(12))  # <-
        return train(mlp(), loader(noisy, num_workers=workers))

    compare(script, 1, 2).diverged("rng-stream", 1, (*DATA, MARKED), evidence="worker", values=(1, 2))


def test_a_draw_from_numpy_shifts_the_augmentation(compare):
    def script(plot):
        model = mlp()
        noisy = Samples(transform=lambda x: x + np.random.normal(0, 0.1, x.shape))  # <-
        for step in training(model, loader(noisy)):
            if plot and step == 6:
                print("colour", np.random.rand(3))  # <-
        return model

    compare(script, False, True).diverged("rng-stream", 6, (*DATA, MARKED), evidence="numpy")


def test_a_run_name_drawn_from_random_shifts_the_shuffle(compare):
    def script(named):
        if named:
            print("run", "".join(random.choices("abcdef", k=8)))  # <-
        order = random.sample(range(32), 32)  # <-
        return train(mlp(), loader(sampler=order))

    compare(script, False, True).diverged("rng-stream", 0, (*DATA, MARKED), evidence="random")
