"""Times `samebits diff` on long runs, and checks its targets. Use it through scripts/bench."""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import tempfile
import time
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Optional

from run import ROOT

SAMEBITS = os.environ.get("SAMEBITS", str(ROOT / "build/samebits"))
SOURCES = ("engine", "pytorch")
CASES = {"twin": "identical", "early": "part at step 0", "late": "part at 99%"}
MOST_SECONDS, MOST_MEGABYTES = 2, 200


@dataclass
class Row:
    """Medians over the rounds."""

    source: str
    case: str
    steps: int
    file_megabytes: float
    seconds: float
    cpu_seconds: float
    megabytes: float


def parting_step(case: str, steps: int) -> Optional[int]:
    return {"twin": None, "early": 0, "late": steps - steps // 100}[case]


def make_run(path: Path, source: str, case: str, steps: int) -> None:
    """An early run has what costs its source most: another rate in every step, or other weights and samples."""
    decay_at = parting_step("late", steps) if case == "late" else steps
    if source == "engine":
        settings = [f"train.steps={steps}", f"train.schedule.step_size={decay_at}"]
        settings += ["train.optimizer.lr=0.002"] if case == "early" else []
        command = ["train", f"{ROOT}/bench/diff.yaml", "--threads=1", *(f"--set={setting}" for setting in settings)]
    else:
        python = subprocess.check_output([ROOT / "scripts/torch-python", "test"], text=True).strip()
        command = ["record", "--", python, f"{ROOT}/bench/diff_training.py", f"--steps={steps}"]
        command += [f"--decay-at={decay_at}", f"--seed={int(case == 'early')}"]
    # Under another name until it is whole, so that an interrupted benchmark leaves nothing to be reused.
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        unfinished = Path(folder, path.name)
        subprocess.run([SAMEBITS, command[0], "-o", unfinished, *command[1:]], check=True, stdout=subprocess.DEVNULL)
        # A recorder that gives up lets the training go on.
        shown = json.loads(subprocess.check_output([SAMEBITS, "show", "--json", unfinished]))
        if (shown["status"], shown["steps"]) != ("complete", steps):
            raise SystemExit(f"{path.name} was not recorded to its end: {shown['failure']}")
        unfinished.rename(path)


def find_run(folder: Path, source: str, case: str, steps: int) -> Path:
    path = folder / f"{source}-{steps}-{case}.db"
    if not path.exists() and case == "twin":
        shutil.copyfile(find_run(folder, source, "base", steps), path)
    elif not path.exists():
        make_run(path, source, case, steps)
    return path


def time_diff(paths: list[Path], case: str, steps: int) -> tuple[float, float, float]:
    """Wall seconds, CPU seconds and peak megabytes of a diff that gives the right verdict. Linux counts the memory that
    the process had before exec, so the peak is never less than this script's."""
    start = time.perf_counter()
    with subprocess.Popen([SAMEBITS, "diff", "--json", *paths], stdout=subprocess.PIPE) as process:
        assert process.stdout
        output = process.stdout.read()
        usage = os.wait4(process.pid, 0)[2]
    seconds = time.perf_counter() - start
    if not output:
        raise SystemExit(f"if the format of run files has changed, remove {paths[0].parent}")
    verdict = json.loads(output)
    found = verdict["findings"][0]["step"] if verdict["findings"] else None
    if verdict["verdict"] == "incomplete" or (verdict["steps_compared"], found) != (steps, parting_step(case, steps)):
        raise SystemExit(f"the verdict on {paths[0]} and {paths[1]} is wrong:\n{output.decode()}")
    return seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6


def measure(options: argparse.Namespace, source: str, case: str) -> list[Row]:
    """The short pair and the long one, in turns, so that a busy moment slows both."""
    lengths = (options.steps // 10, options.steps)
    pairs = {steps: [find_run(options.folder, source, each, steps) for each in ("base", case)] for steps in lengths}
    rounds = [{steps: time_diff(pairs[steps], case, steps) for steps in lengths} for _ in range(options.rounds)]
    rows = []
    for steps in lengths:
        medians = map(statistics.median, zip(*(taken[steps] for taken in rounds)))
        rows.append(Row(source, CASES[case], steps, pairs[steps][0].stat().st_size / 1e6, *medians))
    return rows


def meets_targets(short: Row, long: Row) -> bool:
    in_proportion = long.seconds <= 10 * short.seconds and long.megabytes <= 10 * short.megabytes
    return in_proportion and long.seconds < MOST_SECONDS and long.megabytes < MOST_MEGABYTES


def print_table(results: list[list[Row]]) -> None:
    print(f"{'runs':24}   steps  file MB  wall s   CPU s  peak MB  times the shorter's wall")
    for short, long in results:
        growth = f"{long.seconds / short.seconds:5.1f}{'' if meets_targets(short, long) else '  misses a target'}"
        for row, remark in ((short, ""), (long, growth)):
            print(f"{f'{row.source}, {row.case}':24} {row.steps:7} {row.file_megabytes:8.1f} ", end="")
            print(f"{row.seconds:7.3f} {row.cpu_seconds:7.3f} {row.megabytes:8.1f}  {remark}".rstrip())


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench diff", description=__doc__)
    parser.add_argument("--only", choices=SOURCES)
    parser.add_argument("--steps", type=int, default=100_000, help="of the longer runs; the others have a tenth")
    parser.add_argument("--rounds", type=int, default=7, choices=range(1, 100), metavar="N")
    parser.add_argument("--folder", type=Path, default=ROOT / "build/bench-diff", help="keeps the runs for next time")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    if options.steps < 1000:
        parser.error("--steps needs at least 1000")

    options.folder.mkdir(parents=True, exist_ok=True)
    sources = [options.only] if options.only else SOURCES
    results = [measure(options, source, case) for source in sources for case in CASES]
    if options.json:
        print(json.dumps([asdict(row) for rows in results for row in rows], indent=2))
    else:
        print_table(results)
    raise SystemExit(0 if all(meets_targets(*rows) for rows in results) else 1)


if __name__ == "__main__":
    main()
