"""Photos and masks as image files: in folders of their own, or side by side."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from mmseg_crops.core.console import listing, log
from mmseg_crops.core.errors import DataError
from mmseg_crops.core.folders import name_key
from mmseg_crops.data.formats.annotation import Annotation, Reading
from mmseg_crops.data.formats.source_folder import PhotoIndex, SourceFolder, is_mask_folder
from mmseg_crops.data.masks.reading import mask_stem, read_masks
from mmseg_crops.data.options import Options
from mmseg_crops.imaging.centres import counted_in
from mmseg_crops.imaging.photos import Shape, photo_shape

TITLE = "mask images"


def recognises(source: SourceFolder) -> bool:
    """Look for images whose folder or name says that they are masks."""
    return bool(_masks_in(source))


def read(source: SourceFolder, options: Options, earlier: Sequence[str]) -> Reading:
    """Pair each mask with its photo, by name."""
    return read_pairs(source, *photos_and_masks(source, options), options, earlier)


def photos_and_masks(
    source: SourceFolder, options: Options, known: Sequence[Path] = ()
) -> tuple[SourceFolder, list[Path], Sequence[Path]]:
    """Return the folder that holds the masks, the photos, and the masks, which may be ``known``."""
    apart = options.masks and not source.root.resolve().is_relative_to(options.masks.resolve())
    home = SourceFolder(options.masks) if options.masks and apart else source
    masks = home.photos if apart else known or _masks_in(source)
    if not masks:
        raise DataError(f"{options.masks or source.root}: no masks. Point --masks at their folder.")
    others = {mask.resolve() for mask in masks} | {
        path.resolve() for path in source.named("label_viz.png", "contact_sheet.jpg")
    }
    return home, [photo for photo in source.photos if photo.resolve() not in others], masks


def pair_with_photos(
    source: SourceFolder, home: SourceFolder, photos: Sequence[Path], masks: Sequence[Path]
) -> tuple[dict[Path, Path], list[str]]:
    """Return the photo of each mask, and the problems."""
    index = PhotoIndex(source, photos)
    pairs: dict[Path, Path] = {}
    problems, orphans = [], []
    for mask in masks:
        exported = ["img", mask.parent.name.removesuffix("_json")]
        names = exported if _is_export(mask) else [mask.stem, mask_stem(mask)]
        try:
            if photo := index.find(mask, names, home.relative(mask)):
                pairs[mask] = photo
            else:
                orphans.append(mask)
        except DataError as error:
            problems.append(str(error))
    if orphans:
        log.warning(listing("Masks without a photo of their name are left out", orphans))
    return pairs, problems


def read_pairs(
    source: SourceFolder,
    home: SourceFolder,
    photos: Sequence[Path],
    masks: Sequence[Path],
    options: Options,
    earlier: Sequence[str],
) -> Reading:
    """Read ``masks``, which lie in ``home``, as the labels of ``photos``. Other images are passed over."""
    pairs, problems = pair_with_photos(source, home, photos, masks)
    reading = read_masks(pairs, options.naming, encoding=options.encoding, earlier=earlier)
    problems += reading.failures.values()
    centres = {mask: reading.centres(mask) for mask in pairs if mask not in reading.failures}
    counted, unmasked = counted_in(centres.items())
    annotations = [
        Annotation(
            mask,
            pairs[mask],
            partial(_draw, reading.read, mask),
            photo_shape(mask),
            split=source.split_of(pairs[mask]) or home.split_of(mask),
        ).with_centres(own)
        for mask, own in centres.items()
    ]
    accounted = set(source.photos) - set(photos) | set(pairs.values())
    return Reading(reading.classes, annotations, problems, accounted, counted, unmasked)


def _draw(read_mask: Callable[[Path], np.ndarray], path: Path, _: Shape) -> np.ndarray:
    return read_mask(path)


def _is_export(path: Path) -> bool:
    """LabelMe exports each photo to a folder of its own, as ``img.png`` and ``label.png``."""
    return name_key(path.name) == "label.png"


def _masks_in(source: SourceFolder) -> list[Path]:
    """Try the ways to tell masks from photos, the surest first."""
    images = source.photos
    if exports := [path for path in images if _is_export(path)]:
        return exports
    in_folders = [path for path in images if any(map(is_mask_folder, source.relative(path).parts[:-1]))]
    if 0 < len(in_folders) < len(images):
        return in_folders
    if 0 < len(by_name := [path for path in images if mask_stem(path) != path.stem]) < len(images):
        return by_name
    jpegs = {path.with_suffix("") for path in images if path.suffix.lower() in (".jpg", ".jpeg")}
    return [path for path in images if path.suffix.lower() == ".png" and path.with_suffix("") in jpegs]
