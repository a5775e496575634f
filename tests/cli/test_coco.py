"""COCO files as tools export them, and average precision against pycocotools."""

import json
import struct
from pathlib import Path

import numpy as np
import pytest
from probe import SAMPLES, complaint, needs_probe, needs_samples, output

pytestmark = needs_probe
EXPORTS = ["cvat/instances_default.json", "label_studio/result.json", "roboflow/_annotations.coco.json"]


def small():
    return {
        "annotations": [
            {"id": 0, "image_id": 9, "category_id": 7, "bbox": [1, 2, 3.5, 4], "area": 5, "segmentation": [[1, 2]]},
            {"id": 1, "image_id": 0, "category_id": 0, "bbox": [0, 0, 9, 9], "iscrowd": 1},
            {"id": 2, "image_id": 9, "category_id": 0, "bbox": [-1, 2, 0, 4], "iscrowd": 0, "area": None},
        ],
        "year": 2024,
        "images": [
            {"id": 9, "file_name": "images\\蜂.jpg", "width": 30, "height": 20},
            {"id": 4, "file_name": "empty.jpg"},
            {"id": 0, "file_name": "a.png", "width": 10, "height": 10},
        ],
        "categories": [{"id": 7, "name": "bee"}, {"id": 0, "name": "ant"}],
    }


SMALL = {
    "classes": [[0, "ant"], [7, "bee"]],
    "images": [
        [0, "a.png", 10, 10, [[0, [0, 0, 9, 9], 81, True]]],
        [4, "empty.jpg", 0, 0, []],
        [9, "images/蜂.jpg", 20, 30, [[1, [1, 2, 3.5, 4], 5, False], [0, [-1, 2, 0, 4], 0, False]]],
    ],
}


def saved(content, name="a.json"):
    Path(name).write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
    return name


def read(*paths):
    return json.loads(output("read", *paths))


def with_categories(*categories):
    keys = ["id", "name", "supercategory"]
    return {**small(), "categories": [dict(zip(keys, category)) for category in categories]}


def test_a_file_is_read_however_it_was_saved():
    loose = {**small(), "licenses": [{"id": 1}, [], "x"], "videos": []}
    loose["images"][0].update(id=9.0, width="30")
    loose["annotations"][0].update(category_id="7", bbox=["1", "2", "3.5", "4"])
    loose["annotations"][1].update(iscrowd=True)
    windows = json.dumps(small(), indent="\t", ensure_ascii=False).replace("\n", "\r\n").encode("utf-8-sig")
    for content in [small(), loose, windows, json.dumps(small(), separators=",:", sort_keys=True).encode()]:
        assert read(saved(content)) == SMALL


def test_only_roboflows_empty_parent_is_no_class():
    children = [(0, "ant", "bugs"), (7, "bee", "bugs")]
    assert read(saved(with_categories((-1, "bugs", "none"), *children))) == SMALL
    assert len(read(saved(with_categories((-1, "wasp", "none"), *children)))["classes"]) == 3
    assert read(saved(with_categories((0, "ant", "none"), (7, "bee", "ant")))) == SMALL
    namesake = with_categories((-1, "ant", "none"), (0, "ant", "ant"), (7, "bee", "ant"))
    assert read(saved(namesake), saved(small(), "train.json")) == SMALL


def test_a_test_files_classes_are_the_training_files():
    training = saved(with_categories((0, "bee"), (3, "wasp"), (7, "ant")), "train.json")
    test = read(saved(with_categories((0, "ant"), (1, "unused"), (7, "bee"))), training)
    assert test["classes"] == [[7, "bee"], [None, "wasp"], [0, "ant"]]
    assert [box[0] for box in test["images"][2][4]] == [0, 2]
    assert "'fly' (id 7) has boxes" in complaint("read", saved(with_categories((0, "ant"), (7, "fly"))), training)
    assert "both called 'ant'" in complaint("read", saved(with_categories((0, "ant"), (7, "ant"))), training)
    twins = saved(with_categories((0, "ant"), (7, "ant")))
    assert read(twins, twins) == read(twins)


@pytest.mark.parametrize(
    ("section", "change", "words"),
    [
        ("annotations", {"bbox": []}, "annotations[1]: 'bbox' is [], not [x, y, width, height]"),
        ("annotations", {"bbox": [1, 2, 3, "4,5"]}, "annotations[1]: 'bbox' is [1, 2, 3, \"4,5\"]"),
        ("annotations", {"bbox": [1, 2, 3, 1e300]}, "annotations[1]: 'bbox' is"),
        ("annotations", {"bbox": [1, 2, 3, float("nan")]}, "a.json:1: not valid JSON at byte"),
        ("annotations", {"category_id": None}, "annotations[1]: it has no 'category_id'"),
        ("annotations", {"category_id": 1}, "annotations[1]: no category has the id 1"),
        ("annotations", {"image_id": "9"}, 'annotations[1]: no image has the id "9"'),
        ("annotations", {"iscrowd": 2}, "annotations[1]: 'iscrowd' is 2, not 0 or 1"),
        ("images", {"id": 1.5}, "images[1]: 'id' is 1.5, not a whole number"),
        ("images", {"id": 0}, "both have the id 0"),
        ("images", {"width": -1}, "images[1]: 'width' is -1, not a size"),
        ("images", {"file_name": ""}, "images[1]: 'file_name' is \"\""),
        ("categories", {"id": 7}, "both have the id 7"),
        ("categories", {"name": []}, "categories[1]: 'name' is [], not text"),
    ],
)
def test_a_bad_entry_is_named(section, change, words):
    content = small()
    content[section][1].update(change)
    line = complaint("read", saved(content))
    assert line.startswith("a.json")
    assert words in line


