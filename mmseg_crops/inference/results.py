"""A folder of predictions: where each result goes, and which results still hold.

Every finished input has a receipt of its own, removed before its results change and written after them.
So a stopped run resumes, and shards share the folder without sharing a file.
"""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from mmseg_crops.core.files import file_digest, stamp
from mmseg_crops.core.output_folder import OutputFolder, State
from mmseg_crops.errors import UsageError
from mmseg_crops.inference.prelabels import photo_copy
from mmseg_crops.inference.sources import PROGRESS, Source


@dataclass(frozen=True)
class Receipt:
    """What one input's results were made from."""

    name: str
    stem: str
    kind: str  # photo, mosaic or video
    source: str
    #: The source's size and times, which spare reading it, and its content's digest, which decides.
    stamp: list[int]
    digest: str
    #: The model and every setting that shapes a mask.
    settings: dict[str, Any]
    #: The scale's factor, reason and note, the confidence, and a video's number of frames.
    facts: dict[str, Any] = field(default_factory=dict)
    measured: bool = False
    #: The digest of the mask that the other results were made from, and the classes that it shows.
    mask: str = ""
    classes: list[str] = field(default_factory=list)
    #: The digests of the files that place a PNG or JPEG on the map.
    map_files: list[str] = field(default_factory=list)

    def describes(self, path: Path) -> bool:
        """Tell whether ``path`` holds what these results were made from."""
        try:
            now = stamp(path)
            return now == self.stamp or (now[0] == self.stamp[0] and file_digest(path) == self.digest)
        except OSError:
            return False

    @property
    def rows(self) -> list[str]:
        """The names of its rows in ``images.csv``."""
        if self.kind == "video":
            return [frame_name(self.name, index) for index in range(self.facts["frames"])]
        return [self.name]


def frame_name(video: str, index: int) -> str:
    """Return what the tables call a frame."""
    return f"{video}#{index:06d}"


