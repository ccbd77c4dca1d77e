"""One row of ``plants.csv`` for each centre, with the pixels that belong to it, a tile at a time."""

import math
from collections.abc import Sequence

import numpy as np

from mmseg_crops.imaging.centres import PLACE, SIZE, pixels_under
from mmseg_crops.imaging.masks import IGNORE, count_values
from mmseg_crops.plants.assignment import REACH, assign
from mmseg_crops.plants.classes import PlantClasses
from mmseg_crops.plants.columns import PlantRows, highest
from mmseg_crops.plants.components import Visitor
from mmseg_crops.plants.windowed_mask import Box, WindowedMask

#: Bounds the margin of a tile, and so the memory.
_LARGEST_SIZE = 300


def measure_centres(
    windowed: WindowedMask,
    classes: PlantClasses,
    plants: np.ndarray,
    size: float,
    rows: PlantRows,
    visitors: Sequence[Visitor],
) -> np.ndarray:
    """Add the ``plants`` that lie on data to ``rows``. Return how many pixels hold each of the 256 values."""
    counts, tiles = np.zeros(256, np.int64), list(windowed.tiles())
    if math.prod(windowed.shape) > windowed.largest_blob:
        size = min(size, _LARGEST_SIZE)
    # A plant's pixels lie within its reach, and its rivals for them within twice that.
    margin = math.ceil((2 * REACH if classes.masked else 2) * size) + 2
    plants = plants[np.argsort(plants[:, PLACE][:, 1], kind="stable")]
    cells = np.column_stack(pixels_under(plants, windowed.shape))
    for box in tiles:
        low = np.maximum(np.subtract(box[:2], margin), 0)
        high = np.minimum(np.add(box[2:], margin), windowed.shape)
        window: Box = (*low.tolist(), *high.tolist())
        mask = windowed.framed(window)
        core = mask[box[0] - low[0] + 1 : box[2] - low[0] + 1, box[1] - low[1] + 1 : box[3] - low[1] + 1]
        counts += count_values(core)
        for visit in visitors:
            visit(box, core)
        near = np.arange(*np.searchsorted(cells[:, 0], window[::2]))
        near = near[(cells[near, 1] >= low[1]) & (cells[near, 1] < high[1])]
        near = near[mask[tuple((cells[near] - low + 1).T)] != IGNORE]
        if (own := ((cells[near] >= box[:2]) & (cells[near] < box[2:])).all(1)).any():
            _add(windowed, classes, window, mask, plants[near], np.flatnonzero(own), size, rows)
    return counts


def _add(
    windowed: WindowedMask,
    classes: PlantClasses,
    window: Box,
    mask: np.ndarray,
    plants: np.ndarray,
    own: np.ndarray,
    size: float,
    rows: PlantRows,
) -> None:
    """Add the plants ``own`` of a window. ``mask`` has a frame of one pixel."""
    places = plants[:, PLACE] - window[1::-1] + 1
    boxes, rgb = np.zeros((len(plants), 4), int), None
    if classes.masked:
        labels, boxes, shared = assign(classes.pixels(mask), places, size, window[1])
        rgb = windowed.read_rgb(window) if windowed.read_rgb else None
    cut = _beside_no_data(mask, places, np.where(plants[:, SIZE] > 0, plants[:, SIZE], size / 2))
    for index, (kind, x, y, width, height), (top, left, bottom, right) in zip(
        own.tolist(), plants[own].tolist(), boxes[own].tolist(), strict=True
    ):
        known = {"class": kind, "x": x, "y": y}
        if kind in classes.unmasked and kind == classes.head:
            known["head_diameter_px"] = math.sqrt(width * height)
        elif kind in classes.unmasked and width > 0:
            known |= {"width_px": width, "height_px": height}
        if bottom <= top:
            if windowed.read_heights:
                reach = np.array([[-size / 4], [size / 4 + 1]])
                around = (np.rint([y, x]) + reach).clip(0, windowed.shape).astype(int)
                known["plant_height_m"] = highest(windowed.read_heights(tuple(around.ravel().tolist())))
            rows.add(touches_border=cut[index], **known)
            continue
        framed = np.s_[top - 1 : bottom + 1, left - 1 : right + 1]
        pixels = (labels[framed] == index + 1).view(np.uint8)
        own_rgb = None if rgb is None else rgb[top - 1 : bottom - 1, left - 1 : right - 1]
        corner = window[0] + top - 1, window[1] + left - 1
        rows.measure(pixels, mask[framed], own_rgb, *corner, split=shared[index], **known)


def _beside_no_data(mask: np.ndarray, places: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Tell which plants' boxes end at the image's edge or at no data."""
    sides = places[:, None] + (sizes[:, None] / 2 + 1) * np.array([[1, 0], [-1, 0], [0, 1], [0, -1]])
    columns, rows = np.rint(sides).astype(int).clip(0, np.subtract(mask.shape[::-1], 1)).T
    return (mask[rows, columns] == IGNORE).any(0)
