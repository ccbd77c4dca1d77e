"""What was measured in one image, kept in a file of its own so that runs can be resumed and merged."""

import hashlib
import json
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from mmseg_crops.core.output_folder import OutputFolder
from mmseg_crops.traits.outputs import RECORD_PATTERN


@dataclass(frozen=True)
class MappedPlot:
    """One plot of an orthomosaic."""

    labels: dict[str, str]
    #: Pixels by class.
    pixels: list[int]
    #: The share of the outline that the mosaic has data for.
    mapped_share: float
    #: The rows of the plants whose centres it holds.
    plants: list[int]
    countable: bool
    geometry: str | None


@dataclass(frozen=True)
class Record:
    """One image."""

    name: str
    #: Its own columns of ``images.csv``.
    facts: dict[str, Any]
    #: Pixels by class.
    pixels: list[int]
    pixel_m2: float
    #: The columns of ``plants.csv``; with ``longitude`` and ``latitude`` for an orthomosaic.
    plants: dict[str, np.ndarray]
    #: The path of its picture within the output folder.
    overlay: str | None = None
    plots: list[MappedPlot] = field(default_factory=list)
    #: The spray map's polygons as GeoJSON, each with its area in m².
    zones: list[tuple[str, float]] = field(default_factory=list)


class Records:
    """A folder of records. Each file is a line that names its settings, a line of JSON, and an array."""

    def __init__(self, out: OutputFolder, settings: str) -> None:
        self._out, self._folder = out, out.root / "records"
        self._settings = hashlib.sha256(settings.encode(errors="replace")).hexdigest().encode() + b"\n"

    def _path(self, name: str) -> Path:
        return self._folder / f"{hashlib.sha256(name.encode(errors='surrogatepass')).hexdigest()[:24]}.record"

    def _current(self, path: Path) -> bool:
        try:
            with path.open("rb") as file:
                return file.read(len(self._settings)) == self._settings
        except FileNotFoundError:
            return False

    def __contains__(self, name: str) -> bool:
        return self._current(self._path(name))

    def names(self) -> list[str]:
        """List the images that were measured with these settings."""
        return sorted(
            self._load(path).name for path in self._folder.glob(RECORD_PATTERN) if self._current(path)
        )

    def clear(self) -> list[str]:
        """Delete every record, whatever its settings, and return the overlays that they named."""
        overlays = []
        for path in self._folder.glob(RECORD_PATTERN):
            with suppress(ValueError, TypeError, KeyError, EOFError):  # damaged, or of another version
                overlays.append(self._load(path).overlay)
            self._out.remove(path, back_up=True)
        return [overlay for overlay in overlays if overlay]

    def store(self, record: Record) -> None:
        content = vars(record) | {
            "plants": list(record.plants),
            "plots": [vars(plot) for plot in record.plots],
        }
        with (
            self._out.writing(self._path(record.name), back_up=True) as draft,
            draft.open("wb") as draft_file,
        ):
            draft_file.write(
                self._settings + json.dumps(content, default=lambda number: number.item()).encode() + b"\n"
            )
            np.save(draft_file, np.array(list(record.plants.values())))

    def load(self, name: str) -> Record:
        return self._load(self._path(name))

    @staticmethod
    def _load(path: Path) -> Record:
        with path.open("rb") as file:
            file.readline()
            content = json.loads(file.readline())
            content["plants"] = dict(zip(content["plants"], np.load(file), strict=True))
        return Record(**content | {"plots": [MappedPlot(**plot) for plot in content["plots"]]})
