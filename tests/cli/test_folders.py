"""`format: folder`: which files become which samples, and that nothing else about a copy of them counts."""

import os
import shutil
import signal
import subprocess
import unicodedata
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from launcher import needs_mpi, train_on
from photo_sets import SHARED, batches, noise, on_folder, photos, png, write, write_files
from support import SAMEBITS, SMALL, as_flags, diff, query, refusal, samebits, show, train

AUGMENTED = "data.augment=[resized_crop, flip]"


def digest(folder, *changes):
    train("a.db", *on_folder(folder), AUGMENTED, *changes, "--force")
    return show("a.db")["run_digest"]


def warnings(done):
    return [line.split("warning: ")[1] for line in done.stderr.splitlines() if "warning: " in line]


def refused(*changes):
    return refusal("train", SMALL, "-o", "a.db", *as_flags(changes))


def damaged():
    """In a way that only decoding shows."""
    content = bytearray(png(noise(0)))
    content[80] ^= 1
    return content


def counts():
    return dict(query("a.db", "SELECT split, samples FROM data WHERE name NOT LIKE '%labels'"))


def trained_on():
    rows = query("a.db", "SELECT samples FROM step_records WHERE epoch = 0")
    return sorted(int(number) for (blob,) in rows for number in np.frombuffer(blob, "<i4"))


def test_classes_and_files_go_by_the_bytes_of_their_names():
    names = ["B/10.PNG", "B/9.Jpeg", "B/Z.png", "B/a.png", "B/deep/er/0.png", "a/é.png", "a/猫.png", "蜂/1.png"]
    write_files("set/train", {name: png(noise(i, 8, 8)) for i, name in reversed(list(enumerate(names)))})
    write("set/val/a/0.png", png(noise(0)))
    (batch,) = batches([0], *on_folder("set", shuffle=False), "train.batch_size=8")
    assert batch["labels"].tolist() == [0, 0, 0, 0, 0, 1, 1, 2]
    assert np.array_equal(batch["input"], np.float32([noise(i, 8, 8) for i in range(8)]) / np.float32(255))
    assert show("a.db")["data"][1]["classes"] == ["B", "a", "蜂"]


def test_workers_change_no_bit():
    write_files("set", photos())
    train("b.db", *on_folder("set", workers=0), AUGMENTED)
    for workers in (1, 7):
        digest("set", f"data.workers={workers}")
        diff("identical")


def test_copies_that_differ_in_order_spelling_links_or_litter_are_identical():
    # Decomposed, each of these would sort before the name that it now follows.
    files = {name.replace("/0.", "/f.").replace("/1.", "/é."): x for name, x in photos(classes="zé한").items()}
    write_files("plain", files)
    write_files("mac", {unicodedata.normalize("NFD", name): x for name, x in reversed(files.items())})
    litter = ["train/.DS_Store", "train/z/._f.png", "train/z/Thumbs.db", "val/z/spin.gif", "__MACOSX/train/z/._f.png"]
    write_files("mac", dict.fromkeys(litter, b"litter") | {"train/.ipynb_checkpoints/f.png": png(noise(0))})
    Path("mac/train/untitled folder").mkdir()
    write_files("linked", {name.replace("val/", "Valid/"): x for name, x in files.items() if "train/" not in name})
    Path("linked/Train/z").mkdir(parents=True)
    for path in Path("plain/train/z").iterdir():
        Path("linked/Train/z", path.name).symlink_to(path.resolve())
    for name in "é한":
        Path("linked/Train", unicodedata.normalize("NFD", name)).symlink_to(Path("plain/train", name).resolve())

    assert warnings(train("a.db", *on_folder("plain"), AUGMENTED)) == []
    assert warnings(train("b.db", *on_folder("mac/"), AUGMENTED)) == [
        "skipped 5 stray files: train/.DS_Store, train/.ipynb_checkpoints, train/z/._f.png and 2 more",
        "skipped 1 folder with no images: train/untitled folder",
    ]
    assert [each["key"] for each in diff("identical")["differences"] if "data." in each["key"]] == ["data.path"]
    train("b.db", *on_folder("linked"), AUGMENTED, "--force")
    diff("identical")


def test_names_that_are_not_utf_8_are_read():
    files = photos()
    write_files("plain", files)
    write_files("latin", {name.replace("cat/", os.fsdecode(b"c\xe4t/\xff")): x for name, x in files.items()})
    assert digest("plain") == digest("latin")


