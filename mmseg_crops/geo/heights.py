"""Height models, read on a mosaic's grid whatever their own CRS and resolution."""

from pathlib import Path

import numpy as np
import pyproj
import shapely
from rasterio.enums import Resampling
from rasterio.vrt import WarpedVRT
from rasterio.windows import Window

from mmseg_crops.core.errors import DataError
from mmseg_crops.geo.ground import Ground
from mmseg_crops.imaging.rasters import Raster
from mmseg_crops.plants.windowed_mask import Box

_METRES = {
    "m": 1,
    "metre": 1,
    "meter": 1,
    "cm": 0.01,
    "mm": 0.001,
    "ft": 0.3048,
    "foot": 0.3048,
    "feet": 0.3048,
}
_METRES |= {"us survey foot": 1200 / 3937}
#: No ground lies deeper. Programs write -9999, -10000 or -32767 for no data, and do not always declare it.
_LOWEST = -1000


class HeightModel(Raster):
    """A surface or terrain model. Use it in a ``with`` block."""

    def __init__(self, path: Path, mosaic: Ground, smooth: bool = False) -> None:
        """With ``smooth``, heights are interpolated. Otherwise each of its pixels keeps its own."""
        super().__init__(path)
        try:
            self._check(mosaic)
            self._metres = self._unit()
            #: Its pixels' size in the mosaic's pixels.
            self.coarseness = (self._footprint(mosaic).area / (self.shape[0] * self.shape[1])) ** 0.5
            method = "average" if self.coarseness < 0.7 else "bilinear" if smooth else "nearest"
            grid = dict(
                crs=mosaic.crs, transform=mosaic.transform, height=mosaic.shape[0], width=mosaic.shape[1]
            )
            with self._access():
                warped = WarpedVRT(
                    self._file,
                    src_crs=self.crs,
                    resampling=Resampling[method],
                    nodata=np.nan,
                    dtype="float32",
                    **grid,
                )
            self._warped = self._stack.enter_context(warped)
        except BaseException:
            self._stack.close()
            raise

    def metres(self, box: Box) -> np.ndarray:
        """Return the heights under a window of the mosaic, with NaN where there are none."""
        with self._access():
            values = self._warped.read(1, window=Window.from_slices(box[::2], box[1::2]))
        values *= self._file.scales[0] * self._metres
        values += self._file.offsets[0] * self._metres
        values[values < _LOWEST] = np.nan
        return values

    def require_cover(self, mosaic: Ground, wanted: np.ndarray, what: str) -> None:
        """Refuse a model that lies under none of the ``wanted`` shapes, which are in the mosaic's pixels."""
        if not shapely.intersects(wanted, self._footprint(mosaic)).any():
            raise DataError(
                f"{self.path}: does not cover {what}. Give the height model of that field, and check its CRS."
            )

    def _check(self, mosaic: Ground) -> None:
        if self._file.count > 2 or self._dtype == "uint8":
            raise DataError(
                f"{self.path}: a picture, not heights. Export them as a GeoTIFF of one band of numbers."
            )
        if not (self.crs and mosaic.crs):
            raise DataError(
                f"{self.path}: it or its mosaic has no CRS, so they cannot be matched. Assign one in a GIS."
            )

    def _footprint(self, mosaic: Ground) -> shapely.Polygon:
        own = Ground(self)
        outline = shapely.box(0, 0, *self.shape[::-1])
        crs = None if own.crs == mosaic.crs else own.crs
        return shapely.transform(outline, lambda pixels: mosaic.pixels(own.coordinates(pixels), crs))

    def _unit(self) -> float:
        axes = pyproj.CRS.from_user_input(self.crs).axis_info
        named = (self._file.units[0] or "").casefold().removesuffix("s")
        if named in _METRES:
            return _METRES[named]
        if "int" in self._dtype and self._file.scales[0] == 1:
            named = "centimetres or millimetres"  # whole metres would show no crop
        elif len(axes) > 2:
            return axes[2].unit_conversion_factor
        if named or axes[0].unit_name.casefold() not in ("metre", "meter", "degree"):
            raise DataError(
                f"{self.path}: its heights may be in {named or axes[0].unit_name}, or in metres. "
                "State it: gdal_edit -units m (or ft, cm, mm) FILE"
            )
        return 1
