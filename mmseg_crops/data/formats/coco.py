"""COCO JSON with polygons, run lengths, boxes or keypoints, as Roboflow, CVAT and Label Studio export it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from mmseg_crops.core.console import log
from mmseg_crops.core.errors import DataError
from mmseg_crops.core.folders import name_key
from mmseg_crops.core.text import read_json, read_text
from mmseg_crops.data.formats.annotation import Annotation, Reading
from mmseg_crops.data.formats.source_folder import PhotoIndex, SourceFolder, split_named
from mmseg_crops.data.options import Options
from mmseg_crops.data.shapes.fields import as_label, as_points, as_side
from mmseg_crops.data.shapes.painter import Painter
from mmseg_crops.data.shapes.regions import Region
from mmseg_crops.data.shapes.run_lengths import parse_runs, polygon_patch, run_patch
from mmseg_crops.imaging.photos import Shape

TITLE = "COCO JSON"


@dataclass
class _Image:
    file: Path
    written: str
    shape: Shape | None
    entries: list[dict[str, Any]] = field(default_factory=list)
    regions: list[Region] = field(default_factory=list)


def recognises(source: SourceFolder) -> bool:
    """Look for a JSON file with images and annotations."""
    return source.has_json_with("images", "annotations")


def read(source: SourceFolder, options: Options, earlier: Sequence[str]) -> Reading:
    """Read every COCO file. Categories that nothing uses, such as Roboflow's first, are dropped."""
    index = PhotoIndex(source, source.photos)
    usable: list[tuple[_Image, Path]] = []
    listed: list[str] = []
    problems: list[str] = []
    accounted: set[Path] = set()
    for path in source.with_suffix(".json"):
        try:
            if '"images"' not in read_text(path, options.encoding):
                continue
            images, categories = _parse(path, read_json(path, options.encoding))
        except DataError as error:
            if options.unlabelled == "background":
                raise  # there is no telling which photos it labels
            problems.append(str(error))
            continue
        listed += [name for name in categories.values() if name not in listed]
        for image in images:
            try:
                photo = _find(image, index, source)
                accounted.add(photo)
                image.regions = [
                    region for entry in image.entries if (region := _region(image, entry, categories))
                ]
                usable.append((image, photo))
            except DataError as error:
                problems.append(str(error))
            image.entries = []
    painter = Painter(((image.file, image.regions) for image, _ in usable), listed, options, earlier)
    annotations = [
        Annotation.of(
            painter,
            image.file,
            photo,
            image.regions,
            shape=image.shape,
            split=split_named(image.file.stem) or source.split_of(image.file, photo),
        )
        for image, photo in usable
    ]
    return Reading.of(painter, annotations, problems, accounted)


def _parse(path: Path, content: Any) -> tuple[list[_Image], dict[str, str]]:
    def table(name: str) -> list[dict[str, Any]]:
        rows = content.get(name) if isinstance(content, dict) else None
        if not isinstance(rows, list) or not all(isinstance(row, dict) for row in rows):
            raise DataError(f'{path}: "{name}" is not a list of objects. Export it again as COCO.')
        return rows

    def by_id(name: str) -> dict[str, dict[str, Any]]:
        rows = {_id(row.get("id")): row for row in table(name)}
        if len(rows) < len(table(name)):
            raise DataError(f'{path}: two of its "{name}" share an id. Export it again as COCO.')
        return dict(sorted(rows.items(), key=lambda item: (len(item[0]), item[0])))

    categories = {
        n: as_label(row.get("name"), f"{path}: category {n}") for n, row in by_id("categories").items()
    }
    images = {}
    for number, row in by_id("images").items():
        where = f"{path}: image {number}"
        height, width = row.get("height"), row.get("width")
        shape = (as_side(height, where), as_side(width, where)) if height and width else None
        images[number] = _Image(path, str(row.get("file_name")).replace("\\", "/"), shape)
    for entry in table("annotations"):
        if _id(entry.get("image_id")) not in images:
            raise DataError(
                f"{path}: annotation {entry.get('id')!s:.20} belongs to no image. Export it again."
            )
        images[_id(entry.get("image_id"))].entries.append(entry)
    return list(images.values()), categories


def _id(value: Any) -> str:
    """Converters write one id as 3, 3.0 or "3"."""
    return str(value).removesuffix(".0")


def _find(image: _Image, index: PhotoIndex, source: SourceFolder) -> Path:
    written = PurePosixPath(image.written)
    # instances_val.json looks in a folder named val first.
    within = (
        source.relative(image.file).parent / (split_named(image.file.stem) or "") / image.written.lstrip("/")
    )
    photo = index.at(image.file.parent, image.written) or index.at(source.root, image.written)
    for place in (within, written):
        photo = photo or index.find(image.file, [name_key(written.name), name_key(written.stem)], place)
    if photo is None:
        raise DataError(
            f"{image.file}: its photo {image.written!r:.200} was not found. Put it beside this file."
        )
    return photo


def _region(image: _Image, entry: dict[str, Any], categories: dict[str, str]) -> Region | None:
    name = f"annotation {entry.get('id')!s:.20} of {image.written}"
    where = f"{image.file}: {name}"
    label, outline = categories.get(_id(entry.get("category_id"))), entry.get("segmentation")
    if label is None:
        raise DataError(f"{where} has an unknown category. Export the file again.")
    region = partial(Region, label, name, points=_first_keypoint(entry.get("keypoints"), where))
    if isinstance(outline, dict):
        size = outline.get("size")
        if image.shape and size is not None and size != list(image.shape):
            raise DataError(f"{where} has another size than its image. Export the file again.")
        return region(partial(run_patch, parse_runs(outline.get("counts"), where), where))
    if not isinstance(outline, list) or not any(outline):
        box = as_points(entry.get("bbox") or [], where)
        corners = np.cumsum(box, 0) - 0.5 if len(box) == 2 and box[1].all() else None
        if corners is None and region.keywords["points"] is None:
            raise DataError(f"{where} has no outline, box or keypoint. Draw it again, or delete it.")
        return region(is_outline=False, box=corners)
    polygons = [as_points(part, where) for part in (outline if isinstance(outline[0], list) else [outline])]
    if min(map(len, polygons)) < 3:
        log.warning(f"{where} ({label}): a polygon with under 3 points is skipped.")
    polygons = [points for points in polygons if len(points) >= 3]
    return region(partial(polygon_patch, polygons, where)) if polygons else None


def _first_keypoint(keypoints: Any, where: str) -> np.ndarray | None:
    """Keypoints are x, y and a flag, which is 0 for one that was not placed."""
    if not keypoints:
        return None
    if not isinstance(keypoints, list) or len(keypoints) % 3:
        raise DataError(f"{where}: its keypoints are not x, y and visibility. Export the file again.")
    return as_points(keypoints[:2], where) if keypoints[2] else None
