"""Runs each workload beside its peer, in turns, and prints the ratios. Use it through scripts/bench."""

from __future__ import annotations

import argparse
import json
import os
import re
import statistics
import subprocess
import tempfile
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple

import scenes

ROOT = Path(__file__).resolve().parent.parent
EXAMPLE_STEPS = {"fashion-cnn": 200, "fashion-mlp": 1000}
RESNET_STEPS = {"resnet18": 6, "resnet34": 4, "resnet50": 4, "resnet101": 3}
TYPE_STEPS = RESNET_STEPS | {"mobilenet_v3_small": 20, "mobilenet_v3_large": 10}
STEPS = EXAMPLE_STEPS | TYPE_STEPS | {"retinanet-r101": 4}
# The peer has its batches ready, so a model type gets generated images and no augmentation.
TYPE_DATA = "data={format: shapes, size: 224, channels: 3, samples: 64, test_samples: 1}"
# By default glibc hands large blocks back to the kernel, and PyTorch then pays page faults in every step.
KEEP_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(1 << 25), "MALLOC_TRIM_THRESHOLD_": str(1 << 32)}


@dataclass
class Row:
    """One comparison. A ratio above 1 means that samebits is faster."""

    work: str
    threads: int
    unit: str
    ours: float
    theirs: float
    ratio: float
    ratio_quartiles: tuple[float, float]
    peer: str
    share_of_peak: float | None = None  # ours, of the fused multiply-adds that the threads can do


def compare(work: str, threads: int, unit: str, pairs: list[tuple[float, float]], peer: str) -> Row:
    """Pairs are rates, taken back to back, so that a busy moment slows both sides of a ratio."""
    low, ratio, high = statistics.quantiles([ours / theirs for ours, theirs in pairs], n=4, method="inclusive")
    ours, theirs = (statistics.median(side) for side in zip(*pairs))
    return Row(work, threads, unit, ours, theirs, ratio, (low, high), peer)


def run_kernels(isa: str, threads: int, work: str) -> list[dict[str, Any]]:
    output = subprocess.check_output([str(ROOT / "build/bench/bench_kernels"), isa, str(threads), work], text=True)
    return [json.loads(line) for line in output.splitlines()]


def measure_kernels(isa: str, threads: int, peak: float | None, notes: list[str]) -> list[Row]:
    rows = []
    for result in run_kernels(isa, threads, "products"):
        if "product" in result:
            rows.append(compare(result["product"], threads, "GFLOP/s", result["pairs"], result["peer"]))
            rows[-1].share_of_peak = peak and rows[-1].ours / peak
        elif threads == 1:
            notes.append(f"fingerprint of 4 MB, {result['fingerprint']}: {result['gb_per_second']} GB/s on one thread")
    return rows


def run_for_output(command: list[str], environment: dict[str, str]) -> tuple[str, float]:
    """Returns all that the command printed, and its peak memory in MB."""
    with tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen(command, stdout=log, stderr=log, env={**os.environ, **environment})
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        log.seek(0)
        output = log.read()
    if process.returncode != 0:
        raise SystemExit(f"{' '.join(command)} failed:\n{output}")
    return output, usage.ru_maxrss * 1024 / 1e6


def train_ours(model: str, isa: str, threads: int, *flags: str, steps: int = 0) -> tuple[float, float]:
    """The rate on the last progress line, which covers loading, every step but the first, and recording."""
    if model in TYPE_STEPS:
        flags += ("--set", f"model.type={model}", "--set", TYPE_DATA, "--set", "train.batch_size=16")
    config = ROOT / f"examples/{'resnet18' if model in TYPE_STEPS else model}.yaml"
    with tempfile.TemporaryDirectory(dir=ROOT / "build") as folder:
        if model == "retinanet-r101":
            flags += ("--set", scenes.write(Path(folder)))
        command = [str(ROOT / "build/samebits"), "train", str(config), "--isa", isa, "--threads", str(threads)]
        command += ["--steps", str(steps or STEPS[model]), "--set", "train.eval_every=0"]
        output, megabytes = run_for_output([*command, "--output", f"{folder}/run.db", *flags], {})
    return float(re.findall(r"([\d.]+) steps/s", output)[-1]), megabytes


