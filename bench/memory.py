"""Measures what memory limits cost a ResNet in CPU time, and what they save. docs/memory.md has the figures."""

from __future__ import annotations

import argparse
import json
import os
import re
import subprocess
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
SAMEBITS = os.environ.get("SAMEBITS", str(ROOT / "build/samebits"))
UNITS = {"kB": 1e3, "MB": 1e6, "GB": 1e9}


def resnet(depth: int, batch: int, steps: int) -> dict[str, object]:
    """He et al.'s network for CIFAR-10, with projections where the width changes, on generated images."""

    def conv(channels: int, kernel: int, stride: int = 1, **wiring: str) -> object:
        shape = {"channels": channels, "kernel": kernel, "stride": stride, "padding": kernel // 2}
        return {"conv": {**shape, "bias": False, **wiring}}

    layers: list[object] = [conv(16, 3), "batch_norm", {"relu": {"name": "block0"}}]
    per_stage = (depth - 2) // 6
    for block in range(3 * per_stage):
        channels, stride = 16 << block // per_stage, 2 if block and block % per_stage == 0 else 1
        source = shortcut = f"block{block}"
        if stride > 1:
            shortcut = f"shortcut{block}"
            layers += [conv(channels, 1, stride), {"batch_norm": {"name": shortcut}}]
        layers += [conv(channels, 3, stride, input=source), "batch_norm", "relu", conv(channels, 3), "batch_norm"]
        layers += [{"add": shortcut}, {"relu": {"name": f"block{block + 1}"}}]
    return {
        "seed": 5,
        "data": {"format": "shapes", "samples": 4 * batch, "test_samples": 8, "size": 32, "channels": 3},
        "model": {"layers": [*layers, "global_avg_pool", "flatten", {"linear": 10}]},
        "train": {"steps": steps, "batch_size": batch, "shards": 4, "optimizer": {"lr": 0.01, "momentum": 0.9}},
    }


def train(config: Path, limit: float | None) -> tuple[str, float, float]:
    """What it printed, its CPU seconds, and its peak resident bytes."""
    command = [SAMEBITS, "train", str(config), "-o", str(config.with_suffix(".db")), "--force", "--threads", "1"]
    command += ["--memory-limit", str(round(limit))] if limit else []
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as child:
        assert child.stdout
        printed = child.stdout.read()
        usage = os.wait4(child.pid, 0)[2]
    return printed, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024


def after(words: str, pattern: str, printed: str) -> str:
    found = re.search(rf"{words}\s+({pattern})", printed)
    if not found:
        raise SystemExit(printed)
    return found[1]


def size_after(words: str, printed: str) -> float:
    number, unit = after(words, r"[\d.]+ \w+", printed).split()
    return float(number) * UNITS[unit]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--depth", type=int, default=56)
    parser.add_argument("--batch", type=int, default=128)
    parser.add_argument("--steps", type=int, default=4)
    parser.add_argument("--rounds", type=int, default=5, help="the fastest counts")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        config = Path(folder, "resnet.yaml")
        config.write_text(json.dumps(resnet(arguments.depth, arguments.batch, arguments.steps)))
        need, least = size_after("memory:", train(config, None)[0]), size_after("needs", train(config, 1)[0])
        limits = [None, *(need * share for share in (3 / 4, 1 / 2, 1 / 3) if need * share > least), least]
        rounds = [[train(config, limit) for limit in limits] for _ in range(arguments.rounds)]
    seconds = [min(each[index][1] for each in rounds) for index in range(len(limits))]
    print("| Limit | Taken | Peak resident | CPU time | Run digest |\n|---|---|---|---|---|")
    for limit, (printed, _, resident), time in zip(limits, rounds[0], seconds):
        sizes = [
            f"{size / 1e6:.1f} MB" if size else "none" for size in (limit, size_after("memory:", printed), resident)
        ]
        digest = after("run digest", r"\w{8}", printed)
        print(f"| {' | '.join(sizes)} | {time:.2f} s, {time / seconds[0] - 1:+.0%} | `{digest}` |")


if __name__ == "__main__":
    main()
