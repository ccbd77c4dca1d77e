"""The one rule by which data of over 8 bits becomes 8 bits."""

import math

import numpy as np

#: The share of the pixels that may be hot or glinting without any effect.
_OUTLIERS = 0.02
#: The longest side of the even sample that a picture is judged by.
SAMPLE_SIDE = 1024


def white_level(pixels: np.ndarray, valid: np.ndarray | None = None) -> float:
    """Return the value that becomes 255, for H×W×C numbers in any unit.

    Files do not say their range, but it is nearly always a power of four: 1, or 8, 10, 12, 14 or 16 bits. A
    picture whose bright parts reach the upper half of such a range keeps its brightness. Between two ranges
    the level moves smoothly from one to the other, so no change of gain makes it jump.
    """
    step = -(-max(pixels.shape[:2]) // SAMPLE_SIDE)
    brightest = pixels[::step, ::step].max(axis=2)
    brightest = brightest[np.isfinite(brightest) & (True if valid is None else valid[::step, ::step])]
    bright = float(np.quantile(brightest, 1 - _OUTLIERS)) if brightest.size else 0.0
    if bright <= 0:
        return 1.0
    full = 4.0 ** math.ceil(math.log2(bright) / 2)
    level = full * min(1.0, (2 * bright / full) ** 2)
    return level - 1 if level >= 256 else level


def to_8bit(pixels: np.ndarray, white: float) -> np.ndarray:
    """Scale linearly. What is brighter than ``white`` is clipped, and NaN becomes 0."""
    with np.errstate(over="ignore"):  # a no-data value may be the largest float
        scaled = np.multiply(pixels, 255 / white, dtype=np.float32)
    scaled += 0.5
    return np.nan_to_num(scaled, copy=False).clip(0, 255, out=scaled).astype(np.uint8)
