import csv
import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
import rasterio
from PIL import Image

from mmseg_crops.cli import main
from mmseg_crops.data.dataset import DataSet
from mmseg_crops.imaging.masks import default_palette, write_mask
from mmseg_crops.inference.card import ModelCard, Scale
from mmseg_crops.inference.doubt import learning
from mmseg_crops.inference.doubt.cells import sampled
from mmseg_crops.inference.doubt.stand import Stand
from mmseg_crops.plants.classes import PlantClasses
from mmseg_crops.plants.detection import find_plants
from mmseg_crops.plants.windowed_mask import WindowedMask

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="session")
def repo():
    return ROOT


@pytest.fixture(scope="session")
def public_data():
    """Public photos and annotations, kept beside the checkout."""
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public photos are not beside this checkout")
    return folder


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MMSEG_CROPS_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@dataclass
class Outcome:
    code: int
    text: str


@pytest.fixture
def cli(capsys):
    """Run `mmseg-crops` in this process."""

    def run(*args):
        with pytest.raises(SystemExit) as stop:
            main([str(arg) for arg in args])
        captured = capsys.readouterr()
        return Outcome(stop.value.code or 0, captured.out + captured.err)

    return run


@pytest.fixture(scope="session")
def toy_data(tmp_path_factory):
    """A prepared set of 14 generated photos of 96×128: background, leaf, bulb."""
    import mmseg_crops
    from mmseg_crops.data.synthetic import make_sample

    folder = tmp_path_factory.mktemp("toy")
    make_sample(folder / "photos", 14, (96, 128))
    mmseg_crops.prepare(folder / "photos", folder / "data", split="60,20,20")
    return folder / "data"


@pytest.fixture(scope="session")
def toy_config(tmp_path_factory):
    """The wucai model at a fraction of its width, with dropout, so that every source of chance is in play."""
    path = tmp_path_factory.mktemp("config") / "toy.py"
    path.write_text(
        f"_base_ = {str(ROOT / 'configs/wucai/unet_mbc_ema.py')!r}\n"
        "widths = (8, 8, 16)\n"
        "head = dict(in_channels=widths, channels=8, ema_channels=8, num_bases=4, dropout_ratio=0.1)\n"
        "model = dict(backbone=dict(widths=widths), decode_head=head)\n"
        "short_runs = [dict(crop=512, squeeze=True, lr=1e-3, from_steps=10_000), "
        "dict(crop=64, squeeze=False, lr=2e-2)]\n"
        "train_cfg = dict(schedule=dict(decay='cosine'))\n"
        "default_hooks = dict(logger=dict(interval=5))\n"
    )
    return path


@pytest.fixture(scope="session")
def toy_run(toy_config, toy_data, tmp_path_factory):
    """The work folder of 60 steps of `toy_config`."""
    import mmseg_crops

    return mmseg_crops.train(toy_config, toy_data, tmp_path_factory.mktemp("run"), iters=60).parent


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    flags = "gpu quic background-networking component-update sync"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=chromium, args=[f"--disable-{f}" for f in flags.split()]
        )


@pytest.fixture(scope="session")
def python():
    """Run Python in a new process, and return what it printed. It must exit with `code`."""

    def run(*args, code=0, cwd=None, **env):
        command = [sys.executable, *map(str, args)]
        result = subprocess.run(command, cwd=cwd, env=os.environ | env, capture_output=True, timeout=900)
        text = (result.stdout + result.stderr).decode(errors="replace")
        assert result.returncode == code, text[-4000:]
        return text

    return run


# A network small enough to train in seconds, and stand-ins whose right answer is known by hand.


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


def learn(model, rate, steps):
    """Train a segmentor on two photos of discs."""
    import torch

    from mmseg_crops.deploy.network import pixel_logits

    rgb, masks = (torch.from_numpy(np.stack(part)) for part in zip(discs(seed=0), discs(seed=1), strict=True))
    optimiser = torch.optim.Adam(model.parameters(), rate)
    for _ in range(steps):
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(
            pixel_logits(model, rgb.permute(0, 3, 1, 2)), masks.long()
        ).backward()
        optimiser.step()
    return model


def seen(shape):
    """What a model would keep of photos of discs, and one of bare soil."""
    photos = [discs(shape, seed) for seed in range(8)] + [discs(shape, radius=999)]
    return learning.learn(
        (learning.labelled_cells(rgb, mask), Stand.in_mask((sampled(mask) > 0).view(np.uint8)))
        for rgb, mask in photos
    )


