"""Exact mode under real libraries, with the machine made to look like others. See scripts/check-pytorch."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from test_workloads import HERE, SAMEBITS, needs

SHARED = HERE.parents[2] / "shared"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="there is no ../shared")

ONLY_ATTENTION = "from torch.nn import attention as a; kept = a.sdpa_kernel(a.SDPBackend.{}); kept.__enter__()"
# Variables, and a line that runs before the script. Each setting has two threads unless it says otherwise.
SETTINGS = {
    "two threads": ({}, ""),
    "one thread": ({"OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}, ""),
    "an old CPU": ({"ATEN_CPU_CAPABILITY": "default", "ONEDNN_MAX_CPU_ISA": "SSE41"}, ""),
    "compatible MKL": ({"MKL_CBWR": "COMPATIBLE"}, ""),
    "no oneDNN": ({}, "torch.backends.mkldnn.enabled = False"),
    **{name: ({}, ONLY_ATTENTION.format(name)) for name in ("MATH", "FLASH_ATTENTION", "EFFICIENT_ATTENTION")},
}


def run(folder, script, arguments, setting, exact=True):
    """Returns the digest that the script prints last."""
    variables, line = SETTINGS[setting]
    folder.mkdir()
    boot = f"import runpy, sys, torch\n{line}\ndel sys.argv[0]\nsys.path.insert(0, {str(script.parent)!r})\n"
    command = [sys.executable, "-c", boot + "runpy.run_path(sys.argv[0], run_name='__main__')", script, *arguments]
    command = [SAMEBITS, "record", "--exact", "--", *command] if exact else command
    environment = {**os.environ, "OMP_NUM_THREADS": "2", "MKL_NUM_THREADS": "2", **variables}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.split()[-1]


def check_one_result(tmp_path, script, *arguments):
    digests = {setting: run(tmp_path / setting, script, arguments, setting) for setting in SETTINGS}
    assert len(set(digests.values())) == 1, digests
    files = [tmp_path / setting / "run.db" for setting in SETTINGS]
    done = subprocess.run([SAMEBITS, "diff", *files, "--json"], capture_output=True, text=True, timeout=900)
    assert json.loads(done.stdout)["verdict"] == "identical"
    shown = json.loads(subprocess.check_output([SAMEBITS, "show", files[0], "--json"]))
    assert not any("exact" in line or "decomposition" in line for line in shown["coverage"] + shown["warnings"])


@pytest.mark.parametrize(
    "name",
    [
        *(
            pytest.param(name, marks=needs("transformers"))
            for name in ("faster_rcnn", "kfold_mobilenet", "efficientnet", "gpt")
        ),
        pytest.param("yolo", marks=needs("ultralytics")),
        pytest.param("retinanet", marks=needs("detectron2")),
    ],
)
def test_a_training_has_one_result(tmp_path, name):
    check_one_result(tmp_path, HERE / f"{name}.py")


@needs_shared
@needs("detectron2")
def test_the_reported_retinanet_has_one_result_where_pytorch_has_three(tmp_path):
    script = SHARED / "workloads/detectron2_retinanet.py"
    check_one_result(tmp_path, script, "output")
    plain = {run(tmp_path / f"plain {each}", script, ["output"], each, exact=False) for each in list(SETTINGS)[:3]}
    assert len(plain) == 3


@needs_shared
@needs("transformers")
@pytest.mark.parametrize("case", ["o08-ratings-factors", "o12-digits-convnet"])
def test_the_race_and_kernel_cases_have_one_result(tmp_path, case):
    check_one_result(tmp_path, SHARED / "cases" / case / "train.py")


@pytest.fixture
def exact(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(HERE.parents[1] / "python")
    monkeypatch.setenv("SAMEBITS_HOME", str(Path(SAMEBITS).parent))
    import samebits

    torch.manual_seed(0)
    return lambda: samebits.record(tmp_path / "run.db", exact=True, force=True)


def random_boxes(count, reach):
    corners = (torch.rand(count, 2) * 1.2 - 0.1) * reach
    return torch.cat([corners, corners + torch.rand(count, 2) ** 2 * reach / 2], 1)


@needs("torchvision")
@pytest.mark.parametrize("count", [0, 1, 100, 3000])
def test_nms_keeps_what_torchvision_does(exact, count):
    from torchvision.ops import batched_nms, nms

    boxes, scores, classes = random_boxes(count, 200), torch.rand(count), torch.randint(3, [count])
    tied = (scores * 20).floor()
    expected = [nms(boxes.double(), each.double(), 0.4) for each in (scores, tied)]
    expected.append(batched_nms(boxes.double(), scores.double(), classes, 0.4))
    with exact():
        kept = [nms(boxes, scores, 0.4), nms(boxes, tied, 0.4), batched_nms(boxes, scores, classes, 0.4)]
    assert [each.tolist() for each in kept] == [each.tolist() for each in expected]


@needs("torchvision")
@pytest.mark.parametrize(("count", "ratio", "aligned"), [(40, 2, False), (40, 0, True), (40, -1, False), (0, 2, True)])
def test_roi_align_agrees_with_float64(exact, count, ratio, aligned):
    from torchvision.ops import roi_align

    image, seed = torch.randn(2, 19, 15, 17), torch.randn(count, 19, 3, 4)
    rois = torch.cat([torch.randint(2, [count, 1]), random_boxes(count, 60)], 1)

    def results(dtype):
        x = image.to(dtype, copy=True).requires_grad_()
        y = roi_align(x, rois.to(dtype), (3, 4), 0.25, ratio, aligned)
        return y, *torch.autograd.grad(y, x, seed.to(dtype))

    truth = results(torch.float64)
    with exact():
        ours = results(torch.float32)
    for got, right in zip(ours, truth):
        torch.testing.assert_close(got.double(), right, rtol=0, atol=2e-5)
