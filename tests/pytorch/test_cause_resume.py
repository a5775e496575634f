"""`resume`: state was lost across a checkpoint. Side a trains 8 steps in one go, and side b stops after 4."""

import os
import random

import torch
from harness import DATA, MARKED, NEVER
from prelude import batches, descend, loss_on, mlp, seed_everything, sgd
from torch import nn

OPTIMIZER = ("optimizer", "SGD", "fc1")


def job(length, lost=None):
    """Trains for `length` steps from the checkpoint, if there is one, and restores all of that but the `lost` part."""
    seed_everything(0)
    model = mlp(norm=nn.BatchNorm1d(16))
    optimizer = sgd(model, momentum=0.9)
    schedule = torch.optim.lr_scheduler.StepLR(optimizer, 3, 0.5)
    position = 0
    if os.path.exists("checkpoint.pt"):
        saved = torch.load("checkpoint.pt")
        if lost == "buffers":
            saved["model"].update(model.named_buffers())
        if lost == "momentum":
            saved["optimizer"]["state"] = {}
        model.load_state_dict(saved["model"])
        optimizer.load_state_dict(saved["optimizer"])
        if lost != "schedule":
            schedule.load_state_dict(saved["schedule"])
        if lost != "position":
            position = saved["position"]
        if lost != "torch generator":
            torch.set_rng_state(saved["torch"])
        if lost != "python generator":
            random.setstate(saved["random"])

    for x, y in batches()[position : position + length]:
        jitter = torch.tensor([random.uniform(-0.1, 0.1) for _ in range(12)])  # <-
        descend(optimizer, loss_on(model, (x + jitter, y)))  # <-
        schedule.step()

    saved = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "schedule": schedule.state_dict()}
    saved.update(position=position + length, torch=torch.get_rng_state(), random=random.getstate())
    torch.save(saved, "checkpoint.pt")
    return model


def jobs(count, lost=None):
    for _ in range(count):
        model = job(8 // count, lost)
    return model


def test_a_faithful_resume_is_identical(compare):
    compare(jobs, 1, 2).has_steps(8).identical()


def test_lost_momentum_shows_in_the_first_update_after_the_resume(compare):
    compare(jobs, 1, (2, "momentum")).diverged("resume", 4, OPTIMIZER, evidence=("momentum", "optimizer"))


def test_a_restarted_schedule_is_blamed_on_the_resume_two_steps_before(compare):
    compare(jobs, 1, (2, "schedule")).diverged("resume", 6, OPTIMIZER, evidence=("lr", "schedule"))


def test_data_that_starts_over_is_a_lost_position_and_not_another_order(compare):
    compare(jobs, 1, (2, "position")).diverged("resume", 4, (*DATA, MARKED))


def test_a_lost_torch_generator_is_not_a_shifted_stream(compare):
    compare(jobs, 1, (2, "torch generator")).diverged("resume", 4, "drop", evidence=("torch", "generator", "rng"))


def test_a_lost_python_generator_is_not_other_data(compare):
    compare(jobs, 1, (2, "python generator")).diverged("resume", 4, (*DATA, MARKED), evidence="random")


def test_lost_running_statistics_are_not_other_starting_weights(compare):
    compare(jobs, 1, (2, "buffers")).diverged("resume", 4, "norm", felt=NEVER)


def test_a_faithful_resume_in_a_second_process_is_identical(compare):
    compare(job, 8, 4, launches=(1, 2)).has_steps(8).identical()


def test_momentum_lost_between_two_processes_is_found(compare):
    runs = compare(job, 8, (4, "momentum"), launches=(1, 2))
    runs.diverged("resume", 4, OPTIMIZER, evidence=("momentum", "optimizer"))
