"""Measures noise bands, and how well they tell rounding from changes. docs/noise.md has the method and the figures.

`rule` holds real rounding and planted changes against the bands of many short trainings. `data` measures the example
CNN's band on a few images and on all. Runs are kept in build/bench-noise, and are not made twice.
"""

from __future__ import annotations

import argparse
import collections
import gzip
import itertools
import json
import os
import struct
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
SAMEBITS = os.environ.get("SAMEBITS", str(ROOT / "build/samebits"))
FOLDER = ROOT / "build/bench-noise"
FASHION = Path("/usr/share/datasets/fashion-mnist")

# Each of OpenBLAS's core types sums in its own order, as another machine would.
CORE_TYPES = ("Haswell", "Sandybridge", "Nehalem")
CHANGES = {
    "rate 1% higher": "train.optimizer.lr={higher}",
    "weight decay 0.0006 for 0.0005": "train.optimizer.weight_decay=0.0006",
    "another batch order": "data.shuffle=false",
    "another seed": "seed=1000",
}
OPTIMIZERS = {"sgd, momentum: 0.9": 0.05, "adam": 0.003}
LENGTHS = (10, 50, 300)


def samebits(*words: object, variables: Mapping[str, str] | None = None) -> str:
    environment = {**os.environ, **(variables or {})}
    done = subprocess.run([SAMEBITS, *map(str, words)], capture_output=True, text=True, env=environment, check=False)
    if done.returncode > 1:
        raise SystemExit(done.stderr or done.stdout)
    return done.stdout


def make(command: str, name: str, training: Sequence[object], core_type: str = "") -> Path:
    path = FOLDER / f"{name.replace(' ', '-')}.db"
    if not path.exists():
        vendor = ["--mode", "vendor"] if core_type else []
        variables = {"OPENBLAS_CORETYPE": core_type} if core_type else {}
        draft = path.with_name("draft.db")
        samebits(command, *training, *vendor, "--detail", "steps", "-o", draft, "--force", variables=variables)
        draft.rename(path)
    return path


def weigh(a: Path, b: Path, band: Path) -> dict[str, Any]:
    return dict(json.loads(samebits("diff", a, b, "--noise", band, "--json"))["noise"])


def measure_rule(seeds: int) -> None:
    results: dict[str, dict[int, list[bool]]] = collections.defaultdict(lambda: collections.defaultdict(list))
    for steps, (optimizer, rate), seed in itertools.product(LENGTHS, OPTIMIZERS.items(), range(seeds)):
        name = f"{steps} {optimizer[:3]} {seed}"
        settings = [
            f"seed={seed}",
            f"train.steps={steps}",
            "train.eval_every=50",
            "train.schedule=constant",
            f"train.optimizer={{type: {optimizer}, lr: {rate}, weight_decay: 0.0005}}",
            "data={format: shapes, samples: 1000, test_samples: 200, size: 12, workers: 0}",
        ]
        training = [ROOT / "fixtures/small.yaml", "--threads", 1, *(f"--set={each}" for each in settings)]
        band = make("noise", name, training)
        for core_type in CORE_TYPES:
            other = make("train", f"{name} {core_type}", training, core_type)
            results["OpenBLAS's kernels"][steps].append(weigh(band, other, band)["result"] == "outside")
        for change, setting in CHANGES.items():
            other = make("train", f"{name} {change}", [*training, "--set", setting.format(higher=rate * 1.01)])
            results[change][steps].append(weigh(band, other, band)["result"] == "outside")

    print(f"{'Runs that leave the band':32}" + "".join(f"{f'{steps} steps':>12}" for steps in LENGTHS))
    for change, by_length in results.items():
        print(f"{change:32}" + "".join(f"{f'{sum(left)} of {len(left)}':>12}" for left in by_length.values()))


def write_first_images(count: int) -> Path:
    folder = FOLDER / f"fashion-{count}"
    folder.mkdir(exist_ok=True)
    for source in FASHION.glob("*-ubyte.gz"):
        content = gzip.decompress(source.read_bytes())
        if source.name.startswith("train"):
            start, (total,) = 4 + 4 * content[3], struct.unpack_from(">I", content, 4)
            end = start + (len(content) - start) // total * count
            content = content[:4] + struct.pack(">I", count) + content[8:end]
        (folder / source.stem).write_bytes(content)
    return folder


def measure_data(sizes: Sequence[int]) -> None:
    for size in sizes:
        settings = [f"data.path={write_first_images(size)}", "train.steps=1200", "train.eval_every=0"]
        training = [ROOT / "examples/fashion-cnn.yaml", *(f"--set={each}" for each in settings)]
        band = make("noise", f"fashion {size}", training)
        shown = samebits("show", band)
        print(f"{size} images\n{shown[shown.index('Noise band') :]}", end="")
        other = make("train", f"fashion {size} {CORE_TYPES[0]}", training, CORE_TYPES[0])
        print(f"With OpenBLAS, {weigh(band, other, band)['summary']}.\n", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=("rule", "data"))
    parser.add_argument("--seeds", type=int, default=20, help="for `rule`")
    parser.add_argument("--sizes", type=int, nargs="+", default=(200, 60000), help="for `data`: numbers of images")
    arguments = parser.parse_args()
    FOLDER.mkdir(parents=True, exist_ok=True)
    if arguments.part == "rule":
        measure_rule(arguments.seeds)
    else:
        measure_data(arguments.sizes)


if __name__ == "__main__":
    main()
