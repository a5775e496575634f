"""Times ranks of one thread against one process of one thread, in turns. Use it through scripts/bench."""

import argparse
import os
import re
import tempfile
from concurrent.futures import ThreadPoolExecutor

from run import ROOT, compare, run_for_output

SAMEBITS = os.environ.get("SAMEBITS", str(ROOT / "build/samebits"))
MPIRUN = ["mpirun", "--allow-run-as-root", "--use-hwthread-cpus", "--bind-to", "hwthread"]


def train(options: argparse.Namespace, ranks: int) -> tuple[float, str]:
    """The rate on the last progress line, which covers every step but the first, recording included; and the digest."""
    settings = [f"train.shards={options.shards or options.ranks}", "train.eval_every=0", "data.workers=0"]
    with tempfile.TemporaryDirectory(dir=ROOT / "build") as folder:
        launcher = [*MPIRUN, "-n", str(ranks)] if ranks > 1 else []
        command = [*launcher, SAMEBITS, "train", str(options.config), "-o", f"{folder}/run.db"]
        command += ["--threads=1", f"--steps={options.steps}", *(f"--set={setting}" for setting in settings)]
        output, _ = run_for_output(command, {})
    return float(re.findall(r"([\d.]+) steps/s", output)[-1]), re.findall(r"run digest +(\w+)", output)[0]


def train_side_by_side(options: argparse.Namespace) -> float:
    """What the machine gives as many processes that never wait for each other."""
    with ThreadPoolExecutor(options.ranks) as pool:
        return sum(rate for rate, _ in pool.map(lambda _: train(options, 1), range(options.ranks)))


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench ranks", description=__doc__)
    parser.add_argument("--config", default=ROOT / "examples/fashion-cnn.yaml")
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument("--shards", type=int, help="on both sides; as many as ranks")
    parser.add_argument("--steps", type=int, default=300)
    parser.add_argument("--rounds", type=int, default=7, choices=range(2, 100), metavar="N")
    options = parser.parse_args()

    together, apart = [], []
    for _ in range(options.rounds):
        (many, their_digest), (one, its_digest) = train(options, options.ranks), train(options, 1)
        if their_digest != its_digest:
            raise SystemExit("the runs have different digests")
        together.append((many, one))
        apart.append((train_side_by_side(options), one))
    for work, pairs in (("ranks", together), ("separate runs", apart)):
        row = compare(work, 1, "steps/s", pairs, "one process")
        print(f"{options.ranks} {work}: {row.ours:.1f} steps/s, and one process {row.theirs:.1f}: ", end="")
        print("{:.2f} times (quartiles {:.2f} to {:.2f})".format(row.ratio, *row.ratio_quartiles))


if __name__ == "__main__":
    main()
