"""The plants of one image: at their centres where those are known, else from heads or connected pieces."""

import threading
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass

import numpy as np
import shapely

from mmseg_crops.imaging.centres import Centres, nearest_distances, typical_size
from mmseg_crops.imaging.masks import IGNORE
from mmseg_crops.plants.blobs import diameter, find_blobs
from mmseg_crops.plants.classes import PlantClasses
from mmseg_crops.plants.columns import PlantRows
from mmseg_crops.plants.components import Visitor, scan
from mmseg_crops.plants.from_centres import measure_centres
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
    #: For small images: the rim of each plant that was parted from a neighbour, to draw.
    rims: list[np.ndarray]
    #: ``centres``, ``heads`` or ``components``.
    method: str

    @property
    def countable(self) -> np.ndarray:
        return self.table["uncountable"] == 0

    @property
    def uncountable_share(self) -> float:
        """The share of the plants' area that lies in closed rows."""
        area = self.table["area_px"]
        return float(area[~self.countable].sum() / max(np.nansum(area), 1))

    @property
    def count(self) -> int | None:
        """The number of plants, or None if closed rows hide it."""
        return None if self.uncountable_share > UNCOUNTABLE_SHARE else int(self.countable.sum())


def typical_diameter(masks: Iterable[np.ndarray], classes: Sequence[str]) -> float | None:
    """Return the median equivalent diameter of the plants in ``masks``, or None if there are none.

    Plants that the border cuts, and closed rows by their width, count only if there is nothing better.
    """
    chosen = PlantClasses.choose(classes)
    whole, cut, closed = [], [], []
    for mask in masks:
        plants = find_plants(WindowedMask.of(mask), chosen)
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
    centres: Centres | None = None,
    visitors: Sequence[Visitor] = (),
) -> Plants:
    """Find and measure the plants of one image. The result does not depend on how the mask is tiled."""
    rows, closed = PlantRows(classes, windowed), []
    if centres and classes.centred:
        found, method = centres.of(*classes.centred), "centres"
        size = plant_size or centres.size or typical_size([found]) or max(windowed.shape)
        pixels = measure_centres(windowed, classes, found, size, rows, visitors)
    else:
        pieces, pixels = scan(windowed, classes, visitors)
        blobs = find_blobs(pieces, windowed.shape, plant_size)
        valid_area = int(pixels[:IGNORE].sum())
        reader = PatchReader(windowed, classes, pieces, blobs, valid_area, bool(plant_size), split, rows)
        with _ONE_AT_A_TIME if len(blobs.members) > 200 else nullcontext():
            reader.read()
        closed, method = reader.closed, "heads" if split and pieces.head_area.any() else "components"
    table = rows.table()
    order = np.lexsort((table["x"], table["y"]))
    table = {name: column[order] for name, column in table.items()}
    table["plant_id"] = np.arange(1.0, len(order) + 1)
    plants = Plants(table, pixels, closed, rows.rims, method)
    if plants.uncountable_share > 0.5:
        # Among closed rows, what is cut off is one more stretch of row.
        table["uncountable"][(table["split"] > 0) | (table["touches_border"] != 0)] = 1
    places = np.column_stack([table["x"], table["y"]])[plants.countable]
    table["nearest_plant_px"][plants.countable] = distances = nearest_distances(places)
    if windowed.pixel_mm:
        across, down = np.divide(windowed.pixel_mm, 10)
        in_cm = distances * across if across == down else nearest_distances(places * (across, down))
        table["nearest_plant_cm"][plants.countable] = in_cm
    return plants
