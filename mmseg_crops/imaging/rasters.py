"""Mosaics of any size, read and written window by window: GeoTIFF, or PNG or JPEG with a world file."""

import base64
import json
import math
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property
from io import BytesIO
from itertools import product
from pathlib import Path
from typing import Any, Self

import cv2
import numpy as np
import rasterio
from rasterio.enums import ColorInterp, MaskFlags, Resampling
from rasterio.errors import CRSError, NotGeoreferencedWarning, RasterioError
from rasterio.windows import Window

from mmseg_crops.core.errors import DataError
from mmseg_crops.imaging import borders
from mmseg_crops.imaging.bands import RGB, band_name
from mmseg_crops.imaging.colour_profiles import to_srgb
from mmseg_crops.imaging.depth import SAMPLE_SIDE, to_8bit, white_level
from mmseg_crops.imaging.world_files import DRIVERS, projection_files

CLASSES_TAG = "mmseg_crops.classes"
# GDAL would otherwise cache up to a twentieth of the machine's memory.
_CACHE_BYTES = 192 << 20
_COLOUR_TYPES = ("uint8", "uint16", "int16", "int32", "uint32", "float16", "float32", "float64")


def _open(path: Path, content: bytes | None = None) -> Any:
    driver = "GTiff" if content else DRIVERS.get(path.suffix.lower(), ["GTiff"])[0]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", NotGeoreferencedWarning)
        # Naming the driver keeps GDAL from following a file that only points at others, or at a server.
        return rasterio.open(BytesIO(content) if content else path.absolute(), driver=driver)


def is_geotiff(path: Path) -> bool:
    """Tell a TIFF that has a place on a map from one that is only a photo."""
    try:
        with _open(path) as file:
            return _is_on_map(file)
    except RasterioError:
        return False  # reading it as a photo says what is wrong


def _is_on_map(file: Any) -> bool:
    return file.crs is not None or not file.transform.is_identity


