"""A folder of predictions: where each result goes, and which results still hold.

Every finished input has an entry of its own, removed before its results change and written after them.
So a stopped run resumes, and shards share the folder without sharing a file.
"""

import hashlib
import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from mmseg_crops.core.errors import UsageError
from mmseg_crops.core.files import digest, file_digest, stamp
from mmseg_crops.core.output_folder import OutputFolder, State
from mmseg_crops.imaging.centres import SUFFIX, centres_path
from mmseg_crops.pipelines.inputs import PROGRESS, InputFile
from mmseg_crops.pipelines.prelabels import photo_copy
from mmseg_crops.trials.measurement import MappedPlot, Measurement
from mmseg_crops.trials.result_files import RECORD_PATTERN


@dataclass(frozen=True)
class ResultEntry:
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
    #: The scale's factor, the confidence, the note of any doubt, and a video's number of frames.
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


class ResultStore:
    """The results of ``predict`` in an output folder. A mask that is not as we wrote it is always kept."""

    def __init__(self, files: OutputFolder, settings: dict[str, Any], classes: Sequence[str]) -> None:
        self.files, self.root, self.settings, self.classes = files, files.root, settings, list(classes)
        self.entries = {
            r.stem: r for path in (self.root / PROGRESS).glob("[!.]*.json") if (r := _read_entry(path))
        }

    def claim(self, sources: Sequence[InputFile], share: Sequence[InputFile], overwrite: bool) -> None:
        """Refuse to mix with other results, or with ``overwrite`` remove them. This call does ``share``."""
        wanted = {source.stem: source for source in sources}
        for entry in self.entries.values():
            self._refuse_other_result(entry, wanted.get(entry.stem), overwrite)
        self.files.require_free(
            path
            for source in share
            if not self.holding(source)
            for path in self._mask_files(source.name, source.stem, source.kind)
        )
        paths, own = {str(source.path) for source in sources}, {source.stem for source in share}
        for entry in list(self.entries.values()):
            renamed = entry.stem not in wanted and entry.source in paths
            # The results of other shards stay: they may have been made anew already.
            if renamed or (overwrite and (entry.stem in own or entry.stem not in wanted)):
                self.remove(entry)

    def _refuse_other_result(self, entry: ResultEntry, source: InputFile | None, overwrite: bool) -> None:
        remedy = "Choose another --out, or replace them with --overwrite."
        if differing := [key for key, value in self.settings.items() if entry.settings.get(key) != value]:
            states = self._states(entry)
            cause = f"{self.root} holds results made with another {differing[0]}."
            if State.FOREIGN in states and source:
                raise UsageError(
                    f"{cause} It has no record of whether its masks were corrected, so they are never "
                    "replaced. Move or delete its masks folder, or choose another --out."
                )
            if not overwrite and State.OURS in states:
                raise UsageError(f"{cause} {remedy}")
        earlier = Path(entry.source)
        if not overwrite and source and source.path != earlier and not entry.describes(source.path):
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

    def doubt_map(self, stem: str) -> Path:
        """Return the place of a mosaic's doubt, by which any plots on it are judged."""
        return self._entry_path(stem).with_suffix(".npz")

    def prelabel(self, stem: str) -> Path:
        """Return the place of a photo's LabelMe file."""
        return self.root / "labelme" / f"{stem}.json"

    def _mask_files(self, name: str, stem: str, kind: str) -> list[Path]:
        mask = self.mask(name, stem, kind)
        if kind == "video":
            return sorted(path for end in (".png", SUFFIX) for path in mask.glob("[0-9]" * 6 + f"*{end}"))
        return [path for path in (mask, centres_path(mask)) if path.exists()]

    def _masks_of(self, entry: ResultEntry) -> list[Path]:
        return self._mask_files(entry.name, entry.stem, entry.kind)

    def _states(self, entry: ResultEntry) -> set[State]:
        return set(map(self.files.state, self._masks_of(entry)))

    def is_corrected(self, entry: ResultEntry) -> bool:
        """Tell whether a person has, or may have, changed an input's mask."""
        return bool(self._states(entry) - {State.OURS})

    def is_edited(self, mask: Path) -> bool:
        """Tell whether a person has surely changed a mask or its centres, which ends any doubt in it."""
        return State.CHANGED in map(self.files.state, (mask, centres_path(mask)))

    def mask_digest(self, entry: ResultEntry) -> str:
        """Return a short name for an input's mask as it is now."""
        return digest("".join(map(self.files.digest, self._masks_of(entry))))

    def holding(self, source: InputFile) -> ResultEntry | None:
        """Return the entry of a mask that is there and still right for ``source``."""
        entry = self.entries.get(source.stem)
        if not (entry and entry.name == source.name and entry.describes(source.path)):
            return None
        moved = entry.classes and entry.map_files != source.map_digests
        if moved or not self._masks_of(entry):
            return None
        if self.is_corrected(entry):
            return entry if entry.classes in ([], self.classes) else None
        return entry if entry.settings == self.settings else None

    def is_whole(self, entry: ResultEntry, with_centres: bool) -> bool:
        """Tell whether no frame of a video lacks its mask, and no mask its centres."""
        return len(self._masks_of(entry)) >= len(entry.rows) * (1 + with_centres)

    def record(self, entry: ResultEntry) -> None:
        """Mark an input as done."""
        with self.files.writing(self._entry_path(entry.stem), back_up=True) as draft:
            draft.write_text(json.dumps(vars(entry)), encoding="ascii")
        self.entries[entry.stem] = entry

    def remove(self, entry: ResultEntry) -> None:
        """Delete an input's entry, then its results. What a person has worked on stays."""
        if self.is_corrected(entry):
            self.record(replace(entry, measured=False, mask=""))
        else:
            self.files.remove(self._entry_path(entry.stem), back_up=True)
            self.entries.pop(entry.stem, None)
        self.files.remove(mask := self.mask(entry.name, entry.stem, entry.kind))
        if entry.kind != "video" and not (mask.exists() and entry.stem in self.entries):
            self.files.remove(centres_path(mask))  # a corrected mask keeps them
        self.files.remove(self.overlay(entry.stem, entry.kind))
        if entry.kind == "mosaic" and entry.stem not in self.entries:
            self.files.remove(self.doubt_map(entry.stem))
        if self.files.state(prelabel := self.prelabel(entry.stem)) is State.OURS:
            self.files.remove(photo_copy(prelabel, Path(entry.name)))
            self.files.remove(prelabel)

    def _entry_path(self, stem: str) -> Path:
        return self.root / PROGRESS / f"{digest(stem)}.json"


