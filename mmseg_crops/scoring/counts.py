"""Counted plants against labelled ones: the error of each photo's count, and one-to-one matches."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mmseg_crops.imaging.centres import PLACE, SIZE, typical_size
from mmseg_crops.scoring.intervals import interval, resampled

FIGURES = ("MAE", "RMSE", "bias", "R2", "precision", "recall", "F1")


def default_distance(labelled: Sequence[np.ndarray], otherwise: float) -> float:
    """Return half a typical plant's size, from the labelled plants of some photos."""
    return round((typical_size(labelled) or otherwise) / 2, 1)


def match(
    true: np.ndarray, found: np.ndarray, distance: float, place: slice = PLACE
) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows of as many pairs within ``distance`` as can be made, and of those the nearest."""
    from scipy.sparse import coo_array, eye_array, hstack  # slow to import
    from scipy.sparse.csgraph import min_weight_full_bipartite_matching
    from scipy.spatial import KDTree

    if not (len(true) and len(found)):
        return np.empty(0, int), np.empty(0, int)
    near = KDTree(true[:, place]).sparse_distance_matrix(
        KDTree(found[:, place]), distance, output_type="ndarray"
    )
    costs = coo_array((1 + near["v"] / distance, (near["i"], near["j"])), shape=(len(true), len(found)))
    # Each true plant may stay without a partner, at a price that no saving in distance makes up for.
    rows, columns = min_weight_full_bipartite_matching(
        hstack([costs, (len(true) + 3) * eye_array(len(true))]).tocsr()
    )
    return rows[columns < len(found)], columns[columns < len(found)]


def photo_sums(true: int, found: int, matched: int) -> list[int]:
    """Return what one photo adds to the sums that :func:`count_scores` takes."""
    return [1, true, found, matched, abs(found - true), (found - true) ** 2, true**2]


def count_scores(sums: np.ndarray) -> dict[str, np.ndarray]:
    """Return the figures of one row of sums, or of a stack of them. R² is about the line of equal counts."""
    photos, true, found, matched, absolute, squared, true_squared = np.moveaxis(sums.astype(float), -1, 0)
    spread = true_squared - true**2 / photos

    def share(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
        return np.where(true + found > 0, part / np.maximum(whole, 1), np.nan)

    return {
        "MAE": absolute / photos,
        "RMSE": np.sqrt(squared / photos),
        "bias": (found - true) / photos,
        "R2": np.where(spread > 1e-6, 1 - squared / np.maximum(spread, 1e-6), np.nan),
        "precision": share(matched, found),
        "recall": share(matched, true),
        "F1": share(2 * matched, true + found),
    }


def summarise_counts(
    photos: Sequence[tuple[np.ndarray, np.ndarray]], distance: float, scenes: Sequence[str] = ()
) -> dict[str, Any]:
    """Return one class's entry of ``counts``, from each photo's labelled and found plants."""
    rows, errors = [], [np.empty((0, 2))]
    for true, found in photos:
        left, right = match(true, found, distance)
        rows.append(photo_sums(len(true), len(found), len(left)))
        errors.append(np.abs(found[right, SIZE] / true[left, SIZE] - 1))
    sums, sized = np.array(rows), np.concatenate(errors)
    entry: dict[str, Any] = {
        name: None if np.isnan(value) else float(value) for name, value in count_scores(sums.sum(0)).items()
    }
    entry |= {"match_px": distance, "true": sums[:, 1].tolist(), "counted": sums[:, 2].tolist()}
    if len(sized := sized[np.isfinite(sized).all(1)]):
        entry |= dict(zip(("width_error", "height_error"), np.median(sized, 0).tolist(), strict=True))
    if len(set(scenes)) > 1:
        drawn = count_scores(resampled(lambda stack: stack, sums, scenes))
        entry["intervals"] = {
            name: interval(drawn[name]) for name in FIGURES if np.isfinite(drawn[name]).any()
        }
    return entry


def count_quality(figures: dict[str, Any], mean_count: float) -> float:
    """Return one figure to choose by: F1, less the mean error and the bias as shares of the mean count."""
    errors = (figures["MAE"] + abs(figures["bias"])) / max(mean_count, 1)
    return float(np.nan_to_num(figures["F1"] or 0) - errors)


def counts_as_text(counts: dict[str, dict[str, Any]]) -> list[str]:
    """Lay out ``counts`` for a terminal."""
    width = max(map(len, ["counts", *counts]))
    lines = ["counts".ljust(width) + "".join(name.rjust(11) for name in (*FIGURES, "within px"))]
    for name, entry in counts.items():
        cells = ["-" if entry[key] is None else f"{entry[key]:.3f}" for key in FIGURES]
        lines.append(
            name.ljust(width) + "".join(text.rjust(11) for text in (*cells, f"{entry['match_px']:g}"))
        )
        if "MAE" in entry.get("intervals", ()):
            lines.append("  95% over scenes: MAE {:.2f} to {:.2f}".format(*entry["intervals"]["MAE"]))
            lines[-1] += (
                ", F1 {:.3f} to {:.3f}".format(*entry["intervals"]["F1"])
                if "F1" in entry["intervals"]
                else ""
            )
        if "width_error" in entry:
            lines.append(
                f"  median error of width {entry['width_error']:.1%}, of height {entry['height_error']:.1%}"
            )
    return lines
