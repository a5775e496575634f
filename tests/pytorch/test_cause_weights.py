"""`weights`: the starting weights that were loaded differ. The files are written before anything is recorded."""

import numpy as np
import pytest
import torch
from harness import MARKED
from prelude import arrays, batches, mlp, sequence, train
from torch import nn
from torch.nn import functional as F


@pytest.fixture
def saved(tmp_path):
    def save(*states):
        paths = [str(tmp_path / f"pretrained{index}.pt") for index in range(len(states))]
        for state, path in zip(states, paths):
            torch.save(state, path)
        return paths

    return save


def fine_tune(path):
    model = mlp()
    model.load_state_dict(torch.load(path), strict=False)
    return train(model)


def test_the_one_tensor_in_which_two_checkpoints_differ_is_named(compare, saved):
    state = mlp().state_dict()
    paths = saved(state, {**state, "fc2.bias": torch.zeros(3)})
    compare(fine_tune, *paths).diverged("weights", 0, "fc2.bias")


def test_a_checkpoint_that_was_once_stored_in_half_precision_holds_other_weights(compare, saved):
    state = mlp().state_dict()
    paths = saved(state, {name: tensor.half().float() for name, tensor in state.items()})
    compare(fine_tune, *paths).diverged("weights", 0, "fc1")


def test_a_lenient_load_that_matches_no_key_leaves_the_random_weights(compare, saved):
    state = mlp().state_dict()
    paths = saved(state, {f"module.{name}": tensor for name, tensor in state.items()})
    compare(fine_tune, *paths).diverged("weights", 0, "fc1")


def test_a_lenient_load_that_misses_the_head_names_the_head(compare, saved):
    state = mlp().state_dict()
    paths = saved(state, {name.replace("fc2", "classifier"): tensor for name, tensor in state.items()})
    compare(fine_tune, *paths).diverged("weights", 0, "fc2")


def test_loaded_buffers_count_as_weights(compare, saved):
    def script(path):
        model = mlp(norm=nn.BatchNorm1d(16).eval())
        model.load_state_dict(torch.load(path))
        return train(model)

    state = mlp(norm=nn.BatchNorm1d(16)).state_dict()
    paths = saved(state, {**state, "norm.running_var": torch.full((16,), 2.0)})
    compare(script, *paths).diverged("weights", 0, "norm.running_var")


def test_vectors_copied_in_from_numpy_count_as_loaded(compare, tmp_path):
    def script(path):
        model = sequence(words=nn.Embedding(32, 12), classifier=mlp())
        model.words.weight.data.copy_(torch.from_numpy(np.load(path)))  # <-
        return train(model, [(torch.arange(8) + 8 * index, y) for index, (_, y) in enumerate(batches(4))])

    paths = [str(tmp_path / name) for name in ("old.npy", "new.npy")]
    np.save(paths[0], arrays()[0])
    np.save(paths[1], arrays()[0] / 2)
    compare(script, *paths).diverged("weights", 0, ("words", MARKED))


def test_a_teacher_has_weights_though_no_optimizer_holds_them(compare, saved):
    def script(path):
        teacher = sequence(oracle=nn.Linear(12, 3)).requires_grad_(False)
        teacher.load_state_dict(torch.load(path))
        return train(mlp(), loss=lambda student, batch: F.mse_loss(student(batch[0]), teacher(batch[0])))

    paths = saved(*(sequence(oracle=nn.Linear(12, 3)).state_dict() for _ in "ab"))
    compare(script, *paths).diverged("weights", 0, "oracle")
