"""Behind rounding, independent causes are still found, and its own consequences are not taken for causes.

In every case side a has oneDNN and side b has not, so the convolutions round otherwise from step 0.
"""

import pytest
import torch
from harness import DATA, MARKED, Finding, op_level
from prelude import IMAGE, Samples, convnet, images, loader, loss_on, sgd, train, training
from torch import nn

pytestmark = op_level
ROUNDING = ("kernel", 0, "conv")
OPTIMIZER = ("optimizer", "SGD", "conv1")


def network(onednn):
    torch.backends.mkldnn.enabled = onednn
    return convnet()


def magnified(tensor):
    """A number in [0, 1) that hangs on the last bits. It stands for the many steps over which rounding would grow."""
    return (tensor.detach().double().abs().sum() * 1e12).frac()


def rounding_alone(onednn):
    return train(network(onednn), images(), epochs=1)


@pytest.fixture
def behind_rounding(compare):
    compare(rounding_alone, True, False).skip_if_equal()
    return lambda script, a=None, b=None: compare(script, (True, a), (False, b))


def test_a_later_drop_of_the_learning_rate_is_found(behind_rounding):
    def script(onednn, lr):
        model = network(onednn)
        optimizer = sgd(model)
        for step in training(model, images(), optimizer):
            if step == 5:
                optimizer.param_groups[0]["lr"] = lr
        return model

    later = Finding("hyperparameter", 5, OPTIMIZER, values=(0.01, 0.02))
    behind_rounding(script, 0.01, 0.02).diverged(*ROUNDING, then=later)


def test_a_later_order_of_samples_is_found(behind_rounding):
    def script(onednn, backwards):
        order = [*range(32), *sorted(range(32), reverse=backwards)]
        return train(network(onednn), loader(Samples(shape=IMAGE), sampler=order), epochs=1)

    behind_rounding(script, False, True).diverged(*ROUNDING, then=Finding("data-order", 4, DATA))


def test_a_later_damaged_sample_is_found_once_though_each_epoch_has_it(behind_rounding):
    def script(onednn, damaged):
        samples = Samples(shape=IMAGE)
        if damaged:
            samples.inputs[26] = 0
        return train(network(onednn), loader(samples))

    behind_rounding(script, False, True).diverged(*ROUNDING, then=Finding("data-content", 3, DATA, evidence=26))


def test_a_later_eval_mode_is_found_and_its_missing_draws_are_not(behind_rounding):
    def script(onednn, stuck):
        model = network(onednn)
        for step in training(model, images()):
            if stuck and step == 3:
                model.eval()
        return model

    later = Finding("program", 3, "drop", evidence=("train", "eval", "mode"))
    behind_rounding(script, False, True).diverged(*ROUNDING, then=later)


def test_a_later_autocast_is_found(behind_rounding):
    def script(onednn, mixed):
        def loss(model, batch):
            with torch.autocast("cpu", torch.bfloat16, enabled=mixed):
                return loss_on(model, batch)

        model = train(network(onednn), images(), epochs=1)
        return train(model, images(), epochs=1, loss=loss)

    later = Finding("precision", 4, "conv1", evidence=("autocast", "bfloat16", "bf16"))
    behind_rounding(script, False, True).diverged(*ROUNDING, then=later)


def test_a_later_extra_draw_is_found(behind_rounding):
    def script(onednn, preview):
        model = network(onednn)
        for step in training(model, images()):
            if preview and step == 6:
                print(torch.rand(2))  # <-
        return model

    behind_rounding(script, False, True).diverged(*ROUNDING, then=Finding("rng-stream", 6, ("drop", MARKED)))


def test_a_later_dropout_rate_is_found(behind_rounding):
    def script(onednn, p):
        model = network(onednn)
        for step in training(model, images()):
            if step == 2:
                model.drop.p = p
        return model

    later = Finding("hyperparameter", 2, "drop", values=(0.3, 0.5))
    behind_rounding(script, 0.3, 0.5).diverged(*ROUNDING, then=later)


def test_two_later_causes_come_in_their_order(behind_rounding):
    def script(onednn, changed):
        model, samples = network(onednn), Samples(shape=IMAGE)
        optimizer = sgd(model)
        if changed:
            samples.labels[18] = 1
        for step in training(model, loader(samples), optimizer):
            if changed and step == 5:
                optimizer.param_groups[0]["weight_decay"] = 0.1
        return model

    later = Finding("data-content", 2, DATA), Finding("hyperparameter", 5, OPTIMIZER, evidence="weight_decay")
    behind_rounding(script, False, True).diverged(*ROUNDING, then=later)


# Each case below returns the consequence itself, so that its digest shows whether rounding did lead to it.


def test_a_rate_lowered_on_a_plateau_is_a_consequence(behind_rounding):
    def script(onednn, _):
        model, rates = network(onednn), []
        optimizer = sgd(model)
        schedule = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer, factor=0.5, patience=0)
        for _ in training(model, images(), optimizer):
            schedule.step(magnified(model.conv1.weight).item())
            rates.append(optimizer.param_groups[0]["lr"])
        return rates

    behind_rounding(script).skip_if_equal().diverged(*ROUNDING)


