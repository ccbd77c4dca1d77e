"""An image as cells of 32×32 of the network's pixels, each described by its colours, texture and mask."""

import cv2
import numpy as np

SIDE = 32
#: A mask is looked at on every fourth pixel.
STEP = 4
#: The columns of a description: colours, texture and mask.
GROUPS = (slice(0, 4), slice(4, 7), slice(7, 9))
#: Each column's unit is about the change in it that augmentation teaches a model to overlook.
_UNITS = np.array([0.3, 0.018, 0.024, 0.035, 0.27, 0.25, 0.27, 0.2, 0.2], np.float32)


def sampled(pixels: np.ndarray) -> np.ndarray:
    """Return the pixels on which a mask is looked at. The last two axes are down and across."""
    return pixels[..., STEP // 2 :: STEP, STEP // 2 :: STEP]


def pooled(samples: np.ndarray, step: int = STEP) -> np.ndarray:
    """Return the mean of the samples in each cell. They fill whole cells."""
    factor = step / SIDE
    return cv2.resize(np.asarray(samples, np.float32), None, None, factor, factor, cv2.INTER_AREA)


def describe(rgb: np.ndarray, found: np.ndarray) -> np.ndarray:
    """Return rows×columns×9 for whole cells. ``found`` is 1 where the sampled mask is no background."""
    grey, contrasts = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), []
    for octave in range(4):
        grey = _halved(grey) if octave else grey
        contrast = cv2.convertScaleAbs(cv2.Laplacian(grey, cv2.CV_16S))
        for _ in range(3 - octave):
            contrast = _halved(contrast)
        contrasts.append(contrast)
    coarse = cv2.resize(cv2.merge([*contrasts]).astype(np.float32), None, None, 0.25, 0.25, cv2.INTER_AREA)
    red, green, blue = (plane.astype(np.float32) for plane in cv2.split(_halved(_halved(rgb))))
    total = red + green + blue + 40  # keeps the noise of shadows from counting as colour
    greenness, yellowness = (green - red) / total, ((green + red) / 2 - blue) / total
    brightness, mean, square, yellow = (
        pooled(plane) for plane in (total, greenness, greenness**2, yellowness)
    )
    share, edges = pooled(found), pooled(np.abs(cv2.Laplacian(found, cv2.CV_32F)))
    first, second, third, fourth = np.moveaxis(np.log(coarse / brightness[..., None] + 0.015), 2, 0)
    colours = np.log(brightness), mean, yellow, np.maximum(square - mean**2, 0) ** 0.25
    texture = (first + second + third + fourth) / 4, first - second, second - fourth
    return np.stack([*colours, *texture, share, np.sqrt(edges)], 2) / _UNITS


def _halved(pixels: np.ndarray) -> np.ndarray:
    return cv2.resize(pixels, None, None, 0.5, 0.5, cv2.INTER_AREA)
