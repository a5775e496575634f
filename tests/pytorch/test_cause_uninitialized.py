"""`uninitialized`: a value came from memory that nothing wrote."""

import ctypes

import torch
from harness import MARKED, op_level
from prelude import batches, descend, loss_on, mlp, sequence, sgd, train
from torch import nn

pytestmark = op_level


def litter(byte):
    """Has glibc fill new memory with this byte, so that the leftovers differ for certain, and are small floats."""
    m_perturb = -6
    ctypes.CDLL(None).mallopt(m_perturb, byte ^ 0xFF)


def test_a_parameter_from_the_tensor_constructor_holds_leftovers(compare):
    def script(byte):
        class Projection(nn.Module):
            def __init__(self):
                super().__init__()
                self.matrix = nn.Parameter(torch.Tensor(32, 12))  # <-

            def forward(self, x):
                return x @ self.matrix.t()  # <-

        litter(byte)
        return train(sequence(project=Projection(), act=nn.Tanh(), head=nn.Linear(32, 3)))

    compare(script, 0x3C, 0x3D).skip_if_equal().diverged("uninitialized", 0, ("project", MARKED))


def test_a_layer_that_skipped_its_initialization_and_was_half_loaded_is_not_other_weights(compare):
    def script(byte):
        litter(byte)
        model = mlp(fc1=nn.utils.skip_init(nn.Linear, 12, 300), fc2=nn.Linear(300, 3))  # <-
        model.load_state_dict({"fc1.weight": torch.randn(300, 12) / 4}, strict=False)
        return train(model)

    compare(script, 0x3C, 0x3D).skip_if_equal().diverged("uninitialized", 0, ("fc1", MARKED))


def test_an_accumulator_that_starts_empty_is_found(compare):
    def script(byte):
        def loss(model, batch):
            x, y = batch
            total = torch.empty_like(x)  # <-
            for shift in (0, 1):
                total += x.roll(shift, 1)  # <-
            return loss_on(model, (total.mean(1), y))

        litter(byte)
        return train(mlp(), batches(4, shape=(4, 12)), loss=loss)

    compare(script, 0x3C, 0x3D).skip_if_equal().diverged("uninitialized", 0, MARKED)


def test_padding_left_unwritten_is_found_at_the_first_short_batch(compare):
    def script(byte):
        litter(byte)
        model = mlp()
        optimizer = sgd(model)
        for (x, y), length in zip(batches(6, shape=(4, 12)), [4, 4, 4, 3, 4, 2]):
            padded = x.new_empty(8, 4, 12)  # <-
            padded[:, :length] = x[:, :length]  # <-
            descend(optimizer, loss_on(model, (padded.mean(1), y)))  # <-
        return model

    compare(script, 0x3C, 0x3D).skip_if_equal().diverged("uninitialized", 3, MARKED)


def test_empty_memory_that_is_filled_piece_by_piece_is_harmless(compare):
    def script(byte):
        def loss(model, batch):
            x, y = batch
            reversed_in_time = torch.empty_like(x)
            for time in range(4):
                reversed_in_time[:, time] = x[:, 3 - time]
            return loss_on(model, (reversed_in_time.mean(1), y))

        litter(byte)
        return train(mlp(), batches(4, shape=(4, 12)), loss=loss)

    compare(script, 0x3C, 0x3D).identical()
