"""What the pixels of each plot add up to: classes, indices and heights."""

from collections.abc import Callable
from math import nan

import numpy as np
import rasterio.features
import shapely
from rasterio import Affine

from mmseg_crops.core.parallel import parallel_map, usable_cores
from mmseg_crops.geo.indices import index_sums, indices_for
from mmseg_crops.imaging.masks import IGNORE, count_values
from mmseg_crops.imaging.rasters import Raster
from mmseg_crops.plants.classes import PlantClasses
from mmseg_crops.plants.windowed_mask import Box

#: Gives a centre on the line between two plots to just one of them.
_NUDGE = np.array([1e-4, 1.3e-4])
#: The heights that are kept for percentiles: of one plot, and of all.
_SAMPLED, _ALL_SAMPLED = 20_000, 20_000_000
#: A volume needs heights for this share of the plants' pixels.
_COVERED = 0.95
_MOST_THREADS = 4


def members(outlines: np.ndarray, centres: np.ndarray) -> list[list[int]]:
    """Return, for each outline, the rows of the centres that it holds."""
    found: list[list[int]] = [[] for _ in outlines]
    pairs = shapely.STRtree(outlines).query(shapely.points(centres + _NUDGE), "intersects")
    for centre, outline in pairs.T.tolist():
        found[outline].append(centre)
    return found


class PlotPixels:
    """Is shown the mask tile by tile. ``photo`` gives the indices, and ``heights`` the canopy's in metres.

    A pixel belongs to the plots that hold its centre.
    """

    def __init__(
        self,
        outlines: np.ndarray,
        classes: PlantClasses,
        photo: Raster | None = None,
        heights: Callable[[Box], np.ndarray] | None = None,
    ) -> None:
        self.outlines, self.tree = outlines, shapely.STRtree(outlines)
        self._classes, self._photo, self._heights = classes, photo, heights
        self.pixels = np.zeros((len(outlines), 256), np.int64)
        self._names = (indices_for(photo.named_bands) if photo else []) + ["canopy_height_m"] * bool(heights)
        #: For each plot: sums and pixels, of each of the names, over all that is valid and over the plants.
        self._sums = np.zeros((len(outlines), 2, len(self._names), 2))
        self._sampled: list[list[np.ndarray]] = [[] for _ in outlines]
        self._skips = 1 + shapely.area(outlines) // min(_SAMPLED, _ALL_SAMPLED // len(outlines))

    def __call__(self, box: Box, mask: np.ndarray) -> None:
        plots = self.tree.query(shapely.box(box[1], box[0], box[3], box[2]))
        threads = min(_MOST_THREADS, usable_cores())
        list(parallel_map(lambda plot: self._add(plot, box, mask), plots, threads, ahead=4))

    def values(self, plot: int, pixel_m2: float) -> dict[str, float]:
        """Return a plot's indices and heights, as columns of ``plots.csv``."""
        sums, counts = self._sums[plot]
        means = (sums / np.where(counts, counts, nan)).tolist()
        values = {
            name + suffix: mean
            for name, pair in zip(self._names, means, strict=True)
            for suffix, mean in zip(("", "_plants"), pair, strict=True)
        }
        if self._heights:
            sampled = np.concatenate([np.empty(0), *self._sampled[plot]])
            values["canopy_height_p95_m"] = float(np.quantile(sampled, 0.95)) if len(sampled) else nan
            on_plants = self.pixels[plot, list(self._classes.plant)].sum()
            known = self._classes.masked and counts[-1, 0] and counts[-1, 1] >= _COVERED * on_plants
            values["canopy_volume_m3"] = max(0, sums[-1, 1]) * pixel_m2 if known else nan
        return values

    def _add(self, plot: int, tile: Box, mask: np.ndarray) -> None:
        bounds = np.reshape(self.outlines[plot].bounds, (2, 2))
        left, top = np.maximum(np.floor(bounds[0]), tile[1::-1]).astype(int).tolist()
        right, bottom = np.minimum(np.ceil(bounds[1]), tile[:1:-1]).astype(int).tolist()
        if bottom <= top or right <= left:
            return
        ids = mask[top - tile[0] : bottom - tile[0], left - tile[1] : right - tile[1]]
        origin = Affine.translation(left + _NUDGE[0], top + _NUDGE[1])
        inside = rasterio.features.rasterize(
            [self.outlines[plot]], ids.shape, transform=origin, dtype=np.uint8
        )
        ids = ids | (inside - np.uint8(1))  # 255 outside
        self.pixels[plot] += count_values(ids)
        if not self._names or ids.min() == IGNORE:
            return
        parts = np.stack([ids != IGNORE, self._classes.pixels(ids).view(bool)])
        if self._photo:
            found = index_sums(
                self._photo.read_bands(range(top, bottom), range(left, right)), parts, self._photo.nodata
            )
            self._sums[plot, :, : found.shape[1]] += found
        if self._heights:
            heights = self._heights((top, left, bottom, right))
            known, on_plants = (heights[part] for part in parts & np.isfinite(heights))
            self._sums[plot, :, -1] += (
                [known.sum(dtype=float), on_plants.sum(dtype=float)],
                [len(known), len(on_plants)],
            )
            # At random, since even steps could fall in with the rows.
            picked = np.random.default_rng(0).integers(
                len(known) or 1, size=int(len(known) / self._skips[plot])
            )
            self._sampled[plot].append(known if self._skips[plot] == 1 else known[picked])
