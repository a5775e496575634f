"""`format: coco`: finding the files, and what becomes of images and boxes."""

import hashlib
import json
import os
import unicodedata
from pathlib import Path

import numpy as np
import pytest
from photo_sets import SHARED, Stream, batches, noise, png, write
from support import SMALL, as_flags, diff, query, refusal, samebits, show, train

DETECTOR = "model={type: retinanet, backbone: resnet18, width: 2, channels: 4, head_convs: 1}"
SIZES = [(20, 30), (33, 21), (10, 40), (24, 24), (25, 31)]


def on_coco(path, **keys):
    data = json.dumps({"format": "coco", "path": str(path), "size": 24, "max_size": 60, **keys})
    return [f"data={data}", DETECTOR, "train={steps: 1, batch_size: 2}"]


def annotations(count, name="{}.png"):
    images = [
        {"id": 3 * i, "file_name": name.format(i), "height": rows, "width": columns}
        for i, (rows, columns) in enumerate(SIZES[:count])
    ]
    boxes = [
        {"id": i + 1, "image_id": 3 * i, "category_id": 4 + i % 2 * 3, "bbox": [2.5, 1 + i, 9 + i, 4.25]}
        for i in range(count)
    ]
    return {"images": images, "annotations": boxes, "categories": [{"id": 4, "name": "a"}, {"id": 7, "name": "b"}]}


def write_split(path, folder, content, first=0):
    write(path, json.dumps(content).encode())
    for i in range(len(content["images"])):
        write(f"{folder}/{i}.png", png(noise(first + i, *SIZES[i])))


def write_set(content=None):
    write_split("set/train.json", "set/train", content or annotations(5))
    write_split("set/val.json", "set/val", annotations(1), 10)


def refused(*changes):
    return refusal("train", SMALL, "-o", "a.db", *as_flags(changes))


def loaded(path):
    return query(path, "SELECT name, samples, sha256 FROM data")


LAYOUTS = {
    "coco": ("annotations/instances_{}2017.json", "{}2017", "val", "{}.png"),
    "yolo's copy": ("annotations/instances_{}2017.json", "images/{}2017", "val", "{}.png"),
    "roboflow": ("{}/_annotations.coco.json", "{}", "valid", "{}.png"),
    "fiftyone": ("{}/labels.json", "{}/data", "validation", "{}.png"),
    "windows": ("{}.JSON", "{}", "Test", "C:\\Users\\me\\{}.png"),
}


@pytest.mark.slow
@pytest.mark.parametrize(("file", "folder", "other", "name"), LAYOUTS.values(), ids=LAYOUTS)
def test_layouts_are_found_and_give_the_same_data(file, folder, other, name):
    write_set()
    train("a.db", *on_coco("set"))
    for split, count, first in (("train", 5, 0), (other, 1, 10)):
        write_split(f"other/{file.format(split)}", f"other/{folder.format(split)}", annotations(count, name), first)
    if "instances" in file:
        write("other/annotations/captions_train2017.json", b"{}")
    train("b.db", *on_coco("other"))
    assert loaded("a.db") == loaded("b.db")
    diff("identical")


@pytest.mark.slow
def test_a_lone_file_is_split_and_names_match_in_either_normal_form():
    content = annotations(5, "/data/upload/7/é{}.png")
    for image in content["images"]:
        del image["width"], image["height"]
    write("set/result.json", json.dumps(content).encode())
    for i, size in enumerate(SIZES):
        write(unicodedata.normalize("NFD", f"set/images/é{i}.png"), png(noise(i, *size)))
    train("a.db", *on_coco("set", test=0.4))
    assert [row[:2] for row in loaded("a.db")] == [("train_images", 5), ("train_labels", 5), ("test_split", 2)]
    assert show("a.db")["data"][1]["classes"] == ["a", "b"]
    assert samebits("check", "a.db").stdout.startswith("IDENTICAL")


@pytest.mark.slow
def test_a_moved_box_is_a_difference_of_content_in_its_image():
    write_set()
    train("a.db", *on_coco("set"), "train.batch_size=5")
    content = annotations(5)
    content["annotations"][3]["bbox"][0] += 0.01
    write_set(content)
    train("b.db", *on_coco("set"), "train.batch_size=5")
    assert diff("diverged")["findings"][0]["cause"] == "data-content"
    assert "train/3.png" in samebits("diff", "a.db", "b.db", status=1).stdout


