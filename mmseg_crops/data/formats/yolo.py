"""YOLO text: a line for each outline, box, or box with keypoints, in fractions of the photo."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from mmseg_crops.core.console import log
from mmseg_crops.core.errors import DataError
from mmseg_crops.core.folders import name_key
from mmseg_crops.core.text import read_lines, read_text
from mmseg_crops.data.formats.annotation import Annotation, Reading
from mmseg_crops.data.formats.source_folder import PhotoIndex, SourceFolder, is_mask_folder, split_named
from mmseg_crops.data.labels import without_background
from mmseg_crops.data.options import Options
from mmseg_crops.data.shapes.fields import as_label, as_points
from mmseg_crops.data.shapes.painter import Painter
from mmseg_crops.data.shapes.regions import Footprint, Region
from mmseg_crops.data.shapes.run_lengths import polygon_patch
from mmseg_crops.imaging.photos import Shape

TITLE = "YOLO text"
_NAME_LISTS = ("classes.txt", "obj.names", "classes.names", "labels.txt")


def recognises(source: SourceFolder) -> bool:
    """Look for text files that are named like photos."""
    stems = {name_key(photo.stem) for photo in source.photos}
    return any(name_key(path.stem) in stems for path in source.with_suffix(".txt"))


def read(source: SourceFolder, options: Options, earlier: Sequence[str]) -> Reading:
    """Read the text files. Names come from ``data.yaml`` or ``classes.txt``, else from ``--classes``."""
    index = PhotoIndex(source, source.photos)
    names, names_file = _names(source, options.encoding)
    keypoints = _keypoint_shape(source, options.encoding)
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
                for number, region, pairs in _objects(path, options.encoding, keypoints):
                    if number not in names and names_file:
                        raise DataError(
                            f"{path}: {region.name} has class {number}, which {names_file} lacks. Add it."
                        )
                    listed[number] = options.naming.target(str(number)) or names.get(
                        number, f"class_{number}"
                    )
                    rows += [pairs] * region.is_outline
                    regions.append(replace(region, label=listed[number]))
                files[path] = photo, regions
            elif is_mask_folder(path.parent.name) and name_key(path.name) not in _NAME_LISTS:
                problems.append(f"{path}: no photo has this name. Add the photo, or remove the file.")
        except DataError as error:
            problems.append(str(error))
    if _are_keypoints(rows):
        raise DataError(
            f"{next(iter(files))}: its lines may be boxes with keypoints, not outlines. If so, add "
            f"kpt_shape: [{len(rows[0]) - 2}, 2] to data.yaml."
        )
    shapes = ((path, regions) for path, (_, regions) in files.items())
    painter = Painter(shapes, [listed[number] for number in sorted(listed)], options, earlier)
    splits = _listed_splits(source, index, options.encoding)
    annotations = [
        Annotation.of(painter, path, photo, regions, split=source.split_of(photo, path) or splits.get(photo))
        for path, (photo, regions) in files.items()
    ]
    return Reading.of(painter, annotations, problems, accounted)


def _objects(
    path: Path, encoding: str | None, keypoints: tuple[int, int] | None
) -> Iterator[tuple[int, Region, np.ndarray]]:
    """Yield each line's class number, its shape without a label, and its pairs of numbers."""
    for line, text in enumerate(read_text(path, encoding).splitlines(), 1):
        if not text.strip():
            continue
        name, where = f"line {line}", f"{path}: line {line}"
        number, *values = text.split()
        if not re.fullmatch(r"[0-9]{1,6}(\.0*)?", number):
            raise DataError(f"{where} does not start with a class number. Write: class x1 y1 x2 y2 x3 y3 ...")
        if keypoints and len(values) not in (4, 4 + keypoints[0] * keypoints[1]):
            raise DataError(f"{where} is not a box and the keypoints of kpt_shape. Export it again.")
        has_flags = keypoints[1] == 3 if keypoints else _has_visibility(values)
        is_box = bool(keypoints) or has_flags or len(values) == 4
        if is_box:
            hidden = has_flags and len(values) > 4 and re.fullmatch(r"0(\.0*)?", values[6])
            values = values[: 4 if hidden else 6]
        if len(values) % 2:
            raise DataError(
                f"{where} has an odd count of coordinates. Remove the confidence, or export it again."
            )
        pairs = as_points(values, where)
        if (np.abs(pairs - 0.5) > 2).any():
            raise DataError(f"{where} seems to be in pixels. Divide x by the width and y by the height.")
        if is_box:
            box = pairs[0] + pairs[1] * np.array([[-0.5], [0.5]]) if pairs[1].all() else None
            point = pairs[2:] if pairs[2:].any() else pairs[:1] if box is None else None
            region = Region("", name, is_outline=False, points=point, box=box, in_fractions=True)
        elif len(pairs) < 3:
            log.warning(f"{where} is skipped: a polygon with only {len(pairs)} points.")
            continue
        else:
            region = Region("", name, partial(_fill, pairs, where))
        yield int(float(number)), region, pairs


def _has_visibility(values: Sequence[str]) -> bool:
    """Tell whether a box is followed by x, y and a flag of 0, 1 or 2 for each keypoint."""
    flags = values[6::3]
    if not flags or len(values) % 3 != 1 or not all(re.fullmatch(r"[012](\.0*)?", flag) for flag in flags):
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


def _settings(source: SourceFolder, encoding: str | None) -> Iterator[tuple[Path, dict[str, Any]]]:
    """Yield what each YAML file holds, the shallowest first."""
    for path in sorted(source.with_suffix(".yaml", ".yml"), key=lambda path: len(path.parts)):
        try:
            # Every value stays text, so that a class may be called "no" or "1.10".
            content = yaml.load(read_text(path, encoding), yaml.BaseLoader)
        except (yaml.YAMLError, ValueError, RecursionError) as error:
            raise _unreadable(path, error) from error
        if isinstance(content, dict):
            yield path, content


def _unreadable(path: Path, cause: object) -> DataError:
    return DataError(f"{path}: cannot read its class names ({cause}). Correct or remove it.")


def _keypoint_shape(source: SourceFolder, encoding: str | None) -> tuple[int, int] | None:
    for path, content in _settings(source, encoding):
        match content.get("kpt_shape"):
            case None if content.get("names"):
                break
            case [str(count), "2" | "3" as numbers] if count.isdecimal() and int(count):
                return int(count), int(numbers)
            case given if given is not None:
                raise DataError(
                    f"{path}: kpt_shape is {given!r:.40}. Write [KEYPOINTS, 2] or [KEYPOINTS, 3]."
                )
    return None


def _names(source: SourceFolder, encoding: str | None) -> tuple[dict[int, str], Path | None]:
    for path, content in _settings(source, encoding):
        if names := content.get("names"):
            if isinstance(names, str):
                raise _unreadable(path, '"names" is not a list')
            pairs = names.items() if isinstance(names, dict) else enumerate(names)
            try:
                return {
                    int(n): as_label(name if isinstance(name, str) else None, str(path)) for n, name in pairs
                }, path
            except ValueError as error:
                raise _unreadable(path, error) from error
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
