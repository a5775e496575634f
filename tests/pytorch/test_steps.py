"""A step is one attempted update of the weights.

Each case counts its steps, and has one of 8 batches damaged on side b: the finding must be at that batch's step.
"""

import torch
from harness import DATA, NEVER, needs_torch
from prelude import Samples, descend, evaluate, loader, loss_on, mlp, sequence, sgd, train, training
from torch import nn
from torch.nn import functional as F


def data(damaged_batch):
    samples = Samples(64)
    if damaged_batch is not None:
        samples.inputs[8 * damaged_batch] = 0
    return loader(samples)


def test_evaluation_between_updates_adds_no_step(compare):
    def script(damaged):
        model = mlp()
        for _ in training(model, data(damaged), epochs=1):
            print(evaluate(model))
        return model

    compare(script, None, 5).has_steps(8).diverged("data-content", 5, DATA)


def test_accumulated_batches_share_a_step(compare):
    def script(damaged):
        model = mlp()
        optimizer = sgd(model)
        for index, batch in enumerate(data(damaged)):
            (loss_on(model, batch) / 2).backward()
            if index % 2 == 1:
                optimizer.step()
                optimizer.zero_grad()
        return model

    compare(script, None, 5).has_steps(4).diverged("data-content", 2, DATA)


def test_two_optimizers_after_one_backward_pass_make_one_step(compare):
    def script(damaged):
        model = mlp()
        optimizers = sgd(model.fc1), torch.optim.Adam(model.fc2.parameters())
        for batch in data(damaged):
            model.zero_grad()
            loss_on(model, batch).backward()
            for optimizer in optimizers:
                optimizer.step()
        return model

    compare(script, None, 5).has_steps(8).diverged("data-content", 5, DATA, felt=10)


def test_the_two_updates_of_a_gan_make_one_step(compare):
    def script(damaged):
        generator, critic = sequence(make=nn.Linear(4, 12)), mlp(fc2=nn.Linear(16, 1))
        for_generator, for_critic = sgd(generator), sgd(critic)
        for real, _ in data(damaged):
            fake = generator(torch.randn(8, 4))
            descend(for_critic, (F.softplus(-critic(real)) + F.softplus(critic(fake.detach()))).mean())
            descend(for_generator, F.softplus(-critic(fake)).mean())
        return generator

    compare(script, None, 5).has_steps(8).diverged("data-content", 5, DATA, felt=10)


def test_an_optimizer_that_calls_another_counts_once(compare):
    def script(damaged):
        class Bounded(torch.optim.Optimizer):
            def __init__(self, inner):
                super().__init__(inner.param_groups[0]["params"], {})
                self.inner = inner

            @torch.no_grad()
            def step(self):
                self.inner.step()
                for weight in self.param_groups[0]["params"]:
                    weight.clamp_(-0.25, 0.25)

        model = mlp()
        return train(model, data(damaged), Bounded(sgd(model)), epochs=1)

    compare(script, None, 5).has_steps(8).diverged("data-content", 5, DATA)


def test_the_closure_calls_of_lbfgs_share_a_step(compare):
    def script(damaged):
        model = mlp(drop=None)
        optimizer = torch.optim.LBFGS(model.parameters(), lr=0.1, max_iter=3, history_size=2)
        for batch in data(damaged):

            def closure(batch=batch):
                optimizer.zero_grad()
                loss = loss_on(model, batch)
                loss.backward()
                return loss

            optimizer.step(closure)
        return model

    compare(script, None, 5).has_steps(8).diverged("data-content", 5, DATA)


@needs_torch(2, 3)
def test_updates_that_grad_scaler_skips_still_count(compare):
    def script(damaged):
        model, scaler = mlp(), torch.amp.GradScaler("cpu")
        optimizer = sgd(model)
        for step, batch in enumerate(data(damaged)):
            optimizer.zero_grad()
            overflow = 1e38 if step in (0, 1, 3) else 1
            scaler.scale(loss_on(model, batch) * overflow).backward()
            scaler.step(optimizer)
            scaler.update()
        return model

    compare(script, None, 5).has_steps(8).diverged("data-content", 5, DATA, felt=2)


def test_the_next_fold_goes_on_counting(compare):
    def script(damaged):
        return [train(mlp(), data(damaged if fold == 2 else None), epochs=1) for fold in range(3)]

    compare(script, None, 5).has_steps(24).diverged("data-content", 21, DATA)


def test_with_no_optimizer_each_call_of_the_model_is_a_step(compare):
    def script(damaged):
        model = sequence(body=mlp(), probabilities=nn.Softmax(1)).eval()
        with torch.no_grad():
            return [model(x) for x, _ in data(damaged)]

    compare(script, None, 5).has_steps(8).diverged("data-content", 5, DATA, felt=NEVER)


def test_an_update_written_by_hand_follows_the_calls_of_the_model(compare):
    def script(damaged):
        model = mlp()
        for batch in data(damaged):
            gradients = torch.autograd.grad(loss_on(model, batch), list(model.parameters()))
            for weight, gradient in zip(model.parameters(), gradients):
                weight.data -= 0.1 * gradient
        return model

    compare(script, None, 5).has_steps(8).diverged("data-content", 5, DATA, felt=NEVER)