@pytest.mark.slow
def test_images_and_boxes_are_resized_flipped_and_padded_as_by_torchvision():
    torch = pytest.importorskip("torch")
    functional = pytest.importorskip("torchvision.transforms.functional")
    from torchvision.models.detection.transform import GeneralizedRCNNTransform, resize_boxes
    from torchvision.ops import box_convert, clip_boxes_to_image

    content = annotations(5)
    del content["annotations"][4]  # an empty image
    for bbox, crowd in [([-3, 15, 50, 9], 0), ([1, 1, 5, 5], 1), ([4, 4, 0, 3], 0), ([30, 2, 5, 5], 0)]:
        content["annotations"].append({"id": 9, "image_id": 0, "category_id": 7, "bbox": bbox, "iscrowd": crowd})
    write_set(content)
    sizes, mean, std = [16, 24, 37], [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
    changes = on_coco("set", normalize="imagenet", augment=[{"resize": sizes}, "flip"])
    warning = "left out of training 2 boxes with no area inside the image, in train/0.png\n"
    assert warning in train("b.db", *changes).stderr
    ours = batches(range(6), *changes, "train={steps: 6, batch_size: 3}")

    for step, samples in query("a.db", "SELECT step, samples FROM step_records"):
        images = []
        for place, sample in enumerate(np.frombuffer(samples, "<i4")):
            image = functional.to_pil_image(noise(sample, *SIZES[sample]).astype(np.uint8))
            image = functional.resize(image, sizes[Stream(5, "data/resize").below(step, place, 3)], max_size=60)
            own = [box for box in content["annotations"] if box["image_id"] == 3 * sample and not box.get("iscrowd")]
            boxes = box_convert(torch.tensor([box["bbox"] for box in own]).double().view(-1, 4), "xywh", "xyxy")
            boxes = resize_boxes(clip_boxes_to_image(boxes, SIZES[sample]), SIZES[sample], image.size[::-1])
            if Stream(5, "data/flip").unit(step, place) < 0.5:
                image = functional.hflip(image)
                boxes[:, [0, 2]] = image.width - boxes[:, [2, 0]]
            images.append(functional.normalize(functional.to_tensor(image), mean, std))
            rows = [[*box, each["category_id"] == 7] for box, each in zip(boxes.tolist(), own)]
            rows = [row for row in rows if row[0] < row[2] and row[1] < row[3]]
            assert np.allclose(ours[step]["labels"][place], (rows + [[0, 0, 0, 0, -1]] * 2)[:2], rtol=0, atol=1e-5)
        canvas = GeneralizedRCNNTransform(1, 1, mean, std).batch_images(images)
        assert np.array_equal(ours[step]["input"], canvas.permute(0, 2, 3, 1))


@pytest.mark.slow
@pytest.mark.skipif(not (SHARED / "bccd").is_dir(), reason="the real cells are not here")
def test_real_cells():
    train("a.db", *on_coco(SHARED / "bccd"))
    assert [row[1] for row in loaded("a.db")[::2]] == [205, 72, 87]
    assert show("a.db")["data"][1]["classes"] == ["RBC", "WBC", "Platelets"]


def digest_of(first, count):
    files = (png(noise(first + i, *SIZES[i])) for i in range(count))
    return hashlib.sha256(b"".join(hashlib.sha256(file).digest() for file in files)).hexdigest()


@pytest.mark.parametrize(
    ("file", "folder", "name", "keys"),
    [
        ("test.json", "all", "all/{}.png", {}),
        ("v2/test/labels.json", "v2/test", "{}.png", {"test_annotations": "v2/test/labels.json"}),
        ("val.json", "odd", "{}.png", {"validation_images": "odd"}),
    ],
)
def test_other_images_of_the_same_names_are_not_taken(file, folder, name, keys):
    write_split("set/train.json", "set/train", annotations(2))
    write_split(f"set/{file}", f"set/{folder}", annotations(1, name), 10)
    for decoy in ("test", "val"):
        write(f"set/{decoy}/0.png", png(noise(99, *SIZES[0])))
    os.mkfifo("set/train/test.json")
    train("a.db", *on_coco("set", **keys))
    assert loaded("a.db")[2] == ("test_images", 1, digest_of(10, 1))


def test_two_names_do_not_share_a_file_by_their_tails():
    content = annotations(2, "camera{}/0.png")
    del content["images"][1]["width"], content["images"][1]["height"]
    expect(content, "has both camera0/0.png and camera1/0.png, and there is only set/train/0.png for them")


def compare_with(content):
    for path, each in (("a.db", annotations(5)), ("b.db", content)):
        write_set(each)
        train(path, *on_coco("set"))
    (finding,) = diff("diverged")["findings"]
    return finding


def test_ids_as_text_change_only_the_order():
    content = annotations(5)
    for image, box in zip(content["images"], content["annotations"]):
        image["id"] = box["image_id"] = str(image["id"])
    finding = compare_with(content)
    assert finding["cause"] == "data-order"
    assert {"key": "train file train/4.png", "a": "sample 4", "b": "sample 1"} in finding["evidence"]  # "12" < "3"


def test_a_class_without_boxes_is_named_and_no_file_is_blamed_for_it():
    content = annotations(5)
    content["categories"].append({"id": 9, "name": "c"})
    finding = compare_with(content)
    assert finding["cause"] == "data-content"
    assert finding["reason"].endswith("; the classes differ")
    assert finding["evidence"][-1] == {"key": "class 2", "a": None, "b": "c"}
    assert len(finding["evidence"]) == 2


@pytest.mark.parametrize(
    ("bbox", "warning"),
    [
        ([2, 2, 8, 8], None),
        ([0.5, 0.5, 0.2, 0.2], "no number in the boxes of set/train.json is over 1"),
        ([12, 5, 20, 9], "3 of the 5 boxes in set/train.json reach far beyond their image"),
    ],
)
def test_boxes_as_shares_or_corners_do_not_pass_in_silence(bbox, warning):
    content = annotations(5)
    for box in content["annotations"]:
        box["bbox"] = bbox
    write_set(content)
    stderr = train("a.db", *on_coco("set")).stderr
    assert warning in stderr if warning else "warning" not in stderr


def test_a_classifier_is_refused():
    write_set()
    assert "this is a classifier, and the data has boxes" in refused(on_coco("set")[0])


def expect(content, message, **keys):
    write_set(content)
    assert message in refused(*on_coco("set", **keys))


def test_missing_images_are_counted_and_named():
    write_set()
    for i in (0, 3):
        Path(f"set/train/{i}.png").unlink()
    assert "set/train lacks 2 of the 5 images of set/train.json: 0.png and 3.png" in refused(*on_coco("set"))


def test_a_folder_that_cannot_be_guessed_is_asked_for():
    write_split("set/result.json", "set/pictures", annotations(5))
    assert "such as 0.png; name their folder with data.train_images" in refused(*on_coco("set"))


def test_annotations_that_cannot_be_chosen_are_asked_for():
    write_set()
    assert "name it with data.train_annotations" in refused(*on_coco("set/val"))
    write("set/old/train.json", b"{}")
    message = "both set/old/train.json and set/train.json look like the train split; choose with data.train_annotations"
    assert message in refused(*on_coco("set"))


def test_sizes_that_disagree_are_named():
    content = annotations(5)
    content["images"][1]["width"] = content["images"][4]["height"] = 64
    expect(content, "set/train/1.png is 21 x 33 pixels, but set/train.json says 64 x 33; its boxes may have been")
    expect(content, "Sizes also differ for train/4.png")


def test_a_size_that_is_turned_points_to_exif():
    content = annotations(5)
    content["images"][0].update(height=30, width=20)
    expect(content, "turned upright by their EXIF orientation")


def test_there_must_be_a_box_to_train_on():
    content = annotations(5)
    for box in content["annotations"]:
        box["iscrowd"] = 1
    expect(content, "set/train.json has no boxes to train on")


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"augment": ["resized_crop"]}, "this is for classification"),
        ({"augment": [{"resize": [24, 61]}]}, "data.max_size: the longer side's 60 is less than a shorter side of 61"),
        ({"augment": [{"resize": []}]}, "expected from 1 to 32 whole numbers"),
        ({"test_annotations": "test.json"}, "data.test_annotations: set/test.json is missing"),
        ({"test_images": "train/none"}, "set/train/none lacks 1 of the 1 images"),
    ],
)
def test_a_wrong_setting_is_named(keys, message):
    expect(None, message, **keys)
