"""`seed`: a generator in use was unseeded, or seeded differently."""

import os
import random
import time

import numpy as np
import torch
from harness import DATA, MARKED
from prelude import Samples, batches, descend, loader, loss_on, mlp, sgd, train, training


def test_a_script_that_never_seeds_parts_in_its_first_layer(compare):
    def script():
        return train(mlp())

    compare(script, seeded=False).diverged("seed", 0, "fc1", evidence="torch")


def test_two_torch_seeds_are_both_cited(compare):
    def script(seed):
        torch.manual_seed(seed)
        return train(mlp())

    compare(script, 41, 42, seeded=False).diverged("seed", 0, "fc1", values=(41, 42))


def test_seeding_after_the_model_is_built_comes_too_late(compare):
    def script():
        model = mlp()
        torch.manual_seed(0)
        return train(model)

    compare(script, seeded=False).diverged("seed", 0, "fc1", evidence="torch")


def test_seeding_torch_leaves_an_augmentation_by_numpy_unseeded(compare):
    def script():
        torch.manual_seed(0)
        noisy = Samples(transform=lambda x: x + np.random.normal(0, 0.1, x.shape))  # <-
        return train(mlp(), loader(noisy))

    compare(script, seeded=False).diverged("seed", 0, (*DATA, MARKED), evidence="numpy")


def test_another_seed_of_random_is_blamed_and_not_the_order_that_it_gives(compare):
    def script(seed):
        random.seed(seed)
        order = random.sample(range(32), 32)  # <-
        return train(mlp(), loader(sampler=order))

    compare(script, 41, 42).diverged("seed", 0, (*DATA, MARKED), values=(41, 42))


def test_a_loader_may_have_a_generator_of_its_own_with_another_seed(compare):
    def script(seed):
        generator = torch.Generator().manual_seed(seed)  # <-
        return train(mlp(), loader(shuffle=True, generator=generator))

    compare(script, 41, 42).diverged("seed", 0, (*DATA, MARKED), values=(41, 42))


def test_a_private_random_object_escapes_the_global_seeds(compare):
    def script():
        private = random.Random()  # <-
        scaled = Samples(transform=lambda x: x * private.uniform(0.5, 1.5))  # <-
        return train(mlp(), loader(scaled))

    compare(script).diverged("seed", 0, (*DATA, MARKED), evidence="random")


def test_a_generator_made_unseeded_inside_a_worker_is_seen(compare):
    def script():
        noisy = Samples(transform=lambda x: x + np.random.RandomState().normal(0, 0.1, x.shape))  # <-
        return train(mlp(), loader(noisy, num_workers=1))

    compare(script).diverged("seed", 0, (*DATA, MARKED), evidence=("numpy", "RandomState"))


def test_workers_seeded_from_their_process_ids_never_repeat(compare):
    def script():
        def seed_worker(_):
            np.random.seed(os.getpid())  # <-

        noisy = Samples(transform=lambda x: x + np.random.normal(0, 0.1, x.shape))  # <-
        return train(mlp(), loader(noisy, num_workers=2, worker_init_fn=seed_worker))

    compare(script).diverged("seed", 0, (*DATA, MARKED), evidence=("numpy", "worker"))


def test_an_unseeded_generator_is_blamed_at_the_step_that_first_uses_it(compare):
    def script():
        torch.manual_seed(0)
        model = mlp()
        optimizer = sgd(model)
        for step, (x, y) in enumerate(batches()):
            if step >= 5:
                share = np.random.beta(2, 2)  # <-
                x = share * x + (1 - share) * x.flip(0)  # <-
            descend(optimizer, loss_on(model, (x, y)))
        return model

    compare(script, seeded=False).diverged("seed", 5, (*DATA, MARKED), evidence="numpy")


def test_reseeding_from_the_clock_undoes_a_fixed_seed(compare):
    def script():
        model = mlp()
        for step in training(model):
            if step == 3:
                torch.manual_seed(time.time_ns())  # <-
        return model

    compare(script).diverged("seed", 3, ("drop", MARKED), evidence=("torch", "seed"))
