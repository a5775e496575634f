"""What --html shows. The figures are held against the run files as SQL reads them."""

import base64
import hashlib
import json
import math
import struct

import logs
import numpy as np
import pytest
from checksum import edit
from report_reader import Page, import_losses, record, report
from support import SMALL, diff, query, samebits, train

TINY = ["model.layers=[flatten, {linear: 10}]", "data.size=8", "train.eval_every=100000", "--threads 1"]


def losses_of(path):
    return np.array([loss for (loss,) in query(path, "SELECT loss FROM steps ORDER BY step")])


def assert_summarizes(points, values, first=0):
    """Every value is in one point, which has the least, the mean and the greatest of its steps."""
    assert [step for start, last, *_ in points for step in range(start, last + 1)] == [
        *range(first, first + len(values))
    ]
    for start, last, *summary, not_finite in points:
        part = np.array(values[start - first : last + 1 - first])
        finite = part[np.isfinite(part)]
        assert not_finite == len(part) - len(finite)
        expected = pytest.approx([finite.min(), finite.mean(), finite.max()], rel=1e-7) if len(finite) else [None] * 3
        assert summary == expected


def test_the_verdict_is_on_top_and_needs_no_script():
    train("a.db")
    train("b.db", "train.optimizer.lr=0.06")
    page, (finding,) = report(1), diff("diverged")["findings"]
    sections = [element.get("id") for element in page.root.find(".//main") if element.get("id")]
    assert sections == ["verdict", "loss", "size", "layers", "config", "environment", "kernels"]
    assert page.find("verdict").get("class") == "diverged"
    for words in (finding["reason"], finding["advice"], finding["where"], "hyperparameter"):
        assert words in page.text("verdict")
    assert page.rows("verdict") == [(item["key"], item["a"], item["b"]) for item in finding["evidence"]]
    assert page.root_row() == ("optimizer", "conv1")


def test_the_page_may_load_nothing_and_run_only_its_own_script():
    train("a.db", "--steps 2")
    page = report(0, runs=["a.db", "a.db"])
    policy = page.root.find(".//meta[@http-equiv='Content-Security-Policy']").get("content").split("; ")
    assert policy[0] == "default-src 'none'"
    for tag in ("style", "script"):
        (element,) = [element for element in page.root.iter(tag) if not element.get("type")]
        assert (
            f"{tag}-src 'sha256-{base64.b64encode(hashlib.sha256(element.text.encode()).digest()).decode()}'" in policy
        )
    assert not [element for element in page.root.iter() if {"src", "href", "style"} & set(element.keys())]


