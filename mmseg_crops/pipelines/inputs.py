"""What a ``predict`` call reads, and the name that each input's results get."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath

from mmseg_crops.core.errors import DataError, UsageError
from mmseg_crops.core.files import file_digest
from mmseg_crops.core.folders import find_files, name_key
from mmseg_crops.core.output_folder import BACKUP
from mmseg_crops.imaging.photos import TIFF_SUFFIXES, photos_among
from mmseg_crops.imaging.video import VIDEO_SUFFIXES
from mmseg_crops.imaging.world_files import map_files

#: Marks a folder of predictions, and holds an entry for each input that is done.
PROGRESS = ".progress"
#: The folders of a prediction that hold pictures.
PICTURE_FOLDERS = ("masks", "overlays", "labelme")


@dataclass(frozen=True)
class InputFile:
    """One input file."""

    path: Path
    #: Its relative path, as tables show it.
    name: str
    #: The same without the suffix, where that is unique. No two are alike, even if case is ignored.
    stem: str

    @property
    def is_video(self) -> bool:
        """Whether the suffix is a video's."""
        return self.path.suffix.lower() in VIDEO_SUFFIXES

    @cached_property
    def is_mosaic(self) -> bool:
        """Whether this is a picture with a place on a map."""
        if self.path.suffix.lower() not in TIFF_SUFFIXES:
            return bool(self.map_digests)
        from mmseg_crops.imaging.rasters import is_geotiff  # GDAL is slow to import

        return is_geotiff(self.path)

    @property
    def kind(self) -> str:
        """``photo``, ``mosaic`` or ``video``."""
        return "video" if self.is_video else "mosaic" if self.is_mosaic else "photo"

    @cached_property
    def map_digests(self) -> list[str]:
        """The digests of its world file, and of the files that give that a CRS."""
        return [file_digest(path) for path in map_files(self.path)]


def find_inputs(inputs: Sequence[Path], out: Path, others: Sequence[Path] = ()) -> list[InputFile]:
    """List the photos, mosaics and videos in ``inputs``, but for ``others``, sorted by name."""
    roots = list(dict.fromkeys(Path(os.path.abspath(path)) for path in inputs))  # noqa: PTH100 (keeps links' names)
    out = out.resolve()
    for root in roots:
        if not root.exists():
            raise DataError(f"{root}: no such file or folder. Check the path.")
        if root.resolve() == out or any(
            root.resolve().is_relative_to(out / name) for name in PICTURE_FOLDERS
        ):
            raise UsageError(
                f"{root} is where the results go, so it cannot be an input. Choose another --out."
            )
    folders = [root for root in roots if root.is_dir()]
    base = _common_folder(folders)
    names = {path: _relative(path, base) for folder in folders for path in _files_below(folder, out)}
    names = {root: root.name for root in roots if not root.is_dir()} | names
    if skipped := {path.resolve() for path in others}:
        names = {path: name for path, name in names.items() if path.resolve() not in skipped}
    if not names:
        raise DataError(f"{', '.join(map(str, inputs))}: no photos, GeoTIFFs or videos here. Check the path.")
    if len(set(names.values())) < len(names):
        base = _common_folder([root if root.is_dir() else root.parent for root in roots])
        names = {path: _relative(path, base) for path in names}
    ordered = sorted(names, key=lambda path: names[path].split("/"))
    stems = _unique_stems([names[path] for path in ordered])
    return [InputFile(path, names[path], stem) for path, stem in zip(ordered, stems, strict=True)]


def parse_shard(shard: str | tuple[int, int]) -> tuple[int, int]:
    """Return the position, from 0, and the count in ``I/N``. Shard 0 is shard N, so I may start at either."""
    text = shard if isinstance(shard, str) else "/".join(map(str, shard))
    match = re.fullmatch(r"\s*([0-9]{1,9})\s*/\s*([0-9]{1,9})\s*", text)
    if not match or int(match[2]) < max(1, int(match[1])):
        raise UsageError(f"--shard takes I/N with I from 1 to N (or 0 to N-1), such as 2/8, not '{text}'.")
    return (int(match[1]) - 1) % int(match[2]), int(match[2])


def _files_below(folder: Path, out: Path) -> list[Path]:
    files = find_files(folder)
    # Results are never read as photos: neither this call's, nor those of an earlier one kept among them.
    inside = not folder.resolve().is_relative_to(out)
    skipped = {
        parent
        for parent in {path.parent for path in files}
        if (inside and parent.resolve().is_relative_to(out))
        or any(
            (above.name in PICTURE_FOLDERS or above.name.startswith(f"{BACKUP}-"))
            and above != folder
            and (above.parent / PROGRESS).is_dir()
            for above in (parent, *parent.parents)
            if above.is_relative_to(folder)
        )
    }
    files = [path for path in files if path.parent not in skipped]
    return photos_among(files) + [path for path in files if path.suffix.lower() in VIDEO_SUFFIXES]


def _common_folder(folders: Sequence[Path]) -> Path | None:
    try:
        return Path(os.path.commonpath(folders))
    except ValueError:  # none, or on several drives
        return None


def _relative(path: Path, base: Path | None) -> str:
    return path.relative_to(base).as_posix() if base else path.as_posix().replace(":", "").lstrip("/")


def _unique_stems(names: Sequence[str]) -> list[str]:
    short = [PurePosixPath(name).with_suffix("").as_posix() for name in names]
    uses = Counter(map(name_key, short))
    stems: list[str] = []
    taken: set[str] = set()
    for name, stem in zip(names, short, strict=True):
        stem = wanted = stem if uses[name_key(stem)] == 1 else name
        number = 1
        while name_key(stem) in taken:
            number += 1
            stem = f"{wanted}~{number}"
        taken.add(name_key(stem))
        stems.append(stem)
    return stems
