"""Usage: seeds.py FOLDER TARGET...

Writes each fuzz target's first inputs, TARGET.list with their paths, TARGET.length with room for them to grow, and
TARGET.dict with the words that its readers look for.
"""

import gzip
import io
import json
import re
import struct
import sys
from pathlib import Path

import numpy as np
from PIL import Image

sys.path.append(str(Path(__file__).resolve().parents[1] / "cli"))

import logs
import run_seeds
from photo_sets import noise, png
from support import ROOT, idx_bytes


def folder(files):
    """As unpack_folder in target.h reads it."""
    return b"".join(
        f"\n==> {name} <==\n".encode() + (content if isinstance(content, bytes) else content.encode())
        for name, content in files.items()
    )


def config_seeds():
    for path in sorted([*ROOT.glob("fixtures/*.yaml"), *ROOT.glob("examples/*.yaml")]):
        yield re.sub(r"(?m)^ *#.*\n", "", path.read_text()).encode()
    tiny = (
        "data: &data {format: shapes, samples: 1_0, test_samples: '2', size: 8, shuffle: yes, folds: 2}\n"
        "model: {layers: [{upsample: {name: a}}, global_avg_pool, {gate: a}, flatten, {linear: 10}]}\n"
        "train:\n  <<: [&some {steps: 1e1}, *some]\n  optimizer: adamw\n  early_stopping: {patience: 1}\n"
    )
    yield tiny.encode("utf-16")
    for overrides in (
        "model.layers[4].linear.bias=no\ndata.augment=[resized_crop, {crop: 1}]\ntrain.schedule=cosine",
        "model=resnet50\nmodel.freeze=['layer1.*']\ndata.mean=[0.5]\ndata.folds=null",
        "data={format: folder, path: ~/x, size: [8, 9], resize: 9, normalize: imagenet}",
    ):
        yield folder({"config.yaml": tiny, "set": overrides})


def idx_seeds():
    labels = idx_bytes(np.arange(3))
    for shape in ((3, 2, 5), (3, 1, 2, 3)):
        images = idx_bytes(np.arange(np.prod(shape)).reshape(shape))
        yield folder({"images": images, "labels": labels, "fit": ""})
        yield folder({"images.gz": images, "labels.gz": gzip.compress(labels, mtime=0)})


def coco_seeds():
    def annotations(names, ids):
        boxes = [
            {"id": 0, "image_id": ids[0], "category_id": 7, "bbox": [1, 2, 3.5, 2], "segmentation": [[1, 2]]},
            {"image_id": ids[1], "category_id": "1", "bbox": ["0", 0, 2, 9], "iscrowd": 0, "area": 5},
            {"image_id": ids[1], "category_id": 1, "bbox": [-1, 0, 0, 4], "iscrowd": True},
        ]
        images = [{"id": id, "file_name": name, "width": 6, "height": 5} for id, name in zip(ids, names)]
        categories = [{"id": 0, "name": "all", "supercategory": "none"}]
        categories += [{"id": id, "name": name, "supercategory": "all"} for id, name in ((7, "bee"), (1, 5))]
        return json.dumps({"info": {"year": 1}, "annotations": boxes, "images": images, "categories": categories})

    images = {f"{name}.png": png(np.full((5, 6, 3), ord(name))) for name in "ab"}
    training = annotations(["a.png", "b.png"], [9, 0])
    yield training.encode("utf-8-sig")
    yield folder({"train.json": training, **images})
    yield folder({"train.json": training, "test.json": annotations(["C:\\x\\a.png", "b.png"], "xy"), **images})


def exif_block(orientation, order):
    entries = struct.pack(order + "HHIIHHIHH", 0x100, 4, 1, 9, 0x112, 3, 1, orientation, 0)
    return {"<": b"II", ">": b"MM"}[order] + struct.pack(order + "HIH", 42, 8, 2) + entries + bytes(4)


def exif_seeds():
    yield exif_block(6, "<")
    yield b"Exif\0\0" + exif_block(3, ">")


def image_seeds():
    picture = Image.fromarray(noise(0, 9, 11).astype(np.uint8))
    kinds = [
        ("JPEG", mode, {"progressive": scans, "optimize": True}) for mode in ("RGB", "L", "CMYK") for scans in (0, 1)
    ]
    kinds += [("PNG", mode, {}) for mode in ("RGB", "RGBA", "L", "LA", "P", "1", "I")]
    for number, (kind, mode, options) in enumerate(kinds):
        file = io.BytesIO()
        picture.convert(mode).save(file, kind, exif=b"Exif\0\0" + exif_block(number % 8 + 1, "<"), **options)
        yield file.getvalue()


def safetensors_seeds():
    header = {
        "__metadata__": {"sha256": "0" * 64, "format": "pt"},
        "fc.weight": {"dtype": "F32", "shape": [2, 3], "data_offsets": [0, 24]},
        "conv1.weight": {"dtype": "F16", "shape": [3, 1, 1, 1], "data_offsets": [24, 30]},
        "fc.bias": {"dtype": "BF16", "shape": [2], "data_offsets": [30, 34]},
        "a.num_batches_tracked": {"dtype": "I64", "shape": [], "data_offsets": [34, 42]},
        "b.num_batches_tracked": {"dtype": "F32", "shape": [9, 0, 9], "data_offsets": [42, 42]},
    }
    text = json.dumps(header, separators=",:").encode()
    text += b" " * (-(len(text) + 1) % 8) + b"\n"
    body = bytes(24) + b"\1\0\0\x7c\0\x3c" + bytes(12)
    for length in (len(text), 0):
        yield struct.pack("<Q", length) + text + body