@pytest.mark.parametrize("names", [True, False])
def test_diff_names_the_file_that_differs_unless_names_are_kept_out(names):
    write_files("set", photos())
    train("a.db", *on_folder("set", record_names=names))
    write("set/train/bee/4.png", png(noise(99)))
    train("b.db", *on_folder("set", record_names=names))
    (finding,) = diff("diverged")["findings"]
    assert finding["cause"] == "data-content"
    assert ("train/bee/4.png" in samebits("diff", "a.db", "b.db", status=1).stdout) == names
    assert names or b"4.png" not in Path("a.db").read_bytes()


@pytest.mark.parametrize(
    ("folders", "keys", "expected"),
    [
        (["train", "validation"], {}, {"train": 18, "test": 6}),
        (["Training", "Testing"], {}, {"train": 18, "test": 6}),
        (["train", "valid", "test"], {}, {"train": 18, "validation": 6, "test": 3}),
        (["train", "val", "test"], {"validation_folder": "none"}, {"train": 18, "test": 3}),
        (["train", "val", "test"], {"test_folder": "val"}, {"train": 18, "test": 6}),
        (["train", "val", "test"], {"folds": 2}, {"train": 18, "validation": 9, "test": 3}),
        (["a/b", "c"], {"train_folder": "a/b", "test_folder": "c"}, {"train": 18, "test": 6}),
        (["train"], {}, {"train": 18, "test": 4}),
        (["."], {"test": 0.5, "validation": 0.3}, {"train": 18, "validation": 3, "test": 9}),
    ],
)
def test_splits_are_found_named_or_held_out(folders, keys, expected):
    write_files("set", photos([(f"{folder}/", count) for folder, count in zip(folders, (6, 2, 1))]))
    done = train("a.db", *on_folder("set", **keys))
    assert counts() == expected
    assert ("validation accuracy" in done.stderr) == ("validation" in expected)
    assert ("no test split was found in set, so 4 of the 18 samples" in done.stderr) == (folders == ["train"])


def test_trains_may_be_a_class_and_unlabelled_tests_are_no_split():
    write_files("vehicles", photos([("", 5)], ["bus", "test", "train"]))
    train("a.db", *on_folder("vehicles"))
    assert show("a.db")["data"][1]["classes"] == ["bus", "test", "train"]
    write_files("contest", photos() | {"test/0.png": png(noise(0))})
    assert warnings(train("b.db", *on_folder("contest"))) == [
        "not used, as no split with folders of classes: test in contest"
    ]


def test_splits_with_unknown_names_do_not_pass_for_classes_in_silence():
    write_files("set", photos([("seg_train/", 2), ("seg_test/", 2)]))
    (warning,) = warnings(train("a.db", *on_folder("set")))
    assert "if they are splits, name them with data.train_folder" in warning


def write_unbalanced():
    write_files("set", photos([("", 20)], "a") | photos([("", 10)], "b") | photos([("", 5)], "c"))
    return [*on_folder("set"), "train.batch_size=35", "train.steps=1", "--force"]


def by_class(samples):
    return sorted(Counter((number >= 20) + (number >= 30) for number in samples).items())


def test_a_seeded_split_gives_each_class_its_share():
    common, drawn = write_unbalanced(), set()
    for seed in range(3):
        train("a.db", *common, f"seed={seed}")
        assert by_class(trained_on()) == [(0, 16), (1, 8), (2, 4)]
        drawn.add(tuple(trained_on()))
    assert len(drawn) == 3


def test_folds_are_stratified_and_hold_each_sample_out_once():
    common, held = write_unbalanced(), []
    for fold in range(5):
        train("a.db", *common, "data.folds=5", f"data.fold={fold}")
        assert counts() == {"train": 35, "test": 7}
        held += set(range(35)) - set(trained_on())
        assert by_class(held[-7:]) == [(0, 4), (1, 2), (2, 1)]
    assert sorted(held) == list(range(35))


