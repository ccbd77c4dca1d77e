"""The built-in models, as they ship."""

import re
import shutil

import numpy as np
import pytest
import torch
from PIL import Image

import mmseg_crops
from mmseg_crops.data.synthetic import make_photo
from mmseg_crops.imaging.masks import read_mask
from mmseg_crops.imaging.photos import read_photo
from mmseg_crops.inference.builtin import WEIGHTS

both_models = pytest.mark.parametrize("name", ["seedling", "vegetation"])


@both_models
def test_its_two_files_are_small_and_hold_one_network(name):
    assert sum(path.stat().st_size for path in WEIGHTS.glob(f"{name}.*")) < 8e6
    tile = make_photo((96, 128), np.random.default_rng(0))[0][None]
    first, second = (mmseg_crops.load(name, backend=b, precision="f32") for b in ("torch", "openvino"))
    assert first.card == second.card
    np.testing.assert_allclose(first.backend(tile), second.backend(tile), atol=0.01)


@both_models
def test_it_predicts_without_pytorch(name, python, tmp_path):
    Image.fromarray(make_photo((384, 512), np.random.default_rng(0))[0]).save(tmp_path / "a.jpg")
    command = ["predict", name, tmp_path / "a.jpg", "--out", tmp_path / "out", "--device", "cpu"]
    text = python("-X", "importtime", "-m", "mmseg_crops", *command)
    assert not re.search(r"\| +torch$", text, re.M)
    assert read_mask(tmp_path / "out/masks/a.png").shape == (384, 512)


def test_it_finds_real_seedlings(public_data):
    model, both, either = mmseg_crops.load("seedling"), 0, 0
    for label in sorted((public_data / "cwf788/val/masks").iterdir())[::4]:
        truth = np.asarray(Image.open(label).convert("L")) > 127
        found = model.predict(read_photo(public_data / f"cwf788/val/images/{label.stem}.jpg")) > 0
        both, either = both + (truth & found).sum(), either + (truth | found).sum()
    assert both / either > 0.93


@pytest.mark.parametrize(("name", "least"), [("wheat", 0.65), ("soy", 0.7)])
def test_vegetation_finds_real_crops_better_than_green(name, least, public_data):
    def iou(model):
        labels = sorted((public_data / name / "val/masks").iterdir())
        truth = np.array([read_mask(label) > 0 for label in labels])
        found = np.array(
            [
                model.predict(read_photo(public_data / name / f"val/images/{label.stem}.jpg")) > 0
                for label in labels
            ]
        )
        return (truth & found).sum() / (truth | found).sum()

    assert iou(mmseg_crops.load("vegetation")) > max(least, iou(mmseg_crops.load("green")))


def test_vegetation_finds_a_closed_blue_green_canopy_that_green_knows_it_misses(public_data):
    rgb = read_photo(min((public_data / "broccoli/val/images").iterdir()))
    assert mmseg_crops.load("vegetation").predict(rgb).mean() > 0.6
    assert mmseg_crops.load("green").doubt(rgb)


def test_the_script_trains_vegetation_again_from_the_sets_that_are_not_left_out(
    toy_data, repo, python, tmp_path
):
    for name in ("wheat", "cwf788", "broccoli"):
        shutil.copytree(toy_data, tmp_path / "sets" / name)
    others = ["soy", "bean", "maize-tiles", "peanut"]
    python(
        repo / "tools/train_vegetation.py", tmp_path / "sets", tmp_path, "--iters", 30, "--without", *others
    )
    assert {path.stem.split("_")[0] for path in tmp_path.glob("data/img_dir/train/*")} == {
        "wheat",
        "cwf788",
        "broccoli",
    }
    card = mmseg_crops.load(tmp_path / "weights/vegetation.onnx").card
    assert card.classes == ("background", "vegetation") and card.seen
    assert np.load(tmp_path / "data/plant_colours.npy").shape == np.load(WEIGHTS / "plant_colours.npy").shape


@both_models
def test_fast_starts_from_it_for_other_classes_without_a_download(name, toy_data, tmp_path, monkeypatch):
    monkeypatch.setattr("mmseg_crops.models.pretrained.download", None)
    tuned = torch.load(mmseg_crops.train("fast", toy_data, tmp_path, iters=1, batch=2, init=name))
    assert tuned["meta"]["dataset_meta"]["classes"] == ("background", "leaf", "bulb")
    key = "decode_head.convs.0.conv.weight"
    start = torch.load(WEIGHTS / f"{name}.pth")["state_dict"][key]
    torch.testing.assert_close(tuned["state_dict"][key], start, atol=1e-3, rtol=0)
    assert mmseg_crops.train("fast", toy_data, tmp_path, iters=2, batch=2, resume=True).exists()
