"""One step of a classifier, here and in torchvision, from the same weights and batch."""

import copy
from pathlib import Path

import torch
import torchvision
from support import query, read_safetensors, train
from torch import nn
from torchvision.models import resnet
from torchvision.ops import FrozenBatchNorm2d
from weight_files import write_safetensors

BLOCKS = {"resnet18": [2, 2, 2, 2], "resnet34": [3, 4, 6, 3], "resnet50": [3, 4, 6, 3], "resnet101": [3, 4, 23, 3]}
CLASSES = 10
BENDS = """SELECT DISTINCT place FROM tensors
    WHERE phase = 'forward' AND op IN ('relu', 'max_pool', 'hard_swish', 'hard_sigmoid') ORDER BY seq"""


def narrow_resnet(name, width, norm):
    """torchvision has no argument for the width, so its stages are made again."""
    block = resnet.BasicBlock if name in ("resnet18", "resnet34") else resnet.Bottleneck
    model = resnet.ResNet(resnet.BasicBlock, [1] * 4, norm_layer=norm)
    model.inplanes, model.conv1, model.bn1 = width, nn.Conv2d(3, width, 7, 2, 3, bias=False), norm(width)
    for stage, count in enumerate(BLOCKS[name]):
        setattr(model, f"layer{stage + 1}", model._make_layer(block, width << stage, count, 2 if stage else 1))
    model.fc = nn.Linear(model.inplanes, CLASSES)
    return model


def make_twin(settings):
    name, norm = settings["type"], FrozenBatchNorm2d if settings.get("frozen_batch_norm") else nn.BatchNorm2d
    if "width" in settings:
        return narrow_resnet(name, settings["width"], norm)
    more = {"norm_layer": norm} if name in BLOCKS else {"width_mult": settings.get("width_multiplier", 1)}
    return getattr(torchvision.models, name)(num_classes=CLASSES, **more)


def stir(model):
    """Leaves no vector at 0 or 1, where a mix-up would not show. Light branches keep the model well conditioned."""
    for name, tensor in model.state_dict().items():
        if tensor.dim() == 1:
            low, high = (-0.2, 0.2) if name.endswith(("bias", "mean")) else (0.7, 1.3)
            ends_branch = name.endswith("bn3.weight") or (name.endswith("bn2.weight") and name.startswith("layer"))
            tensor.uniform_(low, high).mul_(0.3 if ends_branch else 1)


def as_images(batch):
    """Not as a view: with channels last and AVX2, torch 1.13's narrow 1x1 convolutions write past their buffers."""
    return torch.from_numpy(batch).permute(0, 3, 1, 2).contiguous()


def their_step(model, batch, mask, dtype):
    model = model.to(dtype)
    if mask is not None:
        model.classifier[2].register_forward_pre_hook(lambda _, inputs: inputs[0] * torch.from_numpy(mask))
        model.classifier[2].eval()
    scores = model(as_images(batch["input"]).to(dtype))
    loss = nn.functional.cross_entropy(scores, torch.from_numpy(batch["labels"]).long())
    loss.backward()
    return {
        "scores": {"": scores.detach()},
        "loss": {"": loss.detach()},
        "gradients": {name: each.grad for name, each in model.named_parameters() if each.requires_grad},
        "statistics": {name: each for name, each in model.named_buffers() if each.is_floating_point()},
    }


def worst_error(found, truth):
    """Of any tensor, as a share of its norm. One that is 0 but for rounding is held to the others' size."""
    assert found.keys() == truth.keys()
    typical = torch.stack([each.norm() for each in truth.values()]).median()
    scales = {name: each.norm() if each.norm() > 1e-9 * typical else typical for name, each in truth.items()}
    return max(((torch.as_tensor(found[name]) - each).norm() / scales[name]).item() for name, each in truth.items())


def with_our_branches(model, places):
    """Among millions of ReLUs some lie within rounding of 0, and a flipped one moves a gradient by up to a percent. So
    each layer with a bend gets our input's value, which must be within rounding of its own."""
    remaining = iter(places)

    def replace(_, inputs):
        ours = torch.from_numpy(next(iter(read_safetensors(f"a.step0.{next(remaining)}.forward.safetensors").values())))
        ours, theirs = ours.permute(0, 3, 1, 2) if ours.dim() == 4 else ours, inputs[0]
        assert (ours - theirs).norm() < 1e-4 * theirs.norm()
        return theirs - theirs.detach() + ours

    for module in model.modules():
        if isinstance(module, (nn.ReLU, nn.MaxPool2d, nn.Hardswish, nn.Hardsigmoid)):
            module.register_forward_pre_hook(replace)
    return model


def errors_of_a_step(settings, size, batch_size):
    """For each kind of result, our error and torchvision's own in float32, against torchvision in float64."""
    torch.manual_seed(1)
    twin = make_twin(settings)
    stir(twin)
    for name, weight in twin.named_parameters():
        weight.requires_grad = not any(f"{name}.".startswith(f"{prefix}.") for prefix in settings.get("freeze", []))
    head, dropout = ("fc", None) if settings["type"] in BLOCKS else ("classifier.3", "classifier.2")
    changes = [
        f"data={{format: shapes, samples: {batch_size}, test_samples: 1, size: {size}, channels: 3}}",
        f"model={dict(settings, classes=CLASSES)}",
        write_safetensors("start.safetensors", twin.state_dict()),
        f"train={{steps: 1, batch_size: {batch_size}, optimizer: {{lr: 0, momentum: 0.9}}}}",
    ]
    train("names.db", *changes, "data.size=8")
    bends = [place for (place,) in query("names.db", BENDS)]
    train("a.db", *changes, *(f"--dump 0:{place}" for place in ("batch", head, dropout, *bends) if place))
    (checkpoint,) = Path("a.checkpoints").iterdir()
    saved = read_safetensors("a.safetensors")
    ours = {
        "scores": {"": read_safetensors(f"a.step0.{head}.forward.safetensors")[head]},
        "loss": {"": query("a.db", "SELECT loss FROM step_records")[0][0]},
        "gradients": {  # the first momentum is the gradient
            name[len("optimizer/") : -len(".momentum")]: each
            for name, each in read_safetensors(checkpoint).items()
            if name.startswith("optimizer/")
        },
        "statistics": {name: saved[name] for name, each in twin.named_buffers() if each.is_floating_point()},
    }
    batch = read_safetensors("a.step0.batch.data.safetensors")
    mask = dropout and read_safetensors(f"a.step0.{dropout}.forward.safetensors")[f"{dropout}.mask"]
    single, double = (their_step(copy.deepcopy(twin), batch, mask, dtype) for dtype in (torch.float32, torch.float64))
    for results, dtype in [(single, torch.float32), (double, torch.float64)]:
        results["gradients"] = their_step(with_our_branches(copy.deepcopy(twin), bends), batch, mask, dtype)[
            "gradients"
        ]
    twin.load_state_dict({name: torch.from_numpy(each) for name, each in saved.items()}, strict=True)
    return {kind: (worst_error(ours[kind], truth), worst_error(single[kind], truth)) for kind, truth in double.items()}
