"""A labelled shape of any format."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from mmseg_crops.imaging.photos import Shape

#: Top, left, and which pixels from there on are covered. It lies inside the canvas.
Footprint = tuple[int, int, np.ndarray]


@dataclass(frozen=True, eq=False)
class Region:
    """One labelled shape: an outline, or else a box, points, or a box with its keypoint."""

    label: str
    #: How messages call it: "shape 3".
    name: str
    #: None for a box or a point of a format that never gives them pixels.
    rasterise: Callable[[Shape], Footprint] | None = field(default=None, repr=False)
    is_outline: bool = True
    #: N×2: clicked points, or a shape's first keypoint.
    points: np.ndarray | None = None
    #: 2×2: two opposite corners.
    box: np.ndarray | None = None
    #: Whether ``points`` and ``box`` are fractions of the photo's sides.
    in_fractions: bool = False
    #: Shared by the shapes of one plant.
    group: str | None = None
    #: An outline that stands for no plant, even in a class that is counted.
    mask_only: bool = False

    def in_pixels(self, places: np.ndarray, shape: Shape) -> np.ndarray:
        """Convert its ``points`` or its ``box``."""
        return places * shape[::-1] - 0.5 if self.in_fractions else places


def clipped(top: int, left: int, covered: np.ndarray, shape: Shape) -> Footprint:
    """Cut off what lies outside the canvas."""
    rows = slice(max(-top, 0), max(shape[0] - top, 0))
    columns = slice(max(-left, 0), max(shape[1] - left, 0))
    return max(top, 0), max(left, 0), covered[rows, columns]
