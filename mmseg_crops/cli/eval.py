"""``mmseg-crops eval``."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from mmseg_crops.cli.model_flags import BackendName, DeviceName, Imports, ModelName, Precision, ScaleFactor


def command(
    model: ModelName,
    data: Annotated[Path, Option("--data", metavar="DATA", help="A prepared data set.")],
    split: Annotated[str, Option(metavar="train|val|test", help="The photos to score.")] = "test",
    json: Annotated[Path | None, Option(metavar="FILE", help="Write the scores as JSON.")] = None,
    report: Annotated[
        Path | None, Option(metavar="FILE.html", help="Write a page with the scores and the worst photos.")
    ] = None,
    scale: ScaleFactor = None,
    mapping: Annotated[
        list[str] | None,
        Option("--map", metavar="FROM=CLASS", help="Count a class of the data as one of the model."),
    ] = None,
    match_px: Annotated[
        float | None, Option(metavar="PX", help="How far a counted plant may lie from its label.")
    ] = None,
    backend: BackendName = "auto",
    device: DeviceName = "auto",
    precision: Precision = "auto",
    imports: Imports = None,
) -> None:
    """Score a model on a data set, at the photos' own resolution."""
    given: dict[str, Any] = locals() | {"imports": imports or (), "mapping": mapping or ()}
    from mmseg_crops.api.eval import evaluate

    evaluate(**given)