def test_a_scalar_argument_computed_from_tensors_is_a_consequence(behind_rounding):
    def script(onednn, _):
        scales = []

        def loss(model, batch):
            scales.append(1 / model.conv1.weight.double().norm().item())
            return loss_on(model, batch) * scales[-1]

        train(network(onednn), images(), loss=loss)
        return scales

    behind_rounding(script).skip_if_equal().diverged(*ROUNDING)


def test_a_shape_that_depends_on_values_is_a_consequence(behind_rounding):
    def script(onednn, _):
        counts = []

        def loss(model, batch):
            x, y = batch
            hard = (torch.arange(8) / 8 <= magnified(model.conv1.weight)).nonzero()[:, 0]
            counts.append(len(hard))
            return nn.functional.cross_entropy(model(x)[hard], y[hard])

        train(network(onednn), images(), loss=loss)
        return counts

    behind_rounding(script).skip_if_equal().diverged(*ROUNDING)


def test_a_number_of_draws_that_depends_on_values_is_a_consequence(behind_rounding):
    def script(onednn, _):
        def loss(model, batch):
            proposals = (torch.arange(64) / 64 <= magnified(model.conv1.weight)).nonzero()[:, 0]
            chosen = proposals[torch.randperm(len(proposals))[:4]]  # as a detector samples its boxes
            return loss_on(model, batch) + model.head.weight[:, chosen].square().sum()

        train(network(onednn), images(), loss=loss)
        return torch.get_rng_state()

    behind_rounding(script).skip_if_equal().diverged(*ROUNDING)


def test_a_branch_that_depends_on_values_is_a_consequence(behind_rounding):
    def script(onednn, _):
        taken = []

        def loss(model, batch):
            total = loss_on(model, batch)
            taken.append(bool(magnified(model.conv1.weight) > 0.5))
            return total + model.head.weight.square().sum() if taken[-1] else total

        train(network(onednn), images(), loss=loss)
        return taken

    behind_rounding(script).skip_if_equal().diverged(*ROUNDING)


def test_reloading_the_best_weights_is_a_consequence(behind_rounding):
    def script(onednn, _):
        model, scores = network(onednn), {}
        for step in training(model, images()):
            scores[step] = magnified(model.conv1.weight).item()
            torch.save(model.state_dict(), f"{step}.pt")
        model.load_state_dict(torch.load(f"{max(scores, key=scores.get)}.pt"))
        return train(model, images(), epochs=1)

    behind_rounding(script).diverged(*ROUNDING)


def test_shuffling_that_begins_later_is_found_though_it_shifts_the_generator(behind_rounding):
    def script(onednn, shuffle):
        model = train(network(onednn), images(), epochs=1)
        return train(model, loader(Samples(shape=IMAGE), shuffle=shuffle), epochs=1)

    later = Finding("data-order", 4, DATA, evidence="RandomSampler")
    behind_rounding(script, False, True).diverged(*ROUNDING, then=later)


def test_a_later_seed_is_found(behind_rounding):
    def script(onednn, seed):
        model = train(network(onednn), images(), epochs=1)
        torch.manual_seed(seed)  # <-
        return train(model, images(), epochs=1)

    behind_rounding(script, 1, 2).diverged(*ROUNDING, then=Finding("seed", 4, MARKED, values=(1, 2)))


def test_a_zero_grad_that_goes_missing_later_is_found(behind_rounding):
    def script(onednn, forget):
        model = network(onednn)
        optimizer = sgd(model, lr=0.01)
        for step in training(model, images(), optimizer):
            if forget and step == 4:
                optimizer.zero_grad = lambda: None
        return model

    behind_rounding(script, False, True).diverged(*ROUNDING, then=Finding("program", 4, ("conv", "head")))


def test_a_resume_with_other_kernels_that_loses_the_momentum_has_both_causes(behind_rounding):
    def script(onednn, lose):
        model = network(onednn)
        optimizer = sgd(model, momentum=0.9)
        train(model, images(), optimizer, epochs=1)
        if lose:
            model.load_state_dict(model.state_dict())
            optimizer = sgd(model, momentum=0.9)
        return train(model, images(), optimizer, epochs=1)

    behind_rounding(script, False, True).diverged(*ROUNDING, then=Finding("resume", 4, OPTIMIZER))


def test_labels_that_the_model_makes_for_itself_are_a_consequence(behind_rounding):
    def script(onednn, _):
        model, samples = train(network(onednn), images(), epochs=1), Samples(shape=IMAGE)
        with torch.no_grad():
            scores = model(torch.from_numpy(samples.inputs))
        samples.labels = [int(3 * magnified(row)) for row in scores]
        return train(model, loader(samples), epochs=1)

    behind_rounding(script).diverged(*ROUNDING)
