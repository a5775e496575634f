"""Differences that change no bit of the result never make a finding."""

import copy
import os
import random
import time

import numpy as np
import pytest
import torch
from harness import needs_torch, op_level
from prelude import Samples, batches, evaluate, loader, loss_on, mlp, sequence, sgd, train, training
from torch import nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint


def test_a_seeded_run_repeats(compare):
    def script():
        noisy = Samples(transform=lambda x: x * random.uniform(0.9, 1.1) + np.random.normal(0, 0.1, x.shape))
        model = train(mlp(norm=nn.BatchNorm1d(16)), loader(noisy, shuffle=True))
        return model, evaluate(model)

    compare(script).has_steps(8).identical()


def test_workers_that_deliver_at_another_pace_change_nothing(compare):
    def script(slow_worker):
        def augment(x):
            time.sleep(0.003 * (torch.utils.data.get_worker_info().id == slow_worker))
            return torch.from_numpy(x) + 0.1 * torch.randn(12)

        return train(mlp(), loader(Samples(transform=augment), shuffle=True, num_workers=2))

    compare(script, 0, 1).identical()


def test_evaluating_more_often_changes_nothing(compare):
    def script(every):
        model = mlp(norm=nn.BatchNorm1d(16))
        for step in training(model):
            if step % every == 0:
                score = evaluate(model)
        return model, score

    compare(script, 4, 1).identical()


def test_an_evaluation_that_only_one_side_makes_changes_nothing(compare):
    def script(evaluating):
        model = mlp()
        if evaluating:
            print("before", evaluate(model))
        train(model)
        if evaluating:
            print("after", evaluate(model))
        return model

    compare(script, False, True).identical()


def test_logging_statistics_from_hooks_changes_nothing(compare):
    def script(verbose):
        model = mlp()
        if verbose:
            model.act.register_forward_hook(lambda _, inputs, output: print(output.std().item()))
            model.fc1.weight.register_hook(lambda gradient: print(gradient.histc(4).tolist()))
        return train(model)

    compare(script, False, True).identical()


def test_keeping_snapshots_changes_nothing(compare):
    def script(keep):
        model = mlp()
        for step in training(model):
            if keep and step % 3 == 0:
                torch.save(copy.deepcopy(model).state_dict(), f"step{step}.pt")
        return model

    compare(script, False, True).identical()


@pytest.mark.parametrize("reentrant", [False, True])
@op_level
def test_activation_checkpointing_changes_nothing(compare, reentrant):
    def script(recompute, reentrant):
        def loss(model, batch):
            hidden, rest = model.fc1(batch[0]), lambda h: model.fc2(model.drop(model.act(h)))
            logits = checkpoint(rest, hidden, use_reentrant=reentrant) if recompute else rest(hidden)
            return F.cross_entropy(logits, batch[1])

        return train(mlp(), loss=loss)

    compare(script, (False, reentrant), (True, reentrant)).identical()


@needs_torch(2, 0)
def test_a_foreach_optimizer_that_gives_the_same_bits_is_no_other_program(compare):
    def script(foreach):
        model = mlp()
        return train(model, optimizer=sgd(model, momentum=0.9, foreach=foreach))

    compare(script, False, True).identical()


def test_zeroing_gradients_in_place_of_dropping_them_changes_nothing(compare):
    def script(set_to_none):
        model = mlp()
        optimizer = sgd(model)
        for batch in batches():
            optimizer.zero_grad(set_to_none=set_to_none)
            loss_on(model, batch).backward()
            optimizer.step()
        return model

    compare(script, True, False).identical()


def test_an_activation_in_place_changes_nothing(compare):
    def script(inplace):
        return train(mlp(act=nn.ReLU(inplace)))

    compare(script, False, True).identical()


def test_renamed_layers_change_nothing(compare):
    def script(named):
        return train(mlp() if named else nn.Sequential(*mlp()))

    compare(script, True, False).identical()


def test_a_wrapper_around_the_model_changes_nothing(compare):
    def script(wrapped):
        return train(sequence(module=mlp(), output=nn.Identity()) if wrapped else mlp())

    compare(script, False, True).identical()


def test_an_unused_layer_built_before_the_seeding_changes_nothing(compare):
    def script(spare):
        if spare:
            nn.Linear(16, 10)
        torch.manual_seed(1)
        return train(mlp())

    compare(script, False, True).identical()


def test_an_unused_layer_inside_the_model_that_shifts_no_draw_changes_nothing(compare):
    def script(spare):
        model = mlp()
        if spare:
            model.act.spare = nn.LayerNorm(16)
        train(model)
        return model.fc1, model.fc2

    compare(script, False, True).identical()


def test_draws_inside_fork_rng_shift_nothing(compare):
    def script(preview):
        model = mlp()
        for _ in training(model):
            if preview:
                with torch.random.fork_rng(devices=[]):
                    print(torch.randn(4))
        return model

    compare(script, False, True).identical()


def test_unseeded_draws_that_reach_nothing_change_nothing(compare):
    def script():
        print("run", torch.randint(1000, (1,)).item())
        torch.manual_seed(0)
        model = mlp()
        for _ in training(model):
            print("colour", np.random.rand(3), "retry in", random.random())
        return model

    compare(script, seeded=False).identical()


def test_times_and_process_ids_kept_in_tensors_change_nothing(compare):
    def script():
        model = mlp()
        for _ in training(model):
            print(torch.tensor([time.perf_counter(), os.getpid()], dtype=torch.float64).sum().item())
        return model

    compare(script).identical()


def test_a_clipping_threshold_that_is_never_reached_changes_nothing(compare):
    def script(limit):
        model = mlp()
        optimizer = sgd(model)
        for batch in batches():
            optimizer.zero_grad()
            loss_on(model, batch).backward()
            nn.utils.clip_grad_norm_(model.parameters(), limit)
            optimizer.step()
        return model

    compare(script, 100.0, 200.0).identical()


def test_settings_for_kernels_that_never_run_change_nothing(compare):
    def script(on):
        torch.backends.cudnn.benchmark = on
        torch.backends.cudnn.deterministic = not on
        return train(mlp())

    compare(script, False, True).identical()


@op_level
def test_fields_of_a_batch_that_the_model_never_reads_change_nothing(compare):
    def script(reverse):
        class Model(nn.Linear):
            def forward(self, batch):
                return super().forward(batch["x"] * batch["mask"])

        def loss(model, batch):
            fields = {"x": batch[0], "mask": batch[0] > 0, "loaded_at": torch.tensor(time.perf_counter() % 1)}
            return F.cross_entropy(model(dict(reversed(fields.items())) if reverse else fields), batch[1])

        return train(Model(12, 3), loss=loss)

    compare(script, False, True).identical()


@op_level
def test_probing_the_shapes_of_a_model_that_is_thrown_away_changes_nothing(compare):
    def script():
        torch.seed()
        draft = mlp()
        draft.fc2(draft.fc1(torch.zeros(1, 12)))
        torch.manual_seed(0)
        return train(mlp())

    compare(script).identical()


def test_a_buffer_that_is_replaced_in_every_step_is_read_as_it_ends(compare):
    def script(jobs):
        class Counting(nn.Linear):
            def forward(self, x):
                self.seen = self.seen + len(x)
                return super().forward(x)

        model = Counting(12, 3)
        model.register_buffer("seen", torch.zeros(()))
        for _ in range(jobs):
            train(model, epochs=2 // jobs)
        return list(model.state_dict().values())

    compare(script, 1, 2).identical()
