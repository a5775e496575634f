"""Narrow RetinaNets against torchvision's. tests/vision/ does the same at full size."""

import pytest

pytestmark = pytest.mark.slow
twin = pytest.importorskip("retinanet_twin")


@pytest.mark.parametrize(
    ("settings", "shards"),
    [
        ({"backbone": "resnet18", "width": 4, "channels": 8, "anchor_size": 16, "max_candidates": 20}, 2),
        (
            {
                "backbone": "resnet50",
                "width": 2,
                "channels": 6,
                "frozen_batch_norm": False,
                "smooth_l1_beta": 1,
                "max_detections": 50,
            },
            1,
        ),
    ],
)
def test_a_step_and_the_detections_agree_with_torchvision(settings, shards):
    errors = twin.errors_of_a_step(settings, 90, shards)
    assert all(ours < 3e-5 for ours, _ in errors.values()), errors
    in_score, in_box = twin.detection_errors(settings, 90)
    assert in_score < 1e-5
    assert in_box < 2e-3