def card(photo=(64, 96), working=None, window=None, **scale):
    return ModelCard(CLASSES, default_palette(3), Scale(photo, working or photo, **scale), window)


@pytest.fixture(scope="session")
def toy():
    return SimpleNamespace(
        discs=discs, Backend=ColourBackend, card=card, seen=seen, learn=learn, classes=CLASSES
    )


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
    from mmseg_crops.deploy.checkpoint.model_file import build_network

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

    from mmseg_crops.deploy.checkpoint.model_file import save_model_file

    torch.manual_seed(0)
    model, config = build(
        backbone=dict(type="MBCEncoder", widths=(8, 8), multi_branch=False),
        decode_head=dict(type="DWSepDecoder", in_channels=(8, 8), channels=8, num_classes=3),
    )
    learn(model, rate=0.03, steps=60)
    path = tmp_path_factory.mktemp("run") / "model.pth"
    save_model_file(path, model, config, card(plant_diameter=24.0))
    return path


@pytest.fixture(scope="session")
def disc_onnx(disc_model, tmp_path_factory):
    from mmseg_crops.api.export import export

    return export(disc_model, tmp_path_factory.mktemp("export") / "model.onnx").path


class Dots:
    """Photos of green seedlings, in a grid with gaps, among purple weeds."""

    RADIUS = 6

    @classmethod
    def photo(cls, seed, shape=(120, 160)):
        """Return a photo and the x and y of its seedlings."""
        rng = np.random.default_rng(seed)
        rgb, places = np.full((*shape, 3), SOIL, np.uint8), []
        for y, x in np.ndindex(shape[0] // 24, shape[1] // 24):
            place, kind = (24 * np.array([x, y]) + rng.integers(9, 16, 2)).tolist(), rng.random()
            if kind < 0.8:
                cv2.circle(rgb, place, cls.RADIUS, LEAF if kind < 0.6 else BULB, -1)
            places += [place] * (kind < 0.6)
        return (rgb + rng.integers(-6, 7, rgb.shape)).astype(np.uint8), np.array(places, float)

    @classmethod
    def write(cls, folder, kind, count):
        """Write LabelMe files with a `point`, a `box` or an `outline` for each seedling."""
        folder.mkdir()
        types = {"point": "point", "box": "rectangle", "outline": "circle"}
        ends = {"point": [[0, 0]], "box": [[-1, -1], [1, 1]], "outline": [[0, 0], [1, 0]]}[kind]
        for seed in range(count):
            rgb, places = cls.photo(seed)
            Image.fromarray(rgb).save(folder / f"{seed}.png")
            points = (places[:, None] + cls.RADIUS * np.array(ends)).tolist()
            shapes = [{"label": "seedling", "shape_type": types[kind], "points": own} for own in points]
            (folder / f"{seed}.json").write_text(json.dumps({"shapes": shapes}))


@pytest.fixture(scope="session")
def dots():
    return Dots


# Masks of known shapes, and the tables made from them.


class Draw:
    """Shapes whose sizes are known."""

    @staticmethod
    def disc(mask, x, y, radius, value=1):
        rows, columns = np.ogrid[: mask.shape[0], : mask.shape[1]]
        mask[(columns - x) ** 2 + (rows - y) ** 2 <= radius**2] = value
        return mask

    @staticmethod
    def rosette(mask, x, y, radius, leaves=5, turn=0.0, value=1):
        for angle in turn + np.arange(leaves) * 2 * np.pi / leaves:
            centre = x + 0.48 * radius * np.cos(angle), y + 0.48 * radius * np.sin(angle)
            cv2.ellipse(mask, (centre, (1.04 * radius, 0.5 * radius), np.degrees(angle)), value, -1)
        return mask

    @staticmethod
    def geotiff(path, pixels, transform, crs="EPSG:32614", **profile):
        bands = pixels[None] if pixels.ndim == 2 else pixels.transpose(2, 0, 1)
        shape = dict(count=len(bands), height=bands.shape[1], width=bands.shape[2], dtype=bands.dtype)
        with rasterio.open(path, "w", "GTiff", crs=crs, transform=transform, **shape, **profile) as file:
            file.write(bands)
        return path


@pytest.fixture
def draw():
    return Draw


@pytest.fixture
def plants_of():
    def find(mask, classes=("background", "plant"), rgb=None, mm_per_px=None, **options):
        return find_plants(WindowedMask.of(mask, rgb, mm_per_px), PlantClasses.choose(classes), **options)

    return find


@pytest.fixture
def rows():
    def read(path):
        with path.open(encoding="utf-8-sig", newline="") as file:
            return list(csv.DictReader(file))

    return read