class ResultFolder:
    """The results of ``predict`` in an output folder. A mask that is not as we wrote it is always kept."""

    def __init__(self, files: OutputFolder, settings: dict[str, Any], classes: Sequence[str]) -> None:
        self.files, self.root, self.settings, self.classes = files, files.root, settings, list(classes)
        self.receipts = {
            r.stem: r for path in (self.root / PROGRESS).glob("[!.]*.json") if (r := _read_receipt(path))
        }

    def claim(self, sources: Sequence[Source], share: Sequence[Source], overwrite: bool) -> None:
        """Refuse to mix with other results, or with ``overwrite`` remove them. This call does ``share``."""
        wanted = {source.stem: source for source in sources}
        for receipt in self.receipts.values():
            self._refuse_other_result(receipt, wanted.get(receipt.stem), overwrite)
        self.files.require_free(
            path
            for source in share
            if not self.holding(source)
            for path in self._mask_files(source.name, source.stem, source.kind)
        )
        paths, own = {str(source.path) for source in sources}, {source.stem for source in share}
        for receipt in list(self.receipts.values()):
            renamed = receipt.stem not in wanted and receipt.source in paths
            # Results that other shards answer for stay: they may be this campaign's already.
            if renamed or (overwrite and (receipt.stem in own or receipt.stem not in wanted)):
                self.remove(receipt)

    def _refuse_other_result(self, receipt: Receipt, source: Source | None, overwrite: bool) -> None:
        remedy = "Choose another --out, or replace them with --overwrite."
        if differing := [key for key, value in self.settings.items() if receipt.settings.get(key) != value]:
            states, cause = (
                self._states(receipt),
                f"{self.root} holds results made with another {differing[0]}.",
            )
            if State.FOREIGN in states and source:
                raise UsageError(
                    f"{cause} It has no record of whether its masks were corrected, so they are never "
                    "replaced. Move or delete its masks folder, or choose another --out."
                )
            if not overwrite and State.OURS in states:
                raise UsageError(f"{cause} {remedy}")
        earlier = Path(receipt.source)
        if not overwrite and source and source.path != earlier and not receipt.describes(source.path):
            raise UsageError(
                f"{self.root} holds results for {earlier} under the name of {source.path}. {remedy}"
            )

    def mask(self, name: str, stem: str, kind: str) -> Path:
        """Return the place of an input's mask, or of the folder of a video's."""
        suffix = {"photo": ".png", "mosaic": ".tif", "video": Path(name).suffix}[kind]
        return self.root / "masks" / (stem + suffix)

    def overlay(self, stem: str, kind: str) -> Path:
        """Return the place of an input's overlay."""
        return self.root / "overlays" / (stem + (".mp4" if kind == "video" else ".jpg"))

    def prelabel(self, stem: str) -> Path:
        """Return the place of a photo's LabelMe file."""
        return self.root / "labelme" / f"{stem}.json"

    def _mask_files(self, name: str, stem: str, kind: str) -> list[Path]:
        mask = self.mask(name, stem, kind)
        return sorted(mask.glob("[0-9]" * 6 + "*.png")) if kind == "video" else [mask] * mask.exists()

    def _masks_of(self, receipt: Receipt) -> list[Path]:
        return self._mask_files(receipt.name, receipt.stem, receipt.kind)

    def _states(self, receipt: Receipt) -> set[State]:
        return set(map(self.files.state, self._masks_of(receipt)))

    def is_corrected(self, receipt: Receipt) -> bool:
        """Tell whether a person has, or may have, changed an input's mask."""
        return bool(self._states(receipt) - {State.OURS})

    def mask_digest(self, receipt: Receipt) -> str:
        """Return a short name for an input's mask as it is now."""
        return hashlib.sha256("".join(map(self.files.digest, self._masks_of(receipt))).encode()).hexdigest()[
            :24
        ]

    def holding(self, source: Source) -> Receipt | None:
        """Return the receipt of a mask that is there and still right for ``source``."""
        receipt = self.receipts.get(source.stem)
        if not (receipt and receipt.name == source.name and receipt.describes(source.path)):
            return None
        moved = receipt.classes and receipt.map_files != source.map_digests
        if moved or not self._masks_of(receipt):
            return None
        if self.is_corrected(receipt):
            return receipt if receipt.classes in ([], self.classes) else None
        return receipt if receipt.settings == self.settings else None

    def is_whole(self, receipt: Receipt) -> bool:
        """Tell whether no frame of a video lacks its mask."""
        return len(self._masks_of(receipt)) >= len(receipt.rows)

    def record(self, receipt: Receipt) -> None:
        """Mark an input as done."""
        with self.files.writing(self._receipt_path(receipt.stem), back_up=True) as draft:
            draft.write_text(json.dumps(vars(receipt)), encoding="ascii")
        self.receipts[receipt.stem] = receipt

    def remove(self, receipt: Receipt) -> None:
        """Delete an input's receipt, then its results. What a person has worked on stays."""
        if self.is_corrected(receipt):
            self.record(replace(receipt, measured=False, mask=""))
        else:
            self.files.remove(self._receipt_path(receipt.stem), back_up=True)
            self.receipts.pop(receipt.stem, None)
        self.files.remove(self.mask(receipt.name, receipt.stem, receipt.kind))
        self.files.remove(self.overlay(receipt.stem, receipt.kind))
        if self.files.state(prelabel := self.prelabel(receipt.stem)) is State.OURS:
            self.files.remove(photo_copy(prelabel, Path(receipt.name)))
            self.files.remove(prelabel)

    def _receipt_path(self, stem: str) -> Path:
        return (
            self.root
            / PROGRESS
            / f"{hashlib.sha256(stem.encode(errors='surrogatepass')).hexdigest()[:24]}.json"
        )


def _read_receipt(path: Path) -> Receipt | None:
    try:
        receipt = Receipt(**json.loads(path.read_bytes()))
        stem = Path(receipt.stem)
    except OSError, ValueError, TypeError:  # damaged, or just removed by another shard
        return None
    inside = receipt.stem and not stem.anchor and ".." not in stem.parts
    return receipt if inside and receipt.kind in ("photo", "mosaic", "video") else None