def test_a_class_that_the_test_split_lacks_shifts_no_label():
    files = photos()
    write_files("all", files)
    losses = {}
    for name in ("ant", "bee", "cat"):
        write_files(name, {path: x for path, x in files.items() if "train" in path or name in path})
        (warning,) = warnings(train("a.db", *on_folder(name), "--force"))
        assert warning == f"{name}/val has no images of " + " and ".join(sorted({"ant", "bee", "cat"} - {name}))
        ((losses[name],),) = query("a.db", "SELECT value FROM metrics WHERE name = 'test_loss'")
    train("b.db", *on_folder("all"))
    ((whole,),) = query("b.db", "SELECT value FROM metrics WHERE name = 'test_loss'")
    assert whole == pytest.approx(sum(losses.values()) / 3, rel=1e-12)


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        ({"val/Bee/0.png": png(noise(0))}, "set/val has the class 'Bee', of which set/train has no images"),
        ({"val/dog/0.png": png(noise(0))}, "set/val has the class 'dog'"),
        ({"valid/ant/0.png": png(noise(0))}, "both set/val and set/valid look like the validation split"),
        ({"train/ant/x.jpg": b""}, "set/train/ant/x.jpg: "),
        ({"train/ant/x.jpg": b"GIF89a" + bytes(40)}, "set/train/ant/x.jpg: "),
        (
            {"train/ant/x.png": png(noise(0))[:-50]},
            "x.png: the PNG is truncated; replace it, or take it out of the data",
        ),
        ({"val/ant/x.png": damaged()}, "set/val/ant/x.png: the PNG is damaged"),
        ({"val/ant/x.png": damaged(), "test/ant/0.png": png(noise(0))}, "set/val/ant/x.png: the PNG is damaged"),
        (dict.fromkeys(["val/ant/x.png", "val/bee/y.png"], b"<html>"), "Nor can val/bee/y.png be read"),
        ({"train/ant/x.png": png(noise(0, 1, 9000))}, "x.png: at 9000 x 1 pixels it is too narrow"),
        ({"train/dog/0.png": png(noise(0))}, "the model ends with 3 scores, but the data has 4 classes"),
    ],
)
def test_a_bad_file_or_folder_is_named_before_anything_is_written(extra, message):
    write_files("set", photos() | extra)
    assert message in refused(*on_folder("set"))
    assert not Path("a.db").exists()


@pytest.mark.parametrize(
    ("target", "message"), [("..", "is a link to a folder that holds it"), ("gone", "is a link that leads nowhere")]
)
def test_a_bad_link_is_named(target, message):
    write_files("set", photos())
    Path("set/train/ant/link").symlink_to(target)
    assert refused(*on_folder("set")).endswith(f"set/train/ant/link {message}")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("data.path=nowhere", "data.path: nowhere is not a folder"),
        ("data.path=.", "has only the class 'set'"),
        ("data.path=set/train/ant", "set/train/ant has no JPEG or PNG files in folders of classes"),
        ("data.test_folder=tset", "data.test_folder: set/tset is missing"),
        ("data.train_folder=none", "there is set/val, but no train/"),
        ("data.test=0.1", "data.test: the data has a test split of its own, in set/val"),
        ("data.format=null", "data.size: the format idx has no such key; it is for shapes, folder, coco"),
        ("data.format=null data.size=null", "for photos, set data.format to folder or coco"),
        ("data.fold=1", "data.fold: needs data.folds"),
        ("data.folds=3 data.fold=3", "the 3 folds are numbered from 0 to 2"),
        ("data.folds=30 data.fold=20", "data.folds: leaves none of the 18 samples to validate on"),
        ("data.folds=3 data.validation=0.1", "the fold is the validation split already"),
        ("data.resize=7", "data.resize: is smaller than data.size"),
        ("data.resize=[9,9,9]", "expected the shorter side, or [height, width]"),
        ("data.channels=2", "must be 1 for grey or 3 for RGB"),
        ("data.channels=1 data.normalize=imagenet", "data.normalize: has 3 numbers, but the images have 1 channel"),
        ("data.normalize=imagnet", "did you mean 'imagenet'?"),
        ("data.task=detection", "the format 'folder' is for classification only"),
        ("data.augment=[resize]", "this is for detection"),
        ("data.augment=[resized_crop] data.augment.0.resized_crop.scale=0.5", "scale: expected [least, most]"),
    ],
)
def test_a_wrong_setting_is_named(change, message):
    write_files("set", photos())
    assert message in refused(*on_folder("set"), *change.split())


@pytest.mark.parametrize("workers", [0, 4])
def test_damage_that_only_decoding_shows_ends_the_run_at_its_step(workers):
    write_files("set", photos() | {"train/cat/1.png": damaged()})
    done = train("a.db", *on_folder("set", shuffle=False, workers=workers), status=2)
    assert "step 2: set/train/cat/1.png: " in done.stderr
    assert query("a.db", "SELECT count(*) FROM steps") == [(2,)]
    assert show("a.db")["status"] == "failed"


