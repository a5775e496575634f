"""`race`: the same inputs, machine and settings, and another output. Threads must overlap for it to show."""

import torch
from harness import ANY, MARKED, op_level
from prelude import batches, loss_on, mlp, train

pytestmark = op_level


def test_messages_that_two_threads_add_to_the_same_nodes_race_in_the_forward_pass(compare):
    def script():
        torch.set_num_threads(2)
        sources, targets = torch.randint(8, (2, 40_000))

        def loss(model, batch):
            x, y = batch
            gathered = torch.zeros_like(x).index_put((targets,), x[sources], accumulate=True)  # <-
            return loss_on(model, (x + gathered / 5000, y))

        return train(mlp(), batches(2), loss=loss)

    compare(script, tries=3).skip_if_equal().diverged("race", ANY, MARKED)


def test_a_race_in_the_backward_pass_is_placed_at_its_forward_line(compare):
    def script():
        torch.set_num_threads(2)
        pairs = torch.randint(16 * 12, (400_000,))

        def loss(model, batch):
            chosen = torch.take(model.fc1.weight, pairs)  # <-
            return loss_on(model, batch) + (chosen * torch.linspace(0, 100, len(pairs))).mean()

        return train(mlp(), batches(2), loss=loss)

    compare(script, tries=3).skip_if_equal().diverged("race", ANY, MARKED)
