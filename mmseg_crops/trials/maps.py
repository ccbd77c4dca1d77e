"""The results that lie on a map: GeoJSON in degrees, and a GeoPackage in the mosaic's own CRS."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from functools import cached_property
from math import nan
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from mmseg_crops.core.output_folder import OutputFolder
from mmseg_crops.geo.geopackage import GeoPackage, Kind
from mmseg_crops.geo.ground import feature_writer
from mmseg_crops.plants.columns import FLAGS
from mmseg_crops.trials.measurement import MappedPlot, Measurement
from mmseg_crops.trials.plant_lines import Tail
from mmseg_crops.trials.plot_collection import ROW_COLUMNS
from mmseg_crops.trials.plots import Plot
from mmseg_crops.trials.result_files import GEOPACKAGE, PLOT_MAP

_WHOLE_NUMBERS = {"plant_id", "track_id", "fragments", *FLAGS, *ROW_COLUMNS}
_WHOLE_NUMBERS |= {"images", "whole_plants", "plant_count", "doubtful", "left_out"}
_WHOLE_NUMBERS |= {"plant_rows", "gaps", "missing_plants", "doubles"}


class Maps:
    """Each file takes its name when ``stack`` closes."""

    def __init__(self, folder: OutputFolder, stack: ExitStack) -> None:
        self._folder, self._stack = folder, stack
        self._package = GeoPackage()
        self._writers: dict[str, Any] = {}
        self._plots: dict[str, tuple[np.ndarray, str | None]] = {}

    @property
    def files(self) -> list[str]:
        """The names of those that were written."""
        return [*self._writers, GEOPACKAGE]

    def add_features(self, name: str, features: Iterable[tuple[str, Mapping[str, Any] | str]]) -> None:
        """Append to a GeoJSON file."""
        if name not in self._writers:
            draft = self._stack.enter_context(self._folder.writing(self._folder.root / name))
            self._writers[name] = self._stack.enter_context(feature_writer(draft))
        self._writers[name](features)

    def add_mosaic(
        self, measured: Measurement, numbers: Sequence[str], texts: Sequence[str], tails: Sequence[Tail]
    ) -> None:
        """Append a mosaic's plants to their layer, and note where its plots lie."""
        columns: dict[str, tuple[Kind, Any]] = {"image": (str, [measured.name] * len(tails))}
        columns |= {
            name: (int if name in _WHOLE_NUMBERS else float, measured.plants[name]) for name in numbers
        }
        columns |= {name: (str, [tail[at] for tail in tails]) for at, name in enumerate(texts)}
        self._package.write_layer(
            self._draft, "plants", shapely.points(measured.on_map(measured.places)), measured.crs, columns
        )
        outlines = shapely.from_wkt([plot.outline for plot in measured.plots])
        self._plots[measured.name] = shapely.transform(outlines, measured.on_map), measured.crs

    def add_plots(self, plots: Sequence[Plot], numbers: Mapping[str, Kind]) -> None:
        """Write the plots that lie on mosaics. ``numbers`` are the types of the plots file's own fields."""
        rows = [(plot.mapped, plot.row()) for plot in plots if plot.mapped]
        if placed := [(mapped.geometry, row) for mapped, row in rows if mapped.geometry]:
            self.add_features(PLOT_MAP, placed)
        kinds: dict[str, Kind] = {}
        by_image: dict[str, list[tuple[MappedPlot, dict[str, Any]]]] = {}
        for mapped, row in rows:
            by_image.setdefault(row["image"], []).append((mapped, row))
            for name, value in row.items():
                kinds.setdefault(
                    name, str if isinstance(value, str) else int if name in _WHOLE_NUMBERS else float
                )
        # A design may have put its own text into such a field.
        kinds |= {name: kind for name, kind in numbers.items() if name in kinds and _are_numbers(rows, name)}
        for image, (outlines, crs) in self._plots.items():
            own = [row for _, row in sorted(by_image.get(image, []), key=lambda pair: pair[0].number)]
            columns = {
                name: (kind, [_value(row.get(name), kind) for row in own]) for name, kind in kinds.items()
            }
            if own:
                self._package.write_layer(self._draft, "plots", outlines, crs, columns)

    @cached_property
    def _draft(self) -> Path:
        return self._stack.enter_context(self._folder.writing(self._folder.root / GEOPACKAGE))


def _value(value: Any, kind: Kind) -> Any:
    return value if kind is str else nan if value in (None, "") else float(value)


def _are_numbers(rows: Sequence[tuple[Any, dict[str, Any]]], name: str) -> bool:
    try:
        np.array([row.get(name) or nan for _, row in rows], float)
    except ValueError:
        return False
    return True
