"""``mmseg-crops fetch``."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def command(
    name: Annotated[
        str, Argument(metavar="cwf788|peanut", help="Cauliflower seedlings, or peanut with weeds.")
    ],
    data: Annotated[Path, Argument(metavar="DATA", help="The data set to write.")],
    archive: Annotated[
        Path | None, Option("--from", metavar="ARCHIVE", help="The repository, downloaded by hand.")
    ] = None,
    authors_split: Annotated[bool, Option("--authors-split", help="The whole set, as published.")] = False,
    mirror: Annotated[
        str, Option(metavar="URL", help="A server with GitHub's paths.")
    ] = "https://github.com",
    overwrite: Annotated[bool, Option("--overwrite", help="Replace what DATA holds.")] = False,
) -> None:
    """Download a public data set, with the splits behind our figures."""
    from mmseg_crops.api.fetch import fetch

    fetch(name, data, archive=archive, authors_split=authors_split, mirror=mirror, overwrite=overwrite)
