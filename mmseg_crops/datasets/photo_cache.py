"""Training photos, each decoded once at working size, in memory that the loader's workers share."""

from collections.abc import Sequence
from itertools import accumulate
from multiprocessing.sharedctypes import RawArray

import cv2
import numpy as np

from mmseg_crops.data.dataset import Sample
from mmseg_crops.imaging.masks import IGNORE, read_mask
from mmseg_crops.imaging.photos import Shape, read_photo_with_alpha
from mmseg_crops.inference.resample import resize_photo


def load_at(sample: Sample, shape: Shape) -> np.ndarray:
    """Return a photo and its mask as one H×W×4 array: blue, green, red, class."""
    rgb, valid = read_photo_with_alpha(sample.photo, at_least=shape)

    def resized(ids: np.ndarray) -> np.ndarray:
        return cv2.resize(ids, shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)

    mask = resized(read_mask(sample.mask))
    if valid is not None:
        mask[resized(valid.astype(np.uint8)) == 0] = IGNORE
    return np.dstack([resize_photo(rgb, shape)[..., ::-1], mask])


def count_fitting(shapes: Sequence[Shape], budget: int) -> int:
    """Return how many samples, from the first on, fit in ``budget`` bytes."""
    return int(np.searchsorted(np.cumsum(_sizes(shapes)), budget, "right"))


def _sizes(shapes: Sequence[Shape]) -> list[int]:
    return [height * width * 4 for height, width in shapes]


class PhotoCache:
    """Keeps as many samples as fit in ``budget`` bytes. Of the others, it keeps the ``recent`` latest."""

    def __init__(self, samples: Sequence[Sample], shapes: Sequence[Shape], budget: int, recent: int) -> None:
        self.samples, self.shapes, self.recent = samples, shapes, recent
        self.latest: dict[int, np.ndarray] = {}
        self.starts = [0, *accumulate(_sizes(shapes[: count_fitting(shapes, budget)]))]
        self.pixels = RawArray("B", self.starts[-1])
        self.filled = RawArray("B", len(self.starts) - 1)

    def __getitem__(self, index: int) -> np.ndarray:
        if index >= len(self.filled):
            return self._in_passing(index)
        slot = np.ctypeslib.as_array(self.pixels)[self.starts[index] : self.starts[index + 1]]
        slot = slot.reshape(*self.shapes[index], 4)
        if not self.filled[index]:  # two workers may both get here; they write the same bytes
            slot[:] = load_at(self.samples[index], self.shapes[index])
            self.filled[index] = 1
        return slot

    def _in_passing(self, index: int) -> np.ndarray:
        pixels = self.latest.pop(index, None)
        if pixels is None:
            pixels = load_at(self.samples[index], self.shapes[index])
        self.latest[index] = pixels
        if len(self.latest) > self.recent:
            del self.latest[next(iter(self.latest))]
        return pixels
