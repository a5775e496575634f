"""Sets of small run files of each kind, as the command writes them. RECORDED may name a folder of PyTorch pairs."""

import os
import shutil
import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import logs
from checksum import edited
from photo_sets import on_folder, photos, write_files
from support import SMALL, as_flags, samebits, train

TINY = [
    "data={format: shapes, samples: 12, test_samples: 2, size: 8, augment: [flip], validation: 0.2}",
    "model.layers=[{conv: {channels: 1, kernel: 7}}, {dropout: 0.5}, flatten, {linear: 10}]",
    "train={steps: 3, batch_size: 4, shards: 2, eval_every: 2, optimizer: {lr: 0.1, momentum: 0.5}}",
    "--threads 1",
]
LARGEST_RECORDED = 1 << 18


def packed(path):
    """With small pages, and none of what differs from one making to the next."""
    shutil.copy(path, "packed.db")
    with edited("packed.db") as database:
        database.execute("UPDATE run SET value = '2026-01-01T00:00:00Z' WHERE key IN ('started', 'ended')")
        database.execute("UPDATE stretches SET started = '2026-01-01T00:00:00Z', ended = '2026-01-01T00:00:00Z'")
    Path("small.db").unlink(missing_ok=True)
    with closing(sqlite3.connect("packed.db", isolation_level=None)) as database:
        database.executescript("DROP VIEW steps; DROP VIEW tensors; PRAGMA page_size = 512; VACUUM INTO 'small.db'")
    return Path("small.db").read_bytes()


def trained(*changes):
    train("run.db", *changes, "--force")
    return packed("run.db")


def engine_sets():
    plain, seeded = trained(*TINY), trained(*TINY, "seed=1", "--detail steps")
    yield plain, plain
    yield plain, trained(*TINY, "model.layers.1=batch_norm", "train.schedule=cosine", "train.shards=1"), seeded
    still = [*TINY, "train.optimizer.lr=0", "--detail steps"]
    stopped = trained(*still, "train.early_stopping={patience: 1, every: 1}")
    yield stopped, trained(*still), plain
    vendor = trained(*TINY, "--mode vendor")
    yield plain, vendor
    trained(*TINY, "--steps 1")
    train("run.db", *TINY[:-1], "--threads 2", "--resume")
    yield plain, packed("run.db"), plain
    samebits("noise", SMALL, "-o", "band.db", *as_flags(TINY))
    yield packed("band.db"), vendor

    files = photos((("train/", 2), ("val/", 1)), ("ant", "bee"))
    write_files("a", files)
    write_files("b", {**files, "train/ant/0.png": files["val/bee/0.png"]})
    yield tuple(trained(*TINY[2:], *on_folder(name), "train.steps=1", "--detail steps") for name in "ab")


def pytorch_sets():
    def played(change):
        samebits(
            "record",
            "-o",
            "run.db",
            "--force",
            "--",
            sys.executable,
            "-S",
            Path(__file__).with_name("played.py"),
            change,
        )
        return packed("run.db")

    plain = played("")
    yield plain, plain
    for change in ("seed", "draw", "order", "content", "dtype", "op"):
        yield plain, played(change)
    yield plain, played("kernel"), played("race")


def log_sets():
    def imported(path):
        samebits("import", path, "-o", "run.db", "--force")
        return packed("run.db")

    first = logs.d2_launch([19, 39, 59])
    resumed = logs.d2_launch([19, 39]) + logs.d2_launch([59], seed=1, start=40, gpu="L4")
    yield tuple(
        imported(logs.write("log.txt", text)) for text in (first, resumed, logs.d2_launch([19], seed=2, generated=1))
    )
    yield (
        imported(logs.ultralytics("x", [3, 2, 1], mosaic=1, close_mosaic=1)),
        imported(logs.ultralytics("y", [3, 2.5], [0.01, 0.02], mosaic=1, close_mosaic=1, device="cpu")),
        imported(logs.ultralytics("z", [3, 2, 2], [0.01, 0.01, 0.1], lr0=0.1, workers=0, data="/b/set.yaml", iou=1)),
    )


def recorded_sets(folder):
    for first in sorted(Path(folder).glob("*/*[0-9]/pair*/a.db")):
        pair = first, first.with_name("b.db")
        if all(path.exists() and path.stat().st_size <= LARGEST_RECORDED for path in pair):
            yield tuple(map(packed, pair))


def sets():
    here, recorded = Path.cwd(), os.environ.get("RECORDED")
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        made = [*engine_sets(), *pytorch_sets(), *log_sets(), *(recorded_sets(recorded) if recorded else ())]
        os.chdir(here)
    return [dict(zip(("a.db", "b.db", "c.db"), files)) for files in made]