@pytest.mark.parametrize("names", [True, False])
def test_a_failure_is_on_record_with_the_files_name_unless_names_are_kept_out(names):
    write_files("set", photos() | {"train/cat/1 Jane Doe.png": damaged()})
    done = train("a.db", *on_folder("set", shuffle=False, record_names=names), status=2)
    assert "set/train/cat/1 Jane Doe.png" in done.stderr
    assert (b"Jane" in Path("a.db").read_bytes()) == names
    assert names or "step 2: sample 13 of set/train: the PNG is damaged" in samebits("show", "a.db").stdout


@pytest.mark.parametrize("name", ["train/bee/2.png", "val/bee/1.png"])
def test_a_file_that_changes_under_a_run_ends_it_and_it_resumes_once_that_is_back(name):
    files = photos()
    write_files("set", files)
    changes = [*on_folder("set"), AUGMENTED, "train.steps=1000000", "train.checkpoint_every=0", "train.eval_every=2"]
    command = [SAMEBITS, "train", SMALL, "-o", "a.db", "--threads=1", *as_flags(changes)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if "steps  loss" in line)
        write("other.png", png(noise(99)))
        Path("other.png").replace(f"set/{name}")
        try:
            assert process.wait(60) == 2
        finally:
            process.send_signal(signal.SIGKILL)
        assert f"set/{name} has changed since the run started" in process.stderr.read()

    ((taken,),) = query("a.db", "SELECT count(*) FROM steps")
    assert f"_images are not those that it was started with; {name} has other content" in refused(*changes, "--resume")
    write_files("set", files)
    assert f"checkpoint after {taken} step" in train("a.db", *changes, "--resume", f"--steps {taken + 3}").stderr
    train("b.db", *changes, f"--steps {taken + 3}")
    diff("identical")


def test_a_run_is_checked_replayed_and_resumed_from_its_file_and_a_moved_copy():
    write_files("set", photos([("", 6)]))
    changes = [*on_folder("set", normalize="imagenet", folds=3, fold=1), AUGMENTED]
    train("a.db", *changes)
    train("b.db", *changes, "--steps 2")
    assert samebits("check", "a.db").stdout.startswith("IDENTICAL")
    shutil.move("set", "moved")
    assert "--set data.path=FOLDER" in samebits("check", "a.db", status=2).stderr
    samebits("replay", "a.db", "--step", 3, "--op", "conv1", "--set", "data.path=moved")
    train("b.db", *changes, "data.path=moved", "--resume")
    diff("identical")

    write("moved/ant/0.png", png(noise(99)))
    write("moved/ant/1.png", png(noise(98)))
    write("moved/ant/2.png", png(noise(97)))
    assert "ant/" in samebits("check", "a.db", "--set", "data.path=moved", status=1).stdout
    stderr = samebits("replay", "a.db", "--step", 3, "--set", "data.path=moved", status=2).stderr
    assert "moved is not the run's train_images" in stderr


@pytest.mark.slow
@needs_mpi
def test_ranks_with_copies_of_their_own_give_the_record_of_one_process():
    write_files("set", photos())
    write_files("copy", photos())
    changes = [*on_folder("set"), AUGMENTED, "train.shards=2"]
    train("a.db", *changes)
    train_on([[], ["data.path=copy", "data.workers=0"]], "b.db", *changes)
    diff("identical")


@pytest.mark.slow
def test_many_files_are_announced_and_not_held_in_memory():
    write("large.png", png(np.zeros((1000, 1000, 3))))
    for name in ("ant", "bee"):
        Path("set", name).mkdir(parents=True)
        for i in range(5000):
            os.link("large.png", f"set/{name}/{i}.png")
    command = [SAMEBITS, "train", SMALL, "--threads=1", *as_flags([*on_folder("set", test=0.001, workers=1)])]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        assert "taking the digests of the 10000 images in set" in process.stderr.read()
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    assert usage.ru_maxrss < 3e6  # kB, which starts at what this process has; all pixels would take 30 GB


@pytest.mark.slow
def test_vary_finds_nothing_that_matters():
    write_files("set", photos())
    assert "loader workers" in samebits("vary", SMALL, *as_flags([*on_folder("set"), AUGMENTED])).stdout


@pytest.mark.slow
@pytest.mark.skipif(not (SHARED / "hymenoptera").is_dir(), reason="the real photos are not here")
def test_real_photos():
    done = train("a.db", *on_folder(SHARED / "hymenoptera", size=32), AUGMENTED)
    assert warnings(done) == ["skipped 1 stray file: train/ants/imageNotFound.gif"]
    assert counts() == {"train": 131, "test": 70}
