"""Runs trainings plain and recorded, in turns, and prints what recording costs. Use it through scripts/bench."""

import argparse
import json
import math
import os
import statistics
import subprocess
import tempfile
import time
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from run import KEEP_MEMORY, ROOT

SAMEBITS = os.environ.get("SAMEBITS", str(ROOT / "build/samebits"))


@dataclass
class Work:
    title: str
    environment: str  # of scripts/torch-python
    warm_up: int
    steps: int


WORKS = {
    "mlp": Work("MLP, batch 128", "workloads", 50, 500),
    "resnet18": Work("ResNet-18, batch 16", "workloads", 2, 10),
    "retinanet": Work("RetinaNet-R101, batch 2", "detectron2", 2, 10),
}


@dataclass
class Run:
    """Memory is that of the training's process and of samebits, in MB."""

    times: list[float] = field(default_factory=list)  # at the end of each step
    losses: list[float] = field(default_factory=list)
    memory: list[tuple[float, float]] = field(default_factory=list)  # a time, and what was resident
    peaks: dict[int, float] = field(default_factory=dict)  # by process
    file_megabytes: float = 0

    def seconds_per_step(self, warm_up: int) -> float:
        """The mean, since some steps keep more detail than others, and some commit."""
        return (self.times[-1] - self.times[warm_up - 1]) / (len(self.times) - warm_up)

    def peak(self) -> float:
        return sum(self.peaks.values())

    def look_at_memory(self) -> None:
        resident = 0.0
        for process in self.peaks:
            try:
                lines = Path(f"/proc/{process}/status").read_text().splitlines()
            except OSError:  # it has ended
                continue
            sizes = {line.split(":")[0]: int(line.split()[1]) * 1024 / 1e6 for line in lines if line.startswith("Vm")}
            self.peaks[process] = max(self.peaks[process], sizes.get("VmHWM", 0))
            resident += sizes.get("VmRSS", 0)
        self.memory.append((time.monotonic(), resident))


@dataclass
class Row:
    """Medians over the rounds. A slowdown of 1 would mean that recording is free."""

    work: str
    steps: int
    plain_ms: float
    recorded_ms: float
    slowdown: float
    slowdown_quartiles: tuple[float, float]
    plain_megabytes: float
    extra_megabytes: float
    extra_megabytes_range: tuple[float, float]
    file_megabytes: float


def follow(process: "subprocess.Popen[bytes]", output: Path) -> Run:
    """Watches the memory until the run file is closed. The steps are read afterwards, which takes no time from them."""
    run, training = Run(peaks={process.pid: 0}), 0
    while process.poll() is None:
        if not training and "\n" in output.read_text():
            training = int(output.read_text().split()[0])
            run.peaks.setdefault(training, 0)
        run.look_at_memory()
        time.sleep(0.05)
    for moment, loss in map(str.split, output.read_text().splitlines()[1:]):
        run.times.append(float(moment))
        run.losses.append(float(loss))
    return run


def train(options: argparse.Namespace, python: str, model: str, steps: int, *, recorded: bool) -> Run:
    environment = {**os.environ, **KEEP_MEMORY, "OMP_NUM_THREADS": str(options.threads)}
    with tempfile.TemporaryDirectory(dir=ROOT / "build") as folder, tempfile.TemporaryFile("w+") as log:
        path, output = Path(folder, "run.db"), Path(folder, "output")
        command = [python, str(ROOT / "bench/record_step.py"), model, str(steps)]
        if recorded:
            flags = ["--detail", options.detail] * bool(options.detail) + ["--exact"] * options.exact
            command = [SAMEBITS, "record", "-o", str(path), *flags, "--", *command]
        with output.open("w") as file, subprocess.Popen(command, stdout=file, stderr=log, env=environment) as process:
            run = follow(process, output)
        log.seek(0)
        if process.returncode != 0 or not all(map(math.isfinite, run.losses)):
            raise SystemExit(f"{' '.join(command)} failed, or its loss is not finite:\n{log.read()}")
        if recorded:
            # A recorder that gives up lets the training go on, and would look fast.
            shown = subprocess.run([SAMEBITS, "diff", path, path, "--json"], capture_output=True, text=True)
            if shown.returncode != 0 or json.loads(shown.stdout)["steps_compared"] != steps:
                raise SystemExit(f"{' '.join(command)} did not record {steps} steps:\n{log.read()}{shown.stderr}")
            run.file_megabytes = path.stat().st_size / 1e6
    return run


