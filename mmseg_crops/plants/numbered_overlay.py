"""The overlay of one image, with its plants numbered as in ``plants.csv``."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from mmseg_crops.imaging.centres import resized
from mmseg_crops.imaging.masks import Colour
from mmseg_crops.imaging.overlay import colour_mask, display_palette, draw_centres, overlay, shrunk
from mmseg_crops.plants.blobs import diameter
from mmseg_crops.plants.detection import Plants

#: Overlays are for the eye, so large photos are shrunk to this many pixels on their longer side.
LONGEST = 1600
_WHITE, _AMBER, _INK = (255, 255, 255), (255, 200, 40), (20, 20, 20)
_SOIL, _MAP = (70, 62, 54), (255, 240, 120)
_FONT = cv2.FONT_HERSHEY_SIMPLEX

Caption = tuple[str, float, float]


def write_picture(
    draft: Path,
    mask: np.ndarray,
    rgb: np.ndarray | None,
    palette: Sequence[Colour],
    plants: Plants,
    shape: tuple[int, int],
    lines: Sequence[np.ndarray] = (),
    captions: Sequence[Caption] = (),
) -> None:
    """Draw an image of ``shape``, of which ``mask`` and ``rgb`` may be smaller copies.

    ``lines`` are closed outlines and ``captions`` their names, in the image's own pixels.
    """
    if rgb is None:
        picture = colour_mask(mask, [_SOIL, *display_palette(palette)[1:]])
    else:
        size = mask.shape[::-1]
        picture = overlay(cv2.resize(shrunk(rgb, max(size)), size), mask, palette)
    zoom = np.array(mask.shape[::-1]) / shape[::-1]
    _draw_lines(picture, plants.rims, zoom, _WHITE)

    table = plants.table
    sizes = np.where(table["area_px"] > 0, diameter(table["area_px"]), table["width_px"])
    across = float(np.median(known)) * zoom[0] if (known := sizes[sizes > 0]).size else 0
    if plants.method == "centres":
        boxes = [np.where(table["area_px"] > 0, np.nan, table[name]) for name in ("width_px", "height_px")]
        marks = np.column_stack([table["class"], table["x"], table["y"], *boxes])
        draw_centres(picture, resized(marks, shape, mask.shape), display_palette(palette))
    height = min(max(mask.shape) / 55, max(across / 3, 8))
    if across >= (60 if lines else 14):  # on smaller plants the numbers would hide the field, and its plots
        for number, x, y, closed, cut in zip(
            *(table[name] for name in ("plant_id", "x", "y", "uncountable", "touches_border")), strict=True
        ):
            text = "row" if closed else f"{number:.0f}"
            y -= (plants.method == "centres") * (height + 4) / zoom[1]  # above its dot
            _write(picture, text, (x, y) * zoom, max(height, 9), _AMBER if closed or cut else _WHITE)
    draw_plots(picture, shape, lines, captions)
    Image.fromarray(picture).save(draft, "JPEG", quality=85)


def draw_plots(
    picture: np.ndarray, shape: tuple[int, int], lines: Sequence[np.ndarray], captions: Sequence[Caption]
) -> None:
    """Draw outlines and names, in the pixels of an image of ``shape``, on a picture of it."""
    zoom = np.array(picture.shape[1::-1]) / shape[::-1]
    _draw_lines(picture, lines, zoom, _MAP)
    for text, x, y in captions:
        _write(picture, text, (x, y) * zoom, max(9, max(picture.shape) / 110), _MAP)


def _draw_lines(picture: np.ndarray, lines: Sequence[np.ndarray], zoom: np.ndarray, colour: Colour) -> None:
    zoomed = [np.rint(line * zoom).astype(np.int32) for line in lines]
    cv2.polylines(picture, zoomed, True, colour, max(1, round(max(picture.shape) / 900)))


def _write(picture: np.ndarray, text: str, centre: np.ndarray, height: float, colour: Colour) -> None:
    """Write on a dark tag, which is legible on leaf and soil alike."""
    scale, weight = height / 22, max(1, round(height / 12))
    size = np.array(cv2.getTextSize(text, _FONT, scale, weight)[0])
    left, top = np.clip(centre - size / 2, 2, np.array(picture.shape[1::-1]) - size - 2).astype(int).tolist()
    right, bottom = (size + np.array([left, top])).tolist()
    cv2.rectangle(picture, (left - 2, top - 2), (right + 2, bottom + 2), _INK, cv2.FILLED)
    cv2.putText(picture, text, (left, bottom), _FONT, scale, colour, weight, cv2.LINE_AA)
