"""On CUDA, PyTorch picks other ops for the same work. That is `kernel`, and never `program`.

With no GPU at hand, side b gets PyTorch to pick other ops on the CPU, and its file is then relabelled as a GPU's.
"""

import numpy as np
import torch
from harness import needs_torch, op_level
from prelude import convnet, images, loader, mlp, sequence, train
from torch import nn

pytestmark = op_level


def relabel(run, *statements):
    with run.edited() as file:
        file.execute("UPDATE texts SET text = replace(text, '~via=cpu', '~device=cuda ~via=cuda')")
        for statement in statements:
            file.execute(statement)


@needs_torch(2, 4)
def test_an_optimizer_implementation_that_pytorch_chose_is_a_kernel(compare):
    def script(fused):
        from torch.optim.adam import adam

        adam.__wrapped__.__globals__["_default_to_fused_or_foreach"] = lambda *_, **__: (fused, False)
        model = mlp()
        return train(model, optimizer=torch.optim.Adam(model.parameters(), 0.01))

    runs = compare(script, False, True).skip_if_equal()
    relabel(runs.b)
    runs.diverged("kernel", (0, 1, 2), "fc", evidence="cuda")


def test_other_ops_for_the_backward_pass_of_a_layer_are_a_kernel(compare):
    def script(other):
        class Scale(torch.autograd.Function):
            @staticmethod
            def forward(context, x):
                return x / 3

            @staticmethod
            def backward(context, gradient):
                return gradient * (1 / 3) if other else gradient / 3

        class Layer(nn.Module):
            def forward(self, x):
                return Scale.apply(x)

        return train(sequence(fc1=nn.Linear(12, 16), scale=Layer(), fc2=nn.Linear(16, 3)), loader())

    runs = compare(script, False, True).skip_if_equal()
    runs.diverged("program", 0, "scale")
    relabel(runs.b)
    runs.diverged("kernel", 0, "scale", evidence="cuda")


def test_the_generator_of_another_device_is_a_kernel_and_not_a_seed(compare):
    def script(seed):
        model = mlp()
        torch.manual_seed(seed)
        return train(model)

    runs = compare(script, 1, 2)
    relabel(runs.b, "UPDATE texts SET text = 'generator torch.cuda' WHERE text = 'generator torch'")
    runs.diverged("kernel", 0, "drop", evidence="torch.cuda")


def test_tf32_is_blamed_for_a_gap_of_its_size_and_not_for_rounding(compare):
    def script(onednn):
        torch.backends.mkldnn.enabled = onednn
        return train(convnet(), images())

    runs = compare(script, True, False).skip_if_equal()
    relabel(runs.b, "UPDATE texts SET text = replace(text, '~onednn=False', '~math=tf32')")
    runs.diverged("kernel", 0, "conv")

    with runs.b.edited() as file:
        for row, packed in file.execute("SELECT rowid, sketches FROM traces").fetchall():
            sketches = np.frombuffer(packed, "<f8").reshape(-1, 10) * np.array([1.0003] * 9 + [1])
            file.execute("UPDATE traces SET sketches = ? WHERE rowid = ?", (sketches.tobytes(), row))
    runs.diverged("precision", 0, "conv", evidence="tf32")
