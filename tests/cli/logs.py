"""Writes files as the frameworks do, for the tests of `import`."""

import json
from pathlib import Path

from support import query, samebits, show


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def imported(*arguments, to="a.db"):
    samebits("import", *arguments, "-o", to, "--force")
    return show(to)


def curve(name, path="a.db"):
    return dict(query(path, "SELECT step, value FROM metrics WHERE name = ?", name))


def causes(verdict):
    """Each finding's step, cause and the keys that it cites."""
    return [(f["step"], f["cause"], [item["key"] for item in f["evidence"]]) for f in verdict["findings"]]


def loss_at(step, seed=0):
    return 3 / (1 + step / 37) + seed / 7


def d2_line(message, logger="d2.engine.defaults"):
    return f"[03/14 09:26:53] {logger} INFO: {message}\n"


def d2_launch(steps, *, seed=0, start=0, end=100, gpu="Tesla T4", generated=None, config="", loss=loss_at):
    text = d2_line("Rank of current process: 0. World size: 1", "detectron2")
    text += d2_line("Environment info:", "detectron2")
    text += (
        f"-----  -----\nsys.platform   linux\nPyTorch        2.1.0 @/home/ada/torch\nGPU 0,1        {gpu} (arch=7.5)\n"
    )
    text += "-----  -----\nPyTorch built with:\n  - CuDNN 8.9.2\n\n"
    text += d2_line("Running with full config:", "detectron2")
    text += "MODEL:\n  NORM: \n  PIXEL_STD: (1.0, 1.0)\n  MASK_ON: False\n"
    text += f"SEED: {-1 if generated else 1}\nSOLVER:\n  MAX_ITER: {end}\n{config}"
    if generated:
        text += d2_line(f"Using a generated random seed {generated}")
    if steps:
        text += d2_line(f"Starting training from iteration {start}")
    for step in steps:
        text += d2_line(
            f" eta: 0:01:02  iter: {step}  total_loss: {loss(step, seed):.4g}  loss_cls: {loss(step, seed) / 3:.4g}"
            f"  time: {seed + len(gpu)}.5  data_time: 0.01  lr: 0.02  max_mem: {len(gpu)}M"
        )
    return text


def d2_metrics(steps, seed=0):
    rows = (
        {"iteration": s, "total_loss": loss_at(s, seed), "loss_cls": loss_at(s, seed) / 3, "lr": 0.02, "time": 0.4}
        for s in steps
    )
    return "".join(json.dumps(row) + "\n" for row in rows)


def yolo_results(losses, rates=None, first=1):
    rows = [("epoch", "time", "train/box_loss", "metrics/mAP50(B)", "lr/pg0")]
    rows += [(first + i, len(str(losses)), loss, 0.25, rates[i] if rates else 0.01) for i, loss in enumerate(losses)]
    return "".join(",".join(f"{cell:>20}" for cell in row) + "\n" for row in rows)


def ultralytics(folder, losses, rates=None, **changes):
    options = {"task": "detect", "mode": "train", "model": "n.yaml", "data": "/data/a/set.yaml", "epochs": len(losses)}
    options |= {"seed": 0, "device": 0, "workers": 8, "batch": 16, "amp": "true", "lr0": 0.01, "iou": 0.7}
    options |= {"momentum": 0.9, "novelty": 1, "name": folder, "save_dir": f"runs/{folder}", **changes}
    write(f"{folder}/args.yaml", "".join(f"{key}: {value}\n" for key, value in options.items()))
    write(f"{folder}/results.csv", yolo_results(losses, rates))
    return folder


def trainer_state(period, losses):
    history = [
        {"step": period * (i + 1), "epoch": 0.1, "loss": loss, "learning_rate": 5e-5} for i, loss in enumerate(losses)
    ]
    last = period * len(losses)
    history.append({"step": last, "eval_loss": 0.75, "eval_runtime": period, "eval_samples_per_second": period})
    return json.dumps({"global_step": last, "max_steps": last, "logging_steps": period, "log_history": history})


def torchvision_log(epochs=2):
    text = "Namespace(data_path='/scratch/coco', epochs=2, lr=0.02, lr_steps=[16, 22], name='a, (b', resume='')\n"
    for epoch in range(epochs):
        for i in (0, 10, 29):
            text += f"Epoch: [{epoch}]  [{i:2}/30]  eta: 0:00:07  lr: 0.020000  loss: {loss_at(30 * epoch + i):.4f}"
            text += " (2.5000)  time: 0.5000  data: 0.0100  max mem: 900\n"
        text += "Test:  [ 0/50]  eta: 0:00:19  model_time: 0.1000 (0.1000)\nIoU metric: segm\n"
        text += f" Average Precision  (AP) @[ IoU=0.50      | area=   all | maxDets=100 ] = 0.{epoch}25\n"
        text += " Average Recall     (AR) @[ IoU=0.50:0.95 | area= small | maxDets= 10 ] = -1.000\n"
    return text


def nvidia_smi(card):
    return (
        "| NVIDIA-SMI 550.54    Driver Version: 550.54.15    CUDA Version: 12.4     |\n"
        f"|   0  {card}       Off  | 00000000:00:04.0 Off |      0 |\n"
        "| 30%   47C    P0    31W / 250W |      2MiB / 16280MiB |      0%      Default |\n"
        "| Processes:                                |\n"
        "|    0   N/A  N/A    77    C   /home/ada/bin/python     794MiB |\n"
    )


def collect_env(card="NVIDIA A10G", numpy="1.26.4"):
    return (
        "PyTorch version: 2.3.0+cu121\nIs debug build: False\nCUDA used to build PyTorch: 12.1\n"
        "Python version: 3.11.9 (main) [GCC 11.2.0]\ncuDNN version: Could not collect\n"
        f"GPU models and configuration: \nGPU 0: {card}\nGPU 1: {card}\n\n[pip3] numpy=={numpy}\n"
    )