class Raster:
    """An open raster. Use it in a ``with`` block.

    ``content`` stands for the bytes of an embedded TIFF. ``bands`` are their names as ``--bands`` gives them.
    """

    def __init__(self, path: Path, content: bytes | None = None, bands: Sequence[str] = ()) -> None:
        self.path, self._given = path, list(bands)
        self._lock = threading.RLock()
        with ExitStack() as stack, self._access():
            stack.enter_context(rasterio.Env(GDAL_CACHEMAX=_CACHE_BYTES))
            self._file = stack.enter_context(_open(path, content))
            self._stack = stack.pop_all()
        self.shape: tuple[int, int] = self._file.shape
        self.transform = self._file.transform
        self.nodata, self._dtype = self._file.nodata, self._file.dtypes[0]
        self._whole, self._on_map = Window(0, 0, *self.shape[::-1]), _is_on_map(self._file)
        self._has_mask = MaskFlags.per_dataset in self._file.mask_flag_enums[0]
        compression = self._file.tags(ns="IMAGE_STRUCTURE").get("COMPRESSION", self._file.driver)
        self._slack = borders.JPEG_SLACK * ("JPEG" in compression or "WEBP" in compression)
        self._profile = base64.b64decode(self._file.tags(ns="COLOR_PROFILE").get("SOURCE_ICC_PROFILE", ""))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._stack.close()

    @cached_property
    def crs(self) -> Any:
        """The file's own, or that of a ``.prj`` beside it."""
        for path in [] if self._file.crs else projection_files(self.path):
            try:
                return rasterio.CRS.from_wkt(path.read_text("utf-8-sig", errors="replace").strip())
            except CRSError as error:
                raise DataError(f"{path}: names no CRS ({error}). Export it again, or remove it.") from error
        return self._file.crs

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

    @property
    def bytes_a_pixel(self) -> int:
        """Over all bands."""
        return self._file.count * np.dtype(self._dtype).itemsize

    def read_bands(self, rows: range, columns: range) -> dict[str, np.ndarray]:
        """Return a window of each named band, in the file's own values."""
        with self._access():
            values = self._file.read(list(self.named_bands.values()), window=_window(rows, columns))
        return dict(zip(self.named_bands, values, strict=True))

    def thumbnail(self) -> np.ndarray:
        """Return evenly spaced pixels of the whole raster as sRGB. It is quicker than averaging."""
        return self._as_srgb(self._sample)

    def read_ids(self, rows: range, columns: range) -> np.ndarray:
        """Return a window of a mask's first band."""
        with self._access():
            return self._file.read(1, window=_window(rows, columns))

    def read(
        self, rows: range, columns: range, resized: tuple[int, int] | None = None
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """Return a window as sRGB ``uint8``, and where it holds data (None: everywhere).

        With ``resized``, ``rows`` and ``columns`` count the pixels of the whole raster resized to that shape.
        """
        window, pixels = self._values(rows, columns, resized)
        return self._as_srgb(pixels), self._valid(window, pixels.shape[:2], pixels)

    def read_colours(self, rows: range, columns: range, resized: tuple[int, int] | None = None) -> np.ndarray:
        """Like :meth:`read`, for a caller that has the mask already."""
        return self._as_srgb(self._values(rows, columns, resized)[1])

    def valid(self, rows: range, columns: range) -> np.ndarray | None:
        """Return where a window holds data; None if everywhere."""
        by_value = self.nodata is not None or self._dtype.startswith("float") or self._border
        pixels = self._values(rows, columns)[1] if by_value else np.empty(0)
        return self._valid(_window(rows, columns), (len(rows), len(columns)), pixels)

    def _values(
        self, rows: range, columns: range, resized: tuple[int, int] | None = None
    ) -> tuple[Window, np.ndarray]:
        height, width = resized or self.shape
        window = _window(rows, columns, self.shape[0] / height, self.shape[1] / width)
        shrinks = height * width < self.shape[0] * self.shape[1]
        resampling = Resampling.average if shrinks else Resampling.bilinear
        return window, self._read(self._bands, window, (len(rows), len(columns)), resampling)

    def _read(
        self, bands: list[int], window: Window, size: Sequence[int], resampling: Any = Resampling.nearest
    ) -> np.ndarray:
        pixels = np.empty((*size, len(bands)), self._dtype)
        with self._access():
            self._file.read(bands, out=pixels.transpose(2, 0, 1), window=window, resampling=resampling)
        return pixels

    def _as_srgb(self, pixels: np.ndarray) -> np.ndarray:
        return to_srgb(pixels if pixels.dtype == np.uint8 else to_8bit(pixels, self._white), self._profile)

    def _valid(self, window: Window, size: Sequence[int], pixels: np.ndarray) -> np.ndarray | None:
        valid = self._tagged_valid(window, size, pixels)
        if self._border:
            fill, zone = self._border
            rows = _cells(window.row_off, window.height, size[0], len(zone) / self.shape[0])
            columns = _cells(window.col_off, window.width, size[1], zone.shape[1] / self.shape[1])
            if (near := zone.take(rows, 0, mode="clip").take(columns, 1, mode="clip")).any():
                held = ~(near & borders.filled(pixels, fill, self._slack))
                valid = held if valid is None else valid & held
        return None if valid is None or valid.all() else valid

    def _tagged_valid(self, window: Window, size: Sequence[int], pixels: np.ndarray) -> np.ndarray | None:
        valid = None
        if self._alpha:
            # Read by itself, since GDAL overlooks an alpha band beside a no-data value or a fourth colour.
            valid = self._read([self._alpha], window, size)[..., 0] > 0
        elif self._has_mask:
            with self._access():
                valid = self._file.read_masks(1, window=window, out_shape=tuple(size)) > 0
        if self.nodata is not None or self._dtype.startswith("float"):
            # One saturated channel is a bright leaf; only all three are a hole. NaN is never data.
            differs = (pixels != (math.nan if self.nodata is None else self.nodata)) & (pixels == pixels)
            held = differs[..., 0] | differs[..., 1] | differs[..., 2]
            valid = held if valid is None else valid & held
        return valid

    def _sampled(self, bands: list[int]) -> np.ndarray:
        """Return evenly spaced pixels of the whole file, by which all its windows are judged alike."""
        step = -(-max(self.shape) // SAMPLE_SIDE)
        return self._read(bands, self._whole, [-(-side // step) for side in self.shape])

    @cached_property
    def _sample(self) -> np.ndarray:
        return self._sampled(self._bands)

    @cached_property
    def _white(self) -> float:
        return white_level(self._sample, self._valid(self._whole, self._sample.shape[:2], self._sample))

    @cached_property
    def _alpha(self) -> int | None:
        """The number of the alpha band. An unnamed fourth band is one if it is nearly all off or full."""
        with self._access():
            kinds, names = self._file.colorinterp, self._file.descriptions
        if len(self._given) == len(kinds):  # GDAL calls any fourth band of bytes alpha
            return self._given.index("alpha") + 1 if "alpha" in self._given else None
        if ColorInterp.alpha in kinds and not band_name(names[kinds.index(ColorInterp.alpha)]):
            return kinds.index(ColorInterp.alpha) + 1
        if len(kinds) != 4 or kinds[3] != ColorInterp.undefined or band_name(names[3]):
            return None
        values = self._sampled([4])
        return 4 if values.max() > 0 and np.isin(values, (0, values.max())).mean() > 0.95 else None

    @cached_property
    def _border(self) -> tuple[float, np.ndarray] | None:
        """The value of an untagged border, and a coarse map of where it may be."""
        for top, left in product((0, self.shape[0] - 1), (0, self.shape[1] - 1)):
            corner = self._read(self._bands, window := Window(left, top, 1, 1), (1, 1))
            tagged = self._tagged_valid(window, (1, 1), corner)
            if (tagged is None or tagged.all()) and (fill := borders.fill_among(corner[0])) is not None:
                border = borders.border_in(borders.filled(self._sample, fill, self._slack), self._on_map)
                if border is None:
                    return None
                if border.shape != self.shape:  # it goes on between the samples, and may be thinner than they
                    rim = np.pad(border, 1, constant_values=True).view(np.uint8)
                    border = cv2.dilate(rim, np.ones((5, 5), np.uint8))[1:-1, 1:-1].view(bool)
                return fill, border
        return None

    @cached_property
    def _bands(self) -> list[int]:
        """The numbers of the red, green and blue bands."""
        return [self.named_bands[colour] for colour in RGB]

    @property
    def unnamed_bands(self) -> int:
        """How many bands are neither named nor alpha."""
        return (
            0 if self._given else self._file.count - len({*self.named_bands.values(), self._alpha} - {None})
        )

    @cached_property
    def named_bands(self) -> dict[str, int]:
        """The number of each band that is known, by its name. Red, green and blue are always among them."""
        file = self._file
        remedy = "Save it as 8-bit RGB: gdal_translate -b RED -b GREEN -b BLUE -ot Byte -scale IN.tif OUT.tif"
        if file.dtypes[0] not in _COLOUR_TYPES:
            raise DataError(f"{self.path}: holds {file.dtypes[0]} values, not a photo's colours. {remedy}")
        if ColorInterp.palette in file.colorinterp:
            raise DataError(
                f"{self.path}: a palette image, such as a mask, not a photo. Give the RGB mosaic."
            )
        bands = [band for band in range(1, file.count + 1) if band != self._alpha]
        if self._given and len(self._given) not in (file.count, len(bands)):
            raise DataError(
                f"{self.path}: has {len(bands)} bands, but --bands names {len(self._given)}. Name each one."
            )
        if self._given:
            numbers = range(1, file.count + 1) if len(self._given) == file.count else bands
            return {name: band for name, band in zip(self._given, numbers, strict=True) if band_name(name)}
        if len(bands) == 1:
            if self._on_map and file.dtypes[0] not in ("uint8", "uint16"):
                raise DataError(
                    f"{self.path}: one band of numbers, such as heights or NDVI. Give the RGB mosaic, and a "
                    "height model with --dsm."
                )
            return dict.fromkeys(RGB, bands[0])
        # GDAL calls the first three bands red, green and blue unasked, so descriptions come first.
        described = {band: band_name(file.descriptions[band - 1]) for band in bands}
        tagged = {band: band_name(file.colorinterp[band - 1].name) for band in bands}
        names = {band: name for band in bands if (name := described[band] or tagged[band])}
        named = {name: band for band, name in names.items()}
        if len(bands) == 3 and not any(described.values()) and not set(RGB) <= set(named):
            return dict(zip(RGB, bands, strict=True))
        if len(named) < len(names) or not set(RGB) <= set(named):
            found = ", ".join(file.descriptions[band - 1] or tagged[band] or "unnamed" for band in bands)
            raise DataError(
                f"{self.path}: has {len(bands)} bands ({found}), and does not say which are RGB. "
                f"For a mosaic, name them in order, as in --bands blue,green,red,rededge,nir. "
                f"Or else: {remedy}"
            )
        return named

    @contextmanager
    def _access(self) -> Iterator[None]:
        try:
            with self._lock:  # GDAL's handles are not thread-safe
                yield
        except RasterioError as error:
            cause = error.__cause__ or error
            raise DataError(
                f"{self.path}: not a readable image ({cause}). Copy or export it again."
            ) from error


def _cells(start: float, length: float, count: int, cells_a_pixel: float) -> np.ndarray:
    """Return the cell of a coarse map that holds each of ``count`` even steps along a window."""
    return ((start + (np.arange(count) + 0.5) * length / count) * cells_a_pixel).astype(int)


def _window(rows: range, columns: range, down: float = 1, across: float = 1) -> Window:
    return Window(columns.start * across, rows.start * down, len(columns) * across, len(rows) * down)
