"""Pascal VOC: ``JPEGImages/``, ``SegmentationClass/`` and the lists in ``ImageSets/Segmentation/``."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from mmseg_crops.core.console import log
from mmseg_crops.core.folders import name_key
from mmseg_crops.core.text import read_lines
from mmseg_crops.data.formats.annotation import Reading
from mmseg_crops.data.formats.masks import read_pairs
from mmseg_crops.data.formats.source_folder import SourceFolder, split_named
from mmseg_crops.data.options import Options

TITLE = "Pascal VOC"
# Some versions of LabelMe keep NumPy files in the first, and the PNGs in the second.
_MASK_FOLDERS = ("segmentationclass", "segmentationclasspng", "segmentationclassaug")


def recognises(source: SourceFolder) -> bool:
    """Look for class masks in VOC's folder."""
    return bool(_masks(source))


def read(source: SourceFolder, options: Options, earlier: Sequence[str]) -> Reading:
    """Read the class masks, and pass over instance masks and previews."""
    photos = [
        p for p in source.photos if not any(name.startswith("segmentation") for name in _folders(source, p))
    ]
    reading = read_pairs(source, source, photos, _masks(source), options, earlier)
    return with_listed_splits(reading, source, "segmentation", options)


def with_listed_splits(reading: Reading, source: SourceFolder, task: str, options: Options) -> Reading:
    """Apply the lists in ``ImageSets/TASK``."""
    splits: dict[str, str] = {}
    lists = [
        path for path in source.with_suffix(".txt") if _folders(source, path)[-2:] == ["imagesets", task]
    ]
    # Where test.txt is a copy of val.txt, val is the one that training needs.
    for split in ("val", "test", "train"):
        for path in (path for path in lists if split_named(path.stem) == split):
            names = {
                name_key(line.replace("\\", "/").rpartition("/")[2])
                for line in read_lines(path, options.encoding)
            }
            if twice := names & set(splits):
                log.warning(f"{path}: {len(twice)} of its photos are in another list too, and stay there.")
            splits = dict.fromkeys(names, split) | splits
    reading.annotations = [
        replace(a, split=splits.get(name_key(a.photo.stem)) or splits.get(name_key(a.photo.name)) or a.split)
        for a in reading.annotations
    ]
    return reading


def _folders(source: SourceFolder, path: Path) -> list[str]:
    return [name_key(part) for part in source.relative(path).parts[:-1]]


def _masks(source: SourceFolder) -> list[Path]:
    by_folder = ([path for path in source.photos if name in _folders(source, path)] for name in _MASK_FOLDERS)
    return next(filter(None, by_folder), [])
