"""Photos as upright RGB ``uint8`` H×W×3 arrays."""

import struct
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from mmseg_crops.core.errors import DataError
from mmseg_crops.core.folders import find_files
from mmseg_crops.imaging import colour_profiles
from mmseg_crops.imaging.depth import to_8bit, white_level

TIFF_SUFFIXES = frozenset({".tif", ".tiff"})
HEIF_SUFFIXES = frozenset({".heic", ".heif", ".hif"})
PHOTO_SUFFIXES = TIFF_SUFFIXES | HEIF_SUFFIXES | {
    ".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".webp", ".avif", ".jp2", ".ppm", ".pgm",
}  # fmt: skip
#: Photos all the same, so they are reported rather than skipped.
UNREADABLE_SUFFIXES = frozenset(
    {".jxl", ".psd", ".gif", ".dng", ".cr2", ".cr3", ".nef", ".arw", ".raf", ".orf", ".rw2", ".pef", ".srw"}
)
MAX_PIXELS = 300_000_000

# Pillow's own limit is lower, and refuses the photos of 200 MP phones.
Image.MAX_IMAGE_PIXELS = MAX_PIXELS

# Pillow would otherwise try every format it knows, whatever the suffix, and some start other programs.
_FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "WEBP", "GIF", "PPM", "JPEG2000", "AVIF", "HEIF")
_LOSSY = ("JPEG", "MPO", "WEBP", "AVIF", "HEIF")
#: The TIFFs that Pillow reads. GDAL reads the others, with all their bands, bits and tags.
_SIMPLE_TIFF_MODES = ("1", "L", "LA", "P", "PA", "CMYK", "LAB")
_P3_PRIMARIES = 12
_DAMAGE = (OSError, ValueError, SyntaxError, EOFError, RuntimeError, struct.error)
_TOO_LARGE = "over the limit of 300 MP. Cut it into pieces, or save it as a GeoTIFF."
_CONVERT = "Convert it to JPEG, PNG or TIFF."

Shape = tuple[int, int]  # height, width


@dataclass(frozen=True)
class Header:
    """What a photo's file says before its pixels."""

    #: As viewers show it.
    shape: Shape
    #: See :func:`orientation`.
    turn: int
    format: str
    info: dict[Any, Any]


@cache
def _formats() -> list[str]:
    import pi_heif

    pi_heif.register_heif_opener()
    Image.init()
    return [name for name in _FORMATS if name in Image.OPEN]


@contextmanager
def open_image(path: Path, content: bytes | None = None) -> Iterator[Image.Image]:
    """Open a photo or mask lazily, and turn every failure to read it into a :class:`DataError`.

    ``content`` stands for the file's bytes, for an image that is embedded in the file at ``path``.
    """
    try:
        with Image.open(path if content is None else BytesIO(content), formats=_formats()) as image:
            _check_size(path, (image.height, image.width))
            yield image
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise DataError(f"{path}: the image is {_TOO_LARGE}") from error
    except FileNotFoundError as error:
        raise DataError(f"{path}: no such file. Check the path.") from error
    except UnidentifiedImageError as error:
        if Path(path).suffix.lower() in UNREADABLE_SUFFIXES:
            raise DataError(f"{path}: {path.suffix[1:].upper()} photos cannot be read. {_CONVERT}") from error
        raise DataError(
            f"{path}: not a readable image. It is empty, damaged, or in another format than its name says. "
            "Replace or remove it, or save it again as JPEG or PNG."
        ) from error
    except _DAMAGE as error:
        raise DataError(f"{path}: not a readable image ({error}). Replace or remove it.") from error


def _check_size(path: Path, shape: Shape) -> None:
    if shape[0] * shape[1] > MAX_PIXELS:
        raise DataError(f"{path}: {shape[1]}×{shape[0]} is {_TOO_LARGE}")


def orientation(image: Image.Image) -> int:
    """Return the EXIF orientation that the decoded pixels still need, from 1 (none) to 8."""
    return 1 if image.format == "TIFF" else _stored_turn(image)  # its decoders turn the pixels themselves


