"""The second pass over a mask: load the blobs, and measure each as a plant, or as one for each head."""

import cv2
import numpy as np
import shapely

from mmseg_crops.imaging.masks import IGNORE
from mmseg_crops.plants.blobs import Blobs
from mmseg_crops.plants.classes import PlantClasses
from mmseg_crops.plants.columns import PlantRows
from mmseg_crops.plants.components import Pieces
from mmseg_crops.plants.heads import find_heads, separate
from mmseg_crops.plants.windowed_mask import Box, WindowedMask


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
        rows: PlantRows,
    ) -> None:
        self._windowed, self._classes, self._pieces, self._blobs = windowed, classes, pieces, blobs
        self._valid_area, self._split, self._rows = valid_area, split, rows
        typical = blobs.typical_area
        # An estimate of plant size is trusted less than the user's word.
        self._most_for_one = (6 if size_given else 20) * typical if typical else np.inf
        #: The hulls of closed rows.
        self.closed: list[shapely.Polygon] = []

    def read(self) -> None:
        """Measure every blob, reading those that start in one tile in one go."""
        windowed, members = self._windowed, self._blobs.members
        if not members:
            return
        own, starts = self._pieces.box[np.concatenate(members)], np.cumsum([0, *map(len, members[:-1])])
        boxes = np.hstack([np.minimum.reduceat(own[:, :2], starts), np.maximum.reduceat(own[:, 2:], starts)])
        extent, tile = boxes[:, 2:] - boxes[:, :2], np.array(windowed.tile)
        large = (extent > np.maximum(tile // 2, 512)).any(1).tolist()
        batches: dict[tuple[int, ...], list[int]] = {}
        for blob, start in enumerate((boxes[:, :2] // tile).tolist()):
            batches.setdefault((*start, blob if large[blob] else -1), []).append(blob)
        for _, batch in sorted(batches.items()):
            if len(batch) == 1 and extent[batch[0]].prod() > windowed.largest_blob:
                self._add_unloaded(batch[0])
                continue
            window = _around(boxes[batch])
            mask, rgb = windowed.framed(window), windowed.read_rgb(window) if windowed.read_rgb else None
            for blob, (top, left, bottom, right) in zip(
                batch, (boxes[batch] - window[:2] * 2).tolist(), strict=True
            ):
                own_rgb = None if rgb is None else rgb[top:bottom, left:right]
                self._add(
                    blob, mask[top : bottom + 2, left : right + 2], own_rgb, top + window[0], left + window[1]
                )

    def _add(self, blob: int, mask: np.ndarray, rgb: np.ndarray | None, top: int, left: int) -> None:
        """``mask`` has a frame of one pixel around the blob."""
        members, filled = self._blobs.members[blob], self._classes.pixels(mask)
        for x, y in self._pieces.seed[members].tolist():
            cv2.floodFill(filled, None, (x - left + 1, y - top + 1), (2,), flags=8)
        pixels = filled >> 1
        heads = np.empty((0, 2))
        if self._split and self._classes.head is not None and self._pieces.head_area[members].any():
            heads = find_heads(pixels & (mask == self._classes.head))
        if len(heads) > 1:
            for y, x, plant in separate(pixels, heads):
                height, width = plant.shape
                own_rgb = None if rgb is None else rgb[y : y + height - 2, x : x + width - 2]
                self._rows.measure(
                    plant, mask[y : y + height, x : x + width], own_rgb, top + y, left + x, split=True
                )
            return
        if closed := not len(heads) and self._is_closed(blob, pixels, mask):
            self.closed.append(self._hull(blob))
        self._rows.measure(pixels, mask, rgb, top, left, **{"uncountable": True} if closed else {})

    def _is_closed(self, blob: int, pixels: np.ndarray, mask: np.ndarray) -> bool:
        """Tell whether a blob's plants have grown together beyond counting."""
        pieces, piece = self._pieces, self._blobs.members[blob][0]
        if pieces.area[piece] > 0.45 * self._valid_area and mask.max() == IGNORE:
            return True
        if self._blobs.row_like[blob]:
            return not _is_leaf_pair(pixels, pieces.axis[piece], pieces.width[piece])
        return bool(pieces.area[piece] > self._most_for_one and pieces.solidity[piece] < 0.95)

    def _hull(self, blob: int) -> shapely.Polygon:
        hull = self._pieces.hull[self._blobs.members[blob][0]]
        return shapely.transform(hull, lambda points: points / self._windowed.pixel)

    def _add_unloaded(self, blob: int) -> None:
        """Describe a canopy that is too large to load by what the first pass saw of it."""
        self.closed.append(hull := self._hull(blob))
        area = float(self._pieces.area[self._blobs.members[blob]].sum())
        self._rows.add(x=hull.centroid.x, y=hull.centroid.y, area_px=area, uncountable=True)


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
