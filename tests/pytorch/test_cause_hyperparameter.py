"""`hyperparameter`: an argument of an op, an optimizer or a schedule differs."""

import torch
from harness import DATA, MARKED, op_level
from prelude import batches, loader, loss_on, mlp, sgd, train, training
from torch import nn
from torch.nn import functional as F

# An optimizer's setting may be placed at the optimizer, or at the first weight that it moves.
OPTIMIZER = ("optimizer", "SGD", "Adam", "fc1")


@op_level
def test_a_dropout_rate_is_an_argument_and_not_a_shifted_stream(compare):
    def script(p):
        return train(mlp(drop=nn.Dropout(p)))

    compare(script, 0.25, 0.4).diverged("hyperparameter", 0, "drop", values=(0.25, 0.4))


@op_level
def test_a_tiny_change_of_epsilon_is_not_taken_for_rounding(compare):
    def script(eps):
        return train(mlp(norm=nn.LayerNorm(16, eps=eps)))

    compare(script, 1e-6, 1.1e-6).diverged("hyperparameter", 0, "norm", values=(1e-6, 1.1e-6))


@op_level
def test_the_weight_of_a_penalty_is_found_at_its_line(compare):
    def script(weight):
        def loss(model, batch):
            return loss_on(model, batch) + weight * model.fc1.weight.abs().sum()  # <-

        return train(mlp(), loss=loss)

    compare(script, 0.01, 0.03).diverged("hyperparameter", 0, MARKED, values=(0.01, 0.03))


@op_level
def test_an_argument_left_at_its_default_is_compared_with_one_given(compare):
    def script(options):
        def loss(model, batch):
            return F.cross_entropy(model(batch[0]), batch[1], **options)  # <-

        return train(mlp(), loss=loss)

    compare(script, {}, {"label_smoothing": 0.1}).diverged("hyperparameter", 0, MARKED, evidence="label_smoothing")


@op_level
def test_a_softmax_over_another_dimension_is_an_argument(compare):
    def script(dim):
        return train(mlp(act=nn.Softmax(dim)))

    compare(script, 1, 0).diverged("hyperparameter", 0, "act", evidence="dim", values=(1, 0))


def test_both_learning_rates_are_cited(compare):
    def script(lr):
        model = mlp()
        return train(model, optimizer=sgd(model, lr))

    compare(script, 0.1, 0.05).diverged("hyperparameter", 0, OPTIMIZER, evidence="lr", values=(0.1, 0.05))


def test_weight_decay_is_a_setting_though_it_adds_an_op(compare):
    def script(decay):
        model = mlp()
        return train(model, optimizer=torch.optim.Adam(model.parameters(), weight_decay=decay))

    compare(script, 0, 0.01).diverged("hyperparameter", 0, OPTIMIZER, evidence="weight_decay", values=(0, 0.01))


def test_momentum_is_blamed_though_the_first_update_ignores_it(compare):
    def script(momentum):
        model = mlp()
        return train(model, optimizer=sgd(model, momentum=momentum))

    compare(script, 0.9, 0.8).diverged("hyperparameter", (0, 1), OPTIMIZER, evidence="momentum", values=(0.9, 0.8))


def test_the_rate_of_a_second_group_is_placed_at_its_weights(compare):
    def script(lr):
        model = mlp()
        groups = [{"params": model.fc1.parameters()}, {"params": model.fc2.parameters(), "lr": lr}]
        return train(model, optimizer=torch.optim.SGD(groups, lr=0.1))

    compare(script, 0.2, 0.3).diverged("hyperparameter", 0, "fc2", values=(0.2, 0.3))


def test_a_schedule_is_blamed_at_the_first_step_whose_rate_differs(compare):
    def script(gamma):
        model = mlp()
        optimizer = sgd(model)
        schedule = torch.optim.lr_scheduler.StepLR(optimizer, 3, gamma)
        for _ in training(model, optimizer=optimizer):
            schedule.step()
        return model

    compare(script, 0.5, 0.2).diverged("hyperparameter", 3, OPTIMIZER, values=(0.05, 0.02))


@op_level
def test_a_clipping_threshold_is_blamed_once_it_bites(compare):
    def script(limit):
        model = mlp()
        optimizer = sgd(model)
        for step, batch in enumerate(batches()):
            optimizer.zero_grad()
            (loss_on(model, batch) * (1000 if step == 5 else 1)).backward()
            nn.utils.clip_grad_norm_(model.parameters(), limit)  # <-
            optimizer.step()
        return model

    compare(script, 20.0, 30.0).diverged("hyperparameter", 5, MARKED, values=(20, 30))


def test_the_batch_size_is_a_setting_and_not_another_order(compare):
    def script(size):
        return train(mlp(), loader(batch_size=size), epochs=size // 4)

    compare(script, 8, 16).diverged("hyperparameter", 0, DATA, values=(8, 16))
