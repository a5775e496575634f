"""Two copies of a folder of photos that differ in a few files, which every command must name."""

import getpass
import hashlib
import json
import os
import re
import shutil
import struct
import zlib
from pathlib import Path

import pytest
from checksum import edit
from launcher import needs_mpi, train_on
from photo_sets import noise, png, write
from support import ROOT, diff, query, refusal, samebits, show, train

NAMES = [f"train/{kind}/{number}.png" for kind in ("ants", "bees") for number in range(6)]
SETTINGS = ["train.batch_size=2", "train.steps=6", "model.layers.9.linear=2"]


def write_png(path, seed):
    write(path, png(noise(zlib.crc32(seed.encode()), 12, 12)))


def digest(path):
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()[:16]


@pytest.fixture(autouse=True)
def _two_copies(_in_empty_folder):
    for name in [*NAMES, "val/ants/0.png", "val/bees/0.png"]:
        write_png(f"a/{name}", name)
    shutil.copytree("a", "b")


def on(copy, *changes):
    return [
        f"data={{format: folder, path: '{Path(copy).resolve()}', size: 12, channels: 1, shuffle: false}}",
        *SETTINGS,
        *changes,
    ]


def compare(expected, *changes):
    for copy in "ab":
        train(f"{copy}.db", *on(copy, *changes))
    return diff(expected)


def files(entries):
    return [(entry["key"], entry["a"], entry["b"]) for entry in entries if " file " in entry["key"]]


def root(cause, *changes):
    (finding,) = compare("diverged", *changes)["findings"]
    assert finding["cause"] == cause
    return finding


@pytest.mark.slow
def test_the_changed_file_of_the_first_other_batch_is_named_first():
    for name in ("train/ants/1.png", "train/bees/4.png", "val/bees/0.png"):
        write_png(f"b/{name}", "other " + name)
    verdict = compare("diverged")
    (finding,) = verdict["findings"]
    assert (finding["step"], finding["cause"]) == (0, "data-content")
    assert "2 files have other content" in finding["reason"]
    expected = [(f"train file {name}", digest(f"a/{name}"), digest(f"b/{name}")) for name in (NAMES[1], NAMES[10])]
    assert files(finding["evidence"]) == expected
    assert [key for key, *_ in files(verdict["differences"])] == ["test file val/bees/0.png"]
    assert NAMES[1] in samebits("diff", "a.db", "b.db", "--html", "report.html", status=1).stdout
    assert NAMES[10] in Path("report.html").read_text()

    shuffled = []
    for seed in range(4):
        for copy in "ab":
            train(f"{copy}.db", *on(copy, "data.shuffle=true", f"seed={seed}", "--force"))
        finding = diff("diverged")["findings"][0]
        ((packed,),) = query("a.db", "SELECT samples FROM step_records WHERE step = ?", finding["step"])
        shuffled.append(finding["evidence"][0]["key"].split()[-1])
        assert NAMES.index(shuffled[-1]) in struct.unpack("<2i", packed)
    assert set(shuffled) == {NAMES[1], NAMES[10]}


def test_missing_and_extra_files_are_named_and_those_that_they_shift_are_not():
    Path("b", NAMES[2]).unlink()
    write_png("b/train/bees/蜂.png", "new")
    finding = root("data-content")
    assert files(finding["evidence"]) == [
        (f"train file {NAMES[2]}", digest(f"a/{NAMES[2]}"), None),
        ("train file train/bees/蜂.png", None, digest("b/train/bees/蜂.png")),
    ]
    assert finding["reason"].endswith("1 file is only in a.db, 1 file is only in b.db")


def test_a_second_copy_of_a_file_is_an_extra_one():
    shutil.copy(f"b/{NAMES[3]}", "b/train/ants/3 (1).png")
    assert [key for key, *_ in files(root("data-content")["evidence"])] == ["train file train/ants/3 (1).png"]


def test_a_file_in_another_class_is_named_with_its_new_place():
    Path("b", NAMES[5]).rename("b/train/bees/!.png")
    ((key, _, value),) = files(root("data-content")["evidence"])
    assert key == f"labelling of train file {NAMES[5]}"
    assert value.endswith(" as train/bees/!.png")


def test_a_new_name_matters_only_if_it_changes_the_order():
    Path("b", NAMES[1]).rename("b/train/ants/1b.png")
    assert files(compare("identical")["differences"]) == []
    Path("b/train/ants/1b.png").rename("b/train/ants/9.png")
    assert files(root("data-order", "--force")["evidence"]) == [
        (f"train file {NAMES[1]}", "sample 1", "sample 5 as train/ants/9.png")
    ]


def test_a_file_that_no_step_has_read_is_a_difference_and_no_finding():
    write_png(f"b/{NAMES[11]}", "other")
    assert [key for key, *_ in files(compare("identical", "train.steps=2")["differences"])] == [
        f"train file {NAMES[11]}"
    ]


