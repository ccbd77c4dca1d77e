"""A GeoTIFF in pieces to label."""

from pathlib import Path

from mmseg_crops.data.tiles import cut_tiles


def tiles(
    mosaic: str | Path,
    folder: str | Path,
    *,
    size: int = 1024,
    count: int | None = None,
    mm_per_px: float | None = None,
    overwrite: bool = False,
) -> list[Path]:
    """Cut ``mosaic`` into PNG tiles that carry their scale, and return their paths.

    Args:
        size: A tile's side in pixels.
        count: Write only so many, spread over the field.
        mm_per_px: Resample to this scale, to match other flights.
        overwrite: Replace earlier tiles of the same names that are not labelled.
    """
    return cut_tiles(Path(mosaic), Path(folder), size, count, mm_per_px, overwrite)
