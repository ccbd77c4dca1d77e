"""The straight rows in which a plot's plants stand, with their gaps and doubles.

As in ISO 7256-1, a distance of under half the usual spacing is a double, and of over one and a half a gap.
"""

from dataclasses import dataclass
from math import nan

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.spatial import KDTree

_FEWEST, _FEWEST_A_ROW = 6, 3
#: Plants stand in rows if this share of them lies within a sixth of the rows' distance from one.
_IN_ROWS, _NEAR = 0.75, 1 / 6
_SAMPLED = 3000


@dataclass(frozen=True)
class Rows:
    """Lengths are in the unit of the plants' places."""

    #: For each plant: its row from 1, the plants missing after it, and whether it doubles the one before.
    #: They are NaN for a plant between the rows.
    plants: dict[str, np.ndarray]
    #: A line of ``rows.csv`` for each row.
    lines: list[dict[str, float]]
    spacing: float
    distance: float


def find_rows(places: np.ndarray) -> Rows | None:
    """Return the rows of N×2 places, east and north; None if they stand in none."""
    if len(places) < _FEWEST:
        return None
    places = places - places.mean(0)
    sample = places[np.random.default_rng(0).permutation(len(places))[:_SAMPLED]]
    distances, nearest = KDTree(places).query(sample, range(2, _FEWEST + 1))
    # The nearest plant may be a double.
    if not (usual := float(np.median(distances[:, 1]))):
        return None
    angle = _direction(sample, places[nearest] - sample[:, None], usual)
    along, across = (places @ _axes(angle)).T
    centres = _row_centres(across, usual)
    if not len(centres):
        return None
    rows = np.searchsorted((centres[1:] + centres[:-1]) / 2, across)
    distance = float(np.median(np.diff(centres))) if len(centres) > 1 else nan
    aside = np.abs(across - centres[rows]) / (distance if len(centres) > 1 else 4 * usual)
    if np.mean(aside < _NEAR) < _IN_ROWS:
        return None
    order = np.lexsort((along, rows))
    order = order[aside[order] < 2 * _NEAR]
    in_rows = np.split(order, np.flatnonzero(np.diff(rows[order])) + 1)
    spacing = _spacing(np.concatenate([np.diff(along[row]) for row in in_rows]))
    if not 0 < spacing < 2 * usual:
        return None
    plants = {name: np.full(len(places), nan) for name in ("plant_row", "missing_after", "double")}
    lines = []
    for number, row in enumerate(in_rows, 1):
        steps = np.diff(along[row]) / spacing
        gaps, doubles = steps > 1.5, steps < 0.5
        missing = np.where(gaps, steps.round() - 1, 0)
        for column, values in zip(plants.values(), (number, [*missing, 0], [0, *doubles]), strict=True):
            column[row] = values
        plain, offsets = steps[~gaps & ~doubles] * spacing, along[row] - along[row].mean()
        turn = np.arctan2(offsets @ across[row], offsets @ offsets)
        lines.append(
            {
                "plant_row": number,
                "direction_deg": round(float(np.degrees(angle + turn)), 1) % 180,
                "plants": len(row),
                "length": float(np.ptp(offsets)),
                "spacing": float(plain.mean()) if len(plain) else nan,
                "spacing_sd": float(np.std(steps, ddof=1)) * spacing if len(steps) > 1 else nan,
                "gaps": int(gaps.sum()),
                "missing_plants": int(missing.sum()),
                "gap_length": float((steps[gaps] - 1).sum() * spacing),
                "doubles": int(doubles.sum()),
            }
        )
    return Rows(plants, lines, spacing, distance)


def _axes(angle: float) -> np.ndarray:
    """Return, as columns, the direction at an angle clockwise from north, and that to its right."""
    return np.array([[np.sin(angle), np.cos(angle)], [np.cos(angle), -np.sin(angle)]])


def _direction(sample: np.ndarray, to_neighbours: np.ndarray, usual: float) -> float:
    """Return the direction in which most neighbours lie, refined to where the plants line up best."""
    angles = np.radians(np.arange(0, 180, 3))
    beside = np.abs(to_neighbours.reshape(-1, 2) @ np.array([np.cos(angles), -np.sin(angles)])) / usual
    # The nearer neighbours decide, or a square grid's diagonal could win.
    weights = 1 / np.maximum(np.linalg.norm(to_neighbours, axis=2).ravel(), usual)
    rough = angles[(weights @ (1 - 2 * beside).clip(0)).argmax()]
    length = np.ptp(sample @ _axes(rough)[:, 0]) / usual
    tried = rough + np.radians(np.linspace(-6, 6, int(np.clip(2 * length, 13, 4000)) | 1))
    return float(
        max(tried, key=lambda angle: np.square(_profile(sample @ _axes(angle)[:, 1], usual)[1]).sum()) % np.pi
    )


def _profile(across: np.ndarray, usual: float) -> tuple[np.ndarray, np.ndarray]:
    """Return places across the rows, and about how many plants lie in line with each."""
    step, sigma = max(usual / 16, np.ptp(across) / 1e5), 4
    start = across.min() - 3 * sigma * step
    counts = np.bincount(
        ((across - start) / step + 0.5).astype(int), minlength=int(np.ptp(across) / step) + 6 * sigma
    )
    return start + step * np.arange(len(counts)), gaussian_filter1d(
        counts * 2.507 * sigma, sigma, mode="constant"
    )


def _row_centres(across: np.ndarray, usual: float) -> np.ndarray:
    """Return the peaks of the profile that a valley of half their height parts from their neighbours."""
    places, counts = _profile(across, usual)
    tops = 1 + np.flatnonzero((counts[1:-1] > counts[:-2]) & (counts[1:-1] >= counts[2:]))
    peaks: list[int] = []
    for top in tops[counts[tops] >= max(0.7 * _FEWEST_A_ROW, 0.15 * counts.max())].tolist():
        if not peaks or counts[peaks[-1] : top].min() < 0.5 * min(counts[peaks[-1]], counts[top]):
            peaks.append(top)
        elif counts[top] > counts[peaks[-1]]:
            peaks[-1] = top
    return places[peaks]


def _spacing(steps: np.ndarray) -> float:
    """Return the distance of which most others are a multiple. In a poor stand, the median is a gap."""
    if len(steps) < 2 or not (rough := np.median(steps)):
        return nan
    spacing = np.quantile(steps[steps > 0.3 * rough], 0.4)
    for _ in range(3):
        spacing = steps[(steps >= 0.5 * spacing) & (steps <= 1.5 * spacing)].mean()
    return float(spacing)
