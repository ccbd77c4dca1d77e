import json

import numpy as np
import pytest

SQUARE = [10, 10, 20, 10, 20, 20, 10, 20]


def coco(folder, name, photos, **entry):
    content = {
        "categories": [{"id": 0, "name": "field"}, {"id": 7, "name": "Weed"}, {"id": 3, "name": "soy2"}],
        "images": [{"id": n, "file_name": p, "height": 48, "width": 64} for n, p in enumerate(photos)],
        "annotations": [
            {"id": 1, "image_id": 0, "category_id": 7, "segmentation": [SQUARE]} | entry,
            {"id": 2, "image_id": 0, "category_id": 3, "segmentation": [[v + 20 for v in SQUARE]]},
        ],
    }
    folder.path(name).write_text(json.dumps(content))


def expected(first, second):
    mask = np.zeros((48, 64), np.uint8)
    mask[10:20, 10:20], mask[30:40, 30:40] = first, second
    return mask


def test_a_roboflow_export_keeps_its_splits_and_drops_its_placeholder(folder):
    for split in ("train", "valid", "test"):
        folder.photo(f"{split}/{split}.jpg")
        coco(folder, f"{split}/_annotations.coco.json", [f"{split}.jpg"])
    folder.prepare()
    assert folder.splits == {"train": "train", "valid": "val", "test": "test"}
    assert folder.classes == ("background", "soy2", "weed")
    assert np.array_equal(folder.result("valid"), expected(2, 1))


@pytest.mark.parametrize("subsets", [("default",), ("Train", "Validation")])
def test_a_cvat_export_finds_its_photos(folder, subsets):
    for subset in subsets:
        folder.photo(f"images/{subset}/a.jpg")
        coco(folder, f"annotations/instances_{subset}.json", ["a.jpg"])
    folder.prepare()
    assert folder.splits in ({"a": "train"}, {"images_Train_a": "train", "images_Validation_a": "val"})
    assert len(folder.splits) == len(subsets)


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ({"segmentation": []}, "no outline, box or keypoint"),
        ({"segmentation": {"size": [48, 64], "counts": [5, 10**6]}}, "do not add up"),
        ({"segmentation": {"size": [64, 48], "counts": [3072]}}, "another size"),
        ({"category_id": 99}, "unknown category"),
    ],
)
def test_a_bad_annotation_costs_only_its_photo(folder, entry, cause):
    folder.photo("a.jpg")
    folder.photo("b.jpg")
    coco(folder, "all.json", ["a.jpg", "b.jpg"], **entry)
    assert cause in folder.prepare(code=1)
    assert list(folder.splits) == ["b"]


def yolo_line(number, shift):
    return " ".join([str(number), *(str((v + shift) / (64, 48)[i % 2]) for i, v in enumerate(SQUARE))])


@pytest.mark.parametrize(
    ("name", "text", "flags"),
    [
        ("data.yaml", "nc: 2\nnames: ['weed', 'no']", ()),
        ("data.yaml", "names:\n  0: weed\n  1: no", ()),
        ("classes.txt", "weed\r\nno\r\n", ()),
        ("README.txt", "", ("--classes", "background,weed,no")),
        ("README.txt", "", ("--classes", "weed,no")),
        ("README.txt", "", ("--map", "0=weed", "--map", "1=no")),
    ],
)
def test_yolo_class_0_is_no_background(folder, name, text, flags):
    folder.photo("images/train/a.jpg")
    folder.photo("images/val/soil.jpg")
    folder.path("labels/train/a.txt").write_text(f"{yolo_line(0, 0)}\n\n{yolo_line(1, 20)}\n")
    folder.path("labels/val/soil.txt").write_text("")
    folder.path(name).write_text(text)
    folder.prepare(*flags)
    assert folder.classes == ("background", "weed", "no") and folder.splits == {"a": "train", "soil": "val"}
    assert np.array_equal(folder.result("a"), expected(1, 2))


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("0 .5 .5 .1 .1\n0 .1 .1 .5 .1 .5 .5", "--count class_0"),
        ("0 1 1 30 1 30 30", "in pixels"),
        ("0 .1 .1 .5 .1 .5 .5 .9", "odd count"),
    ],
)
def test_yolo_lines_that_are_no_outline_are_named(folder, line, cause):
    folder.photo("a.jpg")
    folder.path("a.txt").write_text(line)
    text = folder.prepare(code=1)
    assert "a.txt: line 1" in text and cause in text
