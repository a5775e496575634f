"""Runs each workload beside its peer, in turns, and prints the ratios. Use it through scripts/bench."""

import argparse
import json
import os
import re
import statistics
import subprocess
import tempfile
from dataclasses import asdict, dataclass
from pathlib import Path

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


def compare(work: str, threads: int, unit: str, pairs: list[tuple[float, float]], peer: str) -> Row:
    """Pairs are rates, taken back to back, so that a busy moment slows both sides of a ratio."""
    low, ratio, high = statistics.quantiles([ours / theirs for ours, theirs in pairs], n=4, method="inclusive")
    ours, theirs = (statistics.median(side) for side in zip(*pairs))
    return Row(work, threads, unit, ours, theirs, ratio, (low, high), peer)


def measure_kernels(isa: str, threads: int, notes: list[str]) -> list[Row]:
    output = subprocess.check_output([str(ROOT / "build/bench/bench_kernels"), isa, str(threads)], text=True)
    rows = []
    for result in map(json.loads, output.splitlines()):
        if "product" in result:
            rows.append(compare(result["product"], threads, "GFLOP/s", result["pairs"], result["peer"]))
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


def train_ours(model: str, isa: str, threads: int, *flags: str) -> tuple[float, float]:
    """The rate on the last progress line, which covers loading, every step but the first, and recording."""
    if model in TYPE_STEPS:
        flags += ("--set", f"model.type={model}", "--set", TYPE_DATA, "--set", "train.batch_size=16")
    config = ROOT / f"examples/{'resnet18' if model in TYPE_STEPS else model}.yaml"
    with tempfile.TemporaryDirectory(dir=ROOT / "build") as folder:
        if model == "retinanet-r101":
            flags += ("--set", scenes.write(Path(folder)))
        command = [str(ROOT / "build/samebits"), "train", str(config), *flags]
        command += ["-o", f"{folder}/run.db", "--isa", isa, "--threads", str(threads)]
        output, megabytes = run_for_output([*command, "--steps", str(STEPS[model]), "--set", "train.eval_every=0"], {})
    return float(re.findall(r"([\d.]+) steps/s", output)[-1]), megabytes


def train_torch(python: str, model: str, layout: str, threads: int) -> tuple[float, float, str]:
    command = [python, str(ROOT / "bench/torch_step.py"), model, layout, str(threads), str(STEPS[model])]
    output, megabytes = run_for_output(command, KEEP_MEMORY)
    seconds, version = output.split()[-2:]
    return 1 / float(seconds), megabytes, version


def measure_steps(options: argparse.Namespace, model: str, threads: int, notes: list[str]) -> list[Row]:
    layouts = ["contiguous"] if model == "fashion-mlp" else ["contiguous", "channels_last"]
    against_torch, against_unrecorded = [], []
    for _ in range(options.rounds):
        unrecorded, _ = train_ours(model, options.isa, threads, "--no-record")
        ours, our_megabytes = train_ours(model, options.isa, threads)
        theirs, their_megabytes, version = max(train_torch(options.torch_python, model, x, threads) for x in layouts)
        against_torch.append((ours, theirs))
        against_unrecorded.append((ours, unrecorded))
    notes.append(f"peak memory, {model}, {threads} threads: {our_megabytes:.0f} MB; PyTorch {their_megabytes:.0f} MB")
    return [
        compare(f"{model} step", threads, "steps/s", against_torch, f"PyTorch {version}"),
        compare(f"{model} step", threads, "steps/s", against_unrecorded, "samebits --no-record"),
    ]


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
        if options.only != "steps":
            rows += measure_kernels(options.isa, threads, notes)
        for model in options.models if options.only != "products" else []:
            rows += measure_steps(options, model, threads, notes)

    if options.json:
        print(json.dumps({"isa": options.isa, "rows": [asdict(row) for row in rows], "notes": notes}, indent=2))
        return
    print(f"{'work, with ' + options.isa:26} threads    ours    peer {'':8} ratio (quartiles)  peer")
    for row in rows:
        ratio = "{:5.2f} ({:.2f} to {:.2f})".format(row.ratio, *row.ratio_quartiles)
        print(f"{row.work:26} {row.threads:7} {row.ours:7.4g} {row.theirs:7.4g} {row.unit:8}{ratio}  {row.peer}")
    print(*notes, sep="\n")


if __name__ == "__main__":
    main()
