"""A mosaic's LabelMe shapes, shared out among its tiles."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mmseg_crops.core.errors import DataError
from mmseg_crops.data.labels import BACKGROUND, IGNORED, fold
from mmseg_crops.data.shapes.labelme_shapes import MASK_ONLY
from mmseg_crops.imaging.photos import Shape

_MARKS = ("point", "points", "rectangle")


class TileLabels:
    """A plant belongs to the tile that holds its centre. Its outline goes to every tile that it reaches."""

    def __init__(self, shapes: Sequence[dict[str, Any]], shape: Shape, resized: Shape) -> None:
        """The shapes were drawn on a mosaic of ``shape``, whose tiles are cut at the size ``resized``."""
        if shape != resized and any(own.get("shape_type") == "mask" for own in shapes):
            raise DataError(
                "The labels hold painted masks, which cannot be resampled. Leave --mm-per-px out."
            )
        factors = np.divide(resized, shape)[::-1]
        self._shapes = shapes
        self._points = [
            (np.reshape(own["points"], (-1, 2)).astype(float) + 0.5) * factors - 0.5 for own in shapes
        ]
        self._bounds = np.array([_bounds(own, at) for own, at in zip(shapes, self._points, strict=True)])
        self._bounds = self._bounds.reshape(-1, 2, 2)
        self._centres = self._bounds.mean(1)
        groups: dict[object, list[int]] = {}
        for number, own in enumerate(shapes):
            if own.get("group_id") is not None:
                groups.setdefault(str(own["group_id"]), []).append(number)
        for members in groups.values():
            clicked = [self._centres[n] for n in members if shapes[n].get("shape_type") == "point"]
            corners = self._bounds[members].reshape(-1, 2)
            self._centres[members] = clicked[0] if clicked else (corners.min(0) + corners.max(0)) / 2

    def within(self, rows: range, columns: range) -> list[dict[str, Any]]:
        """Return the shapes of one tile, in its own pixels."""
        corner = np.array([columns.start, rows.start])
        low, high = corner - 0.5, np.array([columns.stop, rows.stop]) - 0.5
        reaching = ((self._bounds[:, 1] >= low) & (self._bounds[:, 0] < high)).all(1)
        owned = ((self._centres >= low) & (self._centres < high)).all(1)
        found = []
        for number in np.flatnonzero(reaching).tolist():
            shape = self._shapes[number] | {"points": (self._points[number] - corner).round(2).tolist()}
            if owned[number]:
                found.append(shape)
            elif shape.get("shape_type") not in _MARKS or fold(str(shape["label"])) in (BACKGROUND, IGNORED):
                found.append(shape | {"flags": {MASK_ONLY: True}})
        return found


def _bounds(shape: dict[str, Any], points: np.ndarray) -> list[np.ndarray]:
    if shape.get("shape_type") == "circle":
        radius = np.linalg.norm(points[-1] - points[0])
        return [points[0] - radius, points[0] + radius]
    return [points.min(0), points.max(0)]
