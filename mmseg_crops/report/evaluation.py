"""The report of a training run or of ``eval``."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from mmseg_crops.imaging.masks import IGNORE
from mmseg_crops.imaging.overlay import shrunk
from mmseg_crops.report.charts import Chart, count_chart, line_chart
from mmseg_crops.report.page import embedded, write_page

#: The kinds of error, in the order of their codes from 1.
ERRORS = {"missed": (255, 40, 200), "not there": (255, 190, 0), "wrong class": (0, 190, 255)}
_CURVES = {
    "loss": "Training loss",
    "mIoU": "Validation mIoU",
    "F1": "Validation F1 of plants",
    "MAE": "Validation count error",
    "lr": "Learning rate",
}
_MOST_POINTS = 300
_MOST_PHOTOS = 24
_SIDE = 720


@dataclass(frozen=True)
class WorstPhoto:
    """A photo that scored badly. ``rgb`` may be smaller than the masks."""

    name: str
    score: float
    rgb: np.ndarray
    truth: np.ndarray
    predicted: np.ndarray


def write_evaluation_report(
    draft: Path,
    metrics: Mapping[str, Any],
    *,
    title: str,
    curves: Sequence[Mapping[str, Any]] = (),
    worst: Sequence[WorstPhoto] = (),
    facts: Mapping[str, object] | None = None,
) -> None:
    """Write the page.

    ``metrics`` is what ``scoring.confusion.summarise`` returns. Each of ``curves`` has ``step``,
    ``minutes`` and any of ``loss``, ``lr``, ``mIoU``, ``F1`` and ``MAE``. ``facts`` are shown as they are.
    """
    matrix = np.array(metrics["confusion"], np.int64)
    true = matrix.sum(1)
    photos = [
        (photo, embedded(photo.rgb, _SIDE), embedded(error_picture(photo), _SIDE))
        for photo in worst[:_MOST_PHOTOS]
    ]
    write_page(
        draft,
        "evaluation.html",
        title=title,
        metrics=metrics,
        facts=facts or {},
        charts=[chart for key in _CURVES if (chart := _curve(curves, key))],
        counts=(counts := metrics.get("counts", {})),
        count_charts=[
            count_chart(name, entry["true"], entry["counted"], metrics.get("photos", ()))
            for name, entry in counts.items()
        ],
        minutes=max((point.get("minutes") or 0 for point in curves), default=0),
        cover=(true / true.sum().clip(1)).tolist(),
        confusion=(matrix / np.where(true, true, np.nan)[:, None]).tolist(),
        photos=photos,
        errors=ERRORS,
    )


def error_picture(photo: WorstPhoto) -> np.ndarray:
    """Colour the wrong pixels on a faded copy of the photo, in which found plants keep their colour."""
    truth, predicted = shrunk(photo.truth, _SIDE), shrunk(photo.predicted, _SIDE)
    rgb = cv2.resize(shrunk(photo.rgb, _SIDE), truth.shape[::-1])
    picture = np.repeat(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)[..., None] // 2, 3, axis=2)
    scored = (truth != IGNORE) & (predicted != IGNORE)
    picture[scored & (truth > 0)] = rgb[scored & (truth > 0)]
    wrong = scored & (truth != predicted)
    for kind, colour in zip(
        (predicted == 0, truth == 0, (truth > 0) & (predicted > 0)), ERRORS.values(), strict=True
    ):
        picture[wrong & kind] = colour
    return picture


def _curve(curves: Sequence[Mapping[str, Any]], key: str) -> Chart | None:
    known = [(point["step"], point[key]) for point in curves if point.get(key) is not None]
    points = np.array([point for point in known if math.isfinite(point[1])])
    if not len(points):
        return None
    parts = np.array_split(points, min(len(points), _MOST_POINTS))
    means = [(float(part[:, 0].mean()), float(part[:, 1].mean()), math.nan) for part in parts]
    return line_chart(_CURVES[key], "step", {"": means}, from_zero=key not in ("mIoU", "F1"))
