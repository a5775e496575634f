"""`precision`: dtypes, autocast, or the flushing of denormals."""

import torch
from harness import DATA, MARKED, op_level
from prelude import batches, convnet, descend, images, loss_on, mlp, sgd, train
from torch.nn import functional as F


def test_a_model_in_double_precision_is_not_other_weights_or_data(compare):
    def script(name):
        dtype = getattr(torch, name)
        model = mlp().to(dtype)  # <-
        return train(model, loss=lambda model, batch: loss_on(model, (batch[0].to(dtype), batch[1])))  # <-

    compare(script, "float32", "float64").diverged("precision", 0, ("fc1", MARKED), evidence=("64", "double"))


def test_another_default_dtype_is_not_another_seed(compare):
    def script(name):
        torch.set_default_dtype(getattr(torch, name))
        return train(mlp(), [(x.to(torch.get_default_dtype()), y) for x, y in batches(4)])  # <-

    compare(script, "float32", "float64").diverged("precision", 0, ("fc1", *DATA, MARKED), evidence=("64", "double"))


@op_level
def test_autocast_is_placed_at_the_first_layer_that_it_casts(compare):
    def script(mixed):
        def loss(model, batch):
            with torch.autocast("cpu", torch.bfloat16, enabled=mixed):
                return loss_on(model, batch)

        return train(convnet(), images(), loss=loss)

    compare(script, False, True).diverged("precision", 0, "conv1", evidence=("autocast", "bfloat16", "bf16"))


@op_level
def test_autocast_for_one_layer_after_a_warm_up_is_placed_there_and_then(compare):
    def script(mixed_from):
        model = mlp()
        optimizer = sgd(model)
        for step, (x, y) in enumerate(batches()):
            hidden = model.act(model.fc1(x))
            with torch.autocast("cpu", torch.bfloat16, enabled=step >= mixed_from):
                logits = model.fc2(hidden)
            descend(optimizer, F.cross_entropy(logits.float(), y))
        return model

    compare(script, 3, 6).diverged("precision", 3, "fc2", evidence=("autocast", "bfloat16", "bf16"))


@op_level
def test_a_loss_taken_in_double_precision_is_not_an_extra_op(compare):
    def script(name):
        def loss(model, batch):
            return F.cross_entropy(model(batch[0]).to(getattr(torch, name)), batch[1])  # <-

        return train(mlp(), loss=loss)

    compare(script, "float32", "float64").diverged("precision", 0, MARKED, evidence=("64", "double"))


@op_level
def test_flushing_denormals_is_precision_and_not_a_race(compare):
    def script(flush):
        torch.set_flush_denormal(flush)

        def loss(model, batch):
            x, y = batch
            likelihood = (x.abs() * 1e-3).prod(1)  # <-
            return (F.cross_entropy(model(x), y, reduction="none") * likelihood.pow(1 / 120)).mean()

        return train(mlp(), loss=loss)

    compare(script, False, True).skip_if_equal().diverged("precision", 0, MARKED, evidence=("denormal", "flush"))
