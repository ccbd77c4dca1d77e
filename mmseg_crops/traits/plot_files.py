"""Plot outlines and their fields, from GeoJSON, a Shapefile or a GeoPackage."""

import re
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyogrio
import pyproj
import shapely
from pyogrio.errors import DataLayerError, DataSourceError

from mmseg_crops.errors import DataError, first_line
from mmseg_crops.traits.spreadsheet import as_text

MOST_PLOTS = 100_000
_LARGEST_FILE = 200 << 20
#: How each format starts. GDAL would also follow a file that only points at others, or at a server.
_STARTS = {".shp": b"\0\0\x27\x0a", ".gpkg": b"SQLite format 3"}


@dataclass(frozen=True)
class Shapes:
    """The features of one layer."""

    outlines: np.ndarray
    fields: dict[str, list[str]]
    crs: pyproj.CRS | None


def read_shapes(path: Path, encoding: str | None) -> Shapes:
    """Read the one layer of polygons in a file. Features without a shape, which a GIS leaves, are dropped."""
    if path.stat().st_size > _LARGEST_FILE:
        raise DataError(
            f"{path}: over {_LARGEST_FILE >> 20} MB, too large for plots. Check that it is the right file."
        )
    with path.open("rb") as file:
        start = file.read(16)
    suffix = path.suffix.lower()
    is_json = suffix not in _STARTS or not start.startswith(_STARTS[suffix])
    # As bytes, since pyogrio takes a "!" in a path for the inside of an archive.
    source = path.read_bytes() if is_json or suffix == ".gpkg" else str(path.absolute())
    try:
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # GDAL's, of what it repairs
            if is_json and not path.read_bytes().lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{"):
                raise DataSourceError("it is another kind of file, or not in UTF-8")
            meta, ids, geometries, columns = pyogrio.raw.read(
                source,
                layer=_polygon_layer(path, source),
                encoding=encoding if suffix == ".shp" else None,
                force_2d=True,
                max_features=MOST_PLOTS + 1,
                return_fids=True,
                datetime_as_string=True,
            )
        outlines = shapely.from_wkb([] if geometries is None else geometries, on_invalid="fix")
        if not np.isfinite(shapely.get_coordinates(outlines)).all():
            raise ValueError("a coordinate is not finite")
    except (DataSourceError, DataLayerError, ValueError, shapely.errors.ShapelyError) as error:
        raise DataError(
            f"{path}: not readable as plots ({first_line(error)}). Export the plots' layer as GeoJSON, as a "
            "GeoPackage, or as a Shapefile with its .shx, .dbf and .prj beside it."
        ) from error
    drawn = np.flatnonzero(~shapely.is_missing(outlines) & ~shapely.is_empty(outlines))
    if not 0 < len(drawn) <= len(outlines) <= MOST_PLOTS:
        count = f"{len(drawn):,}" if len(outlines) <= MOST_PLOTS else "too many"
        raise DataError(f"{path}: holds {count} shapes. Give 1 to {MOST_PLOTS:,} polygons, one a plot.")
    named: dict[str, Any] = dict(zip(meta["fields"], columns, strict=True))
    if is_json and "id" not in named and not np.array_equal(ids, np.arange(len(ids))):
        named["id"] = ids  # a feature's own number, where GDAL did not just count them
    fields = {name: [as_text(value) for value in column[drawn].tolist()] for name, column in named.items()}
    # GDAL takes GeoJSON that names no CRS to be in degrees, which is often not so.
    crs = None if is_json and meta["crs"] in ("EPSG:4326", "EPSG:4979") else meta["crs"]
    return Shapes(outlines[drawn], fields, pyproj.CRS.from_user_input(crs) if crs else None)


def _polygon_layer(path: Path, source: str | bytes) -> str | None:
    if path.suffix.lower() != ".gpkg":
        return None
    layers = [
        name for name, kind in pyogrio.list_layers(source) if kind and not re.search("Point|Line", kind)
    ]
    if len(layers) != 1:
        found = f"the layers {', '.join(layers[:5])}" if layers else "no layer of polygons"
        raise DataError(f"{path}: holds {found}. Export the plots' layer to a file of its own.")
    return layers[0]
