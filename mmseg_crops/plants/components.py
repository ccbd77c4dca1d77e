"""The first pass over a mask: a table of its connected pieces of plant, the same whatever the tiles."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields

import cv2
import numpy as np
import shapely

from mmseg_crops.core.graph import connect
from mmseg_crops.imaging.masks import count_values
from mmseg_crops.imaging.runs import components
from mmseg_crops.plants.classes import PlantClasses
from mmseg_crops.plants.windowed_mask import Box, WindowedMask

#: Fewer pixels than this are never a plant, nor part of one.
LEAST_PIXELS = 10
# A hull through pixel centres misses part of the rim; widened by this, a convex piece about fills it.
_RIM = 0.22 * np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]])

Visitor = Callable[[Box, np.ndarray], None]


@dataclass(frozen=True)
class Pieces:
    """One row a piece, in the order of their first pixels. Shapes are corrected for oblong pixels."""

    box: np.ndarray
    #: x and y of the first pixel, from which the piece can be filled again.
    seed: np.ndarray
    area: np.ndarray
    head_area: np.ndarray
    hull: np.ndarray
    #: Of the smallest rectangle around the piece: its centre and long side as complex numbers, and its width.
    centre: np.ndarray
    axis: np.ndarray
    width: np.ndarray
    solidity: np.ndarray

    def __len__(self) -> int:
        return len(self.area)

    def __getitem__(self, rows: np.ndarray) -> Pieces:
        return Pieces(*(getattr(self, field.name)[rows] for field in fields(self)))

    @property
    def length(self) -> np.ndarray:
        return np.abs(self.axis)


def scan(
    windowed: WindowedMask, classes: PlantClasses, visitors: Sequence[Visitor] = ()
) -> tuple[Pieces, np.ndarray]:
    """Return the pieces, and how many pixels hold each of the 256 values. Visitors see every tile."""
    counts = np.zeros(256, np.int64)
    rows: list[tuple[int, ...]] = []
    hulls: list[np.ndarray] = []
    seams = [np.empty((0, 2), np.int64)]
    above, below = np.full((2, windowed.shape[1] + 2), -1)
    beside = np.empty(0, np.int64)
    for box in windowed.tiles():
        _, left, _, right = box
        mask = windowed.read_mask(box)
        counts += count_values(mask)
        for visit in visitors:
            visit(box, mask)
        labels, numbers = _label_tile(windowed, box, mask, classes, rows, hulls)
        if left == 0:
            above, below = below, above
        else:
            seams.append(_touching(numbers[labels[:, 0]], np.pad(beside, 1, constant_values=-1)))
        seams.append(_touching(numbers[labels[0]], above[left : right + 2]))
        below[left + 1 : right + 1], beside = numbers[labels[-1]], numbers[labels[:, -1]]
    table = np.array(rows, np.int64).reshape(-1, 8)
    return _merged(table, hulls, connect(len(table), np.concatenate(seams)), windowed), counts


def _label_tile(
    windowed: WindowedMask, box: Box, mask: np.ndarray, classes: PlantClasses, rows: list, hulls: list
) -> tuple[np.ndarray, np.ndarray]:
    """Add a tile's pieces to ``rows`` and ``hulls``. Return its labels, and each label's row or -1."""
    plant = classes.pixels(mask)
    labels, stats = components(plant)
    x, y, width, height, area = stats.T
    at_edge = (x == 0) | (y == 0) | (x + width == mask.shape[1]) | (y + height == mask.shape[0])
    kept = np.flatnonzero((area >= LEAST_PIXELS) | at_edge)
    numbers = np.full(len(stats) + 1, -1)
    numbers[kept + 1] = len(rows) + np.arange(len(kept))
    for index, (left, top, columns, lines, pixels) in zip(kept.tolist(), stats[kept].tolist(), strict=True):
        window = np.s_[top : top + lines, left : left + columns]
        piece = labels[window] == index + 1
        top, left = top + box[0], left + box[1]
        outline = cv2.findContours(
            piece.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE, offset=(left, top)
        )[0][0]
        head = 0 if classes.head is None else np.count_nonzero(piece & (mask[window] == classes.head))
        rows.append(
            (top, left, top + lines, left + columns, left + int(piece[0].argmax()), top, pixels, head)
        )
        hulls.append(cv2.convexHull(outline)[:, 0])
    return labels, numbers


def _touching(line: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
    """Pair the pieces on a tile's edge with those on the line beside it, which is one longer at each end."""
    pairs = np.concatenate(
        [np.column_stack([line, neighbours[shift : shift + len(line)]]) for shift in range(3)]
    )
    return pairs[(pairs >= 0).all(1)]


def _merged(table: np.ndarray, hulls: list[np.ndarray], roots: np.ndarray, windowed: WindowedMask) -> Pieces:
    """Put together the pieces that seams have cut, and describe each by its hull."""
    first = table[:, 5] * windowed.shape[1] + table[:, 4]
    for part in np.flatnonzero(roots != np.arange(len(roots))).tolist():
        root = roots[part]
        table[root, :2] = np.minimum(table[root, :2], table[part, :2])
        table[root, 2:4] = np.maximum(table[root, 2:4], table[part, 2:4])
        table[root, 6:] += table[part, 6:]
        first[root] = min(first[root], first[part])
        hulls[root] = cv2.convexHull(np.concatenate([hulls[root], hulls[part]]))[:, 0]
    whole = np.flatnonzero((roots == np.arange(len(roots))) & (table[:, 6] >= LEAST_PIXELS))
    whole = whole[np.argsort(first[whole])]
    hull = np.empty(len(whole), object)
    for start in range(0, len(whole), 4096):  # in batches, since each corner becomes four points for a while
        batch = [hulls[row] for row in whole[start : start + 4096]]
        points = (np.concatenate(batch)[:, None] + _RIM).reshape(-1, 2) * windowed.pixel
        owners = np.repeat(np.arange(len(batch)), [4 * len(corners) for corners in batch])
        hull[start : start + len(batch)] = shapely.convex_hull(shapely.linestrings(points, indices=owners))
    corners = (shapely.get_coordinates(shapely.oriented_envelope(hull)) @ np.array([1, 1j])).reshape(-1, 5)
    one, other = corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 1]
    return Pieces(
        box=table[whole, :4],
        seed=np.column_stack(np.divmod(first[whole], windowed.shape[1])[::-1]),
        area=table[whole, 6],
        head_area=table[whole, 7],
        hull=hull,
        centre=(corners[:, 0] + corners[:, 2]) / 2,
        axis=np.where(np.abs(one) > np.abs(other), one, other),
        width=np.minimum(np.abs(one), np.abs(other)),
        solidity=table[whole, 6] / shapely.area(hull),
    )
