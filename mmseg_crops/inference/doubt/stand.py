"""How large and how many an image's plants are, which tells a wider view from a younger crop."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from mmseg_crops.imaging.centres import typical_size
from mmseg_crops.inference.doubt.cells import STEP


@dataclass(frozen=True)
class Stand:
    """In the network's pixels."""

    size: float
    #: The plants on a million pixels.
    density: float

    @classmethod
    def in_mask(cls, plants: np.ndarray) -> Stand | None:
        """Take the size of the piece that the median plant pixel of a sampled 0/1 mask lies in."""
        if not (total := cv2.countNonZero(plants)):
            return None
        labels = cv2.connectedComponents(plants)[1]
        areas = np.sort(np.bincount(labels[plants.view(bool)]))
        area = STEP**2 * int(areas[np.searchsorted(areas.cumsum(), total / 2)])
        return cls(math.sqrt(4 / math.pi * area), 1e6 * total / plants.size / area)

    @classmethod
    def of_centres(cls, plants: np.ndarray, pixels: int) -> Stand | None:
        """Take a table of the plants on so many pixels."""
        size = typical_size([plants])
        return cls(size, 1e6 * len(plants) / pixels) if size else None
