"""Seeded random pairs of configs. Whatever the pair, some things must hold of the verdict."""

import json
import os
import random

import pytest
from support import samebits, show, train

PAIRS = int(os.environ.get("PAIRS", "40"))

# All keep the shape, so any list of them is a model.
LAYERS = [
    "relu",
    "batch_norm",
    "{batch_norm: {eps: 0.01}}",
    "{dropout: 0}",
    "{dropout: 0.2}",
    "{conv: {channels: 3, kernel: 1}}",
    "{conv: {channels: 3, kernel: 3, padding: 1}}",
    "{conv: {channels: 3, kernel: 3, padding: 1, groups: 3}}",
    "{max_pool: {kernel: 3, stride: 1, padding: 1}}",
    "{avg_pool: {kernel: 3, stride: 1, padding: 1}}",
    "{avg_pool: 1}",
    "{add: stem}",
]
SETTINGS = {
    "seed": [5, 6],
    "data.samples": [100, 90],
    "data.test_samples": [30, 9],
    "data.shuffle": ["true", "false"],
    "data.drop_last": ["false", "true"],
    "data.augment": ["[]", "[flip]", "[{crop: 0}]", "[flip, {crop: 1}]", "[{crop: 1}, flip]"],
    "data.std": [1, 0.5],
    "train.batch_size": [16, 20, 90],
    "train.shards": [1, 2, 3],
    "train.clip_norm": [1000, 2000, 0.1],
    "train.optimizer": ["sgd", "adam", "adamw", "{momentum: 0.5}", "{momentum: 0.9}", "{lr: 0.01}", "{lr: 0}"],
    "train.schedule": ["constant", "cosine", "{type: step, step_size: 9}", "{warmup: 2, warmup_factor: 0}"],
}


def overrides(layers, settings):
    model = ["{conv: {channels: 3, kernel: 3, name: stem}}", *layers, "flatten", "{linear: 10}"]
    return [f"model.layers=[{', '.join(model)}]", *(f"{key}={value}" for key, value in settings.items())]


def changed(generator, layers, settings):
    at = generator.randrange(len(layers))
    if generator.random() < 0.5:
        key = generator.choice(list(SETTINGS))
        return layers, {**settings, key: generator.choice(SETTINGS[key])}
    return layers[:at] + generator.choices(LAYERS, k=generator.randint(0, 1)) + layers[
        at + generator.randint(0, 1) :
    ], settings


@pytest.mark.parametrize("seed", range(PAIRS))
def test_exact_runs_part_for_a_reason_that_is_on_record(seed):
    generator = random.Random(seed)
    a = generator.choices(LAYERS, k=4), {key: generator.choice(values) for key, values in SETTINGS.items()}
    b, changes = a, generator.randint(1, 3)
    for _ in range(changes):
        b = changed(generator, *b)
    detail = generator.choice(["auto", "auto", "steps"])
    train("a.db", *overrides(*a), f"--detail {detail}")
    train("b.db", *overrides(*b))

    parted = show("a.db")["run_digest"] != show("b.db")["run_digest"]
    there, back = (
        json.loads(samebits("diff", *files, "--json", status=int(parted)).stdout)["findings"]
        for files in (["a.db", "b.db"], ["b.db", "a.db"])
    )
    assert len(there) <= 2 * changes  # one optimizer or schedule may stand for two settings
    for finding in there:
        assert finding["cause"] not in ("unknown", "hardware", "race", "kernel"), (a, b)
        assert finding["evidence"]
    assert [(x["step"], x["cause"]) for x in there[:1]] == [(x["step"], x["cause"]) for x in back[:1]], (a, b)