def test_sizes_are_those_of_the_sketches():
    train("a.db", "train.shards=2")
    train("b.db", "train.shards=2", "model.layers.1={batch_norm: {eps: 0.001}}")
    page = report(1)
    sql = "SELECT step, phase, place, hash, sketch FROM tensors WHERE stage = 2 ORDER BY step, shard, seq, output"
    measured, equal = {}, {}
    for (step, phase, place, hash_a, a), (*_, hash_b, b) in zip(query("a.db", sql), query("b.db", sql)):
        equal[phase, place, step] = equal.get((phase, place, step), True) and hash_a == hash_b
        (*sums_a, norm_a), (*sums_b, norm_b) = struct.unpack_from("<9d", a), struct.unpack_from("<9d", b)
        if sums_a != sums_b:
            distance = np.clip(math.dist(sums_a, sums_b), abs(norm_a - norm_b), norm_a + norm_b)
            measured.setdefault((phase, place, step), []).append((distance, norm_a))

    cells = page.cells()
    assert len(equal) == 12 * 22
    for (phase, place, step), is_equal in equal.items():
        distance, norm = np.linalg.norm(measured.get((phase, place, step), [(0, 1)]), axis=0)
        assert cells[phase, place][step] == (0 if is_equal else pytest.approx(distance / norm, rel=0.051))
    for step, median in page.figures["heat_map"]["medians"]["forward"]:
        sizes = sorted(d / n for key, pairs in measured.items() if key[::2] == ("forward", step) for d, n in pairs)
        assert median == pytest.approx(sizes[len(sizes) // 2], rel=0.051)
    assert page.root_row() == ("forward", "batch_norm1")
    assert cells["forward", "conv1"][0] == 0 < cells["forward", "conv1"][1]


def test_layers_are_paired_as_in_the_verdict():
    layers = "model.layers=[{}{{conv: {{channels: 4, kernel: 3}}}}, relu, flatten, {{linear: 10}}]"
    train("a.db", layers.format(""), "--steps 2")
    train("b.db", layers.format("relu, "), "--steps 2", "train.optimizer.lr=0.06")  # the pixels are not negative
    page = report(1)
    forward = {layer: cells[0] for (phase, layer), cells in page.cells().items() if phase == "forward"}
    assert [*forward.items()] == [
        ("relu1, only in b", "b"),
        *[(n, 0) for n in "conv1 relu1 flatten1 linear1 loss".split()],
    ]
    assert ("model.layers.0.conv.channels", "4", "4") in page.rows("config")
    assert ("model.layers.0.relu.name (only in B)", None, "relu1") in page.open_rows("config")


def test_tables_begin_with_the_evidence_and_go_on_with_the_other_differences():
    train("a.db", "--threads 1", "--isa scalar", "--steps 2")
    train("b.db", "--threads 2", "--mode vendor", "data.workers=2", "train.optimizer.lr=0.06", "--steps 2")
    page = report(1)
    assert page.open_rows("config") == [("train.optimizer.lr", "0.05", "0.06"), ("data.workers", "1", "2")]
    assert len(page.find("config").findall(".//tr[@class='cited']")) == 1
    for table in ("config", "environment"):
        a, b = (dict(query(run, f"SELECT key, value FROM {table}")) for run in ("a.db", "b.db"))
        rows = page.rows(table)
        assert set(rows) >= {(key, a.get(key), b.get(key)) for key in {*a, *b}}
        assert rows == sorted(rows, key=lambda row: row[1] == row[2])
    (kernel,) = [row for row in page.rows("kernels") if row[0] == "conv2, forward (conv)"]
    assert kernel[1] == "exact scalar"
    assert "OpenBLAS" in kernel[2]


def test_a_long_run_keeps_its_extremes_and_single_steps_where_it_parts():
    schedule = "train.schedule={{type: step, step_size: {}, gamma: 0.5}}"
    train("a.db", *TINY, "train.steps=4000", schedule.format(1500))
    train("b.db", *TINY, "train.steps=3000", schedule.format(2000))
    page, a, b = report(1), losses_of("a.db"), losses_of("b.db")
    assert page.figures["parting"] == 1500
    for points, values in zip(page.figures["curves"][0]["runs"], (a, b)):
        assert_summarizes(points, values)
        assert len(points) < 700
        assert [point[:2] for point in points if 1500 <= point[0] < 1532] == [[n, n] for n in range(1500, 1532)]
    assert_summarizes(page.figures["gap"]["points"], abs(a[:3000] - b) / a[:3000])
    steps = page.figures["heat_map"]["steps"]
    assert 32 <= len(steps) <= 64
    assert {0, 1499, 1500, 1501, 1502, 1503} <= set(steps)
    assert steps[-1] > 2500
    assert {step for step, cell in page.cells()["optimizer", "linear1"].items() if cell == 0} == {
        step for step in steps if step < 1500
    }
    assert len(page.source) < 200_000

    page = report(0, "--steps", "100:140")
    assert_summarizes(page.figures["curves"][0]["runs"][0], a[100:140], first=100)
    assert page.figures["heat_map"]["steps"] == [*range(100, 140)]
    page = report(1, "--steps", "2000:2010")
    assert page.figures["parting"] is None
    assert page.figures["heat_map"]["steps"] == [*range(2000, 2010)]
    assert "no step in common" in report(2, "--steps", "5000:").text("layers")


def test_metrics_are_curves_too():
    train("a.db")
    curves = {curve["name"]: curve["runs"][1] for curve in report(0, runs=["a.db", "a.db"]).figures["curves"]}
    assert list(curves) == ["loss", "accuracy", "test_loss", "top5_accuracy"]
    stored = query("a.db", "SELECT step, value FROM metrics WHERE name = 'accuracy'")
    assert [(point[0], point[3]) for point in curves["accuracy"]] == [(step, pytest.approx(x)) for step, x in stored]


def test_runs_that_agree_show_no_difference():
    train("a.db")
    train("b.db", "train.steps=8")
    page = report(2)
    assert page.find("verdict").get("class") == "incomplete"
    assert [len(points) for points in page.figures["curves"][0]["runs"]] == [12, 8]
    assert {cell for cells in page.cells().values() for cell in cells.values()} == {0}
    assert_summarizes(page.figures["gap"]["points"], [0] * 8)
    assert page.figures["parting"] is None


def test_missing_detail_is_said():
    train("a.db")
    train("b.db", "seed=6", "--detail steps")
    page = report(1)
    assert "heat_map" not in page.figures
    assert "b.db has --detail steps" in page.text("layers")
    assert "every op" in page.text("kernels")
    assert "conv1" not in page.text("kernels")
    assert page.find("size").find("figure") is not None

    train("b.db", "seed=6", "--detail ops:3:6", "--force")
    edit("b.db", "UPDATE traces SET sketches = NULL WHERE step = 3")
    cells = report(1).cells()["forward", "conv1"]
    assert list(cells) == [3, 4, 5]
    assert cells[3] == "?"
    assert cells[4] > 0.1


def test_the_band_is_drawn_with_the_gap_that_it_allows():
    samebits("noise", SMALL, "-o", "a.db", "--twins", "3")
    train("b.db", "train.optimizer.lr=0.06")
    page = report(1, "--noise", "a.db")
    stored = {row[0]: row for row in query("a.db", "SELECT step, low, high FROM band WHERE name = 'loss'")}
    band = [stored.get(step, (step, loss, loss)) for step, loss in enumerate(losses_of("a.db"))]
    assert stored
    assert_summarizes(page.figures["band"]["low"], [low for _, low, _ in band])
    assert_summarizes(page.figures["band"]["high"], [high for _, _, high in band])
    left_at, gap = page.figures["band"]["left_at"], page.figures["gap"]
    assert f"step {left_at}" in page.text("verdict").split("Noise")[1]
    assert [ours[3] > allowed[3] for ours, allowed in zip(gap["points"], gap["allowed"])].index(True) == left_at


class TestPyTorch:
    def test_losses_that_are_not_finite_are_counted(self):
        a, b = [1.0] * 900, [1.0] * 900
        b[700], b[800], b[850:] = 1e308, math.inf, [math.nan] * 50
        record("a.db", a)
        record("b.db", b)
        page = report(1)
        assert_summarizes(page.figures["curves"][0]["runs"][1], b)
        assert_summarizes(page.figures["gap"]["points"], [abs(x - 1) for x in b])

    def test_inference_has_no_loss(self):
        record("a.db", [math.nan] * 3)
        page = report(0, runs=["a.db", "a.db"])
        assert "No loss is on record" in page.text("loss")
        assert page.root.find(".//figure") is None

    def test_a_resumed_run_is_shown_where_it_goes_on(self):
        def ops(step):
            return [{"op": "aten::add", "place": "Net.fc", "hash": step, "sum": 0}]

        losses = [1 / (step + 1) for step in range(10)]
        record("a.db", losses, ops)
        record("b.db", [*losses[4:8], 1, 1], ops, first=4)
        page = report(1)
        assert_summarizes(page.figures["curves"][0]["runs"][1], [*losses[4:8], 1, 1], first=4)
        assert_summarizes(page.figures["gap"]["points"], [0, 0, 0, 0, 8, 9], first=4)
        assert page.cells() == {("forward", "Net.fc"): dict.fromkeys(range(4, 10), 0)}

    def test_tensors_are_paired_by_rank_module_and_value(self):
        def op(place, value, total=0.0, **more):
            return {"op": "aten::mul", "place": place, "hash": value, "sum": total, **more}

        ranks = [op("Net.ranks", 3, rank=0), op("Net.ranks", 4, 0.5, rank=1)]
        a = [op("Net.extra", 1), op("Net.extra", 2), *ranks, op("Net.nan", 5), op("Net.signs", 6), op("Net.lone", 7)]
        b = [op("Other.extra", 1), op("Other.extra", 1), op("Other.extra", 2), op("Other.ranks", 3, rank=0)]
        b += [op("Other.ranks", 8, 0.503, rank=1), op("Other.nan", 9, nans=1), op("Other.signs", 10)]
        record("a.db", [1], lambda step: a, ranks=2)
        record("b.db", [2], lambda step: b, ranks=2)
        cells = {layer: cells[0] for (_, layer), cells in report(1).cells().items()}
        assert cells == {"Net.extra": 0, "Net.ranks": 0.003, "Net.nan": "nan", "Net.signs": "?", "Net.lone": "a"}


def test_imported_runs_are_shown_by_their_own_epochs():
    import_losses("a", [1.5, 1.25, 1.125])
    import_losses("b", [1.5, 1.25, 1.0])
    page = report(1)
    assert [page.figures[key] for key in ("unit", "first_number", "parting")] == ["epoch", 1, 2]
    assert [curve["name"] for curve in page.figures["curves"]] == ["train/box_loss", "metrics/mAP50(B)"]
    assert_summarizes(page.figures["curves"][0]["runs"][1], [1.5, 1.25, 1.0])
    assert_summarizes(page.figures["gap"]["points"], [0, 0, 0.125 / 1.125])
    assert "Logs say nothing of single layers" in page.text("layers")


def test_the_value_that_differs_and_the_evaluations_are_offered_among_many():
    parts = {f"part{i:02}": 1 for i in range(14)}
    for path, last in (("a.db", 1), ("b.db", 2)):
        row = {"iteration": 19, "total_loss": 3, **parts, "part13": last}
        text = f"{json.dumps(row)}\n{json.dumps(row | {'iteration': 39, 'bbox/AP': 30})}\n"
        logs.imported(logs.write("metrics.json", text), to=path)
    figures = report(1).figures
    assert [curve["name"] for curve in figures["curves"]] == ["loss", "part13", *list(parts)[:12], "bbox/AP"]
    assert not figures["has_all_curves"]


def test_the_charts_follow_a_run_that_has_results_and_leave_out_one_with_another_unit():
    logs.imported(logs.write("env.txt", logs.collect_env()))
    import_losses("b", [1.5, 1.25])
    figures = report(2).figures
    assert (figures["unit"], figures["curves"][0]["name"], figures["curves"][0]["is_loss"]) == (
        "epoch",
        "train/box_loss",
        True,
    )
    logs.imported(logs.write("metrics.csv", "step,train/box_loss\n0,1\n1,2\n"))
    figures = report(2).figures
    assert (figures["unit"], figures["curves"][0]["runs"][1], figures["gap"]["points"]) == ("iteration", [], [])


def test_the_tables_have_the_seeds_and_the_images_that_logs_give():
    for path, seed in (("a.db", 5), ("b.db", 6)):
        images = logs.d2_line(f"Removed 0 images with no usable annotations. {seed}00 images left.")
        logs.imported(logs.write("log.txt", logs.d2_launch([19], seed=seed, generated=seed) + images), to=path)
    page = report(1)
    assert page.open_rows("config") == [("generated seed", "5", "6"), ("train images.samples", "500", "600")]
    assert "sha256" not in page.text("config")


def test_a_run_in_no_group_has_no_groups_colour():
    runs = {"short.db": ["--steps 1"], "a.db": [], "b.db": ["train.schedule.step_size=7"]}
    for path, changes in runs.items():
        train(path, *changes)
    assert [run["group"] for run in report(1, runs=runs).figures["runs"]] == [2, 0, 1]


def test_many_runs_are_grouped_on_top():
    runs = {"a.db": [], "b.db": ["seed=6"], "c.db": ["data.workers=2"], "d.db": ["train.optimizer.lr=0.06"]}
    for path, changes in runs.items():
        train(path, *changes)
    page = report(1, runs=runs)
    groups = [
        [name.text for name in group.iter("bdi")] for group in page.find("verdict").iterfind(".//dd[@class='group']")
    ]
    assert sorted(groups) == [["a.db", "c.db"], ["b.db"], ["d.db"]]
    assert page.rows("split1")[0] == ("seed", "5", "6")
    assert page.rows("split2")[0] == ("train.optimizer.lr", "0.05", "0.06")
    for points, path in zip(page.figures["curves"][0]["runs"], runs):
        assert_summarizes(points, losses_of(path))
    assert ("data.workers", "1", "1", "2", "1") in page.open_rows("config")
    assert page.figures["pair"][1] == "B"

    page = report(0, "--steps", "2:5", runs=["a.db", "c.db", "a.db"])
    assert [len(points) for points in page.figures["curves"][0]["runs"]] == [3, 3, 3]
    assert page.find("layers") is None


def test_check_writes_the_report_too():
    train("a.db")
    samebits("check", "a.db", "--set", "seed=6", "--html", "r.html", status=1)
    assert "seed" in Page().text("verdict")
    assert Page().root_row() == ("setup", "conv1")
