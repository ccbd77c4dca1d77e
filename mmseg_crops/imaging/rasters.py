"""GeoTIFFs of any size, read and written window by window."""

import json
import math
import threading
import warnings
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import rasterio
from rasterio.enums import ColorInterp, MaskFlags, Resampling
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.windows import Window

from mmseg_crops.errors import DataError
from mmseg_crops.imaging.files import whole_file
from mmseg_crops.imaging.masks import IGNORE, Colour
from mmseg_crops.imaging.photos import to_8bit

BLOCK = 256
CLASSES_TAG = "mmseg_crops.classes"
# GDAL would otherwise cache up to a twentieth of the machine's memory.
_CACHE_BYTES = 192 << 20
_COLOURS = (ColorInterp.red, ColorInterp.green, ColorInterp.blue)


def _open(path: Path, mode: str = "r", **profile: Any) -> Any:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", NotGeoreferencedWarning)
        # Naming the driver keeps GDAL from following a file that only points at others, or at a server.
        return rasterio.open(path.absolute(), mode, driver="GTiff", **profile)


def is_geotiff(path: Path) -> bool:
    """Tell a TIFF that has a place on a map from one that is only a photo."""
    if path.suffix.lower() not in (".tif", ".tiff"):
        return False
    try:
        with _open(path) as file:
            return file.crs is not None or not file.transform.is_identity
    except RasterioError:
        return False  # reading it as a photo says what is wrong


