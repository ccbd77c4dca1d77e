"""Where an orthomosaic's pixels lie on the ground."""

import json
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyproj
import shapely

from mmseg_crops.imaging.rasters import Raster

LON_LAT = "OGC:CRS84"


class Ground:
    """Converts between a raster's pixels, counted from its outer corner, and map coordinates."""

    def __init__(self, raster: Raster) -> None:
        self.shape = raster.shape
        self.crs = pyproj.CRS.from_user_input(raster.crs) if raster.crs else None
        self.transform = raster.transform
        self._matrix = np.array(raster.transform).reshape(3, 3)
        #: Width and height of a pixel.
        self.pixel_mm = raster.pixel_mm[::-1] if raster.pixel_mm else None
        if self.pixel_mm and self.crs and self.crs.is_projected:
            # Where the projection is true to scale, as UTM is, give the very figures that a GIS shows.
            unit_mm = 1000 * self.crs.axis_info[0].unit_conversion_factor
            width, height = (unit_mm * np.linalg.norm(self._matrix[:2, :2], axis=0)).tolist()
            if np.allclose((width, height), self.pixel_mm, rtol=0.002, atol=0):
                self.pixel_mm = width, height

    @property
    def on_earth(self) -> bool:
        """Whether there are longitudes and latitudes, which a site's own grid lacks."""
        return self.crs is not None and self.crs.geodetic_crs is not None

    @property
    def pixel_m2(self) -> float:
        return math.prod(self.pixel_mm) / 1e6 if self.pixel_mm else math.nan

    @cached_property
    def _to_lon_lat(self) -> pyproj.Transformer:
        return pyproj.Transformer.from_crs(self.crs, LON_LAT, always_xy=True)

    def coordinates(self, pixels: np.ndarray) -> np.ndarray:
        """Convert N×2 pixel positions to the raster's own system."""
        return pixels @ self._matrix[:2, :2].T + self._matrix[:2, 2]

    def lon_lat(self, pixels: np.ndarray) -> np.ndarray:
        """Convert N×2 pixel positions."""
        x, y = self.coordinates(pixels).T
        return np.column_stack(self._to_lon_lat.transform(x.tolist(), y.tolist()))

    def pixels(self, points: np.ndarray, crs: Any = None) -> np.ndarray:
        """Convert N×2 points, east first, of ``crs`` or else of the raster's own system."""
        if crs is not None:
            transformer = pyproj.Transformer.from_crs(crs, self.crs, always_xy=True)
            points = np.column_stack(transformer.transform(*points.T.tolist()))
        inverse = np.linalg.inv(self._matrix)
        # A point that the projection cannot hold is simply far away.
        return np.clip(np.nan_to_num(points, nan=1e12), -1e12, 1e12) @ inverse[:2, :2].T + inverse[:2, 2]

    def geojson(self, polygons: np.ndarray) -> list[str]:
        """Spell polygons in pixels as GeoJSON, outer rings anticlockwise."""
        placed = shapely.transform(polygons, lambda pixels: self.lon_lat(pixels).round(9))
        return shapely.to_geojson(shapely.orient_polygons(placed)).tolist()


@contextmanager
def feature_writer(draft: Path) -> Iterator[Callable[[Iterable[tuple[str, Mapping[str, Any] | str]]], None]]:
    """Yield a function that appends features: a GeoJSON geometry's text, and properties or their text."""
    with draft.open("w", encoding="utf-8", errors="replace") as file:
        file.write('{"type": "FeatureCollection", "features": [')
        separator = "\n"

        def append(features: Iterable[tuple[str, Mapping[str, Any] | str]]) -> None:
            nonlocal separator
            for geometry, properties in features:
                if not isinstance(text := properties, str):
                    known = {name: value if value == value else None for name, value in text.items()}
                    text = json.dumps(known, ensure_ascii=False, separators=(",", ":"))
                file.write(f'{separator}{{"type":"Feature","geometry":{geometry},"properties":{text}}}')
                separator = ",\n"

        yield append
        file.write("\n]}\n")
