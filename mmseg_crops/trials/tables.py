"""Merge the images' records into the tables and maps, holding one record at a time."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from mmseg_crops.core.console import listed, log
from mmseg_crops.core.output_folder import OutputFolder
from mmseg_crops.core.spreadsheet import line_writer, write_table
from mmseg_crops.plants.classes import PlantClasses
from mmseg_crops.plants.columns import HEIGHTS, plant_columns
from mmseg_crops.trials.analysis.tracks import Flight, track_ids
from mmseg_crops.trials.analysis.treatments import summarise
from mmseg_crops.trials.design import Design, Labels
from mmseg_crops.trials.flights import date_in
from mmseg_crops.trials.measurement import Measurement
from mmseg_crops.trials.options import MeasureOptions
from mmseg_crops.trials.plant_lines import PlantLines, Tail
from mmseg_crops.trials.plot_collection import ROW_COLUMNS, PlotCollection
from mmseg_crops.trials.plots import Plot, covers, whole
from mmseg_crops.trials.result_files import (
    ANOVA,
    IMAGES,
    PLANT_MAP,
    PLANTS,
    PLOTS,
    REPORT,
    ROWS,
    SPRAY_MAP,
    SUMMARY,
    TABLES_AND_REPORT,
)

if TYPE_CHECKING:
    from mmseg_crops.trials.plot_layout import Layout

#: The columns of whole plants that a report draws.
_DRAWN = ("area_px", "area_cm2", "head_diameter_px", "head_diameter_cm", "width_px", "width_cm")
_ANOVA_COLUMNS = ("term", "df", "sum_sq", "mean_sq", "F", "p", "note")
_BATCH = 5000


@dataclass
class Tables:
    """What was written, as far as a report needs it."""

    classes: PlantClasses
    factors: list[str]
    blocks: list[str]
    keep_doubtful: bool
    images: list[dict[str, Any]] = field(default_factory=list)
    overlays: dict[str, str] = field(default_factory=dict)
    plots: list[Plot] = field(default_factory=list)
    #: Without plots, each image is one, so that dates alone give a growth curve.
    summary: list[dict[str, Any]] = field(default_factory=list)
    anova: list[dict[str, Any]] = field(default_factory=list)
    sizes: dict[str, list[np.ndarray]] = field(default_factory=lambda: {name: [] for name in _DRAWN})
    files: list[str] = field(default_factory=lambda: [IMAGES, PLANTS])

    @property
    def trusted(self) -> list[dict[str, Any]]:
        """The images that go into totals."""
        return [row for row in self.images if self.keep_doubtful or not row["doubtful"]]


@dataclass(frozen=True)
class Trial:
    """What the tables need besides the records."""

    classes: PlantClasses
    design: Design
    options: MeasureOptions
    layout: Layout | None

    def has_rows(self, mosaics: bool) -> bool:
        """Tell whether rows are looked for. Pieces of a photo's mask are too often leaves."""
        return bool(mosaics or self.classes.centred or self.options.sown)

    def labels_of(self, measured: Measurement) -> Labels:
        """Return an image's labels. A mosaic has no EXIF time, so a date in its name stands in."""
        taken = date_in(measured.name) if measured.to_map else measured.facts.get("capture_time")
        return self.design.labels(measured.name, taken)


