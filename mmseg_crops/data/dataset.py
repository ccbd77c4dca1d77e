"""A prepared data set on disk: ``img_dir/``, ``ann_dir/``, ``dataset.json`` and ``photos.json``."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from mmseg_crops.core.errors import DataError
from mmseg_crops.core.files import write_json
from mmseg_crops.imaging.masks import MAX_CLASSES, Colour, count_values, default_palette
from mmseg_crops.imaging.photos import PHOTO_SUFFIXES

FORMAT = 1
SPLITS = ("train", "val", "test")
#: The file that makes a folder a data set.
MARK = "dataset.json"


@dataclass(frozen=True)
class Sample:
    """One photo and its mask."""

    photo: Path
    mask: Path
    #: Shared by the shots of one scene, which are not independent: resample scenes, not photos.
    scene: str = ""


@dataclass(frozen=True)
class PhotoRecord:
    """What ``prepare`` remembers about one photo."""

    #: Its path in the source folder.
    source: str
    split: str
    scene: str
    #: A pre-label that nobody has corrected.
    model_labelled: bool = False
    #: Of the photo's bytes, to know it again under another name.
    photo_digest: str = ""
    #: Of the mask's bytes. While they are unchanged, ``pixels`` (by value) spares decoding them.
    mask_digest: str = ""
    pixels: dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class DataSet:
    """The classes and files of a data set."""

    root: Path
    classes: tuple[str, ...]
    palette: tuple[Colour, ...]
    mm_per_px: float | None = None

    @classmethod
    def open(cls, root: str | Path) -> DataSet:
        """Read ``dataset.json``."""
        root = Path(root)
        path = root / MARK
        if not path.is_file():
            raise DataError(f"{root}: not a prepared data set. Make one: mmseg-crops prepare {root} DATA")
        content = _read(path)
        if content.get("format", FORMAT) != FORMAT:
            raise DataError(f"{path}: format {content['format']!r} is not {FORMAT}. Update mmseg_crops.")
        classes, mm_per_px = content.get("classes"), content.get("mm_per_px")
        if not (isinstance(classes, list) and all(isinstance(name, str) for name in classes)):
            raise _damaged(path, '"classes" is not a list of names')
        if not 0 < len(set(classes)) == len(classes) <= MAX_CLASSES:
            raise _damaged(path, f'"classes" needs 1 to {MAX_CLASSES} different names')
        palette = content.get("palette") or [list(colour) for colour in default_palette(len(classes))]
        if not (isinstance(palette, list) and len(palette) == len(classes) and all(map(_is_colour, palette))):
            raise _damaged(path, '"palette" needs one [r, g, b] for each class')
        if mm_per_px is not None and not (isinstance(mm_per_px, int | float) and 0 < mm_per_px < 1e9):
            raise _damaged(path, '"mm_per_px" is not a positive number')
        return cls(root, tuple(classes), tuple((r, g, b) for r, g, b in palette), mm_per_px)

    def save(
        self,
        draft: Path,
        records: Mapping[str, PhotoRecord] | None = None,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        """Write the records, if any, and ``dataset.json`` into the folder ``draft``."""
        if records is not None:
            write_json(draft / "photos.json", {stem: asdict(records[stem]) for stem in sorted(records)})
        content = {"format": FORMAT, "classes": self.classes, "palette": self.palette}
        write_json(draft / MARK, content | {"mm_per_px": self.mm_per_px, "options": options or {}})

    def options(self) -> dict[str, Any]:
        """Return the options that ``prepare`` was given, which an update takes over."""
        options = _read(self.root / MARK).get("options")
        return options if isinstance(options, dict) else {}

    def records(self) -> dict[str, PhotoRecord]:
        """Return the records by file stem. A set that was put together by hand has none."""
        path = self.root / "photos.json"
        if not path.is_file():
            return {}
        try:
            return {stem: PhotoRecord(**fields) for stem, fields in _read(path).items()}
        except TypeError as error:
            raise _damaged(path, "an entry has the wrong fields") from error

    def samples(self, split: str) -> list[Sample]:
        """List a split, in name order."""
        photos = sorted((self.root / "img_dir" / split).glob("[!.]*"))
        masks = self.root / "ann_dir" / split
        scenes = {stem: record.scene for stem, record in self.records().items()}
        return [
            Sample(photo, masks / f"{photo.stem}.png", scenes.get(photo.stem, photo.stem))
            for photo in photos
            if photo.suffix.lower() in PHOTO_SUFFIXES
        ]


def _read(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_text(encoding="utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise _damaged(path, f"not valid JSON in UTF-8 ({error})") from error
    if not isinstance(content, dict):
        raise _damaged(path, "not a JSON object")
    return content


def _is_colour(value: Any) -> bool:
    return isinstance(value, list) and len(value) == 3 and all(type(c) is int and 0 <= c < 256 for c in value)


def _damaged(path: Path, cause: str) -> DataError:
    return DataError(f"{path}: {cause}. Correct it, or run mmseg-crops prepare again with --overwrite.")


def pixel_counts(mask: np.ndarray) -> dict[str, int]:
    """Count the pixels of each value that occurs, as a record keeps them."""
    return {str(value): count for value, count in enumerate(count_values(mask).tolist()) if count}


def spread(count: int, wanted: int) -> list[int]:
    """Return up to ``wanted`` indices below ``count``, evenly spaced."""
    return np.linspace(0, count - 1, min(count, wanted)).round().astype(int).tolist()
