"""Batches of photos, made again by Pillow and torchvision from the same random draws. They must be the same bits."""

from unittest import mock

import numpy as np
import pytest
from photo_sets import Stream, batches, noise, on_folder, png, write
from support import query, read_safetensors

pytestmark = pytest.mark.slow
torch = pytest.importorskip("torch")
transforms = pytest.importorskip("torchvision.transforms")
datasets = pytest.importorskip("torchvision.datasets")
Image, ImageOps = pytest.importorskip("PIL.Image"), pytest.importorskip("PIL.ImageOps")

SEED, COUNT, STEPS = 5, 24, 3
NORMALIZE = [transforms.ToTensor(), transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])]


@pytest.fixture(autouse=True)
def _photos(_in_empty_folder):
    """The same in both splits. Some are too long for any random crop, and some must be enlarged."""
    sizes = np.random.RandomState(0).randint(12, 90, (COUNT, 2))
    sizes[:4] = (200, 5), (4, 180), (24, 24), (27, 24)
    for split in ("train", "val"):
        for i, size in enumerate(sizes):
            stem = f"set/{split}/{'abc'[i % 3]}/{i}"
            if i % 2:
                write(f"{stem}.png", png(noise(i, *size)))
                continue
            write(f"{stem}.JPG", b"")
            exif = Image.Exif()
            exif[0x112] = 1 + i // 2 % 8
            Image.fromarray(noise(i, *size).astype(np.uint8)).save(f"{stem}.JPG", exif=exif)


def folder(split, steps, mode="RGB"):
    def load(path):
        return ImageOps.exif_transpose(Image.open(path)).convert(mode)

    return datasets.ImageFolder(f"set/{split}", transforms.Compose(steps), loader=load)


def our_draws(step, place):
    """Puts them in the place of torch's."""
    flip, crop, resized = (Stream(SEED, f"data/{name}") for name in ("flip", "crop", "resized_crop"))
    units = (resized.unit(step, 24 * place + i) for i in range(20))
    calls = []

    def uniform(_, least, most):
        calls.append("uniform")
        return torch.tensor([float(least) + (float(most) - float(least)) * next(units)], dtype=torch.float64)

    def randint(_, bound, size):
        stream, first = (resized, 12 * place + 10) if "uniform" in calls else (crop, 2 * place)
        calls.append("randint")
        return torch.full(size, stream.below(step, first + calls.count("randint") - 1, bound))

    def empty(_):
        return mock.Mock(uniform_=lambda *bounds: uniform(None, *bounds))

    return mock.patch.multiple(torch, empty=empty, randint=randint, rand=lambda _: flip.unit(step, place))


T = transforms
CASES = {
    "resized crop": (
        {"size": 21, "augment": ["resized_crop", "flip"]},
        [T.RandomResizedCrop(21), T.RandomHorizontalFlip()],
        [T.Resize(24), T.CenterCrop(21)],
    ),
    "its own ranges": (
        {"size": [16, 20], "resize": 25, "augment": [{"resized_crop": {"scale": [0.5, 1], "ratio": [1, 2]}}]},
        [T.RandomResizedCrop((16, 20), (0.5, 1), (1, 2))],
        [T.Resize(25), T.CenterCrop((16, 20))],
    ),
    "centre": (
        {"size": 24, "augment": [{"flip": 0.3}]},
        [T.Resize(24), T.CenterCrop(24), T.RandomHorizontalFlip(0.3)],
        [T.Resize(24), T.CenterCrop(24)],
    ),
    "flip and padded crop": (
        {"size": 16, "resize": 19, "augment": ["flip", {"crop": 2}]},
        [T.Resize(19), T.RandomHorizontalFlip(), T.RandomCrop(16, 2)],
        [T.Resize(19), T.CenterCrop(16)],
    ),
    "squeezed": ({"size": 16, "resize": [16, 16]}, [T.Resize((16, 16))], [T.Resize((16, 16))]),
}


@pytest.mark.parametrize(("keys", "training", "testing"), CASES.values(), ids=CASES)
def test_batches_are_torchvisions(keys, training, testing):
    model = "model={layers: [flatten, {linear: 3}]}"
    changes = [*on_folder("set", normalize="imagenet", **keys), model, f"train.batch_size={COUNT}"]
    ours = batches(range(STEPS), *changes, "train.optimizer.lr=0.001")
    theirs = folder("train", training + NORMALIZE)
    for step, samples in query("a.db", "SELECT step, samples FROM step_records WHERE step < ?", STEPS):
        for place, sample in enumerate(np.frombuffer(samples, "<i4")):
            with our_draws(step, place):
                image, label = theirs[sample]
            assert ours[step]["labels"][place] == label
            assert np.array_equal(ours[step]["input"][place], image.permute(1, 2, 0)), (step, theirs.samples[sample])

    # Test batches are not dumped, but a linear model's loss depends on every pixel of them.
    images, labels = zip(*folder("val", testing + NORMALIZE))
    weights = {name: torch.from_numpy(x).double() for name, x in read_safetensors("a.safetensors").items()}
    scores = torch.stack(images).double().flatten(1) @ weights["linear1.weight"].T + weights["linear1.bias"]
    ((loss,),) = query("a.db", "SELECT value FROM metrics WHERE name = 'test_loss'")
    assert loss == pytest.approx(torch.nn.functional.cross_entropy(scores, torch.tensor(labels)).item(), rel=1e-6)


def test_grey_is_pillows():
    (ours,) = batches([0], *on_folder("set", channels=1, size=16, shuffle=False), f"train.batch_size={COUNT}")
    theirs = folder("train", [T.Resize(16), T.CenterCrop(16), T.ToTensor()], "L")
    assert np.array_equal(ours["input"], torch.stack([image for image, _ in theirs]).permute(0, 2, 3, 1))