def _stored_turn(image: Image.Image) -> int:
    value = _exif(image).get(ExifTags.Base.Orientation, 1)
    return int(value) if value in range(1, 9) else 1


def upright(pixels: np.ndarray, turn: int) -> np.ndarray:
    """Turn stored pixels as a viewer does for the EXIF orientation ``turn``."""
    if turn >= 5:
        pixels = pixels.swapaxes(0, 1)
    if turn in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    if turn in (3, 4, 7, 8):
        pixels = pixels[::-1]
    return np.ascontiguousarray(pixels)


def upright_shape(image: Image.Image) -> Shape:
    """Return an open image's height and width as viewers show it."""
    return image.size if orientation(image) >= 5 else (image.height, image.width)


def read_header(path: Path, content: bytes | None = None) -> Header:
    """Read a photo's header. ``content`` is as for :func:`open_image`."""
    try:
        with open_image(path, content) as image:
            return Header(upright_shape(image), orientation(image), image.format or "", image.info)
    except DataError:
        if not _is_tiff(path, content):
            raise
    from mmseg_crops.imaging.rasters import Raster  # GDAL is slow to import

    with Raster(path, content) as raster:
        _check_size(path, raster.shape)
        return Header(raster.shape, 1, "TIFF", {})


def _is_tiff(path: Path, content: bytes | None) -> bool:
    if content is None and path.suffix.lower() in TIFF_SUFFIXES and path.is_file():
        with path.open("rb") as file:
            content = file.read(4)
    return content is not None and content[:4] in (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


def photo_shape(path: Path) -> Shape:
    """Return the upright height and width from the header alone."""
    return read_header(Path(path)).shape


def read_photo(path: Path, at_least: Shape | None = None) -> np.ndarray:
    """Decode a photo.

    With ``at_least`` (upright height, width), a JPEG may come back smaller than it is, but no smaller
    than that, which is several times faster.
    """
    return read_photo_with_alpha(path, at_least)[0]


def read_photo_with_alpha(
    path: Path, at_least: Shape | None = None, content: bytes | None = None
) -> tuple[np.ndarray, np.ndarray | None]:
    """Decode a photo as sRGB, and say which pixels hold data: H×W ``bool``, or None if all of them do."""
    path = Path(path)
    decoded = _decode_tiff(path, content) if _is_tiff(path, content) else None
    rgb, valid, turn = decoded or _decode(path, at_least, content)
    return upright(rgb, turn), None if valid is None or valid.all() else upright(valid, turn)


def _decode_tiff(path: Path, content: bytes | None) -> tuple[np.ndarray, np.ndarray | None, int] | None:
    from mmseg_crops.imaging.rasters import Raster

    turn = 1
    with suppress(DataError), open_image(path, content) as image:
        if image.mode in _SIMPLE_TIFF_MODES and not is_deep(image):
            return None
        turn = _stored_turn(image)
    with Raster(path, content) as raster:
        _check_size(path, raster.shape)
        return *raster.read(range(raster.shape[0]), range(raster.shape[1])), turn


def _decode(
    path: Path, at_least: Shape | None, content: bytes | None
) -> tuple[np.ndarray, np.ndarray | None, int]:
    from mmseg_crops.imaging.borders import JPEG_SLACK, data_in  # OpenCV is slow to import

    with open_image(path, content) as image:
        turn, size, profile = orientation(image), image.size, image.info.get("icc_profile")
        if at_least:
            height, width = (max(1, side) for side in at_least)
            image.draft("RGB", (height, width) if turn >= 5 else (width, height))
        space = None if profile else _named_space(image)
        if deep := is_deep(image):
            pixels = deep_pixels(path, content)
        else:
            image.load()  # here, because NumPy hides an error that is raised while it asks for the pixels
            colours = colour_profiles.from_inks(image, profile) if image.mode == "CMYK" else image
            mode = "RGBA" if image.has_transparency_data else "RGB"
            pixels = np.asarray(colours if colours.mode == mode else colours.convert(mode))
        rgb = pixels[..., :3] if pixels.shape[2] > 1 else pixels.repeat(3, axis=2)
        valid = pixels[..., 3] > 0 if pixels.shape[2] == 4 else None
        if valid is None or valid.all():
            valid = data_in(rgb, JPEG_SLACK * (image.format in _LOSSY))
        if valid is not None and image.size != size:  # it must fit the mask, which has the full size
            return _decode(path, None, content)
    if deep:
        rgb = to_8bit(rgb, white_level(rgb, valid))
    if space:
        rgb = colour_profiles.from_space(rgb, space)
    return colour_profiles.to_srgb(rgb, profile), valid, turn


def _named_space(image: Image.Image) -> colour_profiles.Space | None:
    """Cameras name Adobe RGB in their EXIF data, and some phones name Display P3 by a number."""
    if (image.info.get("nclx_profile") or {}).get("color_primaries") == _P3_PRIMARIES:
        return colour_profiles.DISPLAY_P3
    with suppress(KeyError, *_DAMAGE):
        if "exif" in image.info and _exif(image).get_ifd(ExifTags.IFD.Interop).get(1) == "R03":
            return colour_profiles.ADOBE_RGB
    return None


def is_deep(image: Image.Image) -> bool:
    """Tell whether a file has over 8 bits a channel. Of colour files, Pillow would keep only the top 8."""
    if image.mode.startswith(("I", "F")):
        return True
    if image.format == "TIFF":
        return bool(np.max(_exif(image).get(ExifTags.Base.BitsPerSample, 8)) > 8)
    return image.format == "PNG" and any(";16" in str(tile[3]) for tile in getattr(image, "tile", ()))


def deep_pixels(path: Path, content: bytes | None = None) -> np.ndarray:
    """Return a file's own numbers as H×W×1, RGB or RGBA."""
    import cv2

    pixels = cv2.imdecode(np.frombuffer(content or Path(path).read_bytes(), np.uint8), cv2.IMREAD_UNCHANGED)
    if pixels is None:
        raise ValueError("its pixel data is damaged")
    return pixels[..., None] if pixels.ndim == 2 else pixels[..., [2, 1, 0, 3][: pixels.shape[2]]]


def capture_time(path: Path) -> datetime | None:
    """Return when the camera took a photo, by its own clock, if the file says so."""
    stamps = []
    with suppress(DataError), open_image(path) as image:  # Pillow does not open every TIFF
        exif = _exif(image)
        stamps = [exif.get(ExifTags.Base.DateTimeOriginal), exif.get(ExifTags.Base.DateTime)]
        with suppress(*_DAMAGE):
            stamps.insert(0, exif.get_ifd(ExifTags.IFD.Exif).get(ExifTags.Base.DateTimeOriginal))
    for stamp in stamps:
        with suppress(ValueError):
            return datetime.strptime(str(stamp)[:19].replace("-", ":"), "%Y:%m:%d %H:%M:%S")
    return None


def find_photos(folder: Path) -> list[Path]:
    """List the photos below a folder, sorted. Formats that cannot be read are listed too."""
    return photos_among(find_files(folder))


def photos_among(files: Iterable[Path]) -> list[Path]:
    """Keep the photos. A raw or HEIC file gives way to a converted copy of the same name beside it."""
    photos = [path for path in files if path.suffix.lower() in PHOTO_SUFFIXES | UNREADABLE_SUFFIXES]
    originals = UNREADABLE_SUFFIXES | HEIF_SUFFIXES
    copies = {path.with_suffix("") for path in photos if path.suffix.lower() not in originals}
    return [p for p in photos if p.suffix.lower() not in originals or p.with_suffix("") not in copies]


def _exif(image: Image.Image) -> Image.Exif:
    try:
        # Not image.getexif(), which decodes a whole PNG to look behind its pixels.
        return Image.Image.getexif(image)
    except _DAMAGE:  # viewers show a photo with broken EXIF as it is stored
        return Image.Exif()
