import json
import zlib

import cv2
import numpy as np
import pytest
from PIL import Image

from mmseg_crops.data.dataset import SPLITS, DataSet
from mmseg_crops.imaging.centres import read_centres


class Folder:
    """A user's folder, and the data set that is made from it."""

    def __init__(self, root, cli):
        self.src, self.data, self.cli = root / "src", root / "data", cli
        self.src.mkdir(parents=True)

    def path(self, name):
        (self.src / name).parent.mkdir(parents=True, exist_ok=True)
        return self.src / name

    @staticmethod
    def ground(name, shape=(48, 64), grain=4):
        """A texture that no other name has."""
        rng = np.random.default_rng(zlib.crc32(name.encode()))
        coarse = rng.integers(30, 200, (shape[0] // grain + 1, shape[1] // grain + 1, 3), np.uint8)
        return cv2.resize(coarse, shape[::-1], interpolation=cv2.INTER_CUBIC)

    def photo(self, name, pixels=None, turn=None):
        exif = Image.Exif()
        if turn:
            exif[0x0112] = turn
        pixels = self.ground(name) if pixels is None else pixels
        Image.fromarray(pixels).save(self.path(name), exif=exif, quality=95)
        return self.src / name

    def mask(self, name, pixels, **options):
        image = pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)
        image.save(self.path(name), **options)

    def pair(self, stem, mask=None, pixels=None):
        self.photo(f"images/{stem}.jpg", pixels)
        self.mask(
            f"masks/{stem}.png",
            self.ids(1, shape=(48, 64) if pixels is None else pixels.shape[:2]) if mask is None else mask,
        )

    @staticmethod
    def ids(*values, shape=(48, 64), dtype=np.uint8):
        """A mask with a block of 10 × 20 pixels for each value."""
        mask = np.zeros((*shape, *np.shape(values[0])), dtype)
        for index, value in enumerate(values):
            mask[4:24, 2 + 12 * index : 12 + 12 * index] = value
        return mask

    @staticmethod
    def box(label, left=10, top=10, right=20, bottom=20):
        return {"label": label, "points": [[left, top], [right, top], [right, bottom], [left, bottom]]}

    def labelme(self, stem, *shapes, photo=True, encoding="utf-8", **fields):
        if photo:
            self.photo(f"{stem}.jpg")
        content = {
            "version": "5.5.0",
            "flags": {},
            "shapes": shapes,
            "imagePath": f"{stem.split('/')[-1]}.jpg",
        }
        content |= {"imageData": None, "imageHeight": 48, "imageWidth": 64} | fields
        self.path(f"{stem}.json").write_text(json.dumps(content, ensure_ascii=False), encoding=encoding)

    def prepare(self, *flags, code=0):
        outcome = self.cli("prepare", self.src, self.data, *flags)
        assert outcome.code == code, outcome.text
        return outcome.text

    @property
    def classes(self):
        return DataSet.open(self.data).classes

    @property
    def splits(self):
        return {s.photo.stem: split for split in SPLITS for s in DataSet.open(self.data).samples(split)}

    def centres(self, stem):
        return read_centres(self.data / "ann_dir" / self.splits[stem] / f"{stem}.png")

    def plants(self, stem):
        """Class, x, y, width and height of each, left to right, with 0 for no size."""
        return np.array(sorted(np.nan_to_num(self.centres(stem).plants).tolist(), key=lambda row: row[1]))

    def result(self, stem):
        with Image.open(self.data / "ann_dir" / self.splits[stem] / f"{stem}.png") as image:
            return np.asarray(image)


@pytest.fixture
def new_folder(cli, tmp_path_factory):
    return lambda: Folder(tmp_path_factory.mktemp("set"), cli)


@pytest.fixture
def folder(new_folder):
    return new_folder()
