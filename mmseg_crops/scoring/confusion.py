"""Count once, in int64, and derive both papers' figures from the counts."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mmseg_crops.imaging.masks import IGNORE
from mmseg_crops.imaging.runs import count_together
from mmseg_crops.scoring.counts import counts_as_text


def count_confusion(truth: np.ndarray, predicted: np.ndarray, classes: int) -> np.ndarray:
    """Return the confusion matrix of two ``uint8`` masks: rows are truth, columns are prediction.

    Pixels that either mask marks as ignore are left out.
    """
    if truth.shape != predicted.shape:
        raise ValueError(f"masks of different shapes: {truth.shape} and {predicted.shape}")
    valid = count_together(truth, predicted)[:IGNORE, :IGNORE]
    matrix = valid[:classes, :classes].copy()
    if matrix.sum() != valid.sum():
        raise ValueError(f"a mask holds an id beyond its {classes} classes")
    return matrix


def class_scores(matrix: np.ndarray) -> dict[str, np.ndarray]:
    """Return IoU, precision, recall and F1 of each class, for one matrix or a stack of them.

    A wholly wrong class scores 0. Only a class absent from both truth and prediction is NaN.
    """
    hits = np.diagonal(matrix, axis1=-2, axis2=-1)
    true, predicted = matrix.sum(-1), matrix.sum(-2)

    def share(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
        return np.where(true + predicted > 0, part / np.maximum(whole, 1), np.nan)

    return {
        "IoU": share(hits, true + predicted - hits),
        "precision": share(hits, predicted),
        "recall": share(hits, true),
        "F1": share(2 * hits, true + predicted),
    }


def summarise(matrix: np.ndarray, classes: Sequence[str]) -> dict[str, Any]:
    """Return the figures of ``metrics.json``, as fractions of 1, with None for an absent class."""
    scores = class_scores(matrix)

    def mean(values: np.ndarray) -> float | None:
        return None if np.isnan(values).all() else float(np.nanmean(values))

    return {
        "mIoU": mean(scores["IoU"]),
        "mPA": mean(scores["recall"]),
        "classes": {
            name: {key: mean(values[index]) for key, values in scores.items()}
            for index, name in enumerate(classes)
        },
        "confusion": matrix.tolist(),
    }


def as_text(metrics: dict[str, Any]) -> str:
    """Lay out the content of ``metrics.json`` for a terminal."""

    def cell(value: float | None) -> str:
        return "-" if value is None else f"{value:.4f}"

    width = max(map(len, ["class", *metrics["classes"]]))
    rows = [["class", "IoU", "precision", "recall", "F1"]]
    rows += [[name, *map(cell, scores.values())] for name, scores in metrics["classes"].items()]
    lines = [row[0].ljust(width) + "".join(text.rjust(11) for text in row[1:]) for row in rows]
    photos = f"{metrics['images']} {metrics['split']} photos"
    counts = counts_as_text(metrics["counts"]) if metrics.get("counts") else []
    if counts and metrics["mIoU"] is None:
        return "\n".join([*counts, f"on {photos}"])
    return "\n".join(
        [*lines, *counts, f"mIoU {cell(metrics['mIoU'])}, mPA {cell(metrics['mPA'])} on {photos}"]
    )
