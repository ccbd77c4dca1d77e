"""Vegetation indices, pixel by pixel on a file's own values, summed over parts of a window."""

from collections.abc import Collection, Mapping

import numpy as np

#: Each index that needs more than red, green and blue is a normalised difference of these two bands.
_DIFFERENCES = {"ndvi": ("nir", "red"), "gndvi": ("nir", "green"), "ndre": ("nir", "rededge")}
_VISIBLE = ("exg", "ngrdi", "gli", "vari")
INDICES = (*_VISIBLE, *_DIFFERENCES)
#: So many pixels of every band and index stay in the CPU's cache.
_BLOCK = 1 << 15


def indices_for(bands: Collection[str]) -> list[str]:
    """Return the indices that these bands allow."""
    return [*_VISIBLE, *(name for name, pair in _DIFFERENCES.items() if set(pair) <= set(bands))]


def index_sums(bands: Mapping[str, np.ndarray], parts: np.ndarray, nodata: float | None) -> np.ndarray:
    """Return each index's sum and number of pixels in each of the boolean ``parts``, as 2×indices×parts.

    A pixel counts for no index that is undefined there. The first part holds the others.
    """
    names, (height, width) = indices_for(bands), parts.shape[1:]
    sums = np.zeros((2, len(names), len(parts)))
    # The sums of 16-bit values are exact in float32. VARI divides by a difference, so others need more.
    exact = np.float32 if bands["red"].itemsize <= 2 else np.float64
    step = max(1, _BLOCK // width)
    with np.errstate(all="ignore"):
        for top in range(0, height, step):
            if not (used := np.flatnonzero(parts[0, top : top + step].any(0))).size:
                continue
            block = np.s_[top : top + step, used[0] : used[-1] + 1]
            values = {name: band[block].astype(exact).ravel() for name, band in bands.items()}
            for name in values.keys() & {"nir", "rededge"} if nodata is not None else ():
                values[name][values[name] == nodata] = np.nan
            weights = parts[:, *block].astype(exact).reshape(len(parts), -1)
            _add(sums, _indices(values, names), weights)
    return sums


def _indices(bands: Mapping[str, np.ndarray], names: list[str]) -> np.ndarray:
    red, green, blue = bands["red"], bands["green"], bands["blue"]
    indices = np.empty((len(names), len(red)), red.dtype)
    lead, both = green - red, green + red
    excess, total = lead + green - blue, both + blue
    ratios = [(excess, total), (lead, both), (excess, total + green), (lead, both - blue)]
    pairs = (_DIFFERENCES[name] for name in names[len(ratios) :])
    ratios += [(bands[a] - bands[b], bands[a] + bands[b]) for a, b in pairs]
    for row, (above, below) in zip(indices, ratios, strict=True):
        np.divide(above, below, out=row)
    return indices


def _add(sums: np.ndarray, indices: np.ndarray, weights: np.ndarray) -> None:
    totals, counts = np.vecdot(indices[:, None], weights), np.tile(weights.sum(1), (len(indices), 1))
    for row in np.flatnonzero(~np.isfinite(totals).all(1)):
        undefined = np.flatnonzero(~np.isfinite(indices[row]))
        indices[row, undefined] = 0
        totals[row] = np.vecdot(indices[row], weights)
        counts[row] -= weights[:, undefined].sum(1)
    sums[0] += totals
    sums[1] += counts
