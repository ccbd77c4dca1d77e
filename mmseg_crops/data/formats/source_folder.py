"""A user's folder: its files, and which photo an annotation belongs to."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath

from mmseg_crops.core.errors import DataError
from mmseg_crops.core.folders import find_files, name_key
from mmseg_crops.core.text import codec, read_bytes
from mmseg_crops.imaging.photos import photos_among

_SPLIT_WORDS = {"train": "train", "training": "train", "val": "val", "valid": "val", "validation": "val"}
_SPLIT_WORDS |= {"test": "test", "testing": "test"}
_MASK_WORDS = (
    r"masks?|labels?|annotations?|annot|ann_dir|gt|ground[ _-]?truths?|segmentations?|semantics|掩膜|标签"
)
INSTANCE_FOLDERS = ("plant_instances", "segmentationobject", "instances", "instance")
_PHOTO_WORDS = r"jpegimages|images?|imgs?|img_dir|photos?|rgb|图片"
_MASK_FOLDER = re.compile(
    rf"(?:.*[ _-]|{'|'.join(_SPLIT_WORDS)})?(?:{_MASK_WORDS})(?:[ _-].*)?"
    r"|ann|seg|segmentationclass(?:png|aug)?"
)
_ROLE = re.compile(
    rf"[ _-]?(?:{_MASK_WORDS}|{_PHOTO_WORDS})$|^(?:{_MASK_WORDS}|{_PHOTO_WORDS}|instances)[ _-]"
    rf"|^(?:{'|'.join(INSTANCE_FOLDERS)})$"
)
_PHOTO_AFFIX = re.compile(r"[ _.-](?:image|img|rgb|photo|orig|original|leftimg8bit)$|^(?:image|img|rgb)[ _-]")


def split_named(name: str) -> str | None:
    """Return the split that a name such as ``valid``, ``train_masks`` or ``val2017`` stands for."""
    return _SPLIT_WORDS.get(re.sub(r"20\d\d$", "", _ROLE.sub("", name_key(name))))


def is_mask_folder(name: str) -> bool:
    """Tell whether a folder's name says that it holds masks."""
    return bool(_MASK_FOLDER.fullmatch(name_key(name)))


class SourceFolder:
    """The files below ``root``, but for data sets that were prepared from them."""

    def __init__(self, root: Path, out: Path | None = None, encoding: str | None = None) -> None:
        self.root, self.encoding = Path(os.path.normpath(root)), encoding
        files = find_files(self.root)
        made = {f.parent for f in files if f.name == "dataset.json" and (f.parent / "img_dir").is_dir()}
        if out and out.resolve().is_relative_to(root.resolve()):
            made.add(self.root / out.resolve().relative_to(root.resolve()))
        made.discard(self.root)
        self.files = [file for file in files if made.isdisjoint(file.parents)] if made else files
        self.photos = photos_among(self.files)

    def with_suffix(self, *suffixes: str) -> list[Path]:
        """List the files of a type."""
        return [file for file in self.files if file.suffix.lower() in suffixes]

    def has_json_with(self, *keys: str) -> bool:
        """Tell whether some JSON file mentions all these keys, without parsing it."""
        for path in self.with_suffix(".json"):
            with suppress(DataError):
                text = read_bytes(path).decode(codec(self.encoding), errors="replace")
                if all(f'"{key}"' in text for key in keys):
                    return True
        return False

    def named(self, *names: str) -> list[Path]:
        """List the files of a name, the shallowest first."""
        return sorted(
            (file for file in self.files if name_key(file.name) in names), key=lambda file: len(file.parts)
        )

    def relative(self, path: Path) -> PurePosixPath:
        """Return a path as seen from the root. Of one outside it, only the name."""
        return PurePosixPath(*path.relative_to(self.root).parts if self.holds(path) else [path.name])

    def holds(self, path: Path) -> bool:
        """Tell whether a path lies below the root."""
        return path.is_relative_to(self.root) and ".." not in path.relative_to(self.root).parts

    def split_of(self, *paths: Path) -> str | None:
        """Return the split that the folders of any of the paths name."""
        folders = [part for path in paths for part in reversed(self.relative(path).parts[:-1])]
        return next(filter(None, map(split_named, folders)), None)


class PhotoIndex:
    """Finds photos by name. Of several with one name, the one in the most similar folder wins."""

    def __init__(self, source: SourceFolder, photos: Sequence[Path]) -> None:
        self._source = source
        self._by_name: dict[str, list[Path]] = {}
        self._by_bare_stem: dict[str, list[Path]] = {}
        self._places = {
            folder: _place(source.relative(folder / "x")) for folder in {p.parent for p in photos}
        }
        self._words = set().union(*self._places.values())
        self._exact = {name_key(os.path.abspath(photo)): photo for photo in photos}  # noqa: PTH100
        for photo in photos:
            for name in (photo.name, photo.stem):
                self._by_name.setdefault(name_key(name), []).append(photo)
            self._by_bare_stem.setdefault(_PHOTO_AFFIX.sub("", name_key(photo.stem)), []).append(photo)

    def at(self, folder: Path, written: str) -> Path | None:
        """Return the file that a path inside an annotation leads to, if there is one."""
        written = written.replace("\\", "/")
        if not written or written.startswith("//"):  # Windows would log on to that server
            return None
        try:
            path = Path(os.path.abspath(folder / written))  # noqa: PTH100
            if path.is_file():
                known = self._exact.get(name_key(str(path)))
                return known if known and known.samefile(path) else path
        except OSError, ValueError:
            return None
        return self._exact.get(name_key(str(path)))

    def find(
        self, annotation: Path, names: Sequence[str], within: PurePosixPath | None = None
    ) -> Path | None:
        """Return the photo with the first of ``names`` (file names or stems) that any photo has."""
        place = _place(within or self._source.relative(annotation))
        # An annotation of plot2 never belongs to a photo of plot1.
        needed = place & self._words
        for table in (self._by_name, self._by_bare_stem):
            for name in names:
                ranked = [
                    ((photo.parent != annotation.parent, len(self._places[photo.parent] ^ place)), photo)
                    for photo in table.get(name_key(name), ())
                    if needed <= self._places[photo.parent] or not self._places[photo.parent]
                ]
                ranked.sort()
                if len(ranked) > 1 and ranked[0][0] == ranked[1][0]:
                    raise DataError(
                        f"{annotation}: could belong to {ranked[0][1]} or to {ranked[1][1]}. "
                        "Rename one of the photos, or give annotations the same subfolders as photos."
                    )
                if ranked:
                    return ranked[0][1]
        return None


def _place(path: PurePosixPath) -> set[str]:
    """Return what a path's folders say about which photos are meant, as opposed to what kind of file."""
    return {split_named(part) or _ROLE.sub("", name_key(part)) for part in path.parts[:-1]} - {""}
