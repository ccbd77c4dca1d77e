"""Spray maps: one class of an orthomosaic with a margin around it, as polygons."""

import numpy as np
import rasterio.features
import shapely
from rasterio import Affine

from mmseg_crops.core.graph import connect
from mmseg_crops.imaging.masks import IGNORE
from mmseg_crops.plants.windowed_mask import Box


class SprayMap:
    """Collects the class tile by tile. It works in mm, so that the margin is round whatever the pixels."""

    def __init__(self, class_id: int, margin_mm: float, pixel_mm: tuple[float, float]) -> None:
        self._class_id, self._margin, self._pixel = class_id, margin_mm, np.array(pixel_mm)
        self._patches: list[shapely.Polygon] = []
        self._mapped: list[shapely.Polygon] = []

    def __call__(self, box: Box, mask: np.ndarray) -> None:
        patches = np.array(self._polygons(mask == self._class_id, box), object)
        patches = shapely.transform(patches, lambda points: points * self._pixel)
        self._patches += list(shapely.buffer(patches, self._margin, quad_segs=6) if self._margin else patches)
        self._mapped += self._polygons(mask != IGNORE, box)

    def _polygons(self, pixels: np.ndarray, box: Box) -> list[shapely.Polygon]:
        if pixels.all():
            return [shapely.box(box[1], box[0], box[3], box[2])]
        origin = Affine.translation(box[1], box[0])
        found = (
            rasterio.features.shapes(pixels.view(np.uint8), pixels, transform=origin) if pixels.any() else ()
        )
        return [shapely.geometry.shape(geometry) for geometry, _ in found]

    def zones(self) -> np.ndarray:
        """Return polygons in pixels that do not overlap, and that end where the mosaic's data does."""
        patches = np.array(self._patches, object)
        if not len(patches):
            return patches
        # Merging each cluster alone keeps the time in step with the number of weeds.
        roots = connect(len(patches), shapely.STRtree(patches).query(patches, "intersects").T)
        order = np.argsort(roots, kind="stable")
        clusters = np.split(patches[order], np.flatnonzero(np.diff(roots[order])) + 1)
        zones = np.array([parts[0] if len(parts) == 1 else shapely.union_all(parts) for parts in clusters])
        zones = shapely.transform(zones, lambda points: points / self._pixel)
        mapped = np.array(self._mapped)
        shapely.prepare(field := shapely.union_all(mapped))
        tree = shapely.STRtree(mapped)
        for index in np.flatnonzero(~shapely.covers(field, zones)):
            zones[index] = zones[index].intersection(shapely.union_all(mapped[tree.query(zones[index])]))
        zones = shapely.get_parts(zones)
        return zones[shapely.area(zones) > 1e-6]
