"""The straight cuts that could part an outline into two plants, and what each would leave.

A narrow neck alone does not tell: a leaf hangs on a narrower one than a neighbour does. What tells is whether
both sides look like plants, so each cut is described by the shape of its two sides, whatever their size and
direction. Outlines go through NumPy in batches, which is five times faster than one by one: B outlines of N
corners, padded by repeating the first, with K cuts each. Points are complex numbers.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

CUTS = 20
_MOST_CORNERS = 900  # pairs grow with the square; an outline with more is a canopy
_LEAST_SHARE = 0.03


@dataclass(frozen=True)
class Necks:
    """Candidate cuts of a batch of outlines."""

    #: B: which of the outlines these are.
    outlines: list[int]
    #: B×K: whether there is such a cut.
    exists: np.ndarray
    #: B×K×2×2: its two ends, both points of the outline.
    ends: np.ndarray
    #: B×K: its length over the equivalent diameter of its smaller side.
    width: np.ndarray
    #: B×K×F: what the scorer sees.
    features: np.ndarray


def find_necks(
    outlines: Sequence[np.ndarray], typical_area: float | None, pixel: np.ndarray
) -> Iterator[Necks]:
    """Find the narrowest cuts between notches of outlines (each N×2, as OpenCV traces them).

    Convex outlines are left out. ``pixel`` is a pixel's relative width and height.
    """
    simple = []
    for index, outline in enumerate(outlines):
        hull = cv2.convexHull(outline)
        area, hull_area = cv2.contourArea(outline), cv2.contourArea(hull)
        if 40 <= area < 0.97 * hull_area:
            # A chain of plants must keep as much detail as one of them.
            size = min(area**0.5, 1.2 * min(cv2.minAreaRect(hull)[1]))
            corners = cv2.approxPolyDP(outline, max(0.95, 0.014 * size), True)[::-1, 0]
            if 6 <= len(corners) <= _MOST_CORNERS:
                simple.append((len(corners), index, corners, (area, area / hull_area, size)))
    simple.sort()
    while simple:
        count = max(1, min(128, 400_000 // simple[-1][0] ** 2))
        (lengths, indices, polygons, facts), simple = zip(*simple[-count:], strict=True), simple[:-count]
        corners = np.empty((len(polygons), lengths[-1] + 1, 2), np.int32)
        for padded, polygon in zip(corners, polygons, strict=True):
            padded[: len(polygon)], padded[len(polygon) :] = polygon, polygon[0]
        yield _batch(list(indices), corners, np.array(lengths), np.array(facts), typical_area, pixel)


def sides_of(outline: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the two outlines that a cut leaves."""
    a, b = sorted(int(np.argmax((outline[:, 0] == x) & (outline[:, 1] == y))) for x, y in ends.tolist())
    return outline[a : b + 1], np.concatenate([outline[b:], outline[: a + 1]])


def _batch(
    indices: list[int],
    corners: np.ndarray,
    lengths: np.ndarray,
    facts: np.ndarray,
    typical_area: float | None,
    pixel: np.ndarray,
) -> Necks:
    area, solidity, size = facts.T[..., None]
    row = np.arange(len(corners))[:, None]
    shifted = corners - corners[:, :1]
    points = (shifted[..., 0] * pixel[0] + 1j * pixel[1] * shifted[..., 1]) / np.sqrt(area)
    edges = np.diff(points)
    before = np.concatenate([edges[row, lengths[:, None] - 1], edges[:, :-1]], axis=1)
    notch = np.where(edges != 0, np.maximum(-np.angle(edges * before.conj()), 0), 0)
    first, last, width, exists = _narrowest(points, notch > 0.15)

    # Columns: the smaller side of each cut, then the larger, then the whole outline.
    start, stop = np.hstack([first, last, 0 * row]), np.hstack([last, first, 0 * row])
    sides, centres, areas = _describe_sides(points, notch, start, stop)
    middle = (points[row, first] + points[row, last]) / 2
    arms = centres[:, :-1] - np.tile(middle, 2)

    # A stalk stays narrow beyond the cut; where plants touch, the outline opens out at once.
    walked = _running(np.abs(edges))
    reach = np.sqrt(areas[:, :CUTS]) * np.array([0.12, 0.35])[:, None, None]
    places = walked[row, start[:, :-1]] + np.tile(reach, 2) * np.array([1, -1])[:, None, None, None]
    marks = (walked / walked[:, -1:] + 2 * row).ravel()
    ahead, behind = np.interp(places / walked[:, -1:] % 1 + 2 * row, marks, points.ravel())
    openings = np.abs(np.split(ahead - behind, 2, axis=-1)) / reach
    flare = np.abs(np.split(ahead - np.roll(behind, CUTS, axis=-1), 2, axis=-1)) / reach

    relative = np.clip(np.log(areas * area / typical_area), -3, 2) if typical_area else 0 * areas
    features = [
        *sides[..., :CUTS],
        *sides[..., CUTS:-1],
        *sides[:5, :, -1:],
        *(solidity, np.minimum(np.log(size), 4.5), typical_area is not None),
        *(np.log(areas[:, :CUTS]), width, np.log(width + 0.03), np.abs(middle - centres[:, -1:])),
        np.cos(np.angle(arms[:, :CUTS] * arms[:, CUTS:].conj())),
        *openings.min(0),
        *openings.max(0),
        *np.log(np.concatenate(flare) + 0.2),
        *(relative[:, :CUTS], relative[:, CUTS:-1]),
    ]
    ends = np.stack([corners[row, first], corners[row, last]], axis=2)
    return Necks(indices, exists, ends, width, np.stack(np.broadcast_arrays(*features), axis=-1))


