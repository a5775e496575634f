"""`program`: the runs execute other sequences of ops."""

import torch
from harness import MARKED, needs_torch, op_level
from prelude import batches, loss_on, mlp, sgd, train, training
from torch import nn
from torch.nn import functional as F

MODE = ("train", "eval", "mode")


def test_batch_norm_in_eval_mode_is_a_mode_and_not_an_argument(compare):
    def script(frozen):
        return train(mlp(norm=nn.BatchNorm1d(16).train(not frozen)))

    compare(script, False, True).diverged("program", 0, "norm", evidence=MODE)


def test_a_model_left_in_eval_mode_is_blamed_and_not_its_missing_draws(compare):
    def script(back_to_training):
        model = mlp()
        for step in training(model):
            if step == 4:
                model.eval()
                model.train(back_to_training)
        return model

    compare(script, True, False).diverged("program", 4, "drop", evidence=MODE)


def test_an_extra_layer_is_named(compare):
    def script(normalize):
        return train(mlp(norm=nn.LayerNorm(16) if normalize else None))

    compare(script, False, True).diverged("program", 0, "norm")


def test_a_replaced_activation_is_named(compare):
    def script(kind):
        return train(mlp(act=getattr(nn, kind)()))

    compare(script, "ReLU", "GELU").diverged("program", 0, "act", values=("relu", "gelu"))


@op_level
def test_the_same_ops_wired_otherwise_are_another_program(compare):
    def script(skip_from_input):
        class Block(nn.Linear):
            def forward(self, x):
                normalized = F.layer_norm(x, (16,))
                return super().forward(normalized) + (x if skip_from_input else normalized)  # <-

        return train(mlp(norm=Block(16, 16)))

    compare(script, True, False).diverged("program", 0, ("norm", MARKED))


@op_level
def test_another_loss_function_is_found_at_its_line(compare):
    def script(kind):
        def loss(model, batch):
            return getattr(F, kind)(model(batch[0]), batch[0][:, :3])  # <-

        return train(mlp(), loss=loss)

    compare(script, "mse_loss", "smooth_l1_loss").diverged("program", 0, MARKED)


def test_a_frozen_layer_is_named(compare):
    def script(frozen):
        model = mlp()
        model.fc1.requires_grad_(not frozen)
        return train(model)

    compare(script, False, True).diverged("program", 0, "fc1")


def test_a_layer_that_the_optimizer_was_not_given_is_named(compare):
    def script(whole):
        model = mlp()
        return train(model, optimizer=sgd(model if whole else model.fc1))

    compare(script, True, False).diverged("program", 0, "fc2")


@op_level
def test_a_missing_zero_grad_shows_in_the_second_step(compare):
    def script(zero):
        model = mlp()
        optimizer = sgd(model)
        for batch in batches():
            if zero:
                optimizer.zero_grad()  # <-
            loss_on(model, batch).backward()  # <-
            optimizer.step()
        return model

    compare(script, True, False).diverged("program", 1, ("fc1", "fc2", MARKED))


def test_another_optimizer_is_one_finding_however_many_settings_differ(compare):
    def script(kind):
        model = mlp()
        return train(model, optimizer=getattr(torch.optim, kind)(model.parameters(), lr=0.01))

    compare(script, "Adam", "RMSprop").diverged("program", 0, ("optimizer", "Adam", "fc1"), values=("Adam", "RMSprop"))


@needs_torch(2, 4)
def test_a_fused_optimizer_is_another_implementation(compare):
    def script(fused):
        model = mlp()
        return train(model, optimizer=torch.optim.Adam(model.parameters(), lr=0.01, fused=fused))

    runs = compare(script, False, True).skip_if_equal()
    runs.diverged("program", (0, 1), ("optimizer", "Adam", "fc1", "fc2"), evidence="fused")
