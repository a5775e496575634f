"""One step of RetinaNet and its detections, here and in torchvision, from the same weights and images."""

import copy
import json
from pathlib import Path

import numpy as np
import torch
import torchvision
from PIL import Image
from support import query, read_safetensors, train
from torch import nn
from torchvision.models import detection
from torchvision.models.detection.image_list import ImageList
from torchvision.ops import FrozenBatchNorm2d
from torchvision.ops.feature_pyramid_network import LastLevelP6P7
from torchvision_twins import as_images, narrow_resnet, stir, worst_error
from weight_files import write_safetensors

CLASSES = 3
# Rows, columns and boxes, as shares of the size. There are an empty image, a speck, and two boxes that want one anchor.
SCENES = [
    (60, 100, [(0.1, 0.1, 0.3, 0.5), (0.12, 0.1, 0.3, 0.5), (0.5, 0.2, 0.5, 0.8)]),
    (50, 50, []),
    (110, 70, [(0, 0, 1, 1), (0.4, 0.4, 0.02, 0.01), (0.6, 0.1, 0.25, 0.2), (0.2, 0.7, 0.7, 0.1)]),
]


def write_scenes(folder):
    """The same images serve for training and for the test."""
    generator, images, boxes = np.random.RandomState(1), [], []
    Path(folder).mkdir()
    for number, (rows, columns, shares) in enumerate(SCENES, 1):
        Image.fromarray(generator.randint(256, size=(rows, columns, 3), dtype=np.uint8)).save(f"{folder}/{number}.png")
        images.append({"id": number, "file_name": f"{number}.png", "height": rows, "width": columns})
        for share in shares:
            box = (np.array(share) * [columns, rows, columns, rows]).tolist()
            boxes.append({"id": len(boxes) + 1, "image_id": number, "category_id": len(boxes) % CLASSES, "bbox": box})
    classes = [{"id": number, "name": f"class {number}"} for number in range(CLASSES)]
    for split in ("train", "test"):
        Path(folder, f"{split}.json").write_text(
            json.dumps({"images": images, "annotations": boxes, "categories": classes})
        )


def make_twin(settings):
    norm = FrozenBatchNorm2d if settings.get("frozen_batch_norm", True) else nn.BatchNorm2d
    name, channels = settings["backbone"], settings.get("channels", 256)
    trunk = (
        narrow_resnet(name, settings["width"], norm)
        if "width" in settings
        else getattr(torchvision.models, name)(norm_layer=norm)
    )
    pyramid = detection.backbone_utils.BackboneWithFPN(
        trunk,
        {"layer2": "0", "layer3": "1", "layer4": "2"},
        [trunk.fc.in_features >> shift for shift in (2, 1, 0)],
        channels,
        LastLevelP6P7(channels, channels),
    )
    for stage in ["conv1", "bn1", "layer1"]:
        getattr(pyramid.body, stage).requires_grad_(False)
    smallest = settings.get("anchor_size", 32)
    sizes = tuple(tuple(int((smallest << level) * 2 ** (third / 3)) for third in range(3)) for level in range(5))
    anchors = detection.anchor_utils.AnchorGenerator(sizes, ((0.5, 1.0, 2.0),) * 5)
    limits = {
        "topk_candidates": settings.get("max_candidates", 1000),
        "detections_per_img": settings.get("max_detections", 300),
    }
    twin = detection.RetinaNet(pyramid, CLASSES, anchor_generator=anchors, **limits)
    twin.head.regression_head._loss_type = "smooth_l1" if settings.get("smooth_l1_beta") == 1 else "l1"
    stir(twin)
    for module in twin.head.modules():  # so that scores spread out, and boxes move
        if isinstance(module, nn.Conv2d):
            nn.init.kaiming_normal_(module.weight)
    twin.head.classification_head.cls_logits.bias.data -= 3
    # A deep trunk's features grow until every score rounds to 1, and torchvision then orders them by chance.
    size = max(each.std().item() for each in copy.deepcopy(pyramid)(torch.randn(2, 3, 64, 64)).values())
    for block in pyramid.fpn.inner_blocks:
        block[0].weight.data /= size
    return twin


def run_head(twin, images):
    features = list(twin.backbone(images).values())
    return (
        twin.head(features),
        twin.anchor_generator(ImageList(images, [images.shape[2:]] * len(images)), features),
        features,
    )


def on_own_canvas(images):
    """Only padding is 0."""
    rows, columns = (int(images.abs().sum((0, 1, axis)).nonzero().max()) + 1 for axis in (3, 2))
    return images[:, :, : rows + -rows % 32, : columns + -columns % 32]


