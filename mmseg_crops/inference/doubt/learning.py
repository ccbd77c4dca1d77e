"""What a model file keeps of its training photos."""

import warnings
from collections.abc import Iterable

import numpy as np

from mmseg_crops.imaging.masks import IGNORE
from mmseg_crops.inference.card import Seen
from mmseg_crops.inference.doubt.cells import SIDE, describe, pooled, sampled
from mmseg_crops.inference.doubt.judging import LEAST_SPREAD, nearest
from mmseg_crops.inference.doubt.stand import Stand

_PROTOTYPES, _MOST_CELLS, _FOLDS = 128, 6000, 4
#: The limit is the median distance of training photos, each judged by the others, and so many deviations.
_DEVIATIONS = 2.5
#: Photos of one day are so alike that the next day's would fail by their limit.
_LEAST_LIMIT = 2.0


def labelled_cells(rgb: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Describe the cells of a photo at the working size, but for those that are largely unlabelled."""
    height, width = (side // SIDE * SIDE for side in mask.shape)
    if not height * width:
        return np.empty((0, 9), np.float32)
    ids = sampled(mask[:height, :width])
    cells = describe(rgb[:height, :width], ((ids > 0) & (ids != IGNORE)).view(np.uint8))
    return cells[pooled(ids == IGNORE) < 0.3]


def learn(photos: Iterable[tuple[np.ndarray, Stand | None]]) -> Seen | None:
    """Sum up each photo's cells and stand."""
    described = [(cells, stand) for cells, stand in photos if len(cells)]
    if not described:
        return None
    cells, held_out = [own for own, _ in described], []
    for fold in range(min(_FOLDS, len(cells)) if cells[1:] else 0):
        others = _prototypes([own for index, own in enumerate(cells) if index % _FOLDS != fold])
        held_out += [
            float(np.linalg.norm(nearest(own, others), axis=1).mean()) for own in cells[fold::_FOLDS]
        ]
    middle = np.median(held_out or 0)
    deviation = 1.48 * np.median(
        np.abs(np.subtract(held_out or 0, middle))
    )  # a few odd photos do not move it
    limit = round(max(_LEAST_LIMIT, float(middle + _DEVIATIONS * deviation)), 2)
    prototypes = tuple(map(tuple, _prototypes(cells).astype(float).round(1).tolist()))
    if not (stands := [stand for _, stand in described if stand]):
        return Seen(prototypes, limit)
    octaves, densest = (
        np.log2([stand.size for stand in stands]),
        np.quantile([stand.density for stand in stands], 0.95),
    )
    figures = 2 ** np.median(octaves), max(LEAST_SPREAD, 2 * octaves.std()), densest
    return Seen(prototypes, limit, *(round(float(figure), 2) for figure in figures))


def _prototypes(photos: list[np.ndarray]) -> np.ndarray:
    from scipy.cluster.vq import kmeans2  # slow to import

    random = np.random.default_rng(0)
    cells = random.permutation(np.concatenate(photos))[:_MOST_CELLS]
    with warnings.catch_warnings(action="ignore"):  # of equal cells, which leave a cluster empty
        return kmeans2(cells, min(_PROTOTYPES, len(cells)), 6, minit="points", rng=random)[0]
