"""The ground under a canopy, from the heights of the soil that the mask shows between the plants."""

import cv2
import numpy as np
from scipy.interpolate import LinearNDInterpolator
from scipy.spatial import KDTree, QhullError

from mmseg_crops.geo.heights import HeightModel
from mmseg_crops.plants.windowed_mask import Box, WindowedMask

#: In metres: the side of a cell of ground, and how far from soil its height is still known.
_CELL, REACH = 0.25, 5.0
#: Soil this near a plant has some of its height in the surface model.
_CLEARANCE = 0.04
#: A cell that stands this far above the plane through its neighbours is a gap in the canopy, not soil.
_RAISED, _NEIGHBOURS = 0.04, 24
_SAMPLES_A_SIDE, _MOST_CELLS = 8, 250_000


class Terrain:
    """Heights in metres on a mosaic's grid. They are NaN far from any soil."""

    def __init__(self, windowed: WindowedMask, surface: HeightModel) -> None:
        assert windowed.pixel_mm
        pixel_m, (height, width) = np.mean(windowed.pixel_mm) / 1000, windowed.shape
        self._step = max(
            1, round(max(_CELL / pixel_m, (height * width / _MOST_CELLS) ** 0.5) / _SAMPLES_A_SIDE)
        )
        self._cell = self._step * _SAMPLES_A_SIDE
        clear = round(max(_CLEARANCE / pixel_m, 1.5 * surface.coarseness))
        points = np.concatenate([self._soil(windowed, surface, box, clear) for box in windowed.tiles()])
        # One node beyond each edge, so that the slope goes on to the last pixel.
        shape = [-(-side // self._cell) + 2 for side in (height, width)]
        nodes = (np.indices(shape)[::-1].reshape(2, -1).T - 0.5) * self._cell - 0.5
        self._grid = _heights_at(nodes, points, REACH / pixel_m).reshape(shape).astype(np.float32)

    def metres(self, box: Box) -> np.ndarray:
        """Return the ground's height under a window of the mosaic."""
        top, left = ((start + 0.5) / self._cell + 0.5 for start in box[:2])
        matrix = np.array([[1 / self._cell, 0, left], [0, 1 / self._cell, top]])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        size = box[3] - box[1], box[2] - box[0]
        return cv2.warpAffine(self._grid, matrix, size, flags=flags, borderMode=cv2.BORDER_REPLICATE)

    def _soil(self, windowed: WindowedMask, surface: HeightModel, box: Box, clear: int) -> np.ndarray:
        """Return x, y and the height of each cell of a tile that shows soil."""
        soil = cv2.erode(
            (windowed.read_mask(box) == 0).view(np.uint8), np.ones((2 * clear + 1,) * 2, np.uint8)
        )
        heights = np.where(
            soil[:: self._step, :: self._step], surface.metres(box)[:: self._step, :: self._step], np.nan
        )
        samples = np.array([*np.indices(heights.shape, np.float32)[::-1] * self._step, heights])
        padding = [(0, 0), *((0, -side % _SAMPLES_A_SIDE) for side in heights.shape)]
        samples = np.pad(samples, padding, constant_values=np.nan)
        cells = samples.reshape(3, -1, _SAMPLES_A_SIDE, samples.shape[2] // _SAMPLES_A_SIDE, _SAMPLES_A_SIDE)
        cells = cells.swapaxes(2, 3).reshape(3, -1, _SAMPLES_A_SIDE**2)
        cells = cells[:, np.isfinite(cells[2]).sum(1) >= 3]
        # What is far above a cell's median is a leaf that the mask has missed.
        kept = cells[2] < np.ma.median(np.ma.masked_invalid(cells[2]), 1).data[:, None] + _RAISED
        return (np.where(kept, cells, 0).sum(2, float) / kept.sum(1)).T + np.array([box[1], box[0], 0])


def _heights_at(nodes: np.ndarray, points: np.ndarray, reach: float) -> np.ndarray:
    if len(points) <= _NEIGHBOURS:
        return np.full(len(nodes), np.nan)
    for _ in range(3):
        low = points[:, 2] - _local_planes(points[:, :2], points) < _RAISED
        points = points[low] if low.sum() > _NEIGHBOURS else points
    try:
        heights = LinearNDInterpolator(points[:, :2], points[:, 2])(nodes)
    except QhullError:  # all the soil lies on one line
        return np.full(len(nodes), np.nan)
    far = KDTree(points[:, :2]).query(nodes, distance_upper_bound=reach)[0] > reach
    beyond = np.isnan(heights) & ~far
    heights[beyond] = _local_planes(nodes[beyond], points)
    return np.where(far, np.nan, heights)


def _local_planes(places: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return the height at each place of the plane through the points nearest to it."""
    tree, heights = KDTree(points[:, :2]), np.empty(len(places))
    for start in range(0, len(places), 20_000):
        part = slice(start, start + 20_000)
        near = points[tree.query(places[part], _NEIGHBOURS)[1]]
        middle = near.mean(1)
        offsets = near - middle[:, None]
        moments = offsets[..., :2].mT @ offsets
        # Points on one line tell no slope across it.
        damping = 1e-3 * np.trace(moments[..., :2], axis1=1, axis2=2)[:, None, None] * np.eye(2)
        slopes = np.linalg.solve(moments[..., :2] + damping, moments[..., 2:])[..., 0]
        heights[part] = middle[:, 2] + np.vecdot(slopes, places[part] - middle[:, :2])
    return heights
