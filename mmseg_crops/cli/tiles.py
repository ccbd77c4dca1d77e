"""``mmseg-crops tiles``."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def command(
    mosaic: Annotated[Path, Argument(metavar="MOSAIC", help="A GeoTIFF.")],
    folder: Annotated[Path, Argument(metavar="DIR", help="Where the tiles go.")],
    size: Annotated[int, Option(help="A tile's side in pixels.")] = 1024,
    count: Annotated[int | None, Option(help="Write only so many, spread over the field.")] = None,
    mm_per_px: Annotated[float | None, Option(metavar="X", help="Resample to this scale.")] = None,
    labels: Annotated[
        Path | None, Option(metavar="FILE", help="The mosaic's labels: LabelMe, CSV, or a layer from a GIS.")
    ] = None,
    bands: Annotated[
        str | None, Option(metavar="A,B,C", help="Its bands in order, if it does not name them.")
    ] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace unlabelled tiles that differ.")] = False,
) -> None:
    """Cut a GeoTIFF into pieces to label."""
    from mmseg_crops.api.tiles import tiles

    tiles(
        mosaic,
        folder,
        size=size,
        count=count,
        mm_per_px=mm_per_px,
        labels=labels,
        bands=bands,
        overwrite=overwrite,
    )
