"""The columns of ``plants.csv``, and how each is measured."""

from array import array
from math import nan, pi, sqrt

import cv2
import numpy as np

from mmseg_crops.imaging.masks import IGNORE, count_values
from mmseg_crops.plants.classes import PlantClasses
from mmseg_crops.plants.outline import Outlines
from mmseg_crops.plants.traits import TRAITS
from mmseg_crops.plants.windowed_mask import WindowedMask

FLAGS = ("touches_border", "split", "uncountable")
#: The further columns that a height model gives.
HEIGHTS = ("plant_height_m", "volume_m3")
_LENGTHS = ("perimeter", "width", "height", "longest_diameter", "head_diameter", "head_longest_diameter")
_MOST_RIMS = 5000
_NEIGHBOURS = np.ones((3, 3), np.uint8)


def plant_columns(classes: PlantClasses) -> list[str]:
    """Return the names of a plant's numbers, in order."""
    areas = [f"area_{unit}_{classes.names[i]}" for i in classes.plant for unit in ("px", "cm2")]
    lengths = [f"{name}_{unit}" for name in (*_LENGTHS, "nearest_plant") for unit in ("px", "cm")]
    shape = ["convex_hull_area_px", "convex_hull_area_cm2", "solidity", *lengths, "head_leaf_ratio"]
    traits = [name for trait in TRAITS for name in trait.COLUMNS]
    own = ["plant_id", "x", "y", "area_px", "area_cm2", *areas, *FLAGS, "fragments", *shape]
    if twice := [name for name in traits if name in own or traits.count(name) > 1]:
        raise ValueError(f"two traits have the column {twice[0]}")
    return own + traits + ["class"] * bool(classes.centred)


class PlantRows:
    """Collects the plants of one image. What can be done for many at once waits for :meth:`table`."""

    def __init__(self, classes: PlantClasses, windowed: WindowedMask) -> None:
        self._classes, self._read_heights = classes, windowed.read_heights
        self._pixel_mm = pixel_mm = windowed.pixel_mm
        self._columns: dict[str, tuple[array[int], array[float]]] = {}
        self._count = 0
        self._outlines, self._heads = Outlines(pixel_mm), Outlines(pixel_mm)
        self._pixels = array("d")
        #: The rims of some plants that were parted from a neighbour, to draw.
        self.rims: list[np.ndarray] = []

    def add(self, **values: float) -> None:
        """Add a plant of which only these columns are known."""
        for name, value in values.items():
            rows, column = self._columns.get(name) or self._columns.setdefault(name, (array("q"), array("d")))
            rows.append(self._count)
            column.append(value)
        self._count += 1

    def measure(
        self, plant: np.ndarray, mask: np.ndarray, rgb: np.ndarray | None, top: int, left: int, **known: float
    ) -> None:
        """Add the 0/1 pixels ``plant``, which fill a window of ``mask`` but for a frame of one pixel.

        ``rgb`` has no frame, and ``top`` and ``left`` are its place. What is ``known`` is not measured.
        """
        moments, classes = cv2.moments(plant, True), self._classes
        area = moments["m00"]
        self._outlines.trace(self._count, plant)
        by_class = _class_areas(plant, mask, classes.plant) if len(classes.plant) > 1 else [area]
        if classes.head is not None and by_class[classes.plant.index(classes.head)]:
            self._heads.trace(self._count, _without_specks(plant & (mask == classes.head)))
        x, y = moments["m10"] / area + left - 1, moments["m01"] / area + top - 1
        cut = mask.max() == IGNORE and (mask[cv2.dilate(plant, _NEIGHBOURS) > 0] == IGNORE).any()
        self._pixels.extend((self._count, x, y, bool(cut), plant.shape[1] - 2, plant.shape[0] - 2, *by_class))
        for trait in TRAITS:
            known |= trait.measure(plant[1:-1, 1:-1], rgb, self._pixel_mm)
        if self._read_heights:
            heights = self._read_heights((top, left, top + len(plant) - 2, left + plant.shape[1] - 2))
            heights = heights[plant[1:-1, 1:-1] > 0]
            volume = np.maximum(heights.sum(dtype=float), 0) * np.prod(self._pixel_mm or nan) / 1e6
            known |= {"plant_height_m": highest(heights), "volume_m3": volume}
        self.add(**known)
        if known.get("split") and len(self.rims) < _MOST_RIMS:
            corner = left - 1, top - 1
            self.rims += cv2.findContours(plant, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE, offset=corner)[0]

    def table(self) -> dict[str, np.ndarray]:
        """Return every column, with NaN where it is empty."""
        columns = [*plant_columns(self._classes), *(HEIGHTS if self._read_heights else ())]
        table = {name: np.full(self._count, nan) for name in columns}
        table["split"][:] = table["uncountable"][:] = 0
        classes, measured = self._classes, np.reshape(self._pixels, (-1, 6 + len(self._classes.plant))).T
        rows = measured[0].astype(int)
        by_class = {f"area_px_{classes.names[index]}": index for index in classes.plant}
        names = ("x", "y", "touches_border", "width_px", "height_px", *by_class)
        for name, values in zip(names, measured[1:], strict=True):
            table[name][rows] = nan if by_class.get(name) in classes.unmasked else values
        table["area_px"][rows] = measured[6:].sum(0)
        rows, shapes = self._outlines.measures()
        for name, values in shapes.items():
            table[name][rows] = values
        table["solidity"] = table["area_px"] / table["convex_hull_area_px"]
        if classes.head is not None:
            rows, shapes = self._heads.measures()
            head, area = (table[name][rows] for name in (f"area_px_{classes.names[classes.head]}", "area_px"))
            table["head_diameter_px"][rows] = np.sqrt(4 / pi * head)
            table["head_leaf_ratio"][rows] = head / np.where(area > head, area - head, nan)
            for unit in ("px", "cm"):
                table[f"head_longest_diameter_{unit}"][rows] = shapes[f"longest_diameter_{unit}"]
        for name, (filled, column) in self._columns.items():
            table[name][np.asarray(filled)] = column
        across, down = np.divide(self._pixel_mm or (nan, nan), 10)
        for name in ("area_px", "convex_hull_area_px", *by_class):
            table[name.replace("area_px", "area_cm2", 1)] = table[name] * (across * down)
        for name, side in (("width", across), ("height", down), ("head_diameter", sqrt(across * down))):
            table[f"{name}_cm"] = table[f"{name}_px"] * side
        return table


def highest(heights: np.ndarray) -> float:
    """Return the 99th percentile, which one spike does not move; NaN if any height is missing."""
    ordered = np.sort(heights, None)
    return nan if np.isnan(ordered[-1]) else float(ordered[-1 - len(ordered) // 100])


def _class_areas(plant: np.ndarray, mask: np.ndarray, ids: tuple[int, ...]) -> list[float]:
    if len(ids) > 3:  # then one pass by runs is faster than a pass a class
        return count_values(mask | (1 - plant) * IGNORE)[list(ids)].tolist()
    return [cv2.countNonZero(plant & (mask == i)) for i in ids]


def _without_specks(head: np.ndarray) -> np.ndarray:
    """Drop stray pixels of the head's class, which would stretch its diameter across the leaves."""
    count, labels, stats, _ = cv2.connectedComponentsWithStats(head)
    if count == 2:
        return head
    area = stats[:, cv2.CC_STAT_AREA] * (np.arange(count) > 0)
    return (area >= 0.06 * area.max()).view(np.uint8)[labels.astype(np.int32, copy=False)]
