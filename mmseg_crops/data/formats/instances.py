"""Masks with an id for each plant: by themselves, or beside the class masks of PhenoBench or Pascal VOC."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from mmseg_crops.core.errors import DataError
from mmseg_crops.core.folders import name_key
from mmseg_crops.data.formats.annotation import Annotation, Reading
from mmseg_crops.data.formats.masks import pair_with_photos, photos_and_masks
from mmseg_crops.data.formats.source_folder import INSTANCE_FOLDERS, PhotoIndex, SourceFolder
from mmseg_crops.data.labels import ClassList
from mmseg_crops.data.masks.decoding import decode_ids
from mmseg_crops.data.options import Options
from mmseg_crops.imaging.centres import as_plants
from mmseg_crops.imaging.masks import IGNORE
from mmseg_crops.imaging.photos import Shape, photo_shape

TITLE = "masks of instance ids"


def files_in(source: SourceFolder) -> list[Path]:
    """List the masks in a folder whose name says that they hold instances."""
    return [path for path in source.photos if name_key(path.parent.name) in INSTANCE_FOLDERS]


def read(source: SourceFolder, options: Options, earlier: Sequence[str]) -> Reading:
    """Read masks in which everything but 0 is a plant of one class."""
    assert options.instances
    home, photos, masks = photos_and_masks(source, options, files_in(source))
    pairs, problems = pair_with_photos(source, home, photos, masks)
    classes = ClassList.of({"": options.instances}, options.naming, earlier)
    counted, annotations = options.counted_among(classes.names), []
    for mask, photo in pairs.items():
        draw, split = partial(_draw, mask, counted[0]), source.split_of(photo) or home.split_of(mask)
        plants = partial(_plants, mask, None, counted[0])
        try:
            annotations.append(Annotation(mask, photo, draw, photo_shape(mask), split=split, plants=plants))
        except DataError as error:
            problems.append(str(error))
    accounted = set(source.photos) - set(photos) | set(pairs.values())
    return Reading(classes.names, annotations, problems, accounted, counted)


def add_to(reading: Reading, source: SourceFolder, options: Options) -> Reading:
    """Add the instances of one class to a reading of class masks."""
    index, counted = PhotoIndex(source, files_in(source)), options.counted_among(reading.classes)
    annotations = []
    for annotation in reading.annotations:
        stem, place = annotation.photo.stem, source.relative(annotation.photo)
        if mask := index.find(annotation.file, [stem], place):
            annotations.append(
                replace(annotation, plants=partial(_plants, mask, annotation.draw, counted[0]))
            )
        else:
            reading.problems.append(
                f"{annotation.photo}: has no mask of instance ids. Add it, or remove the photo."
            )
    return replace(reading, annotations=annotations, counted=counted)


def _draw(path: Path, class_id: int, _: Shape) -> np.ndarray:
    ids = decode_ids(path)
    return np.select([ids < 0, ids > 0], [np.uint8(IGNORE), np.uint8(class_id)], np.uint8(0))


def _plants(
    path: Path, draw: Callable[[Shape], np.ndarray] | None, class_id: int, shape: Shape
) -> np.ndarray:
    """Return the middle and the size of each id's box. With class masks, only that class's pixels count."""
    from scipy.ndimage import find_objects  # slow to import

    if (ids := decode_ids(path)).shape != shape:
        raise DataError(f"{path}: not of its photo's size. Save it at that size.")
    own = ids > 0 if draw is None else (ids > 0) & (draw(shape) == class_id)
    numbers = np.zeros(shape, np.int32)
    numbers[own] = np.unique(ids[own], return_inverse=True)[1] + 1
    return as_plants(
        [
            (
                class_id,
                (x.start + x.stop - 1) / 2,
                (y.start + y.stop - 1) / 2,
                x.stop - x.start,
                y.stop - y.start,
            )
            for y, x in find_objects(numbers)
        ]
    )
