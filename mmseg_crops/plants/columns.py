"""The columns of ``plants.csv``, and how each is measured."""

from math import nan, pi, sqrt

import cv2
import numpy as np

from mmseg_crops.imaging.masks import IGNORE, count_values
from mmseg_crops.plants.classes import PlantClasses
from mmseg_crops.plants.outline import Outline
from mmseg_crops.plants.traits import TRAITS

FLAGS = ("touches_border", "split", "uncountable")
_LENGTHS = ("perimeter", "width", "height", "longest_diameter", "head_diameter", "head_longest_diameter")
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
    return own + traits


def measure_plant(
    plant: np.ndarray,
    mask: np.ndarray,
    rgb: np.ndarray | None,
    classes: PlantClasses,
    pixel_mm: tuple[float, float] | None,
) -> dict[str, float]:
    """Measure the 0/1 pixels ``plant``, which fill a window of ``mask`` but for a frame of one pixel.

    ``rgb`` has no frame. The centre is given from the window's first pixel inside the frame.
    """
    moments = cv2.moments(plant, True)
    area = moments["m00"]
    outline = Outline.trace(plant)
    height, width = (side - 2 for side in plant.shape)
    values = {
        "x": moments["m10"] / area - 1,
        "y": moments["m01"] / area - 1,
        "fragments": len(outline.rims),
        "touches_border": mask.max() == IGNORE and (mask[cv2.dilate(plant, _NEIGHBOURS) > 0] == IGNORE).any(),
    }
    areas = {"area_{}": area, "convex_hull_area_{}": outline.hull_area()}
    values["solidity"] = area / areas["convex_hull_area_{}"]
    class_areas = _class_areas(plant, mask, classes.plant)
    head_area = 0 if classes.head is None else class_areas[classes.head]
    head = Outline.trace(_without_specks(plant & (mask == classes.head))) if head_area else None
    if head:
        values["head_leaf_ratio"] = head_area / (area - head_area) if area > head_area else nan

    units = [("px", "px", (1.0, 1.0))]
    if pixel_mm:
        units.append(("cm", "cm2", (pixel_mm[0] / 10, pixel_mm[1] / 10)))
    for unit, square, pixel in units:
        each = pixel[0] * pixel[1]
        values |= {name.format(square): pixels * each for name, pixels in areas.items()}
        values |= {f"area_{square}_{classes.names[i]}": pixels * each for i, pixels in class_areas.items()}
        lengths = [outline.perimeter(pixel), width * pixel[0], height * pixel[1], outline.longest(pixel)]
        if head:
            lengths += [sqrt(4 / pi * head_area * each), head.longest(pixel)]
        values |= {f"{name}_{unit}": length for name, length in zip(_LENGTHS, lengths, strict=False)}

    for trait in TRAITS:
        values |= trait.measure(plant[1:-1, 1:-1], rgb, pixel_mm)
    return values


def _class_areas(plant: np.ndarray, mask: np.ndarray, ids: tuple[int, ...]) -> dict[int, int]:
    if len(ids) > 3:  # then one pass by runs is faster than a pass a class
        counts = count_values(mask | (1 - plant) * IGNORE).tolist()
        return {i: counts[i] for i in ids}
    return {i: int(np.count_nonzero(plant if len(ids) == 1 else plant & (mask == i))) for i in ids}


def _without_specks(head: np.ndarray) -> np.ndarray:
    """Drop stray pixels of the head's class, which would stretch its diameter across the leaves."""
    count, labels, stats, _ = cv2.connectedComponentsWithStats(head)
    if count == 2:
        return head
    area = stats[:, cv2.CC_STAT_AREA] * (np.arange(count) > 0)
    return (area >= 0.06 * area.max()).view(np.uint8)[labels.astype(np.int32, copy=False)]
