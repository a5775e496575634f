"""Detectron2's RetinaNet through DefaultTrainer: a loader without indices, dicts with Instances, and a cfg.

With --no-setup it leaves out default_setup, as many notebooks do. The cfg's SEED is then never applied.
"""

import json
import sys
from pathlib import Path

from common import CLASSES, print_digest, scene
from detectron2 import model_zoo
from detectron2.config import get_cfg
from detectron2.data.datasets import register_coco_instances
from detectron2.engine import DefaultTrainer, default_setup
from detectron2.evaluation import COCOEvaluator
from PIL import Image

HEIGHT, WIDTH = 240, 320


def write_coco(root):
    root.mkdir(exist_ok=True)
    images, annotations = [], []
    for index in range(12):
        picture, boxes, labels = scene(index, HEIGHT, WIDTH)
        Image.fromarray(picture).save(root / f"{index:02}.jpg")
        images.append({"id": index, "file_name": f"{index:02}.jpg", "height": HEIGHT, "width": WIDTH})
        for label, (x0, y0, x1, y1) in zip(labels, boxes):
            box = [x0, y0, x1 - x0, y1 - y0]
            annotations.append({"id": len(annotations) + 1, "image_id": index, "category_id": label + 1, "bbox": box})
            annotations[-1].update(area=box[2] * box[3], iscrowd=0)
    categories = [{"id": label + 1, "name": name} for label, name in enumerate(CLASSES)]
    (root / "train.json").write_text(
        json.dumps({"info": {}, "images": images, "annotations": annotations, "categories": categories})
    )


def configure():
    cfg = get_cfg()
    cfg.merge_from_file(model_zoo.get_config_file("COCO-Detection/retinanet_R_50_FPN_1x.yaml"))
    cfg.SEED = 5
    cfg.OUTPUT_DIR = "output"
    cfg.DATASETS.TRAIN, cfg.DATASETS.TEST = ("rectangles",), ()
    cfg.DATALOADER.NUM_WORKERS = 2
    cfg.INPUT.MIN_SIZE_TRAIN, cfg.INPUT.MAX_SIZE_TRAIN = (160, 192), 256
    cfg.MODEL.DEVICE = "cpu"
    cfg.MODEL.RETINANET.NUM_CLASSES = len(CLASSES)
    # From scratch, frozen layers and statistics would overflow.
    cfg.MODEL.WEIGHTS, cfg.MODEL.RESNETS.NORM, cfg.MODEL.BACKBONE.FREEZE_AT = "", "BN", 0
    cfg.SOLVER.IMS_PER_BATCH, cfg.SOLVER.BASE_LR = 2, 0.00025
    cfg.SOLVER.MAX_ITER, cfg.SOLVER.WARMUP_ITERS, cfg.SOLVER.STEPS = 4, 0, ()
    return cfg


def main():
    write_coco(Path("coco"))
    register_coco_instances("rectangles", {}, "coco/train.json", "coco")
    cfg = configure()
    Path(cfg.OUTPUT_DIR).mkdir(exist_ok=True)
    if "--no-setup" not in sys.argv:
        default_setup(cfg, None)
    trainer = DefaultTrainer(cfg)
    trainer.resume_or_load(resume=False)
    trainer.train()
    cfg.DATASETS.TEST, cfg.INPUT.MIN_SIZE_TEST = ("rectangles",), 160
    trainer.test(cfg, trainer.model, [COCOEvaluator("rectangles", output_dir=cfg.OUTPUT_DIR)])
    print_digest(trainer.model.state_dict().values())


if __name__ == "__main__":
    main()