def train_both(options: argparse.Namespace, model: str, steps: int, rounds: int) -> list[tuple[Run, Run]]:
    """Pairs of plain and recorded, taken back to back, so that a busy moment slows both sides of a ratio."""
    python = subprocess.check_output([ROOT / "scripts/torch-python", WORKS[model].environment], text=True).strip()
    pairs: list[tuple[Run, Run]] = []
    for turn in range(rounds):
        order = (False, True) if turn % 2 == 0 else (True, False)
        runs = {recorded: train(options, python, model, steps, recorded=recorded) for recorded in order}
        pairs.append((runs[False], runs[True]))
        if runs[True].losses != pairs[0][1 if options.exact else 0].losses:
            raise SystemExit(f"the recorded {model} has other losses than {'before' if options.exact else 'the plain'}")
    return pairs


def summarize(work: Work, pairs: list[tuple[Run, Run]]) -> Row:
    times = [[1000 * run.seconds_per_step(work.warm_up) for run in pair] for pair in pairs]
    ratios = [recorded / plain for plain, recorded in times]
    low, slowdown, high = statistics.quantiles(ratios, n=4, method="inclusive") if len(ratios) > 1 else ratios * 3
    plain_ms, recorded_ms = (statistics.median(side) for side in zip(*times))
    extra = [recorded.peak() - plain.peak() for plain, recorded in pairs]
    return Row(
        work=work.title,
        steps=len(pairs[0][0].times),
        plain_ms=plain_ms,
        recorded_ms=recorded_ms,
        slowdown=slowdown,
        slowdown_quartiles=(low, high),
        plain_megabytes=statistics.median(plain.peak() for plain, _ in pairs),
        extra_megabytes=statistics.median(extra),
        extra_megabytes_range=(min(extra), max(extra)),
        file_megabytes=pairs[0][1].file_megabytes,
    )


def growth(work: Work, plain: Run, recorded: Run) -> dict[str, Any]:
    """The median memory in each tenth of the run. PyTorch's own heap grows too, so the plain run is the measure."""

    def tenths(run: Run) -> list[int]:
        sizes = [megabytes for moment, megabytes in run.memory if run.times[0] <= moment <= run.times[-1]]
        if len(sizes) < 10:
            raise SystemExit("the run was too short to show any growth; give --long more steps")
        return [round(statistics.median(sizes[len(sizes) * i // 10 : len(sizes) * (i + 1) // 10])) for i in range(10)]

    return {"work": work.title, "plain": tenths(plain), "recorded": tenths(recorded)}


def print_table(threads: int, rows: list[Row], growths: list[dict[str, Any]]) -> None:
    print(f"{f'work, on {threads} threads':24} steps  plain ms  recorded  slowdown (quartiles)  plain MB  ", end="")
    print(f"{'extra MB (range)':20} file MB")
    for row in rows:
        slowdown = "{:.2f} ({:.2f} to {:.2f})".format(row.slowdown, *row.slowdown_quartiles)
        extra = "{:.0f} ({:.0f} to {:.0f})".format(row.extra_megabytes, *row.extra_megabytes_range)
        print(f"{row.work:24} {row.steps:5} {row.plain_ms:9.1f} {row.recorded_ms:9.1f}  {slowdown:21}", end="")
        print(f"{row.plain_megabytes:9.0f}  {extra:20} {row.file_megabytes:7.1f}")
    for item in growths:
        print(f"\nMB in each tenth of the run, {item['work']}")
        for side in ("plain", "recorded"):
            print(f"  {side:8}", *(f"{megabytes:5}" for megabytes in item[side]))


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench record", description=__doc__)
    parser.add_argument("--only", choices=WORKS, nargs="+")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=5, choices=range(2, 100), metavar="N", help="of each training")
    parser.add_argument("--detail", help="as for samebits record")
    parser.add_argument("--exact", action="store_true", help="record in exact mode")
    parser.add_argument(
        "--long",
        type=int,
        nargs="?",
        const=1200,
        metavar="STEPS",
        help="one round of 1,200 steps or these, for the file's size and the growth of memory; by default of retinanet",
    )
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    models = options.only or (list(WORKS) if options.long is None else ["retinanet"])
    fewest = 1 + max(WORKS[model].warm_up for model in models)
    if options.long is not None and options.long < fewest:
        parser.error(f"--long needs at least {fewest} steps")

    rows, growths = [], []
    for model in models:
        work = WORKS[model]
        steps, rounds = (options.long, 1) if options.long else (work.warm_up + work.steps, options.rounds)
        pairs = train_both(options, model, steps, rounds)
        rows.append(summarize(work, pairs))
        if options.long:
            growths.append(growth(work, *pairs[0]))

    if options.json:
        print(json.dumps({"threads": options.threads, "rows": list(map(asdict, rows)), "growth": growths}, indent=2))
    else:
        print_table(options.threads, rows, growths)


if __name__ == "__main__":
    main()
