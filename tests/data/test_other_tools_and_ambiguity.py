"""Labels from ISAT, PhenoBench and X-AnyLabeling, and labels that could mean two things."""

import json
import math
import re
import shlex

import numpy as np
import pytest
from PIL import Image


def suggested(text, start):
    """The flags that a message gives after some words."""
    return shlex.split(re.search(rf"{start}((?: ?--map \S+[^\s.])+)", " ".join(text.split()))[1])


def plants_on_soil(plants):
    return np.where(plants[..., None], (40, 130, 30), (130, 100, 80)).astype(np.uint8)


@pytest.mark.parametrize("columns", [10, 50])
@pytest.mark.parametrize("white", [np.uint8(255), np.uint8(1), np.True_])
def test_inverted_masks_are_refused_with_the_flags_that_read_them(folder, columns, white):
    plants = np.broadcast_to(np.arange(64) < columns, (48, 64))
    folder.pair("a", ~plants * white, plants_on_soil(plants))
    text = folder.prepare(code=1)
    assert "inverted" in text and not folder.data.exists()
    folder.prepare(*suggested(text, "marks the plants, add"))
    assert np.array_equal(folder.result("a"), plants)


def test_a_closed_canopy_is_told_from_inverted_masks_by_its_photos_alone(folder, cli):
    plants = np.broadcast_to(np.arange(64) < 50, (48, 64))
    folder.pair("a", plants * np.uint8(255), plants_on_soil(plants))
    folder.prepare()
    assert np.array_equal(folder.result("a"), plants)
    command = "measure", folder.src / "masks", "--out", folder.src.parent / "out"
    refused = cli(*command)
    assert refused.code == 1 and "78% of the pixels are 255" in refused.text
    assert cli(*command, *suggested(refused.text, "does, add")).code == 0


@pytest.mark.parametrize("ids", [[(1, 2), (1, 2, 3)], [(1, 2, 3, 4, 5)] * 2, [(301, 302, 303), (401, 402)]])
def test_one_id_a_leaf_is_refused_with_the_flags_that_merge_them(folder, ids):
    for stem, own in zip("ab", ids, strict=True):
        folder.pair(stem, folder.ids(*own, dtype=np.uint16))
    folder.prepare(*suggested(folder.prepare(code=1), "If so, add"))
    assert folder.classes == ("background", "plant")
    assert np.array_equal(folder.result("a"), folder.ids(*ids[0], dtype=np.uint16) > 0)


def test_named_classes_are_never_taken_for_leaves(folder):
    folder.pair("a", folder.ids(1, 2, 3, 4, 5))
    folder.prepare("--classes", "soil,a,b,c,d,e")
    assert np.array_equal(folder.result("a"), folder.ids(1, 2, 3, 4, 5))


def test_isat_paints_by_layer_and_its_list_names_its_masks(folder, new_folder):
    def square(category, layer, side):
        return dict(category=category, layer=layer, segmentation=[[0, 0], [side, 0], [side, side], [0, side]])

    folder.photo("a.jpg")
    objects = [square("head", 2.0, 19), square("__background__", 3.0, 9), square("leaf", 1.0, 29)]
    info = dict(description="ISAT", name="renamed since.jpg", width=64, height=48)
    folder.path("a.json").write_text(json.dumps(dict(info=info, objects=objects)))
    folder.prepare()
    assert folder.classes == ("background", "head", "leaf")
    assert np.bincount(folder.result("a").ravel()).tolist()[1:] == [400 - 100, 900 - 400]

    exported = new_folder()
    exported.pair("a", exported.ids(1, 2))
    exported.path("masks/classification.txt").write_text("__background__\ncrop\nweed\n")
    exported.prepare()
    assert exported.classes == ("background", "crop", "weed")


@pytest.mark.parametrize(
    ("flags", "classes", "ids"),
    [
        ((), ("background", "crop", "weed"), (1, 2, 1, 2)),
        (("--classes", "soil,beet,other", "--map", "4=ignore"), ("soil", "beet", "other"), (1, 2, 1, 255)),
    ],
)
def test_phenobenchs_partly_visible_plants_are_crop_and_weed(folder, flags, classes, ids):
    folder.photo("train/images/a.png")
    folder.mask("train/semantics/a.png", folder.ids(1, 2, 3, 4, dtype=np.uint16))
    for name in ("plant_instances", "leaf_instances", "plant_visibility"):
        folder.mask(f"train/{name}/a.png", Image.fromarray(folder.ids(301, 302, dtype=np.uint16)))
    assert "without labels" not in folder.prepare(*flags)
    assert folder.classes == classes and np.array_equal(folder.result("a"), folder.ids(*ids))


@pytest.mark.parametrize(
    ("shape", "wide"),
    [
        (dict(points=[[52, 34], [12, 14]]), True),
        (dict(points=[[12, 14], [52, 34]], direction=math.pi / 2), False),
        (dict(points=[[22, 4], [42, 4], [42, 44], [22, 44]]), False),
    ],
)
def test_an_ellipse_fills_its_box(folder, shape, wide):
    folder.labelme("a", dict(shape, label="head", shape_type="ellipse"))
    folder.prepare()
    rows, columns = np.ogrid[-24:24, -32:32]
    radius = np.hypot(columns / (20 if wide else 10), rows / (10 if wide else 20))
    assert folder.result("a")[radius < 0.9].all() and not folder.result("a")[radius > 1.15].any()
