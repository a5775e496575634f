"""Records a training again and again, each time with one bit flipped beneath the recorder, as a faulty machine would.

Usage: flips.py SEED... Prints a line for each verdict that misses, and then the counts.
"""

import json
import random
import sqlite3
import sys
from collections import Counter
from contextlib import closing

import samebits
import torch
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode

STEPS = 3


class Flipper(TorchDispatchMode):
    def __init__(self, countdown, generator=None):
        super().__init__()
        self.countdown, self.generator, self.seen, self.step, self.flipped_step = countdown, generator, 0, 0, None

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        result = op(*args, **(kwargs or {}))
        if op.is_view or "empty" in str(op) or "view" in str(op):  # they compute nothing
            return result
        for tensor in result if isinstance(result, tuple) else [result]:
            if isinstance(tensor, torch.Tensor) and tensor.dtype == torch.float32 and tensor.numel() > 0:
                if self.seen == self.countdown:
                    bits = tensor.detach().view(torch.int32)
                    place = tuple(map(self.generator.randrange, bits.shape))
                    bits[place] ^= torch.tensor(1 << self.generator.randrange(32)).to(torch.int32)
                    self.flipped_step = self.step
                self.seen += 1
        return result


def record(path, flipper):
    torch.manual_seed(5)
    model = nn.Sequential(nn.Conv2d(2, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten())
    model.extend([nn.Dropout(0.2), nn.Linear(36, 3)])
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9, foreach=False)
    batches = [(torch.randn(4, 2, 8, 8), torch.arange(4) % 3) for _ in range(STEPS)]
    with samebits.record(path, detail="ops", force=True), flipper:
        for flipper.step, (images, labels) in enumerate(batches):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(images), labels).backward()
            optimizer.step()
    with closing(sqlite3.connect(path)) as file:
        return file.execute("SELECT step, op, place, hash FROM tensors ORDER BY step, seq, output").fetchall()


def judge(verdict, step, op, place):
    if verdict.findings:
        first = verdict.findings[0]
        return "finding" if (first["step"], first["op"]) == (step, op) and first["where"].startswith(place) else None
    is_noted = any(f"step {step}" in note and op in note and place in note for note in verdict.json["notes"])
    return "note" if verdict.identical and is_noted else None


def main(seeds):
    honest = record("honest.db", census := Flipper(-1))
    counts = Counter()
    for seed in seeds:
        generator = random.Random(seed)
        flipper = Flipper(generator.randrange(census.seen), generator)
        flipped = record("flipped.db", flipper)
        verdict = samebits.diff(*generator.sample(["honest.db", "flipped.db"], 2))
        # The op as the record names it, since one such op may be several down there.
        first = next((row for row, other in zip(honest, flipped) if row != other), None)
        if first is None:
            outcome = "inside an op" if verdict.identical else None
        else:
            outcome = judge(verdict, *first[:3]) if first[0] == flipper.flipped_step else None
        counts[outcome or "miss"] += 1
        if not outcome:
            print(f"miss: seed {seed}, step {flipper.flipped_step}, {first}: {verdict}")
    print(json.dumps(counts))


if __name__ == "__main__":
    main(map(int, sys.argv[1:]))
