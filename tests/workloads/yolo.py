"""Ultralytics YOLO through its own trainer: mosaics, an average of the weights, validation and checkpoints."""

import json
import os
from pathlib import Path

from common import CLASSES, print_digest, scene
from PIL import Image

SIZE = 64


def stay_offline():
    """Must come before the import, which would look for the network."""
    settings = Path("settings/Ultralytics").resolve()
    settings.mkdir(parents=True, exist_ok=True)
    (settings / "Arial.ttf").touch()  # downloaded if missing, though only plots use it
    os.environ.update(YOLO_CONFIG_DIR=str(settings.parent), YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false")


def write_dataset(root):
    for split, indices in {"train": range(12), "val": range(12, 16)}.items():
        for kind in ("images", "labels"):
            (root / kind / split).mkdir(parents=True, exist_ok=True)
        for index in indices:
            picture, boxes, labels = scene(index, SIZE, SIZE)
            Image.fromarray(picture).save(root / f"images/{split}/{index:02}.png")
            rows = [
                f"{label} {(x0 + x1) / 2 / SIZE} {(y0 + y1) / 2 / SIZE} {(x1 - x0) / SIZE} {(y1 - y0) / SIZE}\n"
                for label, (x0, y0, x1, y1) in zip(labels, boxes)
            ]
            (root / f"labels/{split}/{index:02}.txt").write_text("".join(rows))
    description = root / "data.yaml"
    description.write_text(
        json.dumps({"path": str(root), "train": "images/train", "val": "images/val", "names": CLASSES})
    )
    return str(description)


def main():
    stay_offline()
    from ultralytics import YOLO, settings

    settings.update(sync=False)
    model = YOLO("yolo11n.yaml")
    model.train(
        data=write_dataset(Path("dataset").resolve()),
        project=str(Path("runs").resolve()),
        epochs=2,
        batch=4,
        nbs=4,  # an update for each batch
        imgsz=SIZE,
        seed=5,
        device="cpu",
        pretrained=False,
        amp=False,
        plots=False,
    )
    # The model that it hands back is read from a float16 checkpoint.
    print_digest(model.trainer.model.state_dict().values())


if __name__ == "__main__":
    main()
