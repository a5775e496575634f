"""Runs whose optimizers leave the same weights are not `identical` if another of their results differs.

What follows an update may be counted to that step or to the next, so these cases allow both.
"""

import copy

import torch
from harness import ANY, DATA, MARKED, NEVER, op_level
from prelude import batches, evaluate, loss_on, mlp, train, training
from torch import nn


def test_other_validation_data_is_a_finding(compare):
    def script(scale):
        model, scores = mlp(), []
        for step in training(model):
            if step == 4:
                scores.append(evaluate(model, [(torch.from_numpy(x.numpy() * scale), y) for x, y in batches(2)]))
        return scores

    compare(script, 1.0, 0.5).diverged("data-content", (3, 4), (*DATA, "fc1"), felt=NEVER)


def test_a_final_test_with_dropout_left_on_is_a_finding(compare):
    def script(eval_mode):
        model = train(mlp()).train(not eval_mode)
        with torch.no_grad():
            return loss_on(model, batches()[0]).item()

    compare(script, True, False).diverged("program", (7, 8), "drop", felt=NEVER)


@op_level
def test_a_script_that_only_predicts_has_findings_too(compare):
    def script(slope):
        model = mlp(act=nn.LeakyReLU(slope)).eval()
        with torch.inference_mode():
            return [model(x) for x, _ in batches(3)]

    compare(script, 0.01, 0.2).diverged("hyperparameter", 0, "act", values=(0.01, 0.2), felt=NEVER)


@op_level
def test_running_statistics_that_training_never_reads_are_a_finding(compare):
    def script(momentum):
        return train(mlp(norm=nn.BatchNorm1d(16, momentum=momentum)))

    compare(script, 0.1, 0.01).diverged("hyperparameter", 0, "norm", values=(0.1, 0.01), felt=NEVER)


@op_level
def test_the_decay_of_a_moving_average_of_the_weights_is_a_finding(compare):
    def script(decay):
        model = mlp()
        average = copy.deepcopy(model).requires_grad_(False)
        for _ in training(model):
            for kept, current in zip(average.parameters(), model.parameters()):
                kept.mul_(decay).add_(current.detach(), alpha=1 - decay)  # <-
        torch.save(average.state_dict(), "average.pt")
        return average

    compare(script, 0.9, 0.99).diverged("hyperparameter", (0, 1), ("fc1", MARKED), values=(0.9, 0.99), felt=NEVER)


@op_level
def test_weights_changed_after_the_last_step_are_a_finding(compare):
    def script(limit):
        model = train(mlp())
        with torch.no_grad():
            model.fc2.weight.clamp_(max=limit)  # <-
        return model

    compare(script, 0.1, 0.2).diverged("hyperparameter", (7, 8), ("fc2", MARKED), values=(0.1, 0.2), felt=NEVER)


@op_level
def test_a_metric_is_compared_although_one_run_has_evaluated_more(compare):
    def script(extra, threshold):
        model = mlp()
        for step in training(model):
            if extra and step == 2:
                evaluate(model)
        with torch.no_grad():
            scores = model.eval()(batches()[0][0])
            return (scores > threshold).float().mean().item()  # <-

    compare(script, (False, 0.0), (True, 0.3)).diverged("hyperparameter", 7, MARKED, felt=NEVER)


@op_level
def test_predictions_made_with_no_call_of_a_module_are_compared(compare):
    def script(seed):
        model = train(mlp())
        torch.manual_seed(seed)
        with torch.no_grad():
            return (nn.functional.dropout(model.fc2.weight, 0.5) @ model.fc1.weight).tolist()

    compare(script, 1, 2).diverged("seed", 7, ANY, felt=NEVER)


@op_level
def test_predictions_that_are_only_saved_are_compared(compare):
    def script(seed):
        model = train(mlp()).eval()
        torch.manual_seed(seed)
        with torch.no_grad():
            torch.save({"labels": model(batches()[0][0]).softmax(1).multinomial(1)}, "labels.pt")  # <-
        return torch.load("labels.pt")["labels"]

    compare(script, 1, 2).diverged("seed", 7, MARKED, felt=NEVER)


@op_level
def test_statistics_that_are_estimated_anew_after_training_are_compared(compare):
    def script(anew):
        model = train(mlp(norm=nn.BatchNorm1d(16)))
        if anew:
            torch.optim.swa_utils.update_bn(batches(), model)
        return model

    compare(script, False, True).diverged("program", 7, "norm", felt=NEVER)
