"""How often each colour is a living plant, over the photos that ``vegetation`` learnt from.

It tells plants that a model has missed, and is all that checks one with no record of its training photos.
"""

from collections.abc import Iterable
from functools import cache

import numpy as np

from mmseg_crops.inference.builtin import WEIGHTS

TABLE = WEIGHTS / "plant_colours.npy"
_SHIFT, _LEVELS = 3, 32


def plant_chances(rgb: np.ndarray) -> np.ndarray:
    """Return each pixel's chance of being plant, from 0 to 255. It is 128 for a colour that was not seen."""
    return _table().take(_bins(rgb))


def count_colours(photos: Iterable[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    """Return the table, from photos and their masks of 0 and 1."""
    from scipy.ndimage import gaussian_filter  # slow to import

    counts = np.zeros((2, _LEVELS**3))
    for rgb, mask in photos:
        bins = _bins(rgb)
        counts += [np.bincount(bins[mask == value], minlength=_LEVELS**3) for value in (0, 1)]
    soil, plant = (gaussian_filter(part.reshape((_LEVELS,) * 3), 0.4) + 3 for part in counts)
    return (255 * plant / (plant + soil)).round().astype(np.uint8).ravel()


def _bins(rgb: np.ndarray) -> np.ndarray:
    red, green, blue = (rgb[..., channel].astype(np.uint16) >> _SHIFT for channel in range(3))
    return (red * _LEVELS + green) * _LEVELS + blue


@cache
def _table() -> np.ndarray:
    return np.load(TABLE)