def test_a_renamed_class_is_a_difference_and_no_finding():
    for split in ("train", "val"):
        Path("b", split, "bees").rename(f"b/{split}/wasps")
    verdict = compare("identical")
    assert [(each["key"], each["a"], each["b"]) for each in verdict["differences"] if each["section"] == "data"] == [
        ("class 1", "bees", "wasps")
    ]
    assert verdict["notes"][0].startswith("the runs' data is not the same")


def test_other_validation_data_is_the_cause_of_another_stop():
    for copy in "ab":
        shutil.copytree("a/val", f"{copy}/test")
    for kind, other in (
        ("ants", "bees"),
        ("bees", "ants"),
    ):  # so that the loss falls in one copy, and rises in the other
        for copy, source in (("a", kind), ("b", other)):
            shutil.copytree(f"a/train/{source}", f"{copy}/val/{kind}", dirs_exist_ok=True)
    stopping = ["train.early_stopping={patience: 1, every: 2, metric: loss}", "train.batch_size=12", "train.steps=10"]
    finding = root("data-content", *stopping)
    assert (finding["op"], finding["evidence"][0]["key"]) == (
        "early_stopping",
        "labelling of validation file val/ants/0.png",
    )


def test_a_long_list_is_kept_whole_and_its_changes_are_counted():
    for number in range(4200):
        os.link(f"a/{NAMES[number % 7]}", f"a/train/bees/x{number:04}.png")
    finding = root("data-content", "data.shuffle=true")
    assert "4200 files are only in a.db" in finding["reason"]
    assert len(files(finding["evidence"])) == 20
    assert "of the 4200 train files that differ, 20 are listed" in diff("diverged")["coverage"]
    assert show("a.db")["data"][0]["files"] == 4212
    edit("a.db", "DELETE FROM files WHERE first > 0")
    assert "a.db is damaged" in refusal("diff", "a.db", "b.db")


def test_names_can_be_kept_off_the_record_and_the_users_never_gets_on_it():
    def listed(path):
        return b"".join(zlib.decompress(lines) for (lines,) in query(path, "SELECT lines FROM files")).decode()

    write_png(f"b/{NAMES[3]}", "other")
    assert [key for key, *_ in files(root("data-content", "data.record_names=false")["evidence"])] == [
        "train file sample 3"
    ]
    assert ".png" not in listed("a.db")
    write_png(f"a/train/ants/{getpass.getuser()}/7.png", "own")
    train("c.db", *on("a"))
    assert "train/ants/USER/7.png\n" in listed("c.db")
    assert show("c.db")["data"][1]["classes"] == ["ants", "bees"]


def test_other_boxes_are_traced_to_their_image():
    for copy, width in [("a", 5), ("b", 6)]:
        images = [{"id": number, "file_name": name} for number, name in enumerate(NAMES[:3])]
        boxes = [
            {"image_id": number, "category_id": 1, "bbox": [1, 2, size, 8]} for number, size in enumerate([9, width])
        ]
        content = {"images": images, "annotations": boxes, "categories": [{"id": 1, "name": "ant"}]}
        for split in ("train", "test"):
            Path(copy, f"{split}.json").write_text(json.dumps(content))
        data = f"data={{format: coco, path: '{Path(copy).resolve()}', size: 32}}"
        train(f"{copy}.db", data, "train.steps=1", "train.shards=1", config=ROOT / "fixtures/retinanet.yaml")
    (finding,) = diff("diverged")["findings"]
    assert finding["cause"] == "data-content"
    assert [key for key, *_ in files(finding["evidence"])] == [f"labelling of train file {NAMES[1]}"]


def test_commands_that_run_again_name_the_file():
    train("a.db", *on("a", "--steps 3"))
    write_png(f"a/{NAMES[2]}", "other")
    assert f"{NAMES[2]} has other content" in train("a.db", *on("a", "--resume"), status=2).stderr
    assert f"{NAMES[2]} has other content" in samebits("replay", "a.db", "--step", 2, status=2).stderr
    assert f"train file {NAMES[2]}" in samebits("check", "a.db", status=1).stdout


def test_a_resume_names_a_validation_file_behind_a_held_out_test_split():
    train("a.db", *on("a", "data.test_folder=none", "--steps 3"))
    write_png("a/val/bees/0.png", "other")
    refused = train("a.db", *on("a", "data.test_folder=none", "--resume"), status=2)
    assert "val/bees/0.png has other content" in refused.stderr


@needs_mpi
def test_ranks_with_other_copies_name_the_file():
    write_png("b/val/bees/0.png", "other")
    done = train_on([on(copy, "train.shards=3", "train.batch_size=3") for copy in "aab"], "a.db", status=2)
    assert re.search("for rank 2 on .*, val/bees/0.png has other content", done.stderr)