def _cross(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return a.real * b.imag - a.imag * b.real


def _running(values: np.ndarray) -> np.ndarray:
    """Return the sum over the edges before each corner."""
    return np.concatenate([0 * values[..., :1], np.cumsum(values, axis=-1)], axis=-1)


def _left_of(origins: np.ndarray, directions: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return how far to the left of each line (B×L) each point (B×P) is, times the line's length: B×L×P."""
    lines = np.stack([-directions.imag, directions.real, _cross(origins, directions)], axis=2)
    return lines @ np.stack([points.real, points.imag, np.ones(points.shape)], axis=1)


def _narrowest(points: np.ndarray, is_notch: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return where each cut's smaller side starts and stops, its width, and whether it exists."""
    row = np.arange(len(points))[:, None]
    notches = np.argsort(~is_notch, axis=1, kind="stable")[:, : max(2, is_notch.sum(1).max())]
    pairs = np.hstack([np.tril_indices(notches.shape[1], -1), np.zeros((2, CUTS), int)])
    b, a = notches[:, pairs[0]], notches[:, pairs[1]]
    swept = _running(_cross(points[:, :-1], points[:, 1:])) / 2
    tail, head = points[row, a], points[row, b]
    between = swept[row, b] - swept[row, a] + _cross(head, tail) / 2
    smaller = np.maximum(np.minimum(between, swept[:, -1:] - between), 1e-9)
    width = np.abs(head - tail) / np.sqrt(4 / np.pi * smaller)
    possible = is_notch[row, b] & (smaller > _LEAST_SHARE) & (width < 1.1)
    # Nearly even cuts come first, or a large plant's many leaves would crowd out the one true neck.
    best = np.argsort(np.where(possible, width / np.sqrt(smaller), np.inf), axis=1, kind="stable")[
        :, : 2 * CUTS
    ]
    tail, head = tail[row, best], head[row, best]
    corner_side = _left_of(tail, head - tail, points)
    tail_side, head_side = np.split(
        _left_of(points[:, :-1], np.diff(points), np.hstack([tail, head])), 2, axis=2
    )
    crosses = (corner_side[..., :-1] * corner_side[..., 1:] < -1e-12) & (
        tail_side * head_side < -1e-12
    ).swapaxes(1, 2)
    inside = possible[row, best] & ~crosses.any(2)
    order = np.argsort(~inside, axis=1, kind="stable")[:, :CUTS]
    best = best[row, order]
    a, b, forward = a[row, best], b[row, best], (between == smaller)[row, best]
    return (
        np.where(forward, a, b),
        np.where(forward, b, a),
        np.minimum(width[row, best], 2),
        inside[row, order],
    )


def _edge_moments(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Return each edge's length, and its part of the integrals of 1, z, |z|² and z² over a polygon."""
    twice, both = _cross(a, b), a + b
    polar = (both * both.conj() - a * b.conj()).real
    return np.stack(
        [np.abs(b - a), twice / 2, twice * both / 6, twice * polar / 12, twice * (both**2 - a * b) / 12]
    )


def _describe_sides(
    points: np.ndarray, notch: np.ndarray, start: np.ndarray, stop: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return features, centres and areas of the sides that run from corner ``start`` to ``stop``."""
    row, wraps = np.arange(len(points))[:, None], stop <= start

    def over_side(values: np.ndarray) -> np.ndarray:
        sums = _running(values)
        return sums[..., row, stop] - sums[..., row, start] + wraps * sums[..., -1:]

    tail, head = points[row, start], points[row, stop]
    rim, area, first, polar, second = over_side(_edge_moments(points[:, :-1], points[:, 1:])) + _edge_moments(
        head, tail
    )
    area = np.maximum(area.real, 1e-6)
    centre = first / area
    spread = np.maximum(polar.real / area - np.abs(centre) ** 2, 1e-9)
    stretch = (second / area - centre**2) / spread
    to_cut = (tail + head) / 2 - centre
    edge = np.arange(notch.shape[1])[:, None]
    own = ((edge >= start[:, None]) ^ (edge >= stop[:, None])) ^ wraps[:, None]

    def hidden_from(eye: np.ndarray) -> np.ndarray:
        # A rosette's whole outline can be seen from its centre, and a leaf's from its base.
        facing = np.minimum(_left_of(points[:, :-1], np.diff(points), eye), 0)
        return np.sqrt(-(facing * own).sum(1) / area)

    features = [
        np.log(np.maximum(rim.real, 1e-6) ** 2 / (4 * np.pi * area)),
        np.log(2 * np.pi * spread / area),
        np.abs(stretch),
        np.log1p(np.maximum(over_side(notch) - notch[row, start], 0)),
        hidden_from(centre),
        hidden_from(centre + to_cut),
        hidden_from(centre[:, -1:]),
        (stretch * np.exp(-2j * np.angle(to_cut))).real,
        np.abs(to_cut) / np.sqrt(area),
        np.abs(np.sin(np.angle((head - tail) * to_cut.conj()))),
    ]
    return np.clip(features, -3, 4), centre, area
