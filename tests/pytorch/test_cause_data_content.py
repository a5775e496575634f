"""`data-content`: the values of samples differ."""

import numpy as np
import torch
from harness import DATA, MARKED
from prelude import IMAGE, Samples, arrays, convnet, loader, loss_on, mlp, train, training
from torch.nn import functional as F


def test_another_normalization_changes_every_sample(compare):
    def script(mean):
        return train(mlp(), loader(Samples(transform=lambda x: (x - mean) / 0.25)))

    compare(script, 0.45, 0.5).diverged("data-content", 0, DATA)


def test_one_damaged_sample_is_named(compare):
    def script(damaged):
        samples = Samples()
        if damaged:
            samples.inputs[21, 6:] = 0
        return train(mlp(), loader(samples))

    compare(script, False, True).diverged("data-content", 2, DATA, evidence=21)


def test_one_corrected_label_is_named(compare):
    def script(label):
        samples = Samples()
        samples.labels[27] = label
        return train(mlp(), loader(samples))

    compare(script, 0, 2).diverged("data-content", 3, DATA, evidence=27)


def test_a_last_bit_of_one_input_is_content_and_not_rounding(compare):
    def script(nudged):
        samples = Samples()
        if nudged:
            samples.inputs[13] = np.nextafter(samples.inputs[13], np.float32(2))
        return train(mlp(), loader(samples))

    compare(script, False, True).diverged("data-content", 1, DATA, evidence=13)


def test_another_way_to_resize_is_content_though_torch_does_it(compare):
    def script(mode):
        def resize(x):
            return F.interpolate(torch.from_numpy(x)[None], IMAGE[1:], mode=mode)[0]  # <-

        return train(convnet(), loader(Samples(shape=(3, 20, 20), transform=resize)))

    compare(script, "nearest", "area").diverged("data-content", 0, (*DATA, MARKED))


def test_another_decoder_is_seen_in_dictionaries_that_workers_stream(compare):
    def script(rounding):
        class Stream(torch.utils.data.IterableDataset):
            def __iter__(self):
                for x, y in zip(*arrays()):
                    yield {"pixels": getattr(np, rounding)(x * 127) / np.float32(127), "label": y}

        def loss(model, batch):
            return loss_on(model, (batch["pixels"], batch["label"]))

        return train(mlp(), loader(Stream(), num_workers=1), loss=loss)

    compare(script, "rint", "floor").diverged("data-content", 0, DATA)


def test_a_tensor_changed_through_numpy_is_noticed(compare):
    def script(in_place):
        model, (inputs, labels) = mlp(), arrays()
        everything = [(torch.from_numpy(inputs), torch.from_numpy(labels))]
        for step in training(model, everything, epochs=8):
            if step == 5:
                print("for the plot:", np.clip(inputs, 0, 1, out=inputs if in_place else None).max())
        return model

    compare(script, False, True).diverged("data-content", 5, (*DATA, "fc1"))
