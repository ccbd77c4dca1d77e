"""Plot outlines and their fields, from GeoJSON, a Shapefile or a GeoPackage."""

import json
import re
import warnings
import zipfile
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
import pyogrio
import pyproj
import shapely

from mmseg_crops.core.errors import DataError, first_line
from mmseg_crops.core.spreadsheet import as_text

MOST_PLOTS = 100_000
_LARGEST_FILE = 200 << 20
_GEOPACKAGE_START = b"SQLite format 3"


@dataclass(frozen=True)
class Shapes:
    """The features of one layer."""

    outlines: np.ndarray
    fields: dict[str, list[str]]
    crs: pyproj.CRS | None
    #: The type of each field of numbers.
    numbers: dict[str, type[int] | type[float]]


def read_shapes(path: Path, encoding: str | None, points: bool = False) -> Shapes:
    """Read the one layer of polygons, or with ``points`` of either, in a file.

    Features without a shape, which a GIS leaves, are dropped.
    """
    if path.stat().st_size > _LARGEST_FILE:
        raise DataError(
            f"{path}: over {_LARGEST_FILE >> 20} MB, too large for plots. Check that it is the right file."
        )
    suffix, named_crs = path.suffix.lower(), None
    try:
        # GDAL gets only bytes of a known format, since it follows files that point at others or at servers.
        if suffix == ".shp":
            source = _zipped_shapefile(path)
        elif not (source := path.read_bytes()).startswith(_GEOPACKAGE_START):
            source, named_crs = _without_crs(source)
        is_json = source.startswith(b"{")
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # GDAL's, of what it repairs
            meta, ids, geometries, columns = pyogrio.raw.read(
                source,
                layer=_layer(path, source, "Line" if points else "Point|Line"),
                encoding=encoding if suffix == ".shp" else None,
                force_2d=True,
                max_features=MOST_PLOTS + 1,
                return_fids=True,
                datetime_as_string=True,
            )
        outlines = shapely.from_wkb([] if geometries is None else geometries, on_invalid="fix")
        if not np.isfinite(shapely.get_coordinates(outlines)).all():
            raise ValueError("a coordinate is not finite")
        if is_json and (damaged := np.flatnonzero(shapely.is_missing(outlines))).size:
            raise ValueError(f"shape {damaged[0] + 1} is damaged")  # GDAL would only leave it out
        crs = named_crs if is_json else meta["crs"]  # GDAL would take GeoJSON without one for degrees
        crs = pyproj.CRS.from_user_input(crs) if crs else None
    except (RuntimeError, ValueError, shapely.errors.ShapelyError) as error:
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
    kinds = zip(meta["fields"], map(str, meta["dtypes"]), strict=True)
    numbers = {
        name: int if kind[0] == "i" else float for name, kind in kinds if kind.startswith(("int", "float"))
    }
    return Shapes(outlines[drawn], fields, crs, numbers)


def _zipped_shapefile(path: Path) -> bytes:
    parts = {p.suffix.lower(): p for p in path.parent.iterdir() if p.stem == path.stem}
    if missing := [suffix for suffix in (".shx", ".dbf") if suffix not in parts]:
        raise ValueError(f"its {missing[0]} is missing")
    with zipfile.ZipFile(buffer := BytesIO(), "w", strict_timestamps=False) as archive:
        for suffix in parts.keys() & {".shp", ".shx", ".dbf", ".prj", ".cpg"}:
            archive.write(parts[suffix], f"plots{suffix}")
    return buffer.getvalue()


def _without_crs(geojson: bytes) -> tuple[bytes, Any]:
    """Return GeoJSON without its ``crs``, which may be a link, and the name that this gave."""
    names = [None]

    def take_crs(part: dict[str, Any]) -> dict[str, Any]:
        for key in [key for key in part if key.lower() == "crs" and isinstance(part[key], dict)]:
            named = part.pop(key).get("properties")
            if not (isinstance(named, dict) and (name := named.get("name") or named.get("code"))):
                raise ValueError("its crs has no name, such as EPSG:32632")
            names.append(name)
        return part

    content = json.loads(geojson, object_hook=take_crs)
    if not isinstance(content, dict) or content.get("type") not in ("Feature", "FeatureCollection"):
        raise ValueError("it holds no features")
    features = [content] if content["type"] == "Feature" else content.get("features")
    if not (isinstance(features, list) and all(isinstance(feature, dict) for feature in features)):
        raise ValueError("its features are no list of shapes")
    features = [feature | {"type": "Feature"} for feature in features if feature.get("geometry")]
    return json.dumps({"type": "FeatureCollection", "features": features}).encode(), names[-1]


def _layer(path: Path, source: bytes, unwanted: str) -> str | None:
    if not source.startswith(_GEOPACKAGE_START):
        return None
    layers = [name for name, kind in pyogrio.list_layers(source) if kind and not re.search(unwanted, kind)]
    if len(layers) != 1:
        found = f"the layers {', '.join(layers[:5])}" if layers else "no layer of polygons"
        raise DataError(f"{path}: holds {found}. Export the plots' layer to a file of its own.")
    return layers[0]
