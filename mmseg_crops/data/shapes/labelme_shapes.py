"""The shapes of LabelMe and X-AnyLabeling, on the same pixels that their own exports cover."""

import base64
import math
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image, ImageDraw

from mmseg_crops.core.console import log
from mmseg_crops.core.errors import DataError
from mmseg_crops.data.shapes.fields import as_label, as_points
from mmseg_crops.data.shapes.regions import Footprint, Region, clipped
from mmseg_crops.imaging.photos import Shape, open_image

#: The flag of an outline that stands for no plant.
MASK_ONLY = "mask_only"
_LINE_WIDTH = 10
_POINT_RADIUS = 5
_POLYGONS = ("polygon", "oriented_rectangle", "rotation", "quadrilateral", "cuboid")
_FEWEST_POINTS = dict.fromkeys(_POLYGONS, 3) | dict.fromkeys(
    ("rectangle", "circle", "ellipse", "line", "linestrip"), 2
)
_FEWEST_POINTS |= dict.fromkeys(("point", "points", "mask"), 1)


def parse_shape(file: Path, number: int, shape: Any) -> Region | None:
    """Check one entry of ``shapes``. None if it has too few points to cover anything."""
    where = f"{file}: shape {number}"
    if not isinstance(shape, dict):
        raise DataError(f"{where} is not a shape. Save the file again in LabelMe.")
    label = as_label(shape.get("label"), where)
    points = as_points(shape.get("points"), where)
    kind = shape.get("shape_type") or "polygon"
    if not isinstance(kind, str) or kind not in _FEWEST_POINTS:
        raise DataError(f"{where} has the unknown type {kind!r:.40}. Draw it again as a polygon.")
    if len(points) < _FEWEST_POINTS[kind]:
        log.warning(f"{where} ({label}) is skipped: a {kind} with only {len(points)} points.")
        return None
    group, flags = shape.get("group_id"), shape.get("flags")
    region = partial(
        Region,
        label,
        f"shape {number}",
        group=None if group is None else f"group {group}",
        mask_only=isinstance(flags, dict) and bool(flags.get(MASK_ONLY)),
    )
    if kind == "mask":
        return region(partial(_paste, file, decode_base64(shape.get("mask"), where), points))
    if kind in ("point", "points"):
        return region(partial(_draw, kind, points), is_outline=False, points=points)
    box = np.array([points.min(0), points.max(0)]) if kind == "rectangle" else None
    if kind == "ellipse":
        kind, points = "polygon", _ellipse(points, shape.get("direction") or 0, where)
    elif kind == "cuboid" or (kind == "rectangle" and len(points) > 2):
        kind, points = "polygon", cv2.convexHull(points.astype(np.float32))[:, 0].astype(float)
    return region(partial(_draw, kind, points), is_outline=box is None, box=box)


def parse_shapes(file: Path, shapes: Any) -> list[Region]:
    """Check a file's ``shapes``. A point in the group of a box or outline is its keypoint, by any name."""
    if not isinstance(shapes, list):
        raise DataError(f'{file}: "shapes" is not a list. Save the file again in LabelMe.')
    regions = [region for n, shape in enumerate(shapes, 1) if (region := parse_shape(file, n, shape))]
    owners = {region.group: region.label for region in reversed(regions) if region.points is None}
    return [
        replace(region, label=owners.get(region.group, region.label))
        if region.group and region.points is not None
        else region
        for region in regions
    ]


def labelme_shape(label: str, kind: str, points: Any, mask_only: bool = False) -> dict[str, Any]:
    """Return an entry of ``shapes``."""
    flags = {MASK_ONLY: True} if mask_only else {}
    return {"label": label, "points": points, "group_id": None, "shape_type": kind, "flags": flags}


def labelme_file(photo: str, shape: Shape, shapes: list[dict[str, Any]], flags: dict[str, bool]) -> Any:
    """Return the content of a file that lies beside its photo."""
    content = {"version": "5.0.1", "flags": flags, "shapes": shapes, "imagePath": photo, "imageData": None}
    return content | {"imageHeight": shape[0], "imageWidth": shape[1]}


def _ellipse(points: np.ndarray, turn: Any, where: str) -> np.ndarray:
    """Return the outline of the ellipse in a box: two opposite corners and a turn in radians, or all four."""
    centre = points.mean(0)
    if len(points) == 2 and isinstance(turn, int | float) and math.isfinite(turn):
        turned = np.array([[math.cos(turn), math.sin(turn)], [-math.sin(turn), math.cos(turn)]])
        axes = np.diag(points[1] - centre) @ turned
    elif len(points) == 4 and np.allclose(
        np.hypot(*(points - centre).T), math.dist(points[0], centre), atol=1
    ):
        axes = np.array([points[1] - points[0], points[3] - points[0]]) / 2
    else:
        raise DataError(
            f"{where}: this ellipse is not given by the corners of its box. Draw it as a polygon."
        )
    angles = np.linspace(0, 2 * math.pi, 180, endpoint=False)
    return centre + np.column_stack([np.cos(angles), np.sin(angles)]) @ axes


def decode_base64(text: Any, where: str) -> bytes:
    """Return the bytes of an embedded image."""
    try:
        return base64.b64decode(text.rpartition("base64,")[2] if text.startswith("data:") else text)
    except (AttributeError, ValueError) as error:
        raise DataError(f"{where}: its embedded image is damaged. Save the file again in LabelMe.") from error


def _paste(file: Path, png: bytes, points: np.ndarray, shape: Shape) -> Footprint:
    with open_image(file, png) as image:
        covered = np.asarray(image.convert("L")) > 0
    return clipped(int(points[0, 1]), int(points[0, 0]), covered, shape)


def _draw(kind: str, points: np.ndarray, shape: Shape) -> Footprint:
    radius = math.dist(points[0], points[1]) if kind == "circle" else _POINT_RADIUS
    reach = radius + _LINE_WIDTH
    left, top = np.clip(points.min(0) - reach, 0, shape[::-1]).astype(int).tolist()
    right, bottom = np.clip(points.max(0) + reach, 0, shape[::-1]).astype(int).tolist()
    if bottom <= top or right <= left:
        return 0, 0, np.zeros((0, 0), bool)
    # The canvas starts at the shape's top, but at the photo's left: Pillow's rounding depends on x.
    canvas = Image.new("L", (right, bottom - top))
    pen = ImageDraw.Draw(canvas)
    xy = [(x, y - top) for x, y in points.tolist()]
    if kind in _POLYGONS:
        pen.polygon(xy, fill=1, outline=1)
    elif kind == "rectangle":
        xs, ys = zip(*xy, strict=True)
        pen.rectangle((min(xs), min(ys), max(xs), max(ys)), fill=1, outline=1)
    elif kind in ("line", "linestrip"):
        pen.line(xy, fill=1, width=_LINE_WIDTH)
    else:
        for x, y in xy[:1] if kind == "circle" else xy:
            pen.ellipse((x - radius, y - radius, x + radius, y + radius), fill=1, outline=1)
    return top, left, np.asarray(canvas.crop((left, 0, right, bottom - top))).view(bool)
