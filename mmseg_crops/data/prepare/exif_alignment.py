"""Whether labels were drawn on a photo as viewers show it, or on its pixels as the camera stored them."""

import cv2
import numpy as np

from mmseg_crops.imaging.photos import upright

_SIDE = 160
# An outline that has nothing to do with the picture reaches 0.15; true ones on field photos, 0.24 or more.
_CHANCE = 0.17


def better_frame(rgb: np.ndarray, mask: np.ndarray, turn: int) -> str | None:
    """Compare a mask's edges with the upright photo's, both ways. Returns "upright", "stored" or None."""
    factor = _SIDE / max(mask.shape)
    size = [max(4, round(side * factor)) for side in mask.shape[::-1]]
    small = cv2.resize(mask, size, interpolation=cv2.INTER_NEAREST_EXACT)
    colours = cv2.cvtColor(cv2.resize(rgb, size, interpolation=cv2.INTER_AREA), cv2.COLOR_RGB2LAB)
    slopes = _slopes(colours)
    slopes /= np.linalg.norm(slopes, axis=0) + 50
    as_shown, as_stored = _agreement(slopes, small), _agreement(slopes, upright(small, turn))
    if as_stored > max(1.3 * as_shown + 0.1, _CHANCE):
        return "stored"
    return "upright" if as_shown > 1.3 * as_stored + 0.1 else None


def _slopes(picture: np.ndarray) -> np.ndarray:
    smooth = cv2.GaussianBlur(picture.astype(np.float32), (0, 0), 1.2).reshape(*picture.shape[:2], -1)
    return np.stack(np.gradient(smooth, axis=(0, 1))).reshape(-1, smooth.shape[2])


def _agreement(slopes: np.ndarray, mask: np.ndarray) -> float:
    """Return how far the photo's colour changes, always the same way, across the mask's outline."""
    edges = _slopes(mask != 0)[:, 0]
    return float(np.linalg.norm(edges @ slopes) / (np.linalg.norm(edges) + 1e-6))