def _read_entry(path: Path) -> ResultEntry | None:
    try:
        entry = ResultEntry(**json.loads(path.read_bytes()))
        stem = Path(entry.stem)
    except OSError, ValueError, TypeError:  # damaged, or just removed by another shard
        return None
    inside = entry.stem and not stem.anchor and ".." not in stem.parts
    return entry if inside and entry.kind in ("photo", "mosaic", "video") else None


class MeasurementStore:
    """A folder of records. Each file is a line that names its settings, a line of JSON, and an array."""

    def __init__(self, out: OutputFolder, settings: str) -> None:
        self._out, self._folder = out, out.root / "records"
        self._settings = hashlib.sha256(settings.encode(errors="replace")).hexdigest().encode()
        #: For some images: what their records depend on besides the settings.
        self.own_settings: dict[str, str] = {}

    def _path(self, name: str) -> Path:
        return self._folder / f"{digest(name)}.record"

    def _first_line(self, name: str) -> bytes:
        return self._settings + digest(self.own_settings.get(name, "")).encode() + b"\n"

    def __contains__(self, name: str) -> bool:
        expected = self._first_line(name) if name in self.own_settings else self._settings
        try:
            with self._path(name).open("rb") as file:
                return file.read(len(expected)) == expected
        except FileNotFoundError:
            return False

    def clear(self) -> list[str]:
        """Delete every record, whatever its settings, and return the overlays that they named."""
        overlays = []
        for path in self._folder.glob(RECORD_PATTERN):
            with suppress(ValueError, TypeError, KeyError, EOFError):  # damaged, or of another version
                overlays.append(self._load(path).overlay)
            self._out.remove(path, back_up=True)
        return [overlay for overlay in overlays if overlay]

    def store(self, record: Measurement) -> None:
        content = vars(record) | {
            "plants": list(record.plants),
            "plots": [vars(plot) for plot in record.plots],
        }
        with (
            self._out.writing(self._path(record.name), back_up=True) as draft,
            draft.open("wb") as draft_file,
        ):
            draft_file.write(
                self._first_line(record.name)
                + json.dumps(content, default=lambda number: number.item()).encode()
                + b"\n"
            )
            np.save(draft_file, np.array(list(record.plants.values())))

    def load(self, name: str) -> Measurement:
        return self._load(self._path(name))

    @staticmethod
    def _load(path: Path) -> Measurement:
        with path.open("rb") as file:
            file.readline()
            content = json.loads(file.readline())
            content["plants"] = dict(zip(content["plants"], np.load(file), strict=True))
        return Measurement(**content | {"plots": [MappedPlot(**plot) for plot in content["plots"]]})