def logs_seeds():
    steps = range(19, 60, 20)
    results = "".join(logs.d2_line(f"copypaste: {text}") for text in ("Task: bbox", "AP,AP50", "1.5,nan"))
    table = logs.d2_line("Evaluation results for bbox:") + "|  AP  |\n|:--:|\n| 33.854 |\n"
    failure = logs.d2_line("Exception during training:") + "Traceback (most recent call last):\nKeyError: 3\n"
    launch = logs.d2_launch(steps, generated=7, config="TEST:\n  EVAL_PERIOD: 30\n")
    secrets = "url: https://a:b@example.org/x?y\ntoken: x\nnote: hf_0123456789abcdefghijkl\ndata: C:\\Users\\A B\\x\n"
    yolo = "task: detect\nmode: train\nepochs: 3\nclose_mosaic: 1\nmosaic: 1.0\nresume: a.pt\nmodel: a.pt\n"
    yield from map(
        folder,
        [
            {"log.txt": launch + results + table, "metrics.json": logs.d2_metrics(steps), "config.yaml": "MODEL: {}"},
            {"log.txt": launch + failure + logs.d2_launch([59, 79], start=40, gpu="L4"), "log.txt.rank1": launch},
            {"metrics.json": logs.d2_metrics([19, 39, 19]) + '{"bbox/AP": NaN, "iteration": 20}', "first-launch": ""},
            {"a.yaml": "_BASE_: b.md\nSEED: &a (1, [2.0])\nB: *a\n", "b.md": "MODEL:\n  A: !!python/tuple [1]\n"},
            {"train.log": logs.nvidia_smi("Tesla T4") + logs.torchvision_log(1) + "Test:  Acc@1 12.5 Acc@5 40.0\n"},
            {"results.csv": logs.yolo_results([3.2887, "nan"]), "args.yaml": yolo + secrets},
            {
                "results.txt": " 0/9 1.8G 0.1 0.2 0 0.3 24 416 0.4 0.5 0.6 0.7 0.8 0.9 1e-05\n",
                "opt.yaml": "epochs: 9\nbatch_size: 2\nweights: !!python/object/apply:pathlib.PosixPath [/, home, a]\n",
                "hyp.yaml": "lr0: 0.01\n",
            },
            {"metrics.csv": "epoch,step,loss,val_loss_step\n0,49,0.5,\n,0,,1\n1,99,1e-05", "hparams.yaml": "a: {b: 1}"},
            {"metrics.csv": 'sep=;\r\n"epoch";"step";"loss"\r\n0;49;0,5\r\n;;\r\n'.encode("utf-16")},
            {"trainer_state.json": logs.trainer_state(10, [1.5, float("nan")])},
            {"env.txt": logs.collect_env(), "smi.txt": "```\n\033[32m" + logs.nvidia_smi("A10G") + "```\n"},
        ],
    )


def run_file_seeds():
    for files in run_seeds.sets():
        yield folder(files)


# With the sources whose strings make up the dictionary.
TARGETS = {
    "config": (
        config_seeds,
        "base/yaml*.c engine/data/data_config.c engine/models/*.c engine/ops/*.c engine/train/*.c",
    ),
    "idx": (idx_seeds, "tests/fuzz/idx.c"),
    "coco": (coco_seeds, "engine/coco/*.c engine/data/*layout.c"),
    "exif": (exif_seeds, "engine/images/exif.c"),
    "image": (image_seeds, "engine/images/*.c"),
    "safetensors": (safetensors_seeds, "base/safetensors.c base/tensor_file.c"),
    "logs": (logs_seeds, "capture/import/*.c capture/import/formats/*.c"),
    "import": (logs_seeds, "capture/import/*.c capture/import/formats/*.c"),
    "run_file": (run_file_seeds, "capture/*.[ch] capture/pytorch/vocabulary.h compare/*.c compare/*/*.c"),
}
EDGES = ["0", "-1", "2147483647", "4294967296", "9223372036854775807", "1e308", "1e-320", "null", "nan", ": ", ", "]


def dictionary(patterns):
    text = "".join(path.read_text() for pattern in patterns.split() for path in sorted(ROOT.glob(pattern)))
    strings = re.findall(r'"((?:[^"\\\n]|\\.)*)"', re.sub(r"(?m)^#include.*", "", text))
    words = {word for word in strings if 1 < len(word) <= 32 and word.isascii() and not set(word) & set("%\\")}
    return "".join(f'"{word}"\n' for word in sorted(words) + EDGES)


def main(top, *names):
    for name in names:
        seeds, sources = TARGETS[name]
        Path(top, name).mkdir(parents=True)
        paths = []
        for number, seed in enumerate(seeds()):
            paths.append(Path(top, name, str(number)).resolve())
            paths[-1].write_bytes(seed)
        Path(top, f"{name}.list").write_text(",".join(map(str, paths)))
        longest = max(path.stat().st_size for path in paths)
        Path(top, f"{name}.length").write_text(str(max(4096, longest * 5 // 4)))
        Path(top, f"{name}.dict").write_text(dictionary(sources))


if __name__ == "__main__":
    main(*sys.argv[1:])