def write_tables(
    folder: OutputFolder, records: Callable[[], Iterable[Measurement]], trial: Trial, mosaics: bool
) -> Tables:
    """Write every table and map that the records have data for, and remove those that they have not."""
    out, classes, design, options = folder.root, trial.classes, trial.design, trial.options
    named = list(dict.fromkeys([*design.mapped, *design.columns]))
    tables = Tables(classes, [*design.factors, *design.groups], design.blocks, options.keep_doubtful)
    attributes = trial.layout.attributes if trial.layout else {}
    plots = PlotCollection(design, classes, options, attributes, trial.has_rows(mosaics))
    tracks, further = _survey(records(), trial) if mosaics else ({}, [])
    numbers = [name for name in plant_columns(classes) if name != "class"]
    numbers += [*further, *ROW_COLUMNS * trial.has_rows(mosaics)]
    carried = list(dict.fromkeys(named + ["date"] * bool(tracks)))
    texts = ["class"] * bool(classes.centred) + carried
    with ExitStack() as stack:
        maps = None
        draft = stack.enter_context(folder.writing(out / PLANTS))
        add_plants = stack.enter_context(
            line_writer(draft, ["image", *numbers, "longitude", "latitude", *texts])
        )
        for measured in records():
            labels = trial.labels_of(measured)
            labels = {name: labels[name] for name in (*named, "date") if labels.get(name)}
            _add_image(tables, measured, labels, None if measured.plots else options.sown)
            tails: list[Tail] = [tuple(map(own.get, carried)) for own in plots.add(measured, labels)]
            measured.plants.update(tracks.get(measured.name, {}))
            measured.plants.update(
                {n: np.full(len(tails), np.nan) for n in numbers if n not in measured.plants}
            )
            if classes.centred:
                kinds = measured.plants["class"].astype(int).tolist()
                tails = [(classes.names[kind], *tail) for kind, tail in zip(kinds, tails, strict=True)]
            if measured.to_map:
                from mmseg_crops.trials.maps import Maps  # GDAL takes long to load, and photos need none

                maps = maps or Maps(folder, stack)
                maps.add_mosaic(measured, numbers, texts, tails)
            for start in range(0, max(1, len(tails)), _BATCH):
                lines = PlantLines(measured, numbers, tails, slice(start, start + _BATCH))
                add_plants(lines.csv())
                if maps and "longitude" in measured.plants:
                    maps.add_features(PLANT_MAP, lines.features(texts))
            if maps and "spray_share" in measured.facts:
                source = {"image": measured.name, "class": options.spray_map}
                maps.add_features(
                    SPRAY_MAP, ((zone, source | {"area_m2": area}) for zone, area in measured.zones)
                )
        tables.plots = plots.plots()
        if maps:
            maps.add_plots(tables.plots, trial.layout.numbers if trial.layout else {})
            tables.files += maps.files

    folder.write(out / IMAGES, write_table, tables.images, ["image", "plant_count"])
    if named or any("date" in plot.labels for plot in tables.plots):
        tables.summary, tables.anova = summarise(tables.plots, design, options.keep_doubtful)
    written: dict[str, tuple[list[dict[str, Any]], list[str]]] = {}
    if named:
        written[PLOTS] = [plot.row() for plot in tables.plots], [*named, "date", *attributes]
        written[SUMMARY] = tables.summary, [*tables.factors, "date", "trait", "mean", "se", "n"]
        _warn_of_plots(tables.plots, design)
    if tables.anova:
        written[ANOVA] = tables.anova, [*design.groups, "date", "trait", *_ANOVA_COLUMNS]
    if rows := plots.rows():
        written[ROWS] = rows, ["image", *named]
    for name, (table, first) in written.items():
        folder.write(out / name, write_table, table, first)
        tables.files.append(name)
    for name in sorted(set(TABLES_AND_REPORT) - {*tables.files, REPORT}):
        folder.remove(out / name)
        if (out / name).exists():
            log.warning("%s is no result of this run, and is left as it is.", out / name)
    return tables


def _survey(
    records: Iterable[Measurement], trial: Trial
) -> tuple[dict[str, dict[str, np.ndarray]], list[str]]:
    """Return the ``track_id`` of each mosaic's plants, and the further columns that some plants have."""
    flights, heights = [], False
    for measured in records:
        plants, heights = measured.plants, heights or HEIGHTS[0] in measured.plants
        if "longitude" in plants and (date := trial.labels_of(measured).get("date")):
            places = np.column_stack([plants["longitude"], plants["latitude"]])
            flights.append(Flight(measured.name, date, places, plants["uncountable"] == 0))
    tracks = {name: {"track_id": ids} for name, ids in track_ids(flights).items()}
    return tracks, [*HEIGHTS * heights, *["track_id"] * bool(tracks)]


def _add_image(tables: Tables, measured: Measurement, labels: Labels, sown: float | None) -> None:
    tables.images.append(row := _image_row(measured, labels, tables.classes))
    if sown:
        row["emergence"] = None if row["uncountable"] else row["plant_count"] / sown
    if measured.overlay:
        tables.overlays[measured.name] = measured.overlay
    kept = whole(measured.plants) & (tables.keep_doubtful or not measured.facts["doubtful"])
    for name, found in tables.sizes.items():
        found.append(measured.plants[name][kept].astype(np.float32))


def _warn_of_plots(plots: Sequence[Plot], design: Design) -> None:
    lacking = [plot for plot in plots if design.factors and not plot.labels.keys() & design.factors]
    if names := dict.fromkeys(plot.labels.get("plot") or plot.extra["image"] for plot in lacking):
        log.warning(f"Left out of summary.csv, because they have no {design.factors[0]}: {listed(names)}")
    undated = Counter(
        plot.identity for plot in plots if plot.mapped and plot.images and "date" not in plot.labels
    )
    if undated and max(undated.values()) > 1:
        log.warning(
            "Several mosaics show the same plots, and are averaged. If they are of different days, put a "
            "date such as 2025-04-30 into each name, or give --name-pattern."
        )


def _image_row(measured: Measurement, labels: Labels, classes: PlantClasses) -> dict[str, Any]:
    plants, count = measured.plants, measured.facts["plant_count"]
    kept, single = whole(plants), plants["uncountable"] == 0
    area_m2 = sum(measured.pixels) * measured.pixel_m2
    row = {"image": measured.name, "plant_count": count} | covers(classes, measured.pixels)
    for unit in ("px", "cm2"):
        areas = plants[f"area_{unit}"][kept & (plants[f"area_{unit}"] > 0)]
        row[f"median_plant_area_{unit}"] = float(np.median(areas)) if len(areas) else None
    row |= {"area_m2": area_m2, "plants_per_m2": count / area_m2 if count is not None and area_m2 else None}
    row |= {"uncountable": int(count is None), "single_plants": int(single.sum())}
    row |= {"split_plants": int(plants["split"].sum()), "border_plants": int((single & ~kept).sum())}
    return row | measured.facts | labels
