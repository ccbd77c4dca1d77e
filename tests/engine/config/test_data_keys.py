"""A data set's keys choose the photos, with or without `prepare`."""

import shutil

import numpy as np
import pytest
from PIL import Image

import mmseg_crops
from mmseg_crops.core.errors import CropsError, DataError

NOTING = """
steps = [dict(type="LoadImageFromFile"), dict(type="LoadAnnotations"), dict(type="Note", tag="train")]
steps += [dict(type="RandomView", size=64), dict(type="PackSegInputs")]
"""
OWN = """
own = dict(data_root="own", metainfo=dict(classes=("soil", "leaf", "head")), {})
train_dataloader, val_dataloader = dict(dataset=dict(own)), dict(dataset=dict(own))
train_dataloader["dataset"]["data_prefix"] = dict(img_path="img_dir/train", seg_map_path="ann_dir/train")
val_dataloader["dataset"]["data_prefix"] = dict(img_path="img_dir/val", seg_map_path="ann_dir/val")
"""


@pytest.fixture
def own(runs):
    for name in ("img_dir", "ann_dir"):
        shutil.copytree(runs.data / name, runs.folder / "own" / name)
    return runs.folder / "own"


@pytest.mark.parametrize("saved", ["{}\n{}\n", "\ufeff{}\r\n\r\n{} "])
def test_each_fold_trains_and_validates_on_its_own_photos(runs, saved):
    stems = runs.stems("train")
    for name, pair in (("learn", stems[:2]), ("check", stems[2:4])):
        (runs.folder / f"{name}.txt").write_bytes(saved.format(*pair).encode())
    text = f"""{NOTING}
train_dataloader = dict(dataset=dict(ann_file={str(runs.folder / "learn.txt")!r}, pipeline=steps))
checking = [steps[0], dict(type="Note", tag="val"), steps[1], steps[-1]]
fold = {str(runs.folder / "check.txt")!r}
val_dataloader = dict(dataset=dict(split="train", ann_file=fold, pipeline=checking))
"""
    runs.train(text, iters=3)
    assert set(runs.seen) == {("train", stems[0]), ("train", stems[1]), ("val", stems[2]), ("val", stems[3])}


def test_a_fold_on_upstreams_config_survives_data(runs):
    (runs.folder / "fold.txt").write_text(runs.stems("train")[0])
    text = f"train_dataloader = dict(dataset=dict(ann_file={str(runs.folder / 'fold.txt')!r}))"
    assert runs.resolve(text, runs.segformer).train_dataloader.dataset.ann_file.endswith("fold.txt")


def test_a_fold_that_names_another_splits_photo_is_refused(runs):
    (runs.folder / "fold.txt").write_text(runs.stems("test")[0])
    with pytest.raises(DataError, match=rf"(?s)ann_file names photos.*{runs.stems('test')[0]}"):
        runs.resolve(f"train_dataloader = dict(dataset=dict(ann_file={str(runs.folder / 'fold.txt')!r}))")


def test_data_prefix_picks_the_folder(runs):
    prefix = "dict(img_path='img_dir/test', seg_map_path='ann_dir/test')"
    runs.train(
        f"{NOTING}train_dataloader = dict(dataset=dict(data_prefix={prefix}, pipeline=steps))", iters=3
    )
    assert sorted({stem for _, stem in runs.seen}) == runs.stems("test")


@pytest.mark.parametrize(
    ("stock", "keys"),
    [(False, ""), (False, "type='BaseSegDataset'"), (True, ""), (True, "type='BaseSegDataset'")],
)
def test_own_folders_train_and_predict(runs, own, stock, keys):
    text = OWN.format(keys)
    model = runs.train(text, runs.segformer if stock else None, data=None, iters=2)
    assert mmseg_crops.load(model, backend="torch").classes == ("soil", "leaf", "head")
    assert runs.metrics()["images"] == len(runs.stems("val"))


@pytest.mark.parametrize("keys", ["", "type='BaseSegDataset'"])
@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda ids: (ids > 0) * np.uint8(255), "one class and 255"),
        (lambda ids: ids * np.uint8(38), "value 38"),
        (lambda ids: ids[::2], "not of the size"),
        (None, "do not exist"),
    ],
)
def test_own_folders_that_would_give_a_wrong_model_are_refused(runs, own, keys, spoil, message):
    for path in own.glob("ann_dir/train/*"):
        ids = np.asarray(Image.open(path))
        Image.fromarray(spoil(ids)).save(path) if spoil else path.unlink()
    with pytest.raises(DataError, match=message):
        runs.resolve(OWN.format(keys), data=None)


@pytest.mark.parametrize("stock", [False, True])
def test_top_level_data_root_and_metainfo_stand_for_every_loaders(runs, own, stock):
    text = "data_root = 'own'\nmetainfo = dict(classes=('soil', 'leaf', 'head'))"
    runs.train(text, runs.segformer if stock else None, data=None, iters=1)
    assert list(runs.metrics()["classes"]) == ["soil", "leaf", "head"]


def test_a_type_of_upstreams_with_other_classes_is_refused_by_its_key(runs, own):
    with pytest.raises(CropsError, match=r"train_dataloader\.dataset cannot be built.*classes"):
        runs.resolve(OWN.format("type='ADE20KDataset'"), runs.segformer, data=None)


def test_photos_of_several_shapes_are_scored_at_the_scale_of_their_training(runs, own):
    for folder in ("img_dir", "ann_dir"):
        path = min(own.glob(f"{folder}/val/*"))
        Image.open(path).crop((0, 0, 128, 48)).save(path)
    steps = runs.resolve(OWN.format(""), data=None, iters=2).val_dataloader.dataset.pipeline
    assert steps[1] == dict(
        type="ResizeLikeTraining",
        photo_shape=(96, 128),
        working_shape=(96, 128),
        squeeze=False,
        mm_per_px=None,
    )
