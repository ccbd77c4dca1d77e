"""The size and shape of plants' pixels. Each is traced by itself, and many are then measured at once."""

import cv2
import numpy as np

_AT_ONCE = 1024
#: Pairs of corners to compare in one go.
_PAIRS = 1 << 20


class Outlines:
    """The outer rims of plants' pieces, through the centres of their pixels."""

    def __init__(self, pixel_mm: tuple[float, float] | None) -> None:
        #: A pixel's width and height by unit, as a complex number.
        self._pixels = {"px": 1 + 1j, "cm": complex(*pixel_mm or (np.nan, np.nan)) / 10}
        self._rows: list[int] = []
        self._hulls: list[np.ndarray] = []
        self._rims: list[np.ndarray] = []
        self._fragments: list[int] = []
        self._measured: list[dict[str, np.ndarray]] = []

    def trace(self, row: int, pixels: np.ndarray) -> None:
        """Trace a 0/1 mask that is not empty."""
        rims = cv2.findContours(pixels, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
        self._rows.append(row)
        self._hulls.append(cv2.convexHull(rims[0] if len(rims) == 1 else np.concatenate(rims)))
        # With the staircase of pixels straightened. Counting its steps would make a disc 5% too long.
        self._rims += [cv2.approxPolyDP(rim, 1.0, True) for rim in rims]
        self._fragments.append(len(rims))
        if len(self._hulls) == _AT_ONCE:
            self._measure()

    def measures(self) -> tuple[list[int], dict[str, np.ndarray]]:
        """Return the rows that were traced, and their columns of ``plants.csv``."""
        self._measure()
        names = ["fragments", "convex_hull_area_px"]
        names += [f"{name}_{unit}" for name in ("perimeter", "longest_diameter") for unit in self._pixels]
        return self._rows, {
            name: np.concatenate([[], *(part[name] for part in self._measured)]) for name in names
        }

    def _measure(self) -> None:
        if not self._hulls:
            return
        fragments = np.array(self._fragments)
        corners, steps, starts = _rings(self._hulls)
        # By Pick's theorem, so that a convex shape fills its hull exactly.
        inner = np.abs(np.add.reduceat((corners.conj() * steps).imag, starts))
        on_edge = np.add.reduceat(np.gcd(steps.real.astype(int), steps.imag.astype(int)), starts)
        found = {"fragments": fragments, "convex_hull_area_px": (inner + on_edge) / 2 + 1}
        _, edges, rim_starts = _rings(self._rims)
        for unit, pixel in self._pixels.items():
            lengths = np.add.reduceat(
                np.abs(_stretched(edges, pixel)), rim_starts[fragments.cumsum() - fragments]
            )
            # A rim half a pixel farther out is longer by the girth of one pixel.
            found[f"perimeter_{unit}"] = lengths + fragments * np.pi * (pixel.real + pixel.imag) / 2
            alike = unit != "px" and not abs(pixel.real - pixel.imag) > 0
            longest = found["longest_diameter_px"] * pixel.real if alike else _longest(corners, starts, pixel)
            found[f"longest_diameter_{unit}"] = longest
        self._measured.append(found)
        self._hulls, self._rims, self._fragments = [], [], []


def _rings(rings: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the corners of some of OpenCV's contours, the step to each, and where each contour starts."""
    corners, lengths = (
        np.concatenate(rings).ravel().astype(float).view(complex),
        np.array(list(map(len, rings))),
    )
    starts, before = lengths.cumsum() - lengths, np.arange(len(corners)) - 1
    before[starts] += lengths
    return corners, corners - corners[before], starts


def _stretched(points: np.ndarray, pixel: complex) -> np.ndarray:
    return points.real * pixel.real + 1j * (points.imag * pixel.imag)


def _longest(corners: np.ndarray, starts: np.ndarray, pixel: complex) -> np.ndarray:
    """Return the greatest distance across each hull, from edge to edge of the farthest pixels."""
    lengths, spans = np.diff(starts, append=len(corners)), np.empty(len(starts), complex)
    for length in np.unique(lengths).tolist():
        alike, (first, second) = np.flatnonzero(lengths == length), np.triu_indices(length, length > 1)
        for hulls in np.array_split(alike, 1 + len(alike) * len(first) // _PAIRS):
            points = corners[starts[hulls, None] + np.arange(length)]
            pairs = points[:, first] - points[:, second]
            squares = (pairs.real * pixel.real) ** 2 + (pairs.imag * pixel.imag) ** 2
            spans[hulls] = pairs[np.arange(len(hulls)), squares.argmax(1)]
    longest = np.abs(_stretched(spans, pixel)) * (1 + 1 / np.maximum(1, np.abs(spans)))
    return np.where(longest > 0, longest, max(pixel.real, pixel.imag))
