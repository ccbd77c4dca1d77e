"""From a network's planes of centres to plants.

A plane has the input's size, so that tiles blend as logits do. Each cell of 2×2 pixels holds four values:
heat and density above, and the logarithms of width and height, over the typical size, below.

Each maximum of the heat is a peak. The density around the peaks is shared out among them, and a peak's share,
rounded, is its number of plants: mostly 0 or 1, and 2 for a double.
"""

import math
from collections.abc import Iterable, Iterator, Sequence

import cv2
import numpy as np

from mmseg_crops.imaging.centres import CLASS, COLUMNS, PLACE, SIZE
from mmseg_crops.inference.card import Counting

CELL, MAPS = 2, 4
#: A table of peaks is one of plants with two more columns: its share, and the angle of its long axis.
SHARE, _ANGLE = len(COLUMNS), len(COLUMNS) + 1
_LEAST_HEAT = 0.02
#: Peaks of a smaller share count at no threshold.
_LEAST_SHARE = 0.15
#: The thresholds of a model that has not been calibrated.
ROUNDING = (0.5, 1.5)
_MOST_A_PEAK = 4
_PEAKS_AT_ONCE = 1024
#: A peak is sure if its share is this far from the threshold.
_CLEAR = 0.2


class PeakFinder:
    """Collects the peaks of an image from bands of its planes. They do not depend on where bands end."""

    def __init__(self, counting: Counting) -> None:
        self.counting, self._sigma = counting, counting.sigma / CELL
        self._apart, self._reach = max(1, round(self._sigma / 2)), round(5 * self._sigma)
        self._blur = max(1, round(self._sigma))
        #: The pixels around a peak that decide on it: its own reach, its rivals', and their finding.
        self.margin = CELL * (2 * self._reach + self._apart + self._blur + 1)
        self._found = [np.empty((0, _ANGLE + 1))]

    @property
    def peaks(self) -> np.ndarray:
        """All that were found, in the network's pixels, top to bottom."""
        peaks = np.concatenate(self._found)
        return peaks[np.lexsort(peaks[:, :3].T)]

    def around(self, columns: range, width: int) -> range:
        """Return the columns that the peaks of ``columns`` depend on."""
        return range(
            max(0, columns.start - self.margin) // CELL * CELL, min(columns.stop + self.margin, width)
        )

    def watch(
        self, bands: Iterable[np.ndarray], height: int, given: range, owned: range
    ) -> Iterator[np.ndarray]:
        """Pass on the logits of bands of the ``given`` columns, and keep the peaks in the ``owned`` ones."""
        count, held, top, done = len(self.counting.counted), None, 0, 0
        for band in bands:
            held = band[-count:] if held is None else np.concatenate([held, band[-count:]], axis=1)
            bottom = top + held.shape[1]
            end = height if bottom == height else (bottom - self.margin) // CELL * CELL
            if end > done:
                for class_id, plane in zip(self.counting.counted, held, strict=True):
                    rows, columns = (
                        range(done - top, end - top),
                        range(owned.start - given.start, owned.stop - given.start),
                    )
                    self._add(class_id, plane, rows, columns, (given.start, top))
                spent = max(0, end - self.margin - top)
                held, top, done = held[:, spent:], top + spent, end
            yield band[:-count]

    def _add(
        self, class_id: int, plane: np.ndarray, rows: range, columns: range, corner: Sequence[int]
    ) -> None:
        height, width = (side // CELL * CELL for side in plane.shape)
        if not (height and width):
            return
        heat, density, *sizes = (plane[y:height:CELL, x:width:CELL] for y, x in np.ndindex(CELL, CELL))
        heat = cv2.GaussianBlur(np.ascontiguousarray(heat), (2 * self._blur + 1,) * 2, 0.4 * self._sigma)
        tops = cv2.dilate(heat, np.ones((2 * self._apart + 1,) * 2, np.uint8))
        y, x = np.divmod(np.flatnonzero((heat == tops) & (heat > _LEAST_HEAT)), heat.shape[1])
        shares, angles = self._shares(density, y, x, heat[y, x])
        for cells, length in zip((y, x), heat.shape, strict=True):
            # The image's edge cuts off a part of a peak. The tanh is close to the normal distribution.
            to_edge = np.minimum(cells + 0.5, length - cells - 0.5)
            shares = shares * 2 / (1 + np.tanh(0.4 * to_edge / self._sigma))
        own = (CELL * y >= rows.start) & (CELL * y < rows.stop) & (shares > _LEAST_SHARE)
        own &= (CELL * x >= columns.start) & (CELL * x < columns.stop)
        y, x = y[own], x[own]
        places = [CELL * (x + _offsets(heat, y, x)), CELL * (y + _offsets(heat.T, x, y))]
        known = self.counting.size if self.counting.sizes else math.nan
        self._found.append(
            np.column_stack(
                [
                    np.full(len(x), class_id),
                    *(place + start + (CELL - 1) / 2 for place, start in zip(places, corner, strict=True)),
                    *(known * np.exp(logs[y, x].clip(-4, 4)) for logs in sizes),
                    shares[own],
                    angles[own],
                ]
            )
        )

    def _shares(
        self, density: np.ndarray, y: np.ndarray, x: np.ndarray, heights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Give each cell's density to the peaks near it, by their heights and distances."""
        padded = np.pad(density, self._reach)
        down, across = np.mgrid[-self._reach : self._reach + 1, -self._reach : self._reach + 1].reshape(2, -1)
        bell = np.exp((down**2 + across**2) / (-8 * self._sigma**2)).astype(np.float32)
        cells, window = (y + self._reach) * padded.shape[1] + x + self._reach, down * padded.shape[1] + across
        parts = [slice(at, at + _PEAKS_AT_ONCE) for at in range(0, len(cells), _PEAKS_AT_ONCE)]
        claims, moments = np.zeros(padded.size, np.float32), np.empty((len(cells), 3), np.float32)
        for part in parts:
            np.add.at(claims, (cells[part, None] + window).ravel(), (heights[part, None] * bell).ravel())
        weights = (bell * [np.ones_like(bell), across**2 - down**2, 2 * across * down]).T.astype(np.float32)
        for part in parts:
            near = cells[part, None] + window
            moments[part] = heights[part, None] * ((padded.take(near) / claims.take(near)) @ weights)
        return moments[:, 0], np.arctan2(moments[:, 2], moments[:, 1]) / 2


def _offsets(heat: np.ndarray, y: np.ndarray, x: np.ndarray) -> np.ndarray:
    """Return how far the top of a parabola through three cells of a row lies from the middle one."""
    left, middle, right = (heat[y, (x + step).clip(0, heat.shape[1] - 1)] for step in (-1, 0, 1))
    return (right - left) / (2 * np.maximum(2 * middle - left - right, 1e-9))


def _thresholds(peaks: np.ndarray, counting: Counting) -> np.ndarray:
    return np.array(counting.thresholds)[(peaks[:, CLASS, None] == counting.counted).argmax(1)]


def plants_at(peaks: np.ndarray, counting: Counting) -> np.ndarray:
    """Return the table of plants. Those of one peak stand in a line."""
    one, two = _thresholds(peaks, counting).T
    further = np.floor(peaks[:, SHARE] + 1 - two).clip(0, _MOST_A_PEAK - 1).astype(int)
    counts = (peaks[:, SHARE] > one) + further
    plants = peaks.repeat(counts, 0)
    steps = np.arange(len(plants)) - (counts.cumsum() - (counts + 1) / 2).repeat(counts)
    angles = plants[:, _ANGLE]
    plants[:, PLACE] += (
        1.5 * counting.sigma * steps[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])
    )
    plants[:, SIZE] *= counting.size_factors
    return plants[:, :SHARE]


def sure_share(peaks: np.ndarray, counting: Counting) -> float:
    """Return the share of the peaks that are clearly plants, among those that are or nearly were."""
    leads = peaks[:, SHARE] - _thresholds(peaks, counting)[:, 0]
    return float((leads > _CLEAR).sum() / (leads > -_CLEAR).sum()) if (leads > -_CLEAR).any() else 1.0
