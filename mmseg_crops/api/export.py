"""``export``: one self-contained ONNX file, kept only if it computes what the model does."""

import math
from collections.abc import Sequence
from pathlib import Path

from mmseg_crops.core.errors import UsageError
from mmseg_crops.data.dataset import DataSet
from mmseg_crops.pipelines.export_run import Export, export_model
from mmseg_crops.pipelines.model_loading import Model


def export(
    model: str | Path,
    out: str | Path,
    *,
    int8: bool = False,
    data: str | Path | None = None,
    max_loss: float = 0.5,
    calibration_photos: int = 64,
    overwrite: bool = False,
    imports: Sequence[str] = (),
) -> Export:
    """Write ``model`` as one ONNX file that takes RGB pixels and gives the mask and the logits.

    Args:
        model: A ``model.pth``, a work folder or a built-in name.
        out: The ``.onnx`` file to write.
        int8: Quantise, calibrating on the ``train`` split of ``data``.
        data: A prepared data set. Its ``val`` photos are what the file is checked on.
        max_loss: The IoU points that INT8 may cost any class on ``val``.
        calibration_photos: How many ``train`` photos INT8 is calibrated on.
        overwrite: Replace an earlier export to ``out``.
        imports: Modules that register the model's own components.
    """
    out = Path(out)
    if out.suffix.lower() != ".onnx" or out.is_dir():
        raise UsageError(f"{out}: the file to write must end in .onnx, such as {out.stem or 'model'}.onnx.")
    if out.exists() and not overwrite:
        raise UsageError(f"{out} exists. Name another file, or replace it with --overwrite.")
    if int8 and data is None:
        raise UsageError("--int8 needs --data DATA: it calibrates on train, and measures the loss on val.")
    if not 0 <= max_loss < math.inf or calibration_photos < 1:
        raise UsageError("--max-loss must be 0 or more, and --calibration-photos 1 or more.")
    opened, dataset = Model(model, imports=imports), None if data is None else DataSet.open(data)
    return export_model(opened, out, dataset, int8, max_loss, calibration_photos)
