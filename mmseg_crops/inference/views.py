"""Images as the predictor sees them: any window, at any size."""

from collections import deque
from dataclasses import replace
from pathlib import Path
from typing import Protocol

import cv2
import numpy as np

from mmseg_crops.imaging.photos import Shape, photo_shape, read_photo_with_alpha
from mmseg_crops.inference.card import Resize
from mmseg_crops.inference.resample import Axis, interpolate, resize_photo

# A photo is enlarged in one piece up to this many pixels, and window by window beyond.
_ENLARGED_WHOLE = 1 << 21
#: By MMCV's names.
INTERPOLATIONS = {
    "nearest": cv2.INTER_NEAREST,
    "bilinear": cv2.INTER_LINEAR,
    "bicubic": cv2.INTER_CUBIC,
    "area": cv2.INTER_AREA,
    "lanczos": cv2.INTER_LANCZOS4,
}


class View(Protocol):
    """A photo or a raster."""

    shape: Shape

    def read(self, rows: range, columns: range, resized: Shape) -> tuple[np.ndarray, np.ndarray | None]:
        """Return the RGB of a window of the image resized to ``resized``, and where it holds data."""

    def valid(self, rows: range, columns: range) -> np.ndarray | None:
        """Return where a window of the image itself holds data; None if everywhere."""


def _window(pixels: np.ndarray, rows: range, columns: range) -> np.ndarray:
    return pixels[rows.start : rows.stop, columns.start : columns.stop]


class ArrayView:
    """Decoded pixels, which may be a reduced copy of a photo of ``shape``."""

    def __init__(self, rgb: np.ndarray, valid: np.ndarray | None = None, shape: Shape | None = None) -> None:
        self.rgb, self._valid = rgb, valid
        self.shape: Shape = (shape[0], shape[1]) if shape else (rgb.shape[0], rgb.shape[1])
        self._resized = rgb

    def read(self, rows: range, columns: range, resized: Shape) -> tuple[np.ndarray, np.ndarray | None]:
        """See :class:`View`."""
        down, across = Axis(self.rgb.shape[0], resized[0]), Axis(self.rgb.shape[1], resized[1])
        if resized[0] * resized[1] > max(_ENLARGED_WHOLE, self.rgb.size // 3):
            source = _window(self.rgb, down.needed(rows), across.needed(columns))
            rgb = interpolate(source, down, across, rows, columns)
        else:
            if self._resized.shape[:2] != resized:
                self._resized = resize_photo(self.rgb, resized)
            rgb = _window(self._resized, rows, columns)
        if self._valid is None:
            return rgb, None
        down, across = (Axis(*pair) for pair in zip(self._valid.shape, resized, strict=True))
        return rgb, self._valid[np.ix_(down.nearest(rows), across.nearest(columns))]

    def valid(self, rows: range, columns: range) -> np.ndarray | None:
        """See :class:`View`."""
        return None if self._valid is None else _window(self._valid, rows, columns)


class PhotoView:
    """A photo file, decoded no larger than is asked for, which for a JPEG is several times faster."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.shape = photo_shape(path)
        self._decoded: dict[int, ArrayView] = {}

    def read(self, rows: range, columns: range, resized: Shape) -> tuple[np.ndarray, np.ndarray | None]:
        """See :class:`View`."""
        return self.at_least(resized).read(rows, columns, resized)

    def valid(self, rows: range, columns: range) -> np.ndarray | None:
        """See :class:`View`."""
        # A photo that lacks data anywhere is never reduced, so any copy will do.
        decoded = next(iter(self._decoded.values()), None) or self.at_least(self.shape)
        return decoded.valid(rows, columns)

    def at_least(self, shape: Shape) -> ArrayView:
        """Return a copy that is no smaller than ``shape``, if the photo is not."""
        room = min(self.shape[0] / shape[0], self.shape[1] / shape[1])
        divisor = next(divisor for divisor in (8, 4, 2, 1) if divisor <= max(room, 1))
        if divisor not in self._decoded:
            rgb, valid = read_photo_with_alpha(self.path, shape)
            decoded = ArrayView(rgb, valid, self.shape)
            self._decoded[divisor] = decoded
            if divisor > 1 and rgb.shape[:2] == self.shape:  # a format that decodes at one size only
                self._decoded = dict.fromkeys((8, 4, 2, 1), decoded)
        return self._decoded[divisor]


class RecentReads:
    """A view that keeps the last windows which the tiler read, so that judging them needs no second read."""

    def __init__(self, view: View) -> None:
        self._view, self.shape, self.valid = view, view.shape, view.valid
        self._kept = deque[tuple[range, range, np.ndarray, np.ndarray | None]](maxlen=4)

    def read(self, rows: range, columns: range, resized: Shape) -> tuple[np.ndarray, np.ndarray | None]:
        """See :class:`View`. ``resized`` is the same in every call."""
        self._kept.append((rows, columns, *(found := self._view.read(rows, columns, resized))))
        return found

    def again(self, rows: range, columns: range, resized: Shape) -> tuple[np.ndarray, np.ndarray | None]:
        """Like :meth:`read`, from the windows that are kept if they hold it."""
        parts, top = [], rows.start
        for down, across, rgb, valid in tuple(self._kept):
            if top < rows.stop and top in down and columns[0] in across and columns[-1] in across:
                part = np.s_[
                    top - down.start : rows.stop - down.start,
                    columns.start - across.start : columns.stop - across.start,
                ]
                parts.append((rgb[part], None if valid is None else valid[part]))
                top = min(rows.stop, down.stop)
        if top < rows.stop:
            return self._view.read(rows, columns, resized)
        if len(parts) == 1:
            return parts[0]
        rgb = np.concatenate([rgb for rgb, _ in parts])
        if all(valid is None for _, valid in parts):
            return rgb, None
        return rgb, np.concatenate(
            [np.ones(own.shape[:2], bool) if valid is None else valid for own, valid in parts]
        )


def resized_view(view: View, resize: Resize) -> ArrayView:
    """Resize a whole photo as MMCV's ``Resize`` does. It does not average, so a model learns its aliasing."""
    rgb, valid = view.read(range(view.shape[0]), range(view.shape[1]), view.shape)
    first, second = (
        replace(resize, multiple=multiple).shape_of(view.shape) for multiple in (1, resize.multiple)
    )
    resized = cv2.resize(rgb, first[::-1], interpolation=INTERPOLATIONS[resize.interpolation])
    resized = resized if first == second else cv2.resize(resized, second[::-1])
    return ArrayView(resized, valid, view.shape)
