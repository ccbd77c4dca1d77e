"""The files beside a picture that place it on a map."""

import os
from pathlib import Path

#: GDAL's driver for each suffix, and the usual suffix of its world file.
DRIVERS = {
    ".tif": ("GTiff", ".tfw"),
    ".tiff": ("GTiff", ".tfw"),
    ".png": ("PNG", ".pgw"),
    ".jpg": ("JPEG", ".jgw"),
    ".jpeg": ("JPEG", ".jgw"),
}


def map_files(path: Path) -> list[Path]:
    """List a picture's world file or GDAL's ``.aux.xml``, and the files that name their CRS."""
    stem, suffix = os.path.splitext(path)  # noqa: PTH122 (this runs for every photo, and text is faster)
    if suffix.lower() not in DRIVERS:
        return []
    world = _beside(stem, DRIVERS[suffix.lower()][1], f"{suffix.lower()}w", ".wld")
    # A GIS also leaves an .aux.xml that holds only statistics.
    tags = (b"<GeoTransform", b"<SRS") if world else (b"<GeoTransform",)
    auxiliary = [p for p in _beside(stem + suffix, ".aux.xml") if any(tag in p.read_bytes() for tag in tags)]
    return world + auxiliary + (projection_files(path) if world else [])


def projection_files(path: Path) -> list[Path]:
    """List the ``.prj`` of a picture, which GDAL does not look for."""
    return _beside(str(path.with_suffix("")), ".prj")


def _beside(stem: str, *suffixes: str) -> list[Path]:
    names = (stem + spelling for suffix in suffixes for spelling in (suffix, suffix.upper()))
    return [Path(name) for name in names if os.path.isfile(name)][:1]  # noqa: PTH113
