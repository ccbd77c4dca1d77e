"""A plant's mean colour, and the excess green of that colour."""

from math import nan

import cv2
import numpy as np

COLUMNS: tuple[str, ...] = ("mean_red", "mean_green", "mean_blue", "greenness")
AVERAGED: tuple[str, ...] = ("greenness",)


def measure(
    plant: np.ndarray, rgb: np.ndarray | None, pixel_mm: tuple[float, float] | None
) -> dict[str, float]:
    """Return nothing for a mask without a photo."""
    if rgb is None:
        return {}
    red, green, blue = np.array(cv2.mean(rgb, plant))[:3].tolist()
    greenness = (2 * green - red - blue) / ((red + green + blue) or nan)
    return dict(zip(COLUMNS, (red, green, blue, greenness), strict=True))