class TorchRun(NamedTuple):
    rate: float
    megabytes: float
    gflop: float  # of a step
    version: str


def train_torch(python: str, model: str, layout: str, threads: int) -> TorchRun:
    command = [python, str(ROOT / "bench/torch_step.py"), model, layout, str(threads), str(STEPS[model])]
    output, megabytes = run_for_output(command, KEEP_MEMORY)
    gflop, seconds, version = output.split()[-3:]
    return TorchRun(1 / float(seconds), megabytes, float(gflop), version)


def measure_steps(
    options: argparse.Namespace, model: str, threads: int, peak: float | None, notes: list[str]
) -> list[Row]:
    layouts = ["contiguous"] if model == "fashion-mlp" else ["contiguous", "channels_last"]
    against_torch, against_unrecorded = [], []
    for _ in range(options.rounds):
        unrecorded, _ = train_ours(model, options.isa, threads, "--no-record")
        ours, megabytes = train_ours(model, options.isa, threads)
        peers = [train_torch(options.torch_python, model, layout, threads) for layout in layouts]
        against_torch.append((ours, max(peer.rate for peer in peers)))
        against_unrecorded.append((ours, unrecorded))
    least = min(peer.megabytes for peer in peers)
    notes.append(f"peak memory, {model}, {threads} threads: {megabytes:.0f} MB; PyTorch {least:.0f} MB")
    row = compare(f"{model} step", threads, "steps/s", against_torch, f"PyTorch {peers[0].version}")
    row.share_of_peak = peak and row.ours * peers[0].gflop / peak
    return [row, compare(f"{model} step", threads, "steps/s", against_unrecorded, "samebits --no-record")]


def print_rows(isa: str, rows: list[Row]) -> None:
    print(f"{'work, with ' + isa:36} threads    ours    peer {'':8} ratio (quartiles)  of peak  peer")
    for row in rows:
        rates = f"{row.ours:7.4g} {row.theirs:7.4g} {row.unit:8}"
        ratio = "{:5.2f} ({:.2f} to {:.2f})".format(row.ratio, *row.ratio_quartiles)
        share = f"{row.share_of_peak:.0%}" if row.share_of_peak else ""
        print(f"{row.work:36} {row.threads:7} {rates}{ratio} {share:>7}  {row.peer}")


def best_isa() -> str:
    flags = Path("/proc/cpuinfo").read_text().split()
    return next(
        (isa for flag, isa in [("avx512dq", "avx512"), ("avx2", "avx2"), ("asimd", "neon")] if flag in flags), "scalar"
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("--torch-python", required=True, help=argparse.SUPPRESS)
    parser.add_argument("--isa", default=best_isa(), help="ours only; the peers use their best")
    parser.add_argument("--threads", type=int, nargs="+", default=sorted({1, len(os.sched_getaffinity(0))}))
    parser.add_argument("--rounds", type=int, default=5, choices=range(2, 100), metavar="N", help="of each training")
    parser.add_argument("--only", choices=["products", "steps"])
    parser.add_argument("--models", nargs="+", choices=list(STEPS), default=list(STEPS), help="whose steps to time")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()

    rows: list[Row] = []
    notes: list[str] = []
    for threads in options.threads:
        peak = next((result["peak"] for result in run_kernels(options.isa, threads, "peak")), None)
        notes += [f"peak of fused multiply-adds, {threads} threads: {peak} GFLOP/s"] if peak else []
        if options.only != "steps":
            rows += measure_kernels(options.isa, threads, peak, notes)
        for model in options.models if options.only != "products" else []:
            rows += measure_steps(options, model, threads, peak, notes)

    if options.json:
        print(json.dumps({"isa": options.isa, "rows": [asdict(row) for row in rows], "notes": notes}, indent=2))
        return
    print_rows(options.isa, rows)
    print(*notes, sep="\n")


if __name__ == "__main__":
    main()
