import shutil
from collections import Counter

import cv2
import numpy as np
import pytest

from mmseg_crops.core.graph import groups_of
from mmseg_crops.data.dataset import DataSet
from mmseg_crops.data.splitting.scenes import fingerprint, same_scenes
from mmseg_crops.data.splitting.splits import Member, assign

SHARES = (0.7, 0.2, 0.1)


def scenes_of(photos):
    return groups_of(len(photos), same_scenes([fingerprint(np.ascontiguousarray(rgb)) for rgb in photos]))


@pytest.mark.parametrize("shape", [(48, 64), (300, 400)])
def test_flipped_turned_and_brightened_copies_are_one_scene(folder, shape):
    middle = (shape[1] / 2, shape[0] / 2)
    changes = [
        np.fliplr,
        np.flipud,
        np.rot90,
        lambda rgb: rgb[::-1, ::-1],
        lambda rgb: rgb.swapaxes(0, 1),
        lambda rgb: cv2.convertScaleAbs(rgb, alpha=1.4),
        lambda rgb: rgb // 3,
        lambda rgb: cv2.warpAffine(rgb, cv2.getRotationMatrix2D(middle, 33, 1), shape[::-1]),
        lambda rgb: cv2.warpAffine(rgb, cv2.getRotationMatrix2D(middle, -15, 1.2), shape[::-1])[:, ::-1],
        lambda rgb: cv2.resize(rgb, None, fx=1.7, fy=1.7),
    ]
    photos = [folder.ground(str(n), shape, shape[0] // 24) for n in range(len(changes))]
    copies = [change(rgb) for change, rgb in zip(changes, photos, strict=True)]
    assert scenes_of(photos + copies) == [[n, n + len(photos)] for n in range(len(photos))]


def test_the_order_of_the_photos_does_not_change_what_is_found(folder):
    grounds = [folder.ground(str(n), (300, 700), 12) for n in range(3)]
    prints = [fingerprint(rgb[:, left : left + 400].copy()) for rgb in grounds for left in range(0, 301, 50)]
    names = [f"day/{number}.jpg" for number in range(len(prints))]
    last, forwards, backwards = (
        len(prints) - 1,
        same_scenes(prints, names),
        same_scenes(prints[::-1], names[::-1]),
    )
    assert len(forwards) >= 18
    assert forwards == {(last - b, last - a): share for (a, b), share in backwards.items()}


@pytest.mark.parametrize("fixed", [True, False])
def test_a_marker_or_a_frame_in_every_photo_joins_none(folder, fixed):
    rng = np.random.default_rng(0)
    photos = [folder.ground(str(n), (300, 400), 10) for n in range(16)]
    for rgb in photos:
        top, left = (0, 0) if fixed else rng.integers(20, 200, 2)
        size = (300, 120) if fixed else (70, 70)
        rgb[top : top + size[0], left : left + size[1]] = (folder.ground("rig", size, 9)[..., :1] > 115) * 255
    assert len(scenes_of(photos)) == len(photos)


def test_shares_are_met_and_a_rare_class_reaches_every_split():
    members = [Member(str(n), frozenset({0, 1, 2} if n < 3 else {0, 1})) for n in range(100)]
    for seed in range(5):
        splits = assign(members, [(n, n + 1) for n in range(10, 60) if n % 3], SHARES, seed)
        assert sorted(splits[:3]) == ["test", "train", "val"]
        assert [splits.count(s) for s in ("train", "val", "test")] == pytest.approx([70, 20, 10], abs=1)


def test_group_by_keeps_plots_together_also_in_an_update(folder):
    for plot in range(6):
        folder.pair(f"plot{plot}_may")
    folder.prepare("--group-by", r"^plot\d+")
    for plot in reversed(range(6)):
        folder.pair(f"plot{plot}_june")
    folder.prepare()
    assert all(folder.splits[f"plot{plot}_may"] == folder.splits[f"plot{plot}_june"] for plot in range(6))
    assert len({sample.scene for sample in DataSet.open(folder.data).samples("train")}) == 4
    assert "matches no photo" in folder.prepare("--group-by", "bed", code=2)


@pytest.mark.parametrize("flags", [(), ("--overwrite",)])
def test_new_photos_change_no_id_and_no_split(folder, flags):
    for number in range(8):
        folder.labelme(f"m{number}", folder.box("leaf"))
    folder.prepare()
    before = folder.splits
    for number in range(8):
        folder.labelme(f"a{number}", folder.box("bulb"))
    shutil.move(folder.src / "m0.jpg", folder.path("sorted/m0.jpg"))
    folder.prepare(*flags)
    assert folder.classes == ("background", "leaf", "bulb")
    assert before.items() < folder.splits.items() and len(folder.splits) == 16


def test_a_photo_that_links_two_splits_is_left_out(folder):
    strip = folder.ground("row", (240, 640), 8)
    folder.pair("left", pixels=strip[:, :320])
    folder.pair("right", pixels=strip[:, 320:])
    folder.prepare()
    folder.pair("between", pixels=strip[:, 160:480])
    text = folder.prepare()
    assert "scenes of two splits (1):\n  images/between.jpg" in text
    assert sorted(folder.splits.values()) == ["train", "val"]


def test_pre_labels_never_reach_val_or_test(folder):
    flags = {"model_labelled": True}
    for number in range(5):
        folder.labelme(f"checked{number}", folder.box("leaf"), flags={"model_labelled": False})
        folder.labelme(f"guess{number}", folder.box("leaf"), flags=flags)
    folder.prepare()
    held_out = next(stem for stem, split in folder.splits.items() if split == "val")
    shutil.copy(folder.src / f"{held_out}.jpg", folder.src / "again.jpg")
    folder.labelme("again", folder.box("leaf"), photo=False, flags=flags)
    assert "again.jpg" in folder.prepare()
    assert Counter(split for stem, split in folder.splits.items() if "checked" not in stem) == {"train": 5}


def test_pre_labels_are_dealt_once_checked_unless_a_model_may_know_them(folder):
    def label(stems, unchecked, photo):
        for stem in stems:
            folder.labelme(stem, folder.box("leaf"), photo=photo, flags={"model_labelled": unchecked})
        return folder.prepare()

    assert "no photos in val. Check some pre-labels" in label("abcdefghij", True, True)
    label("abcdefghij", False, False)
    assert Counter(folder.splits.values()) == {"train": 7, "val": 2, "test": 1}
    label("klmnopqrst", True, True)
    label("klmnopqrst", False, False)
    assert {folder.splits[stem] for stem in "klmnopqrst"} == {"train"}


def test_a_source_without_val_gives_some_of_train(folder):
    for number in range(10):
        folder.pair(f"{'test' if number < 2 else 'train'}/{number}")
    folder.prepare()
    assert Counter(folder.splits.values()) == {"train": 6, "val": 2, "test": 2}
    assert folder.splits["0"] == folder.splits["1"] == "test"