def their_step(twin, batch, shards, dtype):
    twin, count, total = twin.to(dtype), len(batch["input"]), 0
    for shard in range(shards):
        part = slice(count * shard // shards, count * (shard + 1) // shards)
        images = on_own_canvas(as_images(batch["input"][part]).to(dtype))
        rows = [torch.from_numpy(each[each[:, 4] >= 0]) for each in batch["labels"][part]]
        outputs, anchors, _ = run_head(twin, images)
        # Matching is in float32 either way, since a tie there need not be one in float64.
        targets = [{"boxes": each[:, :4], "labels": each[:, 4].long()} for each in rows]
        losses = twin.compute_loss(targets, outputs, [each.float() for each in anchors])
        loss = sum(losses.values()) * len(images) / count
        loss.backward()
        total += loss.detach()
        if shard == 0:
            first = {name: each.detach() for name, each in outputs.items()}
    gradients = {name: each.grad for name, each in twin.named_parameters() if each.requires_grad}
    return {"outputs": first, "loss": {"": total}, "gradients": gradients}


HEADS = {"cls_logits": ("head.classification_head", CLASSES), "bbox_regression": ("head.regression_head", 4)}
PLACES = {
    name: [f"{head}.{'cls_logits' if name == 'cls_logits' else 'bbox_reg'}.p{level}" for level in range(3, 8)]
    for name, (head, _) in HEADS.items()
}


def our_outputs(shards):
    def read(place, last):
        tensor = read_safetensors(f"a.step0.{place}.forward{'.shard0' * (shards > 1)}.safetensors")[place]
        return tensor.reshape(len(tensor), -1, last)

    return {name: np.concatenate([read(place, HEADS[name][1]) for place in PLACES[name]], 1) for name in HEADS}


def errors_of_a_step(settings, size, shards, *flags):
    """For each kind of result, our error and torchvision's own in float32, against torchvision in float64."""
    torch.manual_seed(1)
    twin = make_twin(settings)
    write_scenes("scenes")
    train(
        "a.db",
        f"data={{format: coco, path: scenes, size: {size}, mean: 0.5, std: 0.3, shuffle: false}}",
        f"model={dict(settings, type='retinanet')}",
        write_safetensors("start.safetensors", twin.state_dict()),
        f"train={{steps: 1, batch_size: {len(SCENES)}, shards: {shards}, optimizer: {{lr: 0, momentum: 0.9}}}}",
        *(f"--dump 0:{place}" for place in ["batch", *PLACES["cls_logits"], *PLACES["bbox_regression"]]),
        *flags,
    )
    (checkpoint,) = Path("a.checkpoints").iterdir()
    ours = {
        "outputs": our_outputs(shards),
        "loss": {"": query("a.db", "SELECT loss FROM step_records")[0][0]},
        "gradients": {  # the first momentum is the gradient
            name[len("optimizer/") : -len(".momentum")]: each
            for name, each in read_safetensors(checkpoint).items()
            if name.startswith("optimizer/")
        },
    }
    batch = read_safetensors("a.step0.batch.data.safetensors")
    single, double = (their_step(copy.deepcopy(twin), batch, shards, dtype) for dtype in (torch.float32, torch.float64))
    return {kind: (worst_error(ours[kind], truth), worst_error(single[kind], truth)) for kind, truth in double.items()}


@torch.no_grad()
def their_detections(settings, size):
    """From the weights that errors_of_a_step saved: rows of image, class, score and box, as in COCO results."""
    twin = make_twin(settings).eval()
    saved = read_safetensors("a.safetensors")
    twin.load_state_dict({name: torch.from_numpy(each) for name, each in saved.items()}, strict=True)
    found = []
    for number, (rows, columns, _) in enumerate(SCENES, 1):
        scale = size / min(rows, columns)
        extent = (int(rows * scale + 0.5), int(columns * scale + 0.5))
        pixels = np.array(Image.open(f"scenes/{number}.png").resize(extent[::-1], Image.BILINEAR))
        image = (torch.from_numpy(pixels).permute(2, 0, 1) / 255 - 0.5) / 0.3
        outputs, (anchors,), features = run_head(twin, twin.transform.batch_images([image]))
        counts = [9 * each.shape[2] * each.shape[3] for each in features]
        by_level = {name: each.split(counts, 1) for name, each in outputs.items()}
        results = twin.postprocess_detections(by_level, [anchors.split(counts)], [extent])
        (result,) = twin.transform.postprocess(results, [extent], [(rows, columns)])
        boxes = torchvision.ops.box_convert(result["boxes"], "xyxy", "xywh")
        found += [[number, *row] for row in torch.column_stack([result["labels"], result["scores"], boxes]).tolist()]
    return np.array(found)


def detection_errors(settings, size):
    """The worst in a score and in a box, pairing them one to one: scores within rounding may come in either order."""
    found = json.loads(Path("a.detections.json").read_text())
    ours = np.array([[each["image_id"], each["category_id"], each["score"], *each["bbox"]] for each in found])
    theirs = their_detections(settings, size)
    assert len(ours) == len(theirs) > 50
    partners = np.abs(ours[:, None] - theirs).max(2).argmin(1)
    assert len(set(partners)) == len(ours)
    gaps = np.abs(ours - theirs[partners])
    assert not gaps[:, :2].any()
    return gaps[:, 2].max(), gaps[:, 3:].max()
