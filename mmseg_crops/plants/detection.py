"""Plants from masks. A first pass lists the pieces; a second loads each blob, cuts it and measures it."""

import threading
from array import array
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass

import numpy as np
import shapely

from mmseg_crops.imaging.masks import IGNORE
from mmseg_crops.plants.blobs import diameter, find_blobs
from mmseg_crops.plants.classes import PlantClasses
from mmseg_crops.plants.columns import plant_columns
from mmseg_crops.plants.components import Visitor, scan
from mmseg_crops.plants.patches import PatchReader
from mmseg_crops.plants.windowed_mask import WindowedMask

#: There is no count where closed rows hold more than this share of the plant cover.
UNCOUNTABLE_SHARE = 0.05
# With many small plants the second pass is all tiny calls, and two threads in it only take the GIL from
# each other. In turns, one decodes, labels and draws while the other measures.
_ONE_AT_A_TIME = threading.Lock()


@dataclass(frozen=True)
class Plants:
    """What one image holds."""

    #: The columns of ``plants.csv``, NaN where empty. A closed row has a line too, flagged ``uncountable``.
    table: dict[str, np.ndarray]
    #: How many pixels hold each of the mask's 256 values.
    pixels: np.ndarray
    #: The convex hulls of closed rows, in pixels.
    closed: list[shapely.Polygon]
    #: For small images: the rim of each plant that was cut from a neighbour, to draw.
    rims: list[np.ndarray]

    @property
    def countable(self) -> np.ndarray:
        return self.table["uncountable"] == 0

    @property
    def uncountable_share(self) -> float:
        """The share of the plants' area that lies in closed rows."""
        area = self.table["area_px"]
        return float(area[~self.countable].sum() / max(area.sum(), 1))

    @property
    def count(self) -> int | None:
        """The number of plants, or None if closed rows hide it."""
        return None if self.uncountable_share > UNCOUNTABLE_SHARE else int(self.countable.sum())


def typical_diameter(masks: Iterable[np.ndarray], classes: Sequence[str]) -> float | None:
    """Return the median equivalent diameter of the plants in ``masks``, or None if there are none.

    Touching plants are told apart only by their heads, so no scale depends on the neck cutter.
    Plants that the border cuts, and closed rows by their width, count only if there is nothing better.
    """
    chosen = PlantClasses.choose(classes)
    whole, cut, closed = [], [], []
    for mask in masks:
        plants = find_plants(WindowedMask.of(mask), chosen, cut_necks=False)
        size, at_border = diameter(plants.table["area_px"]), plants.table["touches_border"] > 0
        whole += size[plants.countable & ~at_border].tolist()
        cut += size[plants.countable & at_border].tolist()
        closed += (plants.table["area_px"] / plants.table["longest_diameter_px"])[~plants.countable].tolist()
    sizes = whole if len(whole) > len(cut) / 3 else cut or closed
    return float(np.median(sizes)) if sizes else None


def find_plants(
    windowed: WindowedMask,
    classes: PlantClasses,
    *,
    plant_size: float | None = None,
    split: bool = True,
    cut_necks: bool = True,
    visitors: Sequence[Visitor] = (),
) -> Plants:
    """Find and measure the plants of one image. The result does not depend on how the mask is tiled."""
    pieces, pixels = scan(windowed, classes, visitors)
    blobs = find_blobs(pieces, windowed.shape, plant_size)
    reader = PatchReader(
        windowed, classes, pieces, blobs, int(pixels[:IGNORE].sum()), bool(plant_size), split, cut_necks
    )
    names = plant_columns(classes)
    blank = dict.fromkeys(names, np.nan)
    with _ONE_AT_A_TIME if len(blobs.members) > 200 else nullcontext():
        rows = [array("d", (blank | values).values()) for values in reader.plants()]
    table = dict(zip(names, np.reshape(rows, (-1, len(names))).T, strict=True))
    order = np.lexsort((table["x"], table["y"]))
    table = {name: column[order] for name, column in table.items()}
    table["plant_id"] = np.arange(1.0, len(order) + 1)
    plants = Plants(table, pixels, reader.closed, reader.rims)
    if plants.uncountable_share > 0.5:
        # Among closed rows, what looks like a string of plants or is cut off is one more stretch of row.
        table["uncountable"][(table["split"] > 0) | (table["touches_border"] != 0)] = 1
    centres = np.column_stack([table["x"], table["y"]])[plants.countable]
    table["nearest_plant_px"][plants.countable] = _nearest(centres)
    if windowed.pixel_mm:
        table["nearest_plant_cm"][plants.countable] = _nearest(centres * windowed.pixel_mm / 10)
    return plants


def _nearest(centres: np.ndarray) -> np.ndarray:
    distances = np.full(len(centres), np.nan)
    if len(centres) > 1:
        points = shapely.points(centres)
        pairs, found = shapely.STRtree(points).query_nearest(points, return_distance=True, exclusive=True)
        distances[pairs[0]] = found
    return distances
