"""Small data sets of image files, and what a run makes of them."""

import hashlib
import json
import struct
import zlib
from pathlib import Path

import numpy as np
from support import ROOT, read_safetensors, train

SHARED = ROOT.parent / "shared/data"
TINY_MODEL = "model={layers: [{conv: {channels: 4, kernel: 3}}, relu, global_avg_pool, flatten, {linear: 3}]}"


def png(pixels):
    def chunk(kind, body):
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))

    rows, columns, _ = pixels.shape
    lines = b"".join(b"\0" + row.tobytes() for row in pixels.astype(np.uint8))
    header = struct.pack(">IIBBBBB", columns, rows, 8, 2, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(lines)) + chunk(b"IEND", b"")


def noise(number, rows=None, columns=None):
    generator = np.random.RandomState(number)
    return generator.randint(256, size=(rows or generator.randint(9, 30), columns or generator.randint(9, 30), 3))


def write(path, content):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(content)


def write_files(folder, files):
    for name, content in files.items():
        write(Path(folder, name), content)


def photos(splits=(("train/", 6), ("val/", 2)), classes=("ant", "bee", "cat")):
    names = [f"{split}{name}/{i}.png" for split, count in splits for name in classes for i in range(count)]
    return {name: png(noise(number)) for number, name in enumerate(names)}


def on_folder(path, **keys):
    """The overrides that train on it."""
    data = json.dumps({"format": "folder", "path": str(path), "size": 8, **keys}, ensure_ascii=False)
    return [f"data={data}", TINY_MODEL, "train.steps=4", "train.batch_size=6", "train.eval_every=0"]


def batches(steps, *changes, **how):
    """Trains a.db, and gives the tensors of those steps' batches."""
    train("a.db", *changes, "--force", *(f"--dump {step}:batch" for step in steps), **how)
    return [read_safetensors(next(Path().glob(f"a.step{step}.batch*"))) for step in steps]


class Stream:
    """As docs/numerics.md defines them."""

    def __init__(self, seed, name):
        key = self.philox(seed, struct.unpack_from("<4I", hashlib.sha256(name.encode()).digest()))
        self.key = key[0] | key[1] << 32

    @staticmethod
    def philox(key, counter):
        (k1, k0), (c0, c1, c2, c3) = divmod(key, 2**32), counter
        for _ in range(10):
            (high0, low0), (high1, low1) = divmod(0xD2511F53 * c0, 2**32), divmod(0xCD9E8D57 * c2, 2**32)
            c0, c1, c2, c3 = high1 ^ c1 ^ k0, low1, high0 ^ c3 ^ k1, low0
            k0, k1 = (k0 + 0x9E3779B9) % 2**32, (k1 + 0xBB67AE85) % 2**32
        return c0, c1, c2, c3

    def word(self, time, index):
        return self.philox(self.key, (index // 4, 0, time, 0))[index % 4]

    def unit(self, time, index):
        return (self.word(time, index) >> 8) / 2**24

    def below(self, time, index, bound):
        return (self.word(time, 2 * index) | self.word(time, 2 * index + 1) << 32) * bound >> 64
