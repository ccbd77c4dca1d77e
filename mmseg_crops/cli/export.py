"""``mmseg-crops export``."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from mmseg_crops.cli.model_flags import Imports


def command(
    model: Annotated[str, Argument(metavar="MODEL", help="A model.pth or a work folder.")],
    out: Annotated[Path, Argument(metavar="OUT.onnx", help="The file to write.")],
    int8: Annotated[bool, Option("--int8", help="Quantise: smaller and faster. Needs --data.")] = False,
    data: Annotated[
        Path | None, Option("--data", metavar="DATA", help="Calibrate on its train split, and check on val.")
    ] = None,
    max_loss: Annotated[
        float, Option(metavar="POINTS", help="IoU points that INT8 may cost any class on val.")
    ] = 0.5,
    calibration_photos: Annotated[int, Option(metavar="N", help="Train photos to calibrate on.")] = 64,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace OUT.onnx.")] = False,
    imports: Imports = None,
) -> None:
    """Write one self-contained ONNX file, checked against PyTorch."""
    given: dict[str, Any] = locals() | {"imports": imports or ()}
    from mmseg_crops.api.export import export

    export(**given)
