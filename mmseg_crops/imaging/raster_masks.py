"""Masks on a map: the reader of any program's, and the writer of ours."""

import errno
import json
import zlib
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import rasterio
from rasterio.enums import MaskFlags
from rasterio.errors import RasterioError
from rasterio.windows import Window

from mmseg_crops.core.errors import DataError
from mmseg_crops.imaging.masks import IGNORE, Colour
from mmseg_crops.imaging.rasters import CLASSES_TAG, Raster

_BLOCK = 256


class MaskRaster(Raster):
    """Reads one band of any number type as values from 0 to 255."""

    @property
    def in_colour(self) -> bool:
        """Whether classes are painted as RGB, not stored as values."""
        return self._file.count > 2

    @property
    def has_no_data(self) -> bool:
        """Whether the file marks pixels as having no data."""
        # GIS tools often declare 0 as no data so that it shows transparent. It is still the soil.
        return MaskFlags.all_valid not in self._file.mask_flag_enums[0] and self._file.nodata != 0

    def read_ids(self, rows: range, columns: range) -> np.ndarray:
        """Return a window, with 255 where the file has no data."""
        values, file = super().read_ids(rows, columns), self._file
        if self.has_no_data and file.nodata != IGNORE:
            with self._access():
                held = file.read_masks(1, window=Window(columns.start, rows.start, len(columns), len(rows)))
            values = np.where(held > 0, values, np.uint8(IGNORE))
        if values.dtype == np.uint8:
            return values
        ids = np.nan_to_num(values, nan=IGNORE).clip(0, IGNORE).astype(np.uint8)
        if (wrong := values[(ids != values) & ~np.isnan(values)]).size:
            raise DataError(
                f"{self.path}: value {wrong[0]:g} is no class id from 0 to 255. "
                "Threshold it into classes, or declare it as the no-data value."
            )
        return ids


def write_raster_mask(
    draft: Path,
    like: Raster,
    pieces: Iterable[tuple[int, int, np.ndarray]],
    classes: Sequence[str],
    palette: Sequence[Colour],
) -> None:
    """Write a tiled, compressed mask on the grid of ``like``, from pieces given as (top, left, class ids)."""
    profile = {"height": like.shape[0], "width": like.shape[1], "crs": like.crs, "transform": like.transform}
    profile |= dict(count=1, dtype="uint8", nodata=IGNORE, photometric="palette", bigtiff="if_safer")
    profile |= {"tiled": True, "blockxsize": _BLOCK, "blockysize": _BLOCK, "compress": "deflate", "zlevel": 1}
    checksums = []
    try:
        with rasterio.open(draft.absolute(), "w", driver="GTiff", **profile) as file:
            file.write_colormap(1, {index: (*colour, 255) for index, colour in enumerate(palette)})
            file.update_tags(**{CLASSES_TAG: json.dumps(list(classes))})
            for top, left, ids in pieces:
                window = Window(left, top, ids.shape[1], ids.shape[0])
                file.write(ids, 1, window=window)
                checksums.append((window, zlib.crc32(np.ascontiguousarray(ids).data)))
        # GDAL flushes its cache on closing, and only logs a failure there. Reading back is the proof.
        with rasterio.open(draft.absolute(), driver="GTiff") as file:
            whole = all(zlib.crc32(file.read(1, window=window)) == sum_ for window, sum_ in checksums)
    except RasterioError:
        whole = False
    if not whole:
        raise OSError(errno.EIO, "could not be written whole, perhaps because the disk is full")
