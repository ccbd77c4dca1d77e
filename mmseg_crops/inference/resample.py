"""Photos to the network's size, and logits back to a mask at the photo's.

Logits are interpolated before the class is chosen, so edges are smooth at any enlargement.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from mmseg_crops.imaging.photos import Shape

# A block of float planes of this size stays in the CPU's cache.
_BLOCK_ROWS, _BLOCK_COLUMNS = 128, 256


def resize_photo(rgb: np.ndarray, shape: Shape) -> np.ndarray:
    """Return a photo at ``shape``: averaged where it shrinks, interpolated where it grows."""
    # Averaging by a fractional factor is slow, and halving is fast. An odd side would lose a pixel.
    while all(side % 2 == 0 and side >= 4 * wanted for side, wanted in zip(rgb.shape, shape, strict=False)):
        rgb = cv2.resize(rgb, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    if rgb.shape[:2] == tuple(shape):
        return rgb
    shrinks = shape[0] * shape[1] < rgb.shape[0] * rgb.shape[1]
    return cv2.resize(rgb, shape[::-1], interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR)


def best_class(planes: Iterable[np.ndarray]) -> np.ndarray:
    """Return the ``uint8`` index of the largest plane at each pixel; many times faster than ``argmax(0)``."""
    first, *others = planes
    best, mask = first, np.zeros(first.shape, np.uint8)
    for index, plane in enumerate(others, 1):
        np.maximum(mask, (plane > best).view(np.uint8) * np.uint8(index), out=mask)
        if index < len(others):
            best = np.maximum(best, plane)
    return mask


@dataclass(frozen=True)
class Axis:
    """One axis of a resize: its length before and after."""

    source: int
    target: int

    def position(self, pixel: int) -> float:
        """Return where the centre of a resized pixel lies in the source."""
        return (pixel + 0.5) * self.source / self.target - 0.5

    def needed(self, pixels: range) -> range:
        """Return the source pixels that these are interpolated from."""
        first, last = math.floor(self.position(pixels[0])), math.ceil(self.position(pixels[-1]))
        return range(max(first, 0), min(last + 1, self.source))

    def nearest(self, pixels: range) -> np.ndarray:
        """Return the source pixel that holds the centre of each of these."""
        return (2 * np.arange(pixels.start, pixels.stop) + 1) * self.source // (2 * self.target)


def interpolate(source: np.ndarray, down: Axis, across: Axis, rows: range, columns: range) -> np.ndarray:
    """Return one window of a bilinear resize, given the part of the source that it needs."""
    matrix = np.array(
        [
            [across.source / across.target, 0, across.position(columns[0]) - across.needed(columns).start],
            [0, down.source / down.target, down.position(rows[0]) - down.needed(rows).start],
        ]
    )
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(
        source, matrix, (len(columns), len(rows)), flags=flags, borderMode=cv2.BORDER_REPLICATE
    )


def mask_rows(bands: Iterable[np.ndarray], down: Axis, across: Axis, columns: range) -> Iterator[np.ndarray]:
    """Turn bands of logits for ``across.needed(columns)`` into bands of the mask's ``columns``."""
    if down.source == down.target and across.source == across.target:
        yield from map(best_class, bands)
        return
    bands = iter(bands)
    held, held_top, held_left = next(bands), 0, across.needed(columns).start
    for top in range(0, down.target, _BLOCK_ROWS):
        rows = range(top, min(top + _BLOCK_ROWS, down.target))
        source_rows = down.needed(rows)
        while held_top + held.shape[1] < source_rows.stop:
            spent = min(source_rows.start - held_top, held.shape[1])
            held, held_top = np.concatenate([held[:, spent:], next(bands)], axis=1), held_top + spent
        logits = held[:, source_rows.start - held_top : source_rows.stop - held_top]
        coarse = best_class(logits)
        mask = np.empty((len(rows), len(columns)), np.uint8)
        for left in range(0, len(columns), _BLOCK_COLUMNS):
            block = columns[left : left + _BLOCK_COLUMNS]
            source = across.needed(block)
            part = slice(source.start - held_left, source.stop - held_left)
            target = mask[:, left : left + len(block)]
            # A class that wins at every logit around a pixel wins between them too.
            if coarse[:, part].min() == coarse[:, part].max():
                target[:] = coarse[0, part.start]
                continue
            # Only differences between classes matter, which spares one plane of two or three.
            leads = logits[1:, :, part] - logits[0, :, part]
            planes = [interpolate(lead, down, across, rows, block) for lead in leads]
            target[:] = best_class([np.broadcast_to(np.float32(0), target.shape), *planes])
        yield mask
