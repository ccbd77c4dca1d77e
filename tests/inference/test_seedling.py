"""The built-in model, as it ships."""

import re

import numpy as np
import torch
from PIL import Image

import mmseg_crops
from mmseg_crops.data.synthetic import make_photo
from mmseg_crops.imaging.masks import read_mask
from mmseg_crops.imaging.photos import read_photo
from mmseg_crops.inference.builtin import WEIGHTS


def test_its_two_files_are_small_and_hold_one_network():
    assert sum(path.stat().st_size for path in WEIGHTS.glob("seedling.*")) < 8e6
    tile = make_photo((96, 128), np.random.default_rng(0))[0][None]
    first, second = (mmseg_crops.load("seedling", backend=b, precision="f32") for b in ("torch", "openvino"))
    assert first.card == second.card
    np.testing.assert_allclose(first.backend(tile), second.backend(tile), atol=0.01)


def test_it_predicts_without_pytorch(python, tmp_path):
    Image.fromarray(make_photo((384, 512), np.random.default_rng(0))[0]).save(tmp_path / "a.jpg")
    command = ["predict", "seedling", tmp_path / "a.jpg", "--out", tmp_path / "out", "--device", "cpu"]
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


def test_fast_starts_from_it_for_other_classes_without_a_download(toy_data, tmp_path, monkeypatch):
    monkeypatch.setattr("mmseg_crops.models.pretrained.download", None)
    tuned = torch.load(mmseg_crops.train("fast", toy_data, tmp_path, iters=1, batch=2, init="seedling"))
    assert tuned["meta"]["dataset_meta"]["classes"] == ("background", "leaf", "bulb")
    key = "decode_head.convs.0.conv.weight"
    start = torch.load(WEIGHTS / "seedling.pth")["state_dict"][key]
    torch.testing.assert_close(tuned["state_dict"][key], start, atol=1e-3, rtol=0)
