"""``mmseg-crops predict``."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from mmseg_crops.cli.measure_flags import with_measure_flags
from mmseg_crops.cli.model_flags import BackendName, DeviceName, Imports, ModelName, Precision, ScaleFactor


@with_measure_flags
def command(
    model: ModelName,
    inputs: Annotated[list[Path], Argument(metavar="INPUT...", help="Photos, folders, videos, GeoTIFFs.")],
    out: Annotated[Path, Option(metavar="DIR", help="Folder for the results. A stopped run resumes in it.")],
    scale: ScaleFactor = None,
    only: Annotated[str | None, Option(metavar="masks", help="No overlays, tables or report.")] = None,
    labelme: Annotated[
        bool, Option("--labelme", help="Also write pre-labels to correct in LabelMe.")
    ] = False,
    shard: Annotated[
        str | None,
        Option(metavar="I/N", help="Do every Nth input. A last call without it merges the tables."),
    ] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace earlier results.")] = False,
    backend: BackendName = "auto",
    device: DeviceName = "auto",
    precision: Precision = "auto",
    imports: Imports = None,
    **options: Any,
) -> None:
    """Segment and measure photos, videos and orthomosaics."""
    given: dict[str, Any] = locals() | {"imports": imports or ()}
    from mmseg_crops.api.predict import predict

    predict(**given.pop("options"), **given)
