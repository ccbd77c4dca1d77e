"""``mmseg-crops marker``."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def command(
    out: Annotated[Path, Argument(help="The PDF or PNG file to write.")] = Path("marker.pdf"),
    size: Annotated[float, Option(metavar="MM", help="Side of the black square.")] = 80,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the file.")] = False,
) -> None:
    """Make the sheet to print, which gives hand-held photos a scale."""
    from mmseg_crops.api.marker import marker

    marker(out, size=size, overwrite=overwrite)
