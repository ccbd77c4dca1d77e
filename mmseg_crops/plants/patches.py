"""The second pass over a mask: load the blobs, cut them into plants, and measure those."""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np
import shapely

from mmseg_crops.imaging.masks import IGNORE
from mmseg_crops.plants.blobs import ROW_ASPECT, Blobs
from mmseg_crops.plants.classes import PlantClasses
from mmseg_crops.plants.columns import measure_plant
from mmseg_crops.plants.components import Pieces
from mmseg_crops.plants.cuts import Clump, Part, cut_by_shape, find_heads, separate
from mmseg_crops.plants.windowed_mask import Box, WindowedMask

_NO_HEADS = np.empty((0, 2))
_PIXELS_AT_ONCE = 8e6
_MOST_RIMS = 5000


@dataclass(frozen=True)
class Patch:
    """One blob's window. ``mask`` and ``pixels`` have a frame of one pixel around it."""

    blob: int
    top: int
    left: int
    mask: np.ndarray
    rgb: np.ndarray | None
    pixels: np.ndarray
    clump: Clump


class PatchReader:
    """Turns the blobs of one image into lines of ``plants.csv``."""

    def __init__(
        self,
        windowed: WindowedMask,
        classes: PlantClasses,
        pieces: Pieces,
        blobs: Blobs,
        valid_area: int,
        size_given: bool,
        split: bool,
        cut_necks: bool,
    ) -> None:
        self._windowed, self._classes, self._pieces, self._blobs = windowed, classes, pieces, blobs
        self._valid_area, self._split = valid_area, split
        typical = blobs.typical_area
        # An estimate of plant size is trusted less than the user's word.
        self._least_to_cut = (1.2 if size_given else 0.3) * (typical or 0) if split and cut_necks else np.inf
        self._most_for_one = (6 if size_given else 20) * typical if typical else np.inf
        #: The hulls of closed rows, and the rims of plants that were cut apart.
        self.closed: list[shapely.Polygon] = []
        self.rims: list[np.ndarray] = []

    def plants(self) -> Iterator[dict[str, float]]:
        """Yield each plant's numbers, reading the blobs that start in one tile in one go."""
        windowed = self._windowed
        boxes = np.array([_around(self._pieces.box[members]) for members in self._blobs.members]).reshape(
            -1, 4
        )
        extent, tile = boxes[:, 2:] - boxes[:, :2], np.array(windowed.tile)
        large = (extent > np.maximum(tile // 2, 512)).any(1).tolist()
        batches: dict[tuple[int, ...], list[int]] = {}
        for blob, start in enumerate((boxes[:, :2] // tile).tolist()):
            batches.setdefault((*start, blob if large[blob] else -1), []).append(blob)
        for _, batch in sorted(batches.items()):
            if len(batch) == 1 and extent[batch[0]].prod() > windowed.largest_blob:
                yield self._unloaded(batch[0])
                continue
            window = _around(boxes[batch])
            mask, rgb = windowed.framed(window), windowed.read_rgb(window) if windowed.read_rgb else None
            # Windows may overlap, so only so many are held at once.
            turns = np.cumsum(extent[batch].prod(1)) // _PIXELS_AT_ONCE
            for blobs in np.split(np.array(batch), np.flatnonzero(np.diff(turns)) + 1):
                patches = [
                    self._load(blob, boxes[blob].tolist(), window, mask, rgb) for blob in blobs.tolist()
                ]
                clumps = [patch.clump for patch in patches]
                cut = cut_by_shape(clumps, self._blobs.typical_area, self._least_to_cut, windowed.pixel)
                for patch, parts in zip(patches, cut, strict=True):
                    yield from self._measured(patch, parts)

    def _load(self, blob: int, box: Box, window: Box, mask: np.ndarray, rgb: np.ndarray | None) -> Patch:
        top, left, bottom, right = (side - window[axis % 2] for axis, side in enumerate(box))
        mask, members = mask[top : bottom + 2, left : right + 2], self._blobs.members[blob]
        filled = self._classes.pixels(mask)
        for order, (x, y) in enumerate(self._pieces.seed[members].tolist()):
            cv2.floodFill(filled, None, (x - box[1] + 1, y - box[0] + 1), (2 if order else 3,), flags=8)
        pixels = (filled > 1).view(np.uint8)
        largest = pixels if len(members) == 1 else (filled == 3).view(np.uint8)
        outline = cv2.findContours(largest, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0][0][:, 0]
        heads = _NO_HEADS
        if self._classes.head is not None and self._pieces.head_area[members].any():
            heads = find_heads(pixels & (mask == self._classes.head))
        clump = Clump(outline, heads if self._split else heads[:1], self._blobs.at_border[blob])
        return Patch(
            blob, box[0], box[1], mask, None if rgb is None else rgb[top:bottom, left:right], pixels, clump
        )

    def _measured(self, patch: Patch, parts: list[Part]) -> Iterator[dict[str, float]]:
        heads = patch.clump.heads
        closed = not (len(heads) and self._split) and self._is_closed(patch, parts)
        if closed:
            self.closed.append(self._hull(patch.blob))
        whole = closed or max(len(parts), len(heads)) == 1
        for y, x, plant in [(0, 0, patch.pixels)] if whole else separate(patch.pixels, parts, heads):
            height, width = plant.shape
            mask = patch.mask[y : y + height, x : x + width]
            rgb = None if patch.rgb is None else patch.rgb[y : y + height - 2, x : x + width - 2]
            values = measure_plant(plant, mask, rgb, self._classes, self._windowed.pixel_mm)
            values["x"] += patch.left + x
            values["y"] += patch.top + y
            values["split"], values["uncountable"] = not whole, closed
            yield values
            if not whole and len(self.rims) < _MOST_RIMS:
                offset = patch.left + x - 1, patch.top + y - 1
                self.rims += cv2.findContours(
                    plant, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE, offset=offset
                )[0]

    def _is_closed(self, patch: Patch, parts: list[Part]) -> bool:
        """Tell whether a blob's plants have grown together beyond counting."""
        pieces, piece = self._pieces, self._blobs.members[patch.blob][0]
        row_like = self._blobs.row_like[patch.blob]
        largest = max(cv2.contourArea(part.outline) for part in parts)
        if largest > 0.45 * self._valid_area and patch.mask.max() == IGNORE:
            return True
        # Many plants in one blob can be counted only while each stands out between narrow necks.
        many, widest = (5, 0.5) if row_like else (9, 0.6)
        if len(parts) >= many and np.median([part.necks[-1] for part in parts]) > widest:
            return True
        if not row_like:
            return bool(largest > self._most_for_one and pieces.solidity[piece] < 0.95)
        if len(parts) == 1:
            return not _is_leaf_pair(patch.pixels, pieces.axis[piece], pieces.width[piece])
        sides = [sorted(cv2.minAreaRect(part.outline)[1]) for part in parts]
        return any(long > 0.8 * ROW_ASPECT * short for short, long in sides)

    def _hull(self, blob: int) -> shapely.Polygon:
        hull = self._pieces.hull[self._blobs.members[blob][0]]
        return shapely.transform(hull, lambda points: points / self._windowed.pixel)

    def _unloaded(self, blob: int) -> dict[str, float]:
        """Describe a canopy that is too large to load by what the first pass saw of it."""
        self.closed.append(hull := self._hull(blob))
        area = float(self._pieces.area[self._blobs.members[blob]].sum())
        square_cm = np.prod(self._windowed.pixel_mm or np.nan) / 100
        centre = {"x": hull.centroid.x, "y": hull.centroid.y}
        return centre | {"area_px": area, "area_cm2": area * square_cm, "split": False, "uncountable": True}


def _around(boxes: np.ndarray) -> Box:
    tops, lefts, bottoms, rights = boxes.T.tolist()
    return min(tops), min(lefts), max(bottoms), max(rights)


def _is_leaf_pair(pixels: np.ndarray, axis: complex, width: float) -> bool:
    """Tell whether a long blob is pinched in the middle, as a seedling of two leaves is and a row is not."""
    if abs(axis) > 14 * width:
        return False
    rows, columns = np.nonzero(pixels)
    profile = np.histogram(columns * axis.real + rows * axis.imag, 24)[0]
    return bool(profile[8:16].min() < 0.6 * min(profile[2:8].max(), profile[16:22].max()))
