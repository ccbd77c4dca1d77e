"""Which centre each plant pixel belongs to.

A pixel goes to the nearest centre on its own connected piece, so a large plant keeps the leaves that reach
towards a small neighbour. A piece without a centre, such as a leaf that lost its stalk, goes to those nearby.
"""

from collections.abc import Callable
from functools import partial

import cv2
import numpy as np

from mmseg_crops.core.parallel import usable_cores
from mmseg_crops.imaging.runs import runs

#: In typical plant sizes: how far a plant reaches along its own piece, and to a loose one.
REACH, _LOOSE_REACH = 2.5, 0.6
#: A centre on soil, as a stem between leaves may be, lies on the nearest piece within this many sizes.
_STEM_REACH = 0.25
#: Runs are cut at multiples of this, so that none leaves a plant's reach and comes back.
_LONGEST_RUN = 32
_MANY_RUNS = 20_000


def assign(pixels: np.ndarray, places: np.ndarray, size: float, left: int) -> tuple[np.ndarray, ...]:
    """Share out a window's 0/1 pixels among N×2 centres. The window starts at the column ``left``.

    Returns each pixel's centre, counted from 1; each centre's top, left, bottom and right; and whether it
    shares its piece.
    """
    from scipy.spatial import KDTree  # slow to import

    count, pieces = cv2.connectedComponents(pixels)
    homes = _pieces_under(pieces, places, max(1, round(_STEM_REACH * size)))
    tenants = np.bincount(homes, minlength=count) * (np.arange(count) > 0)
    rows, starts, stops = _short_runs(pixels, left)
    own, apart = pieces[rows, starts], 2 * REACH * size
    # Most runs lie near the only centre of their piece, which needs no search.
    only = np.zeros(count, int)
    only[homes] = np.arange(len(places))
    x, y = places[only[own]].T
    sure = (tenants[own] == 1) & (np.hypot(np.maximum(x - starts, stops - 1 - x), rows - y) < REACH * size)
    owned = [np.column_stack([starts, stops - 1, rows, only[own]])[sure]]
    # In a third dimension, each piece lies out of the others' reach.
    for chosen, levels, reach in (
        (~sure & (tenants[own] > 0), apart, REACH),
        (tenants[own] == 0, 0, _LOOSE_REACH),
    ):
        tree = KDTree(np.column_stack([places, homes * levels]), balanced_tree=False)
        stretches = np.column_stack([starts[chosen], stops[chosen] - 1, rows[chosen], own[chosen] * levels])
        threads = usable_cores() if len(stretches) > _MANY_RUNS else 1
        owned += _divided(stretches, partial(tree.query, distance_upper_bound=reach * size, workers=threads))
    first, last, rows, owners = np.concatenate(owned).T
    first, last, rows, owners = (column[owners < len(places)] for column in (first, last, rows, owners))

    changes = np.zeros(pixels.size + 1, np.int32)
    changes[rows * pixels.shape[1] + first] = owners + 1
    changes[rows * pixels.shape[1] + last + 1] -= (owners + 1).astype(np.int32)
    low, high = np.full((2, len(places)), pixels.size), np.zeros((2, len(places)), int)
    for axis, (least, most) in enumerate(((rows, rows), (first, last))):
        np.minimum.at(low[axis], owners, least)
        np.maximum.at(high[axis], owners, most + 1)
    labels = changes.cumsum(out=changes)[:-1].reshape(pixels.shape)
    return labels, np.vstack([low, high]).T, tenants[homes] > 1


def _pieces_under(pieces: np.ndarray, places: np.ndarray, reach: int) -> np.ndarray:
    columns, rows = np.rint(places).astype(int).clip(0, np.subtract(pieces.shape[::-1], 1)).T
    homes = pieces[rows, columns]
    for index in np.flatnonzero(homes == 0).tolist():
        top, left = max(0, rows[index] - reach), max(0, columns[index] - reach)
        window = pieces[top : rows[index] + reach + 1, left : columns[index] + reach + 1]
        if (found := np.nonzero(window))[0].size:
            nearest = np.hypot(found[0] + top - rows[index], found[1] + left - columns[index]).argmin()
            homes[index] = window[found][nearest]
    return homes


def _short_runs(pixels: np.ndarray, left: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the row, the first column and the end of each run of ones."""
    stripes = ((np.arange(pixels.shape[1]) + left) // _LONGEST_RUN % 2 + 1).astype(np.uint8)
    flat = cv2.copyMakeBorder(pixels * stripes, 0, 0, 0, 1, cv2.BORDER_CONSTANT).ravel()
    ends, lengths = runs(flat)
    rows, columns = np.divmod(ends[filled := flat[ends] > 0], pixels.shape[1] + 1)
    return rows, columns + 1 - lengths[filled], columns + 1


def _divided(stretches: np.ndarray, query: Callable[[np.ndarray], tuple]) -> list[np.ndarray]:
    """Halve runs (first column, last, row, level) until both ends have one centre, as all between then have.

    Returns tables of first column, last, row and centre.
    """
    ends = np.column_stack([query(stretches[:, [end, 2, 3]])[1] for end in (0, 1)])
    done = []
    while True:
        same = ends[:, 0] == ends[:, 1]
        done.append(np.column_stack([stretches[same, :3].astype(int), ends[same, 0]]))
        stretches, ends = stretches[~same], ends[~same]
        if not len(stretches):
            return done
        middle = (stretches[:, 0] + stretches[:, 1]) // 2
        halves, their_ends = np.stack([stretches, stretches]), np.stack([ends, ends])
        halves[0, :, 1], halves[1, :, 0] = middle, middle + 1
        for half, end in ((0, 1), (1, 0)):
            their_ends[half, :, end] = query(halves[half][:, [end, 2, 3]])[1]
        stretches, ends = halves.reshape(-1, 4), their_ends.reshape(-1, 2)
