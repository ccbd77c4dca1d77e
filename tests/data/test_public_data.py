import json
import shutil
from collections import Counter
from itertools import combinations

import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as coco_mask

from mmseg_crops.data.dataset import DataSet
from mmseg_crops.data.public.download import our_splits


def test_old_labelme_files_equal_their_authors_export(public_data, folder):
    folder.src = public_data / "formats/labelme3-seeds"
    folder.prepare("--classes", "background,seed,branch")
    for stem in ("1", "10"):
        expected = np.asarray(Image.open(public_data / f"formats/labelme3-seeds-expected/{stem}.png"))
        assert np.mean(folder.result(stem) == expected) >= 0.9999


def test_labelme_files_with_a_stale_path_import(public_data, folder):
    folder.src = public_data / "formats/labelme5-leaves"
    folder.prepare()
    assert folder.classes == ("background", "leaf") and set(folder.splits) == {"783", "784"}


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_coco_equals_pycocotools(public_data, folder):
    folder.src = public_data / "formats/coco-soy"
    folder.prepare()
    content = json.loads((folder.src / "_annotations.coco.json").read_text())
    for image in content["images"]:
        expected = np.zeros((image["height"], image["width"]), np.uint8)
        for entry in (entry for entry in content["annotations"] if entry["image_id"] == image["id"]):
            parts = coco_mask.frPyObjects(entry["segmentation"], *expected.shape)
            expected[coco_mask.decode(coco_mask.merge(parts)) > 0] = entry["category_id"]
        assert np.array_equal(folder.result(image["file_name"].removesuffix(".jpg")), expected)


@pytest.mark.parametrize(("name", "largest"), [("cwf788", 0.05), ("peanut", 0.1)])
def test_known_scenes_stay_together_when_split_afresh(public_data, folder, name, largest):
    folder.src = public_data / name
    assert our_splits(name) == {path.stem: path.parts[-3] for path in folder.src.glob("*/images/*")}
    folder.prepare("--resplit")
    records = DataSet.open(folder.data).records()
    lines = (folder.src / "same_scene.txt").read_text().splitlines()
    pairs = [pair for line in lines for pair in combinations(line.split(), 2)]
    assert np.mean([records[a].scene == records[b].scene for a, b in pairs]) >= 0.9
    assert np.mean([records[a].split == records[b].split for a, b in pairs]) >= 0.9
    assert max(Counter(record.scene for record in records.values()).values()) <= largest * len(records)


def test_plots_that_share_their_ground_are_one_scene_but_only_a_copy_is_an_error(public_data, cli, tmp_path):
    stems = {"test": ["500124"], "train": ["500055", "500019"], "val": ["500012"]}
    for split, names in stems.items():
        (tmp_path / "set" / split).mkdir(parents=True)
        for path in (
            path for name in names for path in (public_data / "maize-plots" / split).glob(f"{name}.*")
        ):
            shutil.copy(path, tmp_path / "set" / split)
    assert cli("prepare", tmp_path / "set", tmp_path / "data").code == 0
    checked = cli("check", tmp_path / "data")
    assert checked.code == 0 and "Scenes cross splits" in checked.text
    for folder, suffix in (("img_dir", "jpg"), ("ann_dir", "png")):
        with Image.open(tmp_path / f"data/{folder}/train/500055.{suffix}") as image:
            image.transpose(Image.Transpose.FLIP_LEFT_RIGHT).save(
                tmp_path / f"data/{folder}/val/copy.{suffix}"
            )
    labels = tmp_path / "data/ann_dir"
    shutil.copy(labels / "train/500055.centres.json", labels / "val/copy.centres.json")
    checked = cli("check", tmp_path / "data")
    assert checked.code == 1 and "train/500055.jpg and val/copy.jpg" in checked.text
