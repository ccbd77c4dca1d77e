"""YOLO segmentation text: one line an object, ``class x1 y1 x2 y2 ...``, in fractions of the photo."""

import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import yaml

from mmseg_crops.core.console import log
from mmseg_crops.core.errors import DataError
from mmseg_crops.core.folders import name_key
from mmseg_crops.core.text import read_lines, read_text
from mmseg_crops.data.formats.annotation import Annotation, Reading
from mmseg_crops.data.formats.fields import as_label, as_points
from mmseg_crops.data.formats.regions import Footprint, Painter, Region
from mmseg_crops.data.formats.run_lengths import polygon_patch
from mmseg_crops.data.formats.source_folder import PhotoIndex, SourceFolder, is_mask_folder, split_named
from mmseg_crops.data.labels import without_background
from mmseg_crops.data.options import Options
from mmseg_crops.imaging.photos import Shape

TITLE = "YOLO segmentation text"
_NAME_LISTS = ("classes.txt", "obj.names", "classes.names", "labels.txt")
_KEYPOINTS = "gives boxes and keypoints, not outlines. Outline the plants, and export as YOLO segmentation."


def recognises(source: SourceFolder) -> bool:
    """Look for text files that are named like photos."""
    stems = {name_key(photo.stem) for photo in source.photos}
    return any(name_key(path.stem) in stems for path in source.with_suffix(".txt"))


def read(source: SourceFolder, options: Options, earlier: Sequence[str]) -> Reading:
    """Read the text files. Names come from ``data.yaml`` or ``classes.txt``, else from ``--classes``."""
    index = PhotoIndex(source, source.photos)
    names, names_file = _names(source, options.encoding)
    if not names:
        names = dict(enumerate(without_background(options.naming.classes or earlier)))
    files: dict[Path, tuple[Path, list[Region]]] = {}
    listed: dict[int, str] = {}
    problems, accounted, rows = [], set(), []
    for path in source.with_suffix(".txt"):
        try:
            if photo := index.find(path, [path.stem]):
                accounted.add(photo)
                regions = []
                for line, number, points in _objects(path, options.encoding):
                    if number not in names and names_file:
                        raise DataError(
                            f"{path}: line {line} has class {number}, which {names_file} lacks. Add it."
                        )
                    listed[number] = options.naming.target(str(number)) or names.get(
                        number, f"class_{number}"
                    )
                    rows.append(points)
                    fill = partial(_fill, points, f"{path}: line {line}")
                    regions.append(Region(listed[number], f"line {line}", fill))
                files[path] = photo, regions
            elif is_mask_folder(path.parent.name) and name_key(path.name) not in _NAME_LISTS:
                problems.append(f"{path}: no photo has this name. Add the photo, or remove the file.")
        except DataError as error:
            problems.append(str(error))
    if _are_keypoints(rows):
        raise DataError(f"{next(iter(files))}: {_KEYPOINTS}")
    found = {region.label: str(path) for path, (_, regions) in files.items() for region in regions}
    painter = Painter(found, [listed[number] for number in sorted(listed)], options, earlier)
    splits = _listed_splits(source, index, options.encoding)
    annotations = [
        Annotation(
            path,
            photo,
            partial(painter.paint, path, regions),
            split=source.split_of(photo, path) or splits.get(photo),
        )
        for path, (photo, regions) in files.items()
    ]
    return Reading(painter.classes.names, annotations, problems, accounted)


def _objects(path: Path, encoding: str | None) -> list[tuple[int, int, np.ndarray]]:
    objects = []
    for line, text in enumerate(read_text(path, encoding).splitlines(), 1):
        if not text.strip():
            continue
        where = f"{path}: line {line}"
        number, *values = text.split()
        if not re.fullmatch(r"[0-9]{1,6}(\.0*)?", number):
            raise DataError(f"{where} does not start with a class number. Write: class x1 y1 x2 y2 x3 y3 ...")
        if len(values) == 4:
            raise DataError(f"{where} is a box, not an outline. Outline it, and export as YOLO segmentation.")
        if _has_visibility(values):
            raise DataError(f"{where} {_KEYPOINTS}")
        if len(values) % 2:
            raise DataError(
                f"{where} has an odd count of coordinates. Remove the confidence, or export it again."
            )
        points = as_points(values, where)
        if (np.abs(points - 0.5) > 2).any():
            raise DataError(f"{where} seems to be in pixels. Divide x by the width and y by the height.")
        if len(points) < 3:
            log.warning(f"{where} is skipped: a polygon with only {len(points)} points.")
        else:
            objects.append((line, int(float(number)), points))
    return objects


def _has_visibility(values: Sequence[str]) -> bool:
    """Tell whether a box is followed by x, y and a flag of 0, 1 or 2 for each keypoint."""
    flags = values[6::3]
    if len(values) % 3 != 1 or not all(re.fullmatch(r"[012](\.0*)?", flag) for flag in flags):
        return False
    return len(values) % 2 == 1 or any(flag[0] == "2" for flag in flags)  # no outline reaches 2


def _are_keypoints(rows: Sequence[np.ndarray]) -> bool:
    """Tell whether lines of equal length are each a centre, a size, and points in that box.

    In an outline the second pair is a corner like the others. A size mostly lies somewhere else.
    """
    if len({len(row) for row in rows}) != 1:
        return False
    pairs = np.array(rows)
    inside = (np.abs(pairs - pairs[:, :1]) <= 0.6 * pairs[:, 1:2]).all(2)
    unlabelled = (pairs == 0).all(2)
    return bool((inside | unlabelled)[:, 2:].all() and inside[:, 1].mean() < 0.5)


def _fill(points: np.ndarray, where: str, shape: Shape) -> Footprint:
    return polygon_patch([points * shape[::-1]], where, shape)


def _names(source: SourceFolder, encoding: str | None) -> tuple[dict[int, str], Path | None]:
    for path in sorted(source.with_suffix(".yaml", ".yml"), key=lambda path: len(path.parts)):
        try:
            # Every value stays text, so that a class may be called "no" or "1.10".
            content = yaml.load(read_text(path, encoding), yaml.BaseLoader)
            if isinstance(content, dict) and "kpt_shape" in content:
                raise DataError(f"{path}: has kpt_shape, so this set {_KEYPOINTS}")
            names = content.get("names") if isinstance(content, dict) else None
            if names:
                if isinstance(names, str):
                    raise ValueError('"names" is not a list')
                pairs = names.items() if isinstance(names, dict) else enumerate(names)
                return {
                    int(n): as_label(name if isinstance(name, str) else None, str(path)) for n, name in pairs
                }, path
        except (yaml.YAMLError, ValueError, RecursionError) as error:
            raise DataError(
                f"{path}: cannot read its class names ({error}). Correct or remove it."
            ) from error
    for path in source.named(*_NAME_LISTS):
        return dict(enumerate(read_lines(path, encoding))), path
    return {}, None


def _listed_splits(source: SourceFolder, index: PhotoIndex, encoding: str | None) -> dict[Path, str]:
    """Read ``train.txt`` and its like, which list photos by path."""
    splits = {}
    for path in source.with_suffix(".txt"):
        if split := split_named(path.stem.removeprefix("autosplit_")):
            for line in read_lines(path, encoding):
                if photo := index.at(path.parent, line) or index.find(path, [re.split(r"[\\/]", line)[-1]]):
                    splits[photo] = split
    return splits
