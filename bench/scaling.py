"""Changes one thing about a training at a time, and prints the effect on its speed. Use it through scripts/bench."""

import argparse
import json
import math
import struct
import tempfile
from array import array
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from functools import partial
from pathlib import Path

from run import ROOT, STEPS, best_isa, compare, print_rows, train_ours

Rate = Callable[[], float]
LAST_LAYER = {"fashion-mlp": "linear3", "fashion-cnn": "linear2"}
TO_DENORMAL = 2.0**-123


def shrink_layer(source: Path, target: Path, layer: str) -> None:
    """Every gradient upstream of the layer shrinks with its weights."""
    data = bytearray(source.read_bytes())
    (length,) = struct.unpack_from("<Q", data)
    begin, end = (8 + length + at for at in json.loads(data[8 : 8 + length])[f"{layer}.weight"]["data_offsets"])
    data[begin:end] = array("f", (weight * TO_DENORMAL for weight in array("f", data[begin:end]))).tobytes()
    target.write_bytes(data)


def comparisons(isa: str, folder: Path) -> dict[str, tuple[Rate, Rate, str]]:
    """The changed training, the usual one, and words for that."""

    def rate(model: str, *settings: str, threads: int = 2, steps: int = 0) -> float:
        return train_ours(model, isa, threads, *(f"--set={setting}" for setting in settings), steps=steps)[0]

    def side_by_side() -> float:
        with ThreadPoolExecutor(2) as pool:
            return math.fsum(pool.map(lambda _: one_thread(), range(2)))

    def with_denormals(model: str) -> tuple[Rate, Rate, str]:
        usual, tiny = folder / f"{model}.safetensors", folder / f"{model}-tiny.safetensors"
        train_ours(model, isa, 2, "--output", str(usual.with_suffix(".db")), steps=10)
        shrink_layer(usual, tiny, LAST_LAYER[model])
        held = partial(rate, model, f"model.freeze={LAST_LAYER[model]}")  # or it would grow again
        return partial(held, f"model.weights={tiny}"), partial(held, f"model.weights={usual}"), "normal ones"

    one_thread, cnn = partial(rate, "resnet18", threads=1), partial(rate, "fashion-cnn")
    steps = STEPS["fashion-cnn"]
    shapes = "data={{format: shapes, samples: {}}}".format  # both sizes are few enough to be held in memory
    return {
        "resnet18, two threads": (partial(rate, "resnet18"), one_thread, "one thread"),
        "resnet18, two runs of one": (side_by_side, one_thread, "one thread"),
        "cnn, ten times the steps": (partial(cnn, steps=10 * steps), cnn, f"{steps} steps"),
        "cnn, ten times the batch": (lambda: 10 * cnn("train.batch_size=640", steps=steps // 4), cnn, "64, by sample"),
        "cnn, ten times the data": (partial(cnn, shapes(80_000)), partial(cnn, shapes(8_000)), "8,000 samples"),
        "cnn, denormal gradients": with_denormals("fashion-cnn"),
        "mlp, denormal gradients": with_denormals("fashion-mlp"),
    }


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench scaling", description=__doc__)
    parser.add_argument("--isa", default=best_isa())
    parser.add_argument("--rounds", type=int, default=5, choices=range(2, 100), metavar="N")
    parser.add_argument("--only", default="", metavar="WORD", help="the rows that have it")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory(dir=ROOT / "build") as folder:
        rows = [
            compare(work, 2, "steps/s", [(changed(), usual()) for _ in range(options.rounds)], peer)
            for work, (changed, usual, peer) in comparisons(options.isa, Path(folder)).items()
            if options.only in work
        ]
    if options.json:
        print(json.dumps({"isa": options.isa, "rows": [asdict(row) for row in rows]}, indent=2))
    else:
        print_rows(options.isa, rows)


if __name__ == "__main__":
    main()
