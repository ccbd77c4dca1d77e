"""Public data sets."""

from pathlib import Path

from mmseg_crops.data.dataset import DataSet
from mmseg_crops.data.public.download import fetch_set


def fetch(
    name: str,
    data: str | Path,
    *,
    archive: str | Path | None = None,
    authors_split: bool = False,
    mirror: str = "https://github.com",
    overwrite: bool = False,
) -> DataSet:
    """Download ``cwf788`` or ``peanut`` and prepare it in ``data``, with the splits behind our figures.

    Args:
        archive: The repository's ``.zip`` or ``.tar.gz``, if it was downloaded by hand.
        authors_split: Take the whole set, in its published splits if it has any.
        mirror: A server with GitHub's paths.
        overwrite: Replace what ``data`` holds.
    """
    return fetch_set(name, Path(data), Path(archive) if archive else None, authors_split, mirror, overwrite)