def test_a_file_of_another_kind_says_so():
    text = json.dumps(small(), indent=1)
    for content, words in [
        (b"", "is not a JSON object"),
        ([{"image_id": 1}], "is not a JSON object"),
        ({}, "has no list of 'images'"),
        ({**small(), "images": {}}, "'images' is not a list"),
        ({**small(), "images": [1]}, "images[0]: it is not an object"),
        ({**small(), "images": []}, "lists no images"),
        (text.encode("utf-16"), "UTF-16"),
        (text.replace("bee", "bée").encode("latin-1"), "0xe9"),
        (text.replace('"area": 5', '"area": 5, "area": 6').encode(), "duplicate object key near '\"area\"'"),
        (text[:300].encode(), "ends too soon"),
        ((text[:-2] + ",}").encode(), "unexpected token near '}'"),
        (2 * text.encode(), "more after the object"),
        (text.replace('"year":', '"images": [], "year"').encode(), "a key and ':' expected"),
        (text.replace('"year"', '"images": [], "year"').encode(), "'images' comes twice"),
    ]:
        assert words in complaint("read", saved(content))


@needs_samples
@pytest.mark.parametrize("name", [*(f"coco-exports/{name}" for name in EXPORTS), "bccd/coco/val.json"])
def test_real_exports_are_read_whole(name):
    given, truth = json.loads((SAMPLES / name).read_text()), read(SAMPLES / name)
    assert truth["classes"] == [[entry["id"], entry["name"]] for entry in given["categories"]["roboflow" in name :]]
    assert len(truth["images"]) == len(given["images"])
    boxes = [(image[0], truth["classes"][box[0]][0], box[1]) for image in truth["images"] for box in image[4]]
    assert sorted(boxes) == sorted((box["image_id"], box["category_id"], box["bbox"]) for box in given["annotations"])


def random_truth(random, seed):
    """On a coarse grid, so that overlaps tie and fall on the thresholds."""
    ids = [int(id) for id in random.permutation(30)[: random.randint(1, 9)]]
    ids = [f"image {id}" for id in ids] if seed % 5 == 4 else ids
    annotations = [
        {
            "id": number + seed % 2,
            "image_id": ids[random.randint(len(ids))],
            "category_id": int(random.choice([0, 2, 5])),
            "bbox": [*random.randint(4, size=2).tolist(), *random.choice([0, 4, 5, 6, 8, 10], 2).tolist()],
            "area": float(random.choice([20, 0, -1, 2e10], p=[0.9, 0.04, 0.03, 0.03])),
            "iscrowd": int(random.rand() < 0.1),
        }
        for number in range(random.choice([1, 20, 60, 120]))
    ]
    images = [{"id": id, "file_name": "a.jpg"} for id in ids]
    categories = [{"id": id, "name": str(id)} for id in (5, 0, 9, 2)]
    return {"info": {}, "images": images, "categories": categories, "annotations": annotations}


def random_detections(random, truth, on_grid):
    boxes = [(index, box) for index, image in enumerate(truth["images"]) for box in image[4]]
    for _ in range(random.choice([1, 30, 300])):
        image, (label, (x, y, width, height), *_) = boxes[random.randint(len(boxes))]
        label = label if random.rand() < 0.8 else random.randint(len(truth["classes"]))
        for _ in range(130 if random.rand() < 0.005 else 1):  # more than count
            shift = random.choice([0, 0, 0, 0, 1, -1], 4) if on_grid else random.randn(4) * width / 12
            score = random.randint(1, 8) / 8 if on_grid else random.rand()
            yield struct.pack("qi5f", image, label, score, *np.add([x, y, x + width, y + height], shift))


def expect_as_pycocotools(path, random, on_grid):
    coco, cocoeval = (pytest.importorskip(f"pycocotools.{name}") for name in ("coco", "cocoeval"))
    Path("detections").write_bytes(b"".join(random_detections(random, read(path), on_grid)))
    ours = [float(word) for word in output("evaluate", path, "detections", "results.json").split()]
    truth = coco.COCO(path)
    evaluation = cocoeval.COCOeval(truth, truth.loadRes("results.json"), "bbox")
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    assert ours == pytest.approx(evaluation.stats[:3], abs=1e-12)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(60))
def test_average_precision_equals_pycocotools(seed):
    random = np.random.RandomState(seed)
    expect_as_pycocotools(saved(random_truth(random, seed)), random, on_grid=seed % 3 > 0)


@needs_samples
@pytest.mark.slow
@pytest.mark.parametrize("name", [*(f"coco-exports/{name}" for name in EXPORTS), "bccd/coco/val.json"])
def test_average_precision_on_real_exports_equals_pycocotools(name):
    expect_as_pycocotools(str(SAMPLES / name), np.random.RandomState(3), on_grid=False)
