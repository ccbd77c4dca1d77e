"""Layers of a GeoPackage, with a type for each field."""

import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyogrio
import pyproj
import shapely

#: Text, whole numbers or other numbers. A column of numbers has NaN where it is empty.
Kind = type[str] | type[int] | type[float]


class GeoPackage:
    """Writes layers in parts. All get the CRS of the first shapes."""

    def __init__(self) -> None:
        self._layers = set[str]()
        self._crs: str | None = None

    def write_layer(
        self,
        draft: Path,
        layer: str,
        shapes: np.ndarray,
        crs: str | None,
        columns: Mapping[str, tuple[Kind, Any]],
    ) -> None:
        """Append points or polygons. Every part of a layer has the same columns."""
        if not self._layers:
            self._crs = crs
        if crs and self._crs and crs != self._crs:
            move = pyproj.Transformer.from_crs(crs, self._crs, always_xy=True).transform
            shapes = shapely.transform(shapes, move, interleaved=False)
        fields = [_field(kind, values) for kind, values in columns.values()]
        polygons = bool(shapely.get_dimensions(shapes[:1]).any())
        with warnings.catch_warnings(action="ignore"):  # of a mosaic without a CRS
            pyogrio.raw.write(
                str(draft),
                shapely.to_wkb(shapes),
                [values for values, _ in fields],
                _distinct(list(columns)),
                [empty for _, empty in fields],
                layer=layer,
                driver="GPKG",
                geometry_type="MultiPolygon" if polygons else "Point",
                promote_to_multi=polygons,
                crs=self._crs,
                append=layer in self._layers,
                dataset_options=None
                if self._layers
                else {"VERSION": "1.2"},  # older QGIS warns of a later one
            )
        self._layers.add(layer)


def _field(kind: Kind, values: Any) -> tuple[np.ndarray, np.ndarray | None]:
    if kind is str:
        return np.array(
            [text.encode(errors="replace").decode() if text else None for text in values], object
        ), None
    numbers = np.array(values, float)
    return (np.nan_to_num(numbers).astype(np.int64), np.isnan(numbers)) if kind is int else (numbers, None)


def _distinct(names: Sequence[str]) -> list[str]:
    """A GeoPackage ignores case, and keeps two names for itself."""
    taken, fields = {"fid", "geom"}, []
    for name in names:
        while name.casefold() in taken:
            name += "_"
        taken.add(name.casefold())
        fields.append(name)
    return fields