class Raster:
    """An open GeoTIFF. Use it in a ``with`` block."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._lock = threading.RLock()
        with ExitStack() as stack, self._access():
            stack.enter_context(rasterio.Env(GDAL_CACHEMAX=_CACHE_BYTES))
            self._file = stack.enter_context(_open(path))
            self._stack = stack.pop_all()
        self.shape: tuple[int, int] = self._file.shape
        self.transform = self._file.transform
        self.crs = self._file.crs
        self._nodata, self._dtype = self._file.nodata, self._file.dtypes[0]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._stack.close()

    @cached_property
    def pixel_mm(self) -> tuple[float, float] | None:
        """Height and width of the central pixel on the ground, whatever the CRS's unit and distortion."""
        if self.crs is None or self.transform.is_identity:
            return None
        import pyproj

        x, y = self.shape[1] / 2, self.shape[0] / 2
        points = [self.transform @ point for point in ((x, y), (x, y + 1), (x + 1, y))]
        crs = pyproj.CRS.from_user_input(self.crs)
        if (geod := crs.get_geod()) is None:  # a site's own grid
            metres = [
                math.dist(points[0], point) * crs.axis_info[0].unit_conversion_factor for point in points[1:]
            ]
        else:
            to_degrees = pyproj.Transformer.from_crs(crs, crs.geodetic_crs, always_xy=True)
            centre, *others = (to_degrees.transform(*point) for point in points)
            metres = [geod.inv(*centre, *other)[2] for other in others]
        return (1000 * metres[0], 1000 * metres[1]) if all(0 < m < math.inf for m in metres) else None

    @property
    def classes(self) -> tuple[str, ...] | None:
        """The class names, if this is one of our masks."""
        text = self._file.tags().get(CLASSES_TAG)
        return tuple(json.loads(text)) if text else None

    def read_ids(self, rows: range, columns: range) -> np.ndarray:
        """Return a window of a mask's first band."""
        with self._access():
            return self._file.read(1, window=_window(rows, columns))

    def read(
        self, rows: range, columns: range, resized: tuple[int, int] | None = None
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """Return a window as RGB ``uint8``, and where it holds data (None: everywhere).

        With ``resized``, ``rows`` and ``columns`` count the pixels of the whole raster resized to that shape.
        """
        height, width = resized or self.shape
        window = _window(rows, columns, self.shape[0] / height, self.shape[1] / width)
        shrinks = height * width < self.shape[0] * self.shape[1]
        size = len(rows), len(columns)
        pixels = np.empty((*size, 3), self._dtype)
        with self._access():
            resampling = Resampling.average if shrinks else Resampling.bilinear
            self._file.read(self._bands, out=pixels.transpose(2, 0, 1), window=window, resampling=resampling)
            valid = self._valid(window, size, pixels)
        if pixels.dtype != np.uint8:
            pixels = to_8bit(pixels, self._peak)
        return pixels, valid

    def valid(self, rows: range, columns: range) -> np.ndarray | None:
        """Return where a window holds data; None if everywhere."""
        if self._nodata is not None:
            return self.read(rows, columns)[1]
        with self._access():
            return self._valid(_window(rows, columns), (len(rows), len(columns)), np.empty(0))

    def _valid(self, window: Window, size: tuple[int, int], pixels: np.ndarray) -> np.ndarray | None:
        flags, valid = self._file.mask_flag_enums[0], None
        if ColorInterp.alpha in self._file.colorinterp:
            # Read by itself, since GDAL overlooks an alpha band beside a no-data value or a fourth colour.
            band = self._file.colorinterp.index(ColorInterp.alpha) + 1
            valid = self._file.read(band, window=window, out_shape=size) > 0
        elif MaskFlags.per_dataset in flags:
            valid = self._file.read_masks(1, window=window, out_shape=size) > 0
        if self._nodata is not None:
            # One saturated channel is a bright leaf; only all three are a hole.
            differs = (pixels != self._nodata) & (pixels == pixels)  # NaN is never data
            held = differs[..., 0] | differs[..., 1] | differs[..., 2]
            valid = held if valid is None else valid & held
        return None if valid is None or valid.all() else valid

    @cached_property
    def _bands(self) -> list[int]:
        """The numbers of the red, green and blue bands."""
        file = self._file
        remedy = "Save it as 8-bit RGB: gdal_translate -b RED -b GREEN -b BLUE -ot Byte -scale IN.tif OUT.tif"
        if file.dtypes[0] not in ("uint8", "uint16", "int16", "float32", "float64"):
            raise DataError(f"{self.path}: holds {file.dtypes[0]} values, not a photo's colours. {remedy}")
        if ColorInterp.palette in file.colorinterp:
            raise DataError(
                f"{self.path}: a palette image, such as a mask, not a photo. Give the RGB mosaic."
            )
        names = [(name or "").strip().lower() for name in file.descriptions]
        if all(colour.name in names for colour in _COLOURS):
            return [names.index(colour.name) + 1 for colour in _COLOURS]
        if all(colour in file.colorinterp for colour in _COLOURS):
            return [file.colorinterp.index(colour) + 1 for colour in _COLOURS]
        bands = [band for band, kind in enumerate(file.colorinterp, 1) if kind != ColorInterp.alpha]
        if len(bands) == 1 and file.dtypes[0] not in ("uint8", "uint16"):
            raise DataError(
                f"{self.path}: one band of numbers, such as heights or NDVI. Give the RGB mosaic."
            )
        if len(bands) not in (1, 3):
            raise DataError(f"{self.path}: has {len(bands)} bands, and does not say which are RGB. {remedy}")
        return bands * (3 // len(bands))

    @cached_property
    def _peak(self) -> float:
        """The brightest value of a file with over 8 bits, sampled once so that all windows match."""
        with self._access():
            size = min(self.shape[0], 1024), min(self.shape[1], 1024)
            sample = self._file.read(self._bands, out_shape=size, masked=True)
        return float(np.nanmax(sample.filled(0)))

    @contextmanager
    def _access(self) -> Iterator[None]:
        try:
            with self._lock:  # GDAL's handles are not thread-safe
                yield
        except RasterioError as error:
            cause = error.__cause__ or error
            raise DataError(
                f"{self.path}: not a readable GeoTIFF ({cause}). Copy or export it again."
            ) from error


def _window(rows: range, columns: range, down: float = 1, across: float = 1) -> Window:
    return Window(columns.start * across, rows.start * down, len(columns) * across, len(rows) * down)


def write_raster_mask(
    path: Path,
    like: Raster,
    pieces: Iterable[tuple[int, int, np.ndarray]],
    classes: Sequence[str],
    palette: Sequence[Colour],
) -> None:
    """Write a tiled, compressed mask on the grid of ``like``, from pieces given as (top, left, class ids)."""
    profile = {"height": like.shape[0], "width": like.shape[1], "crs": like.crs, "transform": like.transform}
    profile |= {
        "count": 1,
        "dtype": "uint8",
        "nodata": IGNORE,
        "photometric": "palette",
        "bigtiff": "if_safer",
    }
    profile |= {"tiled": True, "blockxsize": BLOCK, "blockysize": BLOCK, "compress": "deflate", "zlevel": 1}
    checksums = []
    with whole_file(path) as draft:
        try:
            with _open(draft, "w", **profile) as file:
                file.write_colormap(1, {index: (*colour, 255) for index, colour in enumerate(palette)})
                file.update_tags(**{CLASSES_TAG: json.dumps(list(classes))})
                for top, left, ids in pieces:
                    window = Window(left, top, ids.shape[1], ids.shape[0])
                    file.write(ids, 1, window=window)
                    checksums.append((window, zlib.crc32(np.ascontiguousarray(ids).data)))
            # GDAL flushes its cache on closing, and only logs a failure there. Reading back is the proof.
            with _open(draft) as file:
                whole = all(zlib.crc32(file.read(1, window=window)) == sum_ for window, sum_ in checksums)
        except RasterioError:
            whole = False
        if not whole:
            raise DataError(f"{path}: could not be written whole. Check that the disk is not full.")
