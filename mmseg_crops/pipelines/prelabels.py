"""Masks and centres as LabelMe files, for a person to correct."""

import filecmp
import shutil
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image, ImageDraw

from mmseg_crops.core.files import write_json
from mmseg_crops.core.output_folder import OutputFolder
from mmseg_crops.data.shapes.labelme_shapes import labelme_file, labelme_shape
from mmseg_crops.imaging.centres import Centres, pixels_under
from mmseg_crops.imaging.masks import IGNORE, count_values
from mmseg_crops.imaging.photos import HEIF_SUFFIXES, read_photo
from mmseg_crops.imaging.runs import components
from mmseg_crops.scoring.confusion import class_scores, count_confusion

#: A ticked box in LabelMe. `prepare` keeps a file out of val and test until a person unticks it.
FLAG = "model_labelled"
#: Polygons are as coarse as they can be while every class keeps this IoU with the mask.
MIN_IOU = 0.975
# How far an outline may stray, as a share of its region's thickness.
_SLACKS = (0.12, 0.08, 0.055, 0.04, 0.028, 0.02, 0.01, 0.0)


@dataclass(frozen=True)
class Component:
    """A connected patch of one class."""

    class_id: int
    outline: np.ndarray
    area: int
    thickness: float


def polygons(mask: np.ndarray, classes: int) -> list[tuple[int, list[list[int]]]]:
    """Return few (class id, points) that give ``mask`` when filled in order. Class 0 paints a hole."""
    left, top, width, height = cv2.boundingRect(mask)  # the soil around it needs no polygon
    if not width:
        return []
    shapes = _polygons(mask[top : top + height, left : left + width], classes, mask.size - width * height)
    return [(class_id, (points + np.array([left, top])).tolist()) for class_id, points in shapes]


def _polygons(mask: np.ndarray, classes: int, soil_around: int) -> list[tuple[int, np.ndarray]]:
    # Whatever lies inside a region's outline is painted after it.
    regions = sorted(_regions(mask), key=lambda region: -cv2.contourArea(region.outline))
    totals = np.bincount([r.class_id for r in regions], [r.area for r in regions], IGNORE + 1)
    totals[0] = totals[1:].sum()  # a hole matters as much as it takes from the plants
    # For each region: the share of its class that goes if it and all smaller ones are left out.
    shares, gone = {}, [0] * len(totals)
    for region in sorted(regions, key=lambda region: region.area):
        gone[region.class_id] += region.area
        shares[id(region)] = gone[region.class_id] / totals[region.class_id]

    @cache
    def shapes(slack: float) -> list[tuple[int, np.ndarray]]:
        return [(r.class_id, _simplified(r, slack)) for r in regions if shares[id(r)] > slack / 10]

    def close_enough(slack: float) -> bool:
        canvas = Image.new("L", mask.shape[::-1])
        pen = ImageDraw.Draw(canvas)
        for class_id, points in shapes(slack):
            pen.polygon(points.ravel().tolist(), fill=class_id, outline=class_id)
        matrix = count_confusion(mask, np.asarray(canvas), classes)
        matrix[0, 0] += soil_around
        return not (class_scores(matrix)["IoU"] < MIN_IOU).any()

    return shapes(_SLACKS[bisect_left(_SLACKS[:-1], True, key=close_enough)])


def photo_copy(prelabel: Path, photo: Path) -> Path:
    """Return the place of the photo beside its pre-label. LabelMe does not open HEIC."""
    return prelabel.with_suffix(".jpg" if photo.suffix.lower() in HEIF_SUFFIXES else photo.suffix)


def write_prelabel(
    folder: OutputFolder,
    path: Path,
    photo: Path,
    mask: np.ndarray,
    classes: Sequence[str],
    centres: Centres | None = None,
) -> bool:
    """Write ``path`` with a copy of the photo beside it; or return False, if a person has edited either."""
    copy = photo_copy(path, photo)
    if not folder.is_free(path) or not (folder.is_free(copy) or filecmp.cmp(photo, copy, shallow=False)):
        return False
    labels = dict(enumerate(classes)) | {0: "_background_", IGNORE: "__ignore__"}
    counted = centres.counted if centres else ()
    shapes = [
        labelme_shape(labels[class_id], "polygon", points, mask_only=class_id in counted)
        for class_id, points in polygons(mask, len(classes))
    ]
    shapes += _marks(centres, mask, classes) if centres else []
    with folder.writing(copy) as draft:
        if copy.suffix == photo.suffix:
            shutil.copyfile(photo, draft)
        else:
            Image.fromarray(read_photo(photo)).save(draft, quality=95, subsampling=0)
    content = labelme_file(copy.name, mask.shape, shapes, {FLAG: True})
    folder.write(path, write_json, content, indent=None)  # else four lines a point
    return True


def _marks(centres: Centres, mask: np.ndarray, classes: Sequence[str]) -> Iterator[dict[str, Any]]:
    """Yield one shape for each plant: its box, where nothing else shows its size, or else its point."""
    for kind, x, y, width, height in centres.plants[
        mask[pixels_under(centres.plants, mask.shape)] != IGNORE
    ].tolist():
        if kind in centres.unmasked and width > 0:
            corners = [[round(x + side * width, 1), round(y + side * height, 1)] for side in (-0.5, 0.5)]
            yield labelme_shape(classes[int(kind)], "rectangle", corners)
        else:
            yield labelme_shape(classes[int(kind)], "point", [[round(x, 1), round(y, 1)]])


def _regions(mask: np.ndarray) -> Iterator[Component]:
    for class_id in np.flatnonzero(count_values(mask)).tolist():
        # Plants hang together across corners, so the soil between them does not.
        numbers, boxes = components((mask == class_id).view(np.uint8), 8 if class_id else 4)
        for number, (left, top, width, height, area) in enumerate(boxes.tolist(), 1):
            if class_id == 0 and (
                0 in (left, top) or left + width == mask.shape[1] or top + height == len(mask)
            ):
                continue  # open soil, not a hole
            patch = (numbers[top : top + height, left : left + width] == number).view(np.uint8)
            outlines, _ = cv2.findContours(
                patch, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE, offset=(left, top)
            )
            yield Component(
                class_id, outlines[0], area, 4 * area / max(1.0, cv2.arcLength(outlines[0], True))
            )


def _simplified(region: Component, slack: float) -> np.ndarray:
    # A corner that is left out moves an outline by more than a quarter of a pixel.
    stray = slack * region.thickness
    points = cv2.approxPolyDP(region.outline, stray, True) if stray > 0.25 else region.outline
    points = points if len(points) >= 3 else region.outline
    return points[:, 0] if len(points) >= 3 else points[[0, -1, -1], 0]  # a polygon needs three
