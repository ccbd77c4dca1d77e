"""A data set that ``prepare`` finds in its place: what must stay as it was, and what must not be lost."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from mmseg_crops.core.console import listing
from mmseg_crops.core.errors import DataError, UsageError
from mmseg_crops.core.folders import find_files, is_junk
from mmseg_crops.core.output_folder import OutputFolder, State
from mmseg_crops.data.dataset import MARK, SPLITS, DataSet, PhotoRecord
from mmseg_crops.data.formats.annotation import Annotation
from mmseg_crops.data.labels import fold
from mmseg_crops.data.prepare.staging import StagedSample
from mmseg_crops.imaging.centres import SUFFIX, read_centres
from mmseg_crops.imaging.masks import IGNORE, read_mask
from mmseg_crops.imaging.photos import Shape, photo_shape


@dataclass(frozen=True)
class ExistingDataset:
    """An earlier run's result."""

    dataset: DataSet
    records: dict[str, PhotoRecord]
    #: Where each photo is now, by stem. The user may have moved some between splits.
    photos: dict[str, Path]

    @classmethod
    def find(cls, out: OutputFolder, overwrite: bool) -> ExistingDataset | None:
        """Open the data set in a folder, if any. Refuse one whose replacement would lose a user's file."""
        out.finish_replacing(MARK)
        root, earlier = out.root, None
        if (root / MARK).exists():
            try:
                dataset = DataSet.open(root)
                photos = {s.photo.stem: s.photo for split in SPLITS for s in dataset.samples(split)}
                earlier = cls(dataset, dataset.records(), photos)
            except DataError:
                if not overwrite:
                    raise
        if by_hand := _changed_by_hand(out, earlier.records if earlier else {}):
            raise UsageError(
                f"{listing(f'{root} has files that were added or changed by hand', by_hand, 10)}\n"
                "They are never replaced. Move them to the source folder, or name another folder."
            )
        # Editing these two is how classes are renamed, so an update takes that over, and keeps a backup.
        if not (earlier and earlier.records):
            out.require_free(p for p in (root / MARK, root / "photos.json") if out.state(p) is State.FOREIGN)
        if not (earlier or overwrite or all(is_junk(path.name) for path in root.iterdir())):
            raise UsageError(
                f"{root}: is not empty, and is no data set. Name a new folder, or add --overwrite."
            )
        return earlier

    def recognise(
        self, staged: Sequence[StagedSample], sources: Sequence[str], by_path: bool
    ) -> dict[int, str]:
        """Return the old stem of each photo that was here before: by content, or else by its place."""
        stems: dict[int, str] = {}
        unclaimed = dict(self.records)
        for by_content, by_place in [(True, True), (True, False)] + [(False, True)] * by_path:
            waiting: dict[tuple[str, str], list[str]] = {}
            for stem, record in unclaimed.items():
                waiting.setdefault((record.photo_digest * by_content, record.source * by_place), []).append(
                    stem
                )
            for number, (item, source) in enumerate(zip(staged, sources, strict=True)):
                # A folder with none of the old photos is another set, whatever its files are called.
                if number not in stems and (by_content or stems):
                    for stem in waiting.pop((item.photo_digest * by_content, source * by_place), [])[:1]:
                        stems[number] = stem
                        del unclaimed[stem]
        return stems

    def others_than(self, stems: Iterable[str]) -> list[str]:
        """List the stems of the remaining old photos."""
        return sorted(set(self.records) & set(self.photos) - set(stems))

    def split_of(self, stem: str) -> str:
        """Return the split that an old photo is in."""
        return self.photos[stem].parent.name if stem in self.photos else self.records[stem].split

    def annotation(self, stem: str, classes: Sequence[str]) -> Annotation:
        """Offer an old photo again, for a set with these classes."""
        photo = self.photos[stem]
        mask = self.dataset.root / "ann_dir" / photo.parent.name / f"{stem}.png"
        ids = {fold(name): index for index, name in enumerate(classes)}
        if missing := [name for name in self.dataset.classes[1:] if fold(name) not in ids]:
            raise UsageError(
                f"--add keeps the old photos, so --classes needs their {', '.join(missing)} too."
            )
        table = np.full(256, IGNORE, np.uint8)
        table[: len(self.dataset.classes)] = [0, *(ids[fold(name)] for name in self.dataset.classes[1:])]
        flagged, centres = self.records[stem].model_labelled, read_centres(mask)
        return Annotation(
            mask, photo, partial(_redraw, mask, table), photo_shape(mask), model_labelled=flagged
        ).with_centres(centres and centres.renumbered(dict(enumerate(table.tolist()))))


def _redraw(mask: Path, table: np.ndarray, _: Shape) -> np.ndarray:
    return table[read_mask(mask)]


def _changed_by_hand(out: OutputFolder, records: dict[str, PhotoRecord]) -> list[Path]:
    """List the photos and masks that are not ours. One that was only moved to another split still is."""
    changed, moved = list[Path](), list[Path]()
    for folder, field in ((out.root / "img_dir", "photo_digest"), (out.root / "ann_dir", "mask_digest")):
        for path in find_files(folder) if folder.is_dir() else ():
            if out.state(path) is not State.OURS:
                stem, key = path.stem, field
                if path.name.endswith(SUFFIX):
                    stem, key = path.name.removesuffix(SUFFIX), "centres_digest"
                same = getattr(records.get(stem), key, None) == out.digest(path)
                (moved if same else changed).append(path)
    out.adopt(moved, verified=True)
    return changed
