"""One id for a plant on every date, though the flights do not line up exactly."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from mmseg_crops.core.console import log
from mmseg_crops.scoring.counts import match
from mmseg_crops.trials.design import natural

#: The largest shift between two flights, in metres.
LARGEST_SHIFT = 0.5
_SAMPLED = 2000
#: Flights line up if one shift lays this share of the plants that they have in common onto each other.
_AGREEING = 0.2
#: The plants whose shifts give that of one place, since a mosaic is also turned and warped.
_NEIGHBOURS = 25


class Flight(NamedTuple):
    """The plants of one mosaic."""

    name: str
    date: str
    lon_lat: np.ndarray
    #: Which of them are single plants.
    single: np.ndarray


def track_ids(flights: Sequence[Flight]) -> dict[str, np.ndarray]:
    """Return the ids of each flight's plants, with NaN for a closed row. One date alone gets none."""
    if len({flight.date for flight in flights}) < 2:
        return {}
    tracker, tracks = Tracker(), {}
    origin = np.concatenate([*(flight.lon_lat[:1] for flight in flights), [[0, 0]]])[0]
    metres = 111_320 * np.array([np.cos(np.radians(origin[1])), 1])
    for flight in sorted(flights, key=lambda flight: natural(flight.date)):
        ids, lined_up = tracker.follow(((flight.lon_lat[flight.single] - origin + 180) % 360 - 180) * metres)
        tracks[flight.name] = np.full(len(flight.single), np.nan)
        tracks[flight.name][flight.single] = ids
        if not lined_up:
            log.warning(
                f"{flight.name}: its plants do not line up with earlier ones within {LARGEST_SHIFT} m, so "
                "they get new track_ids. Align the mosaics on ground control points."
            )
    return tracks


class Tracker:
    """Is given each mosaic's plants in the order of the dates. A plant that is missed once keeps its id."""

    def __init__(self) -> None:
        self._places = np.empty((0, 2))

    def follow(self, places: np.ndarray) -> tuple[np.ndarray, bool]:
        """Return the ids of N×2 places in metres, and False if they do not line up with earlier ones."""
        ids, lined_up = np.zeros(len(places), int), True
        if len(places) and len(self._places):
            spacing = min(_spacing(places), _spacing(self._places))
            if lined_up := (shift := self._shift(places, spacing)) is not None:
                places, old, new = self._matched(places + shift, spacing)
                ids[new], self._places[old] = old + 1, places[new]
        fresh = np.flatnonzero(ids == 0)
        ids[fresh] = len(self._places) + 1 + np.arange(len(fresh))
        self._places = np.concatenate([self._places, places[fresh]])
        return ids, lined_up

    def _shift(self, places: np.ndarray, spacing: float) -> np.ndarray | None:
        """Return the commonest offset from a plant to earlier ones."""
        fewer, more, sign = (
            (places, self._places, 1) if len(places) < len(self._places) else (self._places, places, -1)
        )
        sample = fewer[np.random.default_rng(0).permutation(len(fewer))[:_SAMPLED]]
        distances, nearest = _tree(more).query(sample, 16, distance_upper_bound=LARGEST_SHIFT)
        rows, columns = np.nonzero(np.isfinite(distances))
        if not len(rows):
            return np.zeros(2)
        offsets = sign * (more[nearest[rows, columns]] - sample[rows])
        tree = _tree(offsets)
        votes = tree.query_ball_point(offsets, spacing / 5, return_length=True)
        if votes.max() < _AGREEING * len(set(rows)):
            return None
        # In an even stand, a shift by one plant more does nearly as well. So the smallest good one wins.
        good = offsets[votes > 0.8 * votes.max()]
        shift = good[np.hypot(*good.T).argmin()]
        for _ in range(3):
            shift = offsets[tree.query_ball_point(shift, spacing / 5)].mean(0)
        return shift

    def _matched(self, places: np.ndarray, spacing: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        old, new = match(self._places, places, spacing / 2, slice(None))
        for _ in range(3 if len(new) > _NEIGHBOURS else 0):
            offsets = self._places[old] - places[new]
            places = places + np.median(offsets[_tree(places[new]).query(places, _NEIGHBOURS)[1]], 1)
            old, new = match(self._places, places, spacing / 2, slice(None))
        return places, old, new


def _spacing(places: np.ndarray) -> float:
    distances = _tree(places).query(places[:: 1 + len(places) // _SAMPLED], [2])[0]
    return float(np.clip(np.median(distances), 0.01, LARGEST_SHIFT))


def _tree(places: np.ndarray) -> Any:
    from scipy.spatial import KDTree  # slow to import

    return KDTree(places)
