"""A mask and its photo, read window by window, so that photos and orthomosaics share all measuring code."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from mmseg_crops.imaging.masks import IGNORE

#: Top, left, bottom, right; the last two are one past the end.
Box = tuple[int, int, int, int]

TILE = 4096


@dataclass(frozen=True)
class WindowedMask:
    """One image to measure."""

    shape: tuple[int, int]
    #: Class ids of a window, with 255 where there is no data.
    read_mask: Callable[[Box], np.ndarray]
    #: The photo's window at the same size, if there is a photo.
    read_rgb: Callable[[Box], np.ndarray] | None = None
    #: A pixel's width and height on the ground, where known.
    pixel_mm: tuple[float, float] | None = None
    tile: tuple[int, int] = (TILE, TILE)
    #: A blob whose box holds more pixels is never loaded: it is closed canopy.
    largest_blob: float = np.inf
    #: The window's heights above the ground in metres, if there is a height model.
    read_heights: Callable[[Box], np.ndarray] | None = None

    @classmethod
    def of(
        cls, mask: np.ndarray, rgb: np.ndarray | None = None, mm_per_px: float | None = None
    ) -> WindowedMask:
        """Wrap arrays. ``rgb`` may be a smaller copy of the photo."""
        return cls(
            (mask.shape[0], mask.shape[1]),
            lambda box: mask[box[0] : box[2], box[1] : box[3]],
            None if rgb is None else lambda box: _stretched(rgb, box, mask.shape),
            (mm_per_px, mm_per_px) if mm_per_px else None,
        )

    @property
    def pixel(self) -> np.ndarray:
        """A pixel's width and height relative to a square of its area."""
        sides = np.array(self.pixel_mm or (1.0, 1.0))
        return np.round(sides / np.sqrt(sides.prod()), 2)

    def tiles(self) -> Iterator[Box]:
        """Yield the tiles row by row."""
        (height, width), (rows, columns) = self.shape, self.tile
        for top in range(0, height, rows):
            for left in range(0, width, columns):
                yield top, left, min(top + rows, height), min(left + columns, width)

    def framed(self, box: Box) -> np.ndarray:
        """Return the mask's window with a frame of one pixel. Beyond the image there is no data."""
        top, left, bottom, right = box
        inner = (
            max(top - 1, 0),
            max(left - 1, 0),
            min(bottom + 1, self.shape[0]),
            min(right + 1, self.shape[1]),
        )
        lacks = [int(side) for side in (top == 0, bottom == self.shape[0], left == 0, right == self.shape[1])]
        mask = self.read_mask(inner)
        return np.pad(mask, (lacks[:2], lacks[2:]), constant_values=IGNORE) if any(lacks) else mask


def _stretched(rgb: np.ndarray, box: Box, shape: tuple[int, ...]) -> np.ndarray:
    top, left, bottom, right = box
    if rgb.shape[:2] == shape:
        return rgb[top:bottom, left:right]
    down, across = rgb.shape[0] / shape[0], rgb.shape[1] / shape[1]
    matrix = np.array([[across, 0, (left + 0.5) * across - 0.5], [0, down, (top + 0.5) * down - 0.5]])
    flags = cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(
        rgb, matrix, (right - left, bottom - top), flags=flags, borderMode=cv2.BORDER_REPLICATE
    )
