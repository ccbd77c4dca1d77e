"""``mmseg-crops measure``."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from mmseg_crops.cli.measure_flags import with_measure_flags


@with_measure_flags
def command(
    masks: Annotated[list[Path], Argument(metavar="MASKS...", help="Masks, GeoTIFFs, or folders of them.")],
    out: Annotated[Path, Option(metavar="DIR", help="Folder for the results.")],
    photos: Annotated[
        Path | None, Option(metavar="DIR", help="The masks' photos, for colour, time, markers and overlays.")
    ] = None,
    classes: Annotated[
        str | None, Option(metavar="A,B,C", help="Names of the masks' values, from 0.")
    ] = None,
    rules: Annotated[
        list[str] | None, Option("--map", metavar="FROM=CLASS", help="Give a value or #rrggbb its class.")
    ] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace earlier results.")] = False,
    **options: Any,
) -> None:
    """Count and measure the plants in masks of any origin."""
    from mmseg_crops.api.measure import measure

    measure(masks, out, photos=photos, classes=classes, map=rules, overwrite=overwrite, **options)
