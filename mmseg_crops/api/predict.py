"""``predict``: masks, measurements and a report for photos, folders, videos and orthomosaics."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mmseg_crops.core.folders import as_paths
from mmseg_crops.pipelines.model_loading import Model, Runtime
from mmseg_crops.pipelines.predict_run import Prediction, predict_inputs
from mmseg_crops.trials.options import MeasureOptions


def predict(
    model: str | Path,
    inputs: str | Path | Sequence[str | Path],
    out: str | Path,
    *,
    scale: float | None = None,
    only: str | None = None,
    labelme: bool = False,
    shard: str | tuple[int, int] | None = None,
    overwrite: bool = False,
    backend: str = "auto",
    device: str = "auto",
    precision: str = "auto",
    imports: Sequence[str] = (),
    **options: Any,
) -> Prediction:
    """Segment and measure ``inputs``. Results in ``out`` that still hold are kept, so a stopped call resumes.

    Args:
        model: A ``model.pth``, a ``model.onnx``, a work folder or a built-in name.
        inputs: Photos, folders, videos and GeoTIFFs.
        out: The folder for masks, overlays, tables and the report.
        scale: Multiplies the input's sides before the network. By default it is chosen for each input.
        only: ``"masks"`` leaves out overlays, tables and the report.
        labelme: Also write pre-labels for LabelMe.
        shard: ``"I/N"`` does every Nth input. A last call without it writes the tables.
        overwrite: Replace earlier results. A mask that a person has corrected is still kept.
        backend, device, precision, imports: As for :func:`load`.
        options: The fields of :class:`MeasureOptions`.

    Raises:
        DataError: Some inputs could not be read. All others are finished by then.
    """
    measuring, opened = MeasureOptions(**options), Model(model, Runtime(backend, device, precision), imports)
    flags: dict[str, Any] = dict(scale=scale, only=only, labelme=labelme, shard=shard, overwrite=overwrite)
    return predict_inputs(opened, as_paths(inputs), Path(out), measuring, **flags)
