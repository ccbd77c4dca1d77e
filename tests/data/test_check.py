import json
import shutil

import numpy as np
import pytest
from PIL import Image

from mmseg_crops.core.errors import DataError
from mmseg_crops.data.check import require_trainable
from mmseg_crops.data.dataset import DataSet


@pytest.fixture
def made(folder):
    for number in range(10):
        folder.pair(str(number), folder.ids(1, 2))
    folder.prepare("--classes", "background,leaf,bulb")
    return folder


def set_classes(folder, *names):
    (folder.data / "dataset.json").write_text(json.dumps({"format": 1, "classes": names}))


def test_a_sound_set_passes_and_gets_a_sheet(made, cli):
    outcome = cli("check", made.data)
    assert outcome.code == 0 and "Warning" not in outcome.text
    assert np.asarray(Image.open(made.data / "contact_sheet.jpg")).std() > 20
    require_trainable(DataSet.open(made.data))


def test_all_problems_are_listed_at_once(made, cli):
    broken, bare, small, stray, repeated, *_ = DataSet.open(made.data).samples("train")
    broken.photo.write_bytes(broken.photo.read_bytes()[:-900])
    bare.mask.rename(bare.mask.with_name("orphan.png"))
    made.mask(small.mask, made.ids(1, shape=(24, 32)))
    made.mask(stray.mask, made.ids(38))
    Image.open(repeated.photo).transpose(Image.Transpose.FLIP_LEFT_RIGHT).save(
        made.data / "img_dir/test/copy.jpg"
    )
    shutil.copy(repeated.mask, made.data / "ann_dir/test/copy.png")
    set_classes(made, "background", "leaf", "bulb", "flower")
    outcome = cli("check", made.data)
    expected = [
        f"{broken.photo}: not a readable",
        f"{bare.photo}: has no mask",
        "orphan.png: a mask without a photo",
        f"{small.mask} is 32×24",
        f"{stray.mask}: value 38 (200 pixels)",
        "Class flower has no pixels",
        f"train/{repeated.photo.name} and test/copy.jpg",
    ]
    assert outcome.code == 1 and [line for line in expected if line not in outcome.text] == []


def test_training_refuses_masks_of_0_and_255(made):
    for mask in made.data.glob("ann_dir/*/*.png"):
        made.mask(mask, made.ids(255))
    with pytest.raises(DataError, match="255=leaf"):
        require_trainable(DataSet.open(made.data))


def test_classes_may_be_renamed_but_not_swapped(made):
    set_classes(made, "soil", "blade", "head")
    require_trainable(DataSet.open(made.data))
    set_classes(made, "background", "bulb", "leaf")
    with pytest.raises(DataError, match="value 1 is leaf"):
        require_trainable(DataSet.open(made.data))


@pytest.mark.parametrize(
    "text", ["", "[]", '{"classes": 3}', '{"format": 2}', '{"classes": ["a"], "palette": [1]}']
)
def test_a_damaged_description_is_named(made, cli, text):
    (made.data / "dataset.json").write_text(text)
    outcome = cli("check", made.data)
    assert outcome.code == 1 and "dataset.json" in outcome.text
