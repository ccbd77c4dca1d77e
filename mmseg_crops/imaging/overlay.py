"""Masks drawn over photos, for people to look at."""

from collections.abc import Sequence

import cv2
import numpy as np

from mmseg_crops.imaging.masks import IGNORE, Colour, default_palette

_TINT = 0.28
# The default palette's dark red and green turn to mud on a leaf, and vanish on soil.
_BRIGHT = ((0, 225, 255), (255, 60, 200), (255, 230, 0), (120, 90, 255), (255, 120, 0), (255, 50, 50))


def display_palette(palette: Sequence[Colour]) -> list[Colour]:
    """Return the colours of overlays: bright ones for the default's, and a user's own as they are."""
    bright = dict(zip(default_palette(len(_BRIGHT) + 1)[1:], _BRIGHT, strict=True))
    return [bright.get((red, green, blue), (red, green, blue)) for red, green, blue in palette]


def colour_mask(mask: np.ndarray, palette: Sequence[Colour]) -> np.ndarray:
    """Return the mask in its palette's colours; ignored pixels are white."""
    table = np.zeros((256, 1, 3), np.uint8)
    table[: len(palette), 0] = palette
    table[IGNORE] = 255
    return cv2.applyColorMap(np.ascontiguousarray(mask), table)


def overlay(rgb: np.ndarray, mask: np.ndarray, palette: Sequence[Colour]) -> np.ndarray:
    """Return a copy of ``rgb`` with each class but the background tinted and outlined."""
    mask = np.ascontiguousarray(mask)
    colours = colour_mask(mask, display_palette(palette))
    labelled = cv2.inRange(mask, np.array(1), np.array(IGNORE - 1))
    result = np.array(rgb, order="C")
    cv2.copyTo(cv2.addWeighted(result, 1 - _TINT, colours, _TINT, 0), labelled, result)
    # The outline lies inside its class, and is as thick on a screen whatever the photo's size.
    reach = 2 * max(1, round(max(mask.shape) / 1200)) + 1
    edges = cv2.morphologyEx(mask, cv2.MORPH_GRADIENT, np.ones((reach, reach), np.uint8))
    cv2.copyTo(colours, cv2.bitwise_and(edges, labelled), result)
    return result


def shrunk(picture: np.ndarray, longest: int) -> np.ndarray:
    """Return a photo, or a mask, whose longer side is at most ``longest``."""
    factor = longest / max(picture.shape[:2])
    if factor >= 1:
        return picture
    size = max(1, round(picture.shape[1] * factor)), max(1, round(picture.shape[0] * factor))
    if picture.ndim == 2:
        return cv2.resize(picture, size, interpolation=cv2.INTER_NEAREST_EXACT)
    # Averaging by a fractional factor is slow; halving is fast, and leaves little for the last step.
    while min(picture.shape[1] // size[0], picture.shape[0] // size[1]) >= 2:
        half = picture.shape[1] // 2, picture.shape[0] // 2
        picture = cv2.resize(picture[: 2 * half[1], : 2 * half[0]], half, interpolation=cv2.INTER_AREA)
    return cv2.resize(picture, size, interpolation=cv2.INTER_LINEAR)


def draw_centres(picture: np.ndarray, plants: np.ndarray, colours: Sequence[Colour]) -> None:
    """Mark each plant with a dot in its class's colour, and with its box if it has a size."""
    radius = max(1, round(max(picture.shape) / 450))
    for kind, x, y, width, height in plants.tolist():
        colour, centre = colours[int(kind)], (round(x), round(y))
        if width > 0 and height > 0:
            corners = [(round(x + side * width), round(y + side * height)) for side in (-0.5, 0.5)]
            cv2.rectangle(picture, corners[0], corners[1], colour)
        cv2.circle(picture, centre, radius + 1, (255, 255, 255), cv2.FILLED)
        cv2.circle(picture, centre, radius, colour, cv2.FILLED)
