"""One mask file of any origin, decoded into the values that it is painted in."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from mmseg_crops.core.errors import DataError
from mmseg_crops.imaging.masks import IGNORE, Colour, carried_classes, count_values
from mmseg_crops.imaging.photos import deep_pixels, is_deep, open_image, orientation, upright

#: A grey value or palette index, or a colour.
MaskValue = int | Colour

_FAINTEST_VALUE = 32


@dataclass(frozen=True)
class MaskValues:
    """What a mask holds, without its pixels."""

    #: By code: the value, and its number of pixels.
    by_code: dict[int, MaskValue]
    pixels: dict[int, int]
    #: The colour of each code of a palette file.
    palette: dict[int, Colour] | None = None
    #: The names that one of our own masks carries.
    classes: tuple[str, ...] | None = None
    one_bit: bool = False
    #: Two values with blurred edges, which were thresholded.
    soft: bool = False


def decode_mask(path: Path) -> tuple[np.ndarray, MaskValues]:
    """Return a mask as ``uint8`` H×W codes, and the value of each code."""
    with open_image(path) as image:
        turn, classes, mode = orientation(image), carried_classes(image), image.mode
        lossy = image.format in ("JPEG", "MPO", "AVIF")
        pixels = _whole_numbers(path, deep_pixels(path)) if is_deep(image) else _pixels(image)
        colours = image.getpalette() if mode == "P" else None
    pixels = upright(_without_spare_channels(pixels), turn)
    if colours is None and classes is None and pixels.dtype == np.uint8:
        counted = _code(pixels)
        if (lossy or counted is None or len(counted[1]) > 3) and (soft := _threshold(pixels, lossy)):
            return soft
        if lossy and pixels.min() != pixels.max():
            raise DataError(
                f"{path}: JPEG compression has mixed its classes: {_rarest(pixels)}. Export it as PNG."
            )
    else:
        counted = _code(pixels)
    if counted is None:
        raise DataError(
            f"{path}: over 256 different values, so it is no mask of classes: {_rarest(pixels)}. "
            "Export it as PNG, without smoothing."
        )
    codes, values, counts = counted
    palette = None
    if colours is not None:
        table = np.zeros(768, int)
        table[: len(colours)] = colours
        palette = {
            code: (r, g, b) for code in values for r, g, b in [table[3 * code : 3 * code + 3].tolist()]
        }
    return codes, MaskValues(values, counts, palette, classes, one_bit=mode == "1")


def decode_ids(path: Path) -> np.ndarray:
    """Return a mask of any number of instances as ``int64`` H×W, with -1 where it is void."""
    with open_image(path) as image:
        if image.format in ("JPEG", "MPO", "AVIF"):
            raise DataError(f"{path}: its compression has mixed the ids. Export it as PNG.")
        turn, indexed = orientation(image), image.mode == "P"
        pixels = deep_pixels(path) if is_deep(image) else _pixels(image)
    pixels = upright(_without_spare_channels(pixels), turn)
    if pixels.ndim == 3 and pixels.dtype == np.uint8:
        pixels = _packed(pixels) & 0xFFFFFF
    ids = np.nan_to_num(pixels).astype(np.int64)
    if ids.ndim == 3 or (ids != pixels).any():
        raise DataError(f"{path}: it holds no whole number for each pixel. Save it as a 16-bit grey PNG.")
    # Pascal VOC draws a void line around each object.
    return np.where(ids == IGNORE, -1, ids) if indexed and not (ids == IGNORE - 1).any() else ids


def value_name(value: MaskValue) -> str:
    """Spell a value as ``--map`` takes it."""
    return str(value) if isinstance(value, int) else "#{:02x}{:02x}{:02x}".format(*value)


def as_colour(value: MaskValue) -> Colour:
    """Return a grey value as a colour."""
    return (value, value, value) if isinstance(value, int) else value


def _pixels(image: Image.Image) -> np.ndarray:
    image.load()
    if image.mode == "1":
        return np.asarray(image.convert("L")) // 255
    return np.asarray(image if image.mode in ("P", "L", "RGB", "RGBA") else image.convert("RGBA"))


def _whole_numbers(path: Path, pixels: np.ndarray) -> np.ndarray:
    values = np.unique(pixels)
    if not (np.isfinite(values) & (values == np.round(values))).all():
        raise DataError(f"{path}: it holds fractions, not class ids. Save it as an 8-bit PNG.")
    if values[0] >= 0 and values[-1] <= 65535 and not (values.astype(int) % 257).any():
        return (pixels // 257).astype(np.uint8)  # an editor stretched 8 bits to 16
    if values[0] >= -1 and (values[values != 65535] < 256).all():
        return pixels.astype(np.int32).astype(np.uint8)  # -1 and 65535 are the 255 of wider types
    if pixels.shape[2] > 1 and (pixels[..., 1:3] != pixels[..., :1]).any():
        return (pixels // 256).astype(np.uint8)
    return pixels[..., 0]


def _without_spare_channels(pixels: np.ndarray) -> np.ndarray:
    """Drop alpha, and colour channels that are all alike. What is transparent was not painted."""
    if pixels.ndim == 2 or pixels.shape[2] == 1:
        return pixels.reshape(pixels.shape[:2])
    red, green, blue, *alpha = cv2.split(pixels)
    if alpha and alpha[0].min() < max(alpha[0].max(), 1):
        painted = alpha[0] > alpha[0].max() // 2
        red, green, blue = red * painted, green * painted, blue * painted
        if not (red.any() or green.any() or blue.any()):
            return alpha[0]
    return red if np.array_equal(red, green) and np.array_equal(red, blue) else cv2.merge([red, green, blue])


def _code(pixels: np.ndarray) -> tuple[np.ndarray, dict[int, MaskValue], dict[int, int]] | None:
    """Number the values; None if there are over 256."""
    if pixels.ndim == 2 and pixels.dtype == np.uint8:
        counts = {code: count for code, count in enumerate(count_values(pixels).tolist()) if count}
        return pixels, {code: code for code in counts}, counts
    flat = _packed(pixels).reshape(-1)
    # Sorting runs instead of pixels makes this many times faster.
    starts = np.flatnonzero(np.append(True, flat[1:] != flat[:-1]))
    unique, run_codes = np.unique(flat[starts], return_inverse=True)
    if len(unique) > 256:
        return None
    lengths = np.diff(starts, append=flat.size)
    codes = np.repeat(run_codes.astype(np.uint8), lengths).reshape(pixels.shape[:2])
    values = {code: _unpacked(value, pixels) for code, value in enumerate(unique)}
    return codes, values, dict(enumerate(np.bincount(run_codes, lengths).astype(int).tolist()))


def _packed(pixels: np.ndarray) -> np.ndarray:
    return pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_RGB2RGBA).view("<u4")[..., 0]


def _unpacked(value: np.generic, pixels: np.ndarray) -> MaskValue:
    number = int(value.item())
    return number if pixels.ndim == 2 else (number & 255, number >> 8 & 255, number >> 16 & 255)


def _rarest(pixels: np.ndarray) -> str:
    values, counts = np.unique(_packed(pixels), return_counts=True)
    return f"value {value_name(_unpacked(values[counts.argmin()], pixels))} is on {counts.min()} pixels"


def _threshold(pixels: np.ndarray, lossy: bool) -> tuple[np.ndarray, MaskValues] | None:
    """Read black and one other value, with mixtures of them only along the edges; None for anything else."""
    channels = cv2.split(pixels)
    level = np.maximum.reduce(channels)
    if level.max() < _FAINTEST_VALUE:
        return None
    bright = level > (level.max() // 2 if lossy else level.max() - 1)
    value = [int(np.median(channel[bright])) for channel in channels]
    # JPEG rings around every edge; smoothing leaves both values exact.
    slack = min(max(value) // 4, 24) if lossy else 0
    mixed = level > slack
    mixed &= (
        np.maximum.reduce([np.abs(c.astype(np.int16) - t) for c, t in zip(channels, value, strict=True)])
        > slack
    )
    if lossy:
        solid = cv2.erode(mixed.view(np.uint8), np.ones((7, 7), np.uint8))
    else:
        solid = mixed & (cv2.morphologyEx(level, cv2.MORPH_GRADIENT, np.ones((5, 5), np.uint8)) == 0)
    on = level > max(value) // 2
    graded = lossy or ((mixed & on).any() and (mixed & ~on).any())
    if solid.any() or not graded or mixed.mean() > 0.3:
        return None
    count = int(np.count_nonzero(on))
    values: dict[int, MaskValue] = {0: 0, 1: value[0] if len(value) == 1 else (value[0], value[1], value[2])}
    return on.view(np.uint8), MaskValues(values, {0: on.size - count, 1: count}, soft=True)
