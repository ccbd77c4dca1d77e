"""A prepared data set on disk: ``img_dir/``, ``ann_dir/``, ``dataset.json`` and ``photos.json``."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from mmseg_crops.core.errors import DataError
from mmseg_crops.core.files import write_json
from mmseg_crops.imaging.centres import Centres, centres_path, has_masks, read_centres
from mmseg_crops.imaging.masks import MAX_CLASSES, Colour, count_values, default_palette
from mmseg_crops.imaging.photos import PHOTO_SUFFIXES

#: Format 2 adds the centres of plants. A set without them is of format 1.
FORMATS = (1, 2)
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
    #: The same for the file of its centres, and the number of plants by class id.
    centres_digest: str = ""
    plants: dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class DataSet:
    """The classes and files of a data set."""

    root: Path
    classes: tuple[str, ...]
    palette: tuple[Colour, ...]
    mm_per_px: float | None = None
    #: The ids of the classes whose plants are listed beside each mask, and those of them that no mask shows.
    counted: tuple[int, ...] = ()
    unmasked: tuple[int, ...] = ()

    @property
    def has_masks(self) -> bool:
        """Whether the masks show any class."""
        return has_masks(self.classes, self.unmasked)

    @classmethod
    def open(cls, root: str | Path) -> DataSet:
        """Read ``dataset.json``."""
        root = Path(root)
        path = root / MARK
        if not path.is_file():
            raise DataError(f"{root}: not a prepared data set. Make one: mmseg-crops prepare {root} DATA")
        content = _read(path)
        if content.get("format", 1) not in FORMATS:
            raise DataError(f"{path}: format {content['format']!r} is not 1 or 2. Update mmseg_crops.")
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
        counted, unmasked = (content.get(key, []) for key in ("counted", "unmasked"))
        for ids, allowed in ((counted, range(1, len(classes))), (unmasked, counted)):
            if not (isinstance(ids, list) and all(type(index) is int and index in allowed for index in ids)):
                raise _damaged(path, '"counted" and "unmasked" are not lists of class ids')
        colours = tuple((r, g, b) for r, g, b in palette)
        return cls(root, tuple(classes), colours, mm_per_px, tuple(counted), tuple(unmasked))

    def save(
        self,
        draft: Path,
        records: Mapping[str, PhotoRecord] | None = None,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        """Write the records, if any, and ``dataset.json`` into the folder ``draft``."""
        if records is not None:
            unused = () if self.counted else ("centres_digest", "plants")
            entries = {
                stem: {key: value for key, value in vars(records[stem]).items() if key not in unused}
                for stem in sorted(records)
            }
            write_json(draft / "photos.json", entries)
        content: dict[str, Any] = {"format": 1, "classes": self.classes, "palette": self.palette}
        if self.counted:
            content |= {"format": 2, "counted": self.counted, "unmasked": self.unmasked}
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

    def centres(self, sample: Sample) -> Centres:
        """Return the labelled plants of a photo, in a set that counts some."""
        centres = read_centres(sample.mask)
        if centres is None or centres.counted != self.counted:
            raise DataError(
                f"{centres_path(sample.mask)}: is missing, or of another data set. It goes wherever its mask "
                "goes. Put it back, or run mmseg-crops prepare again."
            )
        return centres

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


def plant_counts(centres: Centres) -> dict[str, int]:
    """Count the plants of each class that occurs, as a record keeps them."""
    return {str(index): count for index in centres.counted if (count := len(centres.of(index)))}


def spread(count: int, wanted: int) -> list[int]:
    """Return up to ``wanted`` indices below ``count``, evenly spaced."""
    return np.linspace(0, count - 1, min(count, wanted)).round().astype(int).tolist()
