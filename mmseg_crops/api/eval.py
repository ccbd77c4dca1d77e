"""``eval``: a model's scores on a split, through the same path as ``predict``."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mmseg_crops.core.errors import UsageError
from mmseg_crops.data.dataset import DataSet
from mmseg_crops.inference.scale.choice import check_scale
from mmseg_crops.pipelines.eval_run import evaluate_split
from mmseg_crops.pipelines.model_loading import Model, Runtime


def evaluate(
    model: str | Path,
    data: str | Path,
    *,
    split: str = "test",
    json: str | Path | None = None,
    report: str | Path | None = None,
    scale: float | None = None,
    mapping: Sequence[str] = (),
    match_px: float | None = None,
    backend: str = "auto",
    device: str = "auto",
    precision: str = "auto",
    imports: Sequence[str] = (),
) -> dict[str, Any]:
    """Return ``mIoU``, ``mPA`` and each class's scores, as fractions of 1, at the photos' own resolution.

    Where the data set has plants, ``counts`` has each class's count errors, precision, recall and F1.

    Args:
        model: A ``model.pth``, a ``model.onnx``, a work folder or a built-in name.
        data: A prepared data set.
        json: A file to write the scores to.
        report: An HTML file to write, with the confusion matrix and the worst photos.
        mapping: ``DATA_CLASS=MODEL_CLASS`` for each class that the model knows by another name.
        match_px: How far a found plant may lie from a labelled one. By default half a typical plant's size.
        scale, backend, device, precision, imports: As for :func:`predict`.
    """
    check_scale(scale)
    if match_px is not None and not 0 < match_px < 1e6:
        raise UsageError(f"--match-px must be a number of pixels above 0, not {match_px}.")
    opened = Model(model, Runtime(backend, device, precision), imports)
    return evaluate_split(opened, DataSet.open(data), split, scale, mapping, json, report, match_px)
