"""A GeoTIFF in pieces to label."""

from collections.abc import Sequence
from pathlib import Path

from mmseg_crops.data.tiles import cut_tiles
from mmseg_crops.geo.mosaic_labels import labels_beside, read_mosaic_labels
from mmseg_crops.imaging.bands import parse_bands


def tiles(
    mosaic: str | Path,
    folder: str | Path,
    *,
    size: int = 1024,
    count: int | None = None,
    mm_per_px: float | None = None,
    labels: str | Path | None = None,
    bands: Sequence[str] | str | None = None,
    overwrite: bool = False,
) -> list[Path]:
    """Cut ``mosaic`` into PNG tiles that carry their scale, and return their paths.

    Args:
        size: A tile's side in pixels.
        count: Write only so many, spread over the field.
        mm_per_px: Resample to this scale, to match other flights.
        labels: The mosaic's labels, of which each tile gets its part: LabelMe's JSON, a CSV file of x and
            y, or a layer from a GIS. By default the JSON or CSV file of the mosaic's name.
        bands: The mosaic's bands in order, if it does not name them.
        overwrite: Replace earlier tiles of the same names that are not labelled.
    """
    file = Path(labels) if labels else labels_beside(Path(mosaic))
    shapes = read_mosaic_labels(file, Path(mosaic)) if file else None
    return cut_tiles(
        Path(mosaic), Path(folder), size, count, mm_per_px, overwrite, shapes, parse_bands(bands)
    )
