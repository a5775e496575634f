"""The images and boxes that a detector is timed on. They all have one size, which the peer's batches have too."""

import json
import random
import struct
import zlib
from pathlib import Path

ROWS, COLUMNS = 480, 640
BOXES = [[40 * i, 25 * i, 40 * i + 30 + 3 * i, 25 * i + 100 - 4 * i] for i in range(14)]


def png_of_noise(seed: int) -> bytes:
    def chunk(kind: bytes, body: bytes) -> bytes:
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))

    generator = random.Random(seed)
    lines = b"".join(b"\0" + generator.randbytes(3 * COLUMNS) for _ in range(ROWS))
    header = struct.pack(">IIBBBBB", COLUMNS, ROWS, 8, 2, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(lines)) + chunk(b"IEND", b"")


def write(folder: Path) -> str:
    """Returns the override that trains on them."""
    for split, numbers in [("train", range(1, 5)), ("test", [5])]:
        images = [{"id": number, "file_name": f"{number}.png"} for number in numbers]
        boxes = [
            {"id": 100 * number + i, "image_id": number, "category_id": i % 3, "bbox": [x0, y0, x1 - x0, y1 - y0]}
            for number in numbers
            for i, (x0, y0, x1, y1) in enumerate(BOXES)
        ]
        classes = [{"id": i, "name": str(i)} for i in range(3)]
        (folder / f"{split}.json").write_text(
            json.dumps({"images": images, "annotations": boxes, "categories": classes})
        )
        for number in numbers:
            (folder / f"{number}.png").write_bytes(png_of_noise(number))
    return "data=" + json.dumps({"format": "coco", "path": str(folder), "size": ROWS, "normalize": "imagenet"})
