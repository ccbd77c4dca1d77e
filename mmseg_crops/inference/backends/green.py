"""The built-in ``green`` model: the excess-green index, which finds all vegetation and needs no weights."""

import cv2
import numpy as np

from mmseg_crops.core.parallel import usable_cores
from mmseg_crops.imaging.photos import Shape
from mmseg_crops.inference.card import ModelCard, Scale

#: A pixel is vegetation where (2G − R − B) / (R + G + B + DARK) exceeds this. The threshold is fixed:
#: Otsu's would find plants in bare soil, and would differ from tile to tile.
THRESHOLD = 0.08
#: Keeps the noise of deep shadows from counting as colour. Both were chosen on the public `val` splits.
DARK = 150.0

CARD = ModelCard(
    classes=("background", "vegetation"),
    palette=((0, 0, 0), (0, 200, 0)),
    scale=Scale((512, 512), (512, 512)),
    window=(512, 1024),
    stride=1,
    any_scale=True,
)


def excess_green(rgb: np.ndarray) -> np.ndarray:
    """Return how far each pixel's index lies above the threshold, as ``float32`` H×W."""
    red, green, blue = (plane.astype(np.float32) for plane in cv2.split(np.ascontiguousarray(rgb)))
    red += blue
    index = (2 * green - red) / (red + green + DARK) - THRESHOLD
    return cv2.blur(index, (3, 3), borderType=cv2.BORDER_REPLICATE)


class GreenBackend:
    """The index in the place of a network."""

    name = "the excess-green index"
    fixed_shape: Shape | None = None
    lanes = min(8, usable_cores())

    def __call__(self, tiles: np.ndarray) -> np.ndarray:
        """Turn ``uint8`` RGB N×H×W×3 into ``float32`` N×2×H×W."""
        logits = np.zeros((len(tiles), 2, *tiles.shape[1:3]), np.float32)
        for tile, planes in zip(tiles, logits, strict=True):
            np.multiply(excess_green(tile), 100, out=planes[1])
        return logits
