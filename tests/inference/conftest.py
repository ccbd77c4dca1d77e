"""A network small enough to train in seconds, and stand-ins whose right answer is known by hand."""

from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from PIL import Image

from mmseg_crops.data.dataset import DataSet
from mmseg_crops.imaging.masks import default_palette, write_mask
from mmseg_crops.inference.card import ModelCard, Scale

CLASSES = ("background", "leaf", "bulb")
SOIL, LEAF, BULB = (125, 100, 80), (60, 150, 50), (200, 60, 190)


def discs(shape=(64, 96), seed=0, radius=12):
    """Return a photo of leafy discs with a bulb each, and its mask."""
    random = np.random.default_rng(seed)
    mask = np.zeros(shape, np.uint8)
    for y in range(2 * radius, shape[0] - radius, 3 * radius):
        for x in range(2 * radius, shape[1] - radius, 3 * radius):
            centre = tuple(int(v) for v in np.add((x, y), random.integers(-radius // 4, radius // 4 + 1, 2)))
            cv2.circle(mask, centre, radius, 1, -1)
            cv2.circle(mask, centre, radius // 2, 2, -1)
    rgb = np.array([SOIL, LEAF, BULB])[mask] + random.integers(-6, 7, (*shape, 3))
    return rgb.astype(np.uint8), mask


class ColourBackend:
    """Calls each pixel by the nearest of the three colours, and notes the tiles that it is given."""

    name, fixed_shape, lanes = "colours", None, 2

    def __init__(self):
        self.shapes = []

    def __call__(self, tiles):
        self.shapes += [tile.shape[:2] for tile in tiles]
        distances = [np.abs(tiles - np.float32(colour)).sum(-1) for colour in (SOIL, LEAF, BULB)]
        return np.stack(distances, 1) / np.float32(-10)


def card(photo=(64, 96), working=None, window=None, **scale):
    return ModelCard(CLASSES, default_palette(3), Scale(photo, working or photo, **scale), window)


@pytest.fixture(scope="session")
def toy():
    return SimpleNamespace(discs=discs, Backend=ColourBackend, card=card, classes=CLASSES)


@pytest.fixture
def photos(tmp_path):
    """Five photos, two of them in a subfolder."""
    folder = tmp_path / "photos"
    (folder / "day2").mkdir(parents=True)
    for seed, name in enumerate(["a.png", "b.png", "c.jpg", "day2/a.png", "day2/田 1.png"]):
        Image.fromarray(discs(seed=seed)[0]).save(folder / name, quality=95)
    return folder


@pytest.fixture(scope="session")
def disc_data(tmp_path_factory):
    dataset = DataSet(tmp_path_factory.mktemp("discs"), CLASSES, default_palette(3))
    for seed, split in enumerate(["train"] * 6 + ["val"] * 4 + ["test"] * 3):
        rgb, mask = discs(seed=seed)
        (dataset.root / "img_dir" / split).mkdir(parents=True, exist_ok=True)
        Image.fromarray(rgb).save(dataset.root / "img_dir" / split / f"{seed}.png")
        write_mask(dataset.root / "ann_dir" / split / f"{seed}.png", mask, CLASSES, dataset.palette)
    dataset.save(dataset.root)
    return dataset.root


@pytest.fixture(scope="session")
def build():
    """Build a segmentor from its parts, and return it with its config."""
    from mmseg_crops.deploy.model_file import build_network

    def build(**parts):
        colours = dict(
            type="SegDataPreProcessor", mean=[124.0, 116.0, 104.0], std=[58.0, 57.0, 57.0], bgr_to_rgb=True
        )
        config = dict(type="EncoderDecoder", data_preprocessor=colours, test_cfg=dict(mode="whole"), **parts)
        return build_network(config), config

    return build


@pytest.fixture(scope="session")
def disc_model(tmp_path_factory, build):
    """A ``model.pth`` that has learnt the discs."""
    import torch

    from mmseg_crops.deploy.model_file import save_model_file
    from mmseg_crops.deploy.network import pixel_logits

    torch.manual_seed(0)
    model, config = build(
        backbone=dict(type="MBCEncoder", widths=(8, 8), multi_branch=False),
        decode_head=dict(type="DWSepDecoder", in_channels=(8, 8), channels=8, num_classes=3),
    )
    rgb, masks = (
        torch.from_numpy(np.stack(part)) for part in zip(*(discs(seed=s) for s in range(2)), strict=True)
    )
    optimiser = torch.optim.Adam(model.parameters(), 0.03)
    for _ in range(60):
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(
            pixel_logits(model, rgb.permute(0, 3, 1, 2)), masks.long()
        ).backward()
        optimiser.step()
    path = tmp_path_factory.mktemp("run") / "model.pth"
    save_model_file(path, model, config, card(plant_diameter=24.0))
    return path


@pytest.fixture(scope="session")
def disc_onnx(disc_model, tmp_path_factory):
    from mmseg_crops.api.export import export

    return export(disc_model, tmp_path_factory.mktemp("export") / "model.onnx").path
