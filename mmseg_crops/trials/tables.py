"""Merge the images' records into the tables and maps, holding one record at a time."""

from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mmseg_crops.core.console import listed, log
from mmseg_crops.core.output_folder import OutputFolder
from mmseg_crops.core.spreadsheet import line_writer, write_table
from mmseg_crops.plants.classes import PlantClasses
from mmseg_crops.plants.columns import plant_columns
from mmseg_crops.trials.design import Design, Labels, natural
from mmseg_crops.trials.measurement import Measurement
from mmseg_crops.trials.plant_lines import PlantLines
from mmseg_crops.trials.plots import Plot, covers, summarise, whole
from mmseg_crops.trials.result_files import MAPS, TABLES
from mmseg_crops.trials.spellings import fold

#: The columns of whole plants that a report draws.
_DRAWN = ("area_px", "area_cm2", "head_diameter_px", "head_diameter_cm", "width_px", "width_cm")
_BATCH = 5000


@dataclass
class Tables:
    """What was written, as far as a report needs it."""

    classes: PlantClasses
    factors: list[str]
    images: list[dict[str, Any]] = field(default_factory=list)
    overlays: dict[str, str] = field(default_factory=dict)
    plots: list[Plot] = field(default_factory=list)
    #: Without plots, each image is one, so that dates alone give a growth curve.
    summary: list[dict[str, Any]] = field(default_factory=list)
    sizes: dict[str, list[np.ndarray]] = field(default_factory=lambda: {name: [] for name in _DRAWN})
    files: list[str] = field(default_factory=list)


def write_tables(
    folder: OutputFolder,
    measurements: Iterable[Measurement],
    classes: PlantClasses,
    design: Design,
    spray: str | None,
) -> Tables:
    """Write every table and map that the records have data for, and remove those that they have not."""
    out, numbers = folder.root, [name for name in plant_columns(classes) if name != "class"]
    named = list(dict.fromkeys([*design.mapped, *design.columns]))
    tables = Tables(classes, [*design.factors, *design.groups], files=list(TABLES[:2]))
    plots: dict[tuple[str, ...], Plot] = {}
    with ExitStack() as stack:
        maps: dict[str, Any] = {}

        def add_features(name: str, features: Iterable[tuple[str, Mapping[str, Any] | str]]) -> None:
            from mmseg_crops.geo.ground import feature_writer  # GDAL takes long to load, and photos need none

            if name not in maps:
                draft = stack.enter_context(folder.writing(out / name))
                maps[name] = stack.enter_context(feature_writer(draft))
            maps[name](features)

        texts = ["class"] * bool(classes.centred) + named
        columns = ["image", *numbers, "longitude", "latitude", *texts]
        draft = stack.enter_context(folder.writing(out / "plants.csv"))
        add_plants = stack.enter_context(line_writer(draft, columns))
        for measured in measurements:
            labels = design.labels(measured.name, measured.facts.get("capture_time"))
            labels = {name: labels[name] for name in (*named, "date") if labels.get(name)}
            tables.images.append(_image_row(measured, labels, classes))
            if measured.overlay:
                tables.overlays[measured.name] = measured.overlay
            for name, found in tables.sizes.items():
                found.append(measured.plants[name][whole(measured.plants)].astype(np.float32))
            by_plant = _add_to_plots(measured, labels, design, classes, plots)
            tails = (
                [tuple(own.get(name) for name in named) for own in by_plant]
                if named
                else [()] * len(by_plant)
            )
            if classes.centred:
                kinds = measured.plants["class"].astype(int).tolist()
                tails = [(classes.names[kind], *tail) for kind, tail in zip(kinds, tails, strict=True)]
            for start in range(0, max(1, len(tails)), _BATCH):
                lines = PlantLines(measured, numbers, tails, slice(start, start + _BATCH))
                add_plants(lines.csv())
                if "longitude" in measured.plants:
                    add_features("plants.geojson", lines.features(texts))
            if spray and "spray_share" in measured.facts:
                source = {"image": measured.name, "class": spray}
                add_features(
                    "spray_map.geojson", ((zone, source | {"area_m2": area}) for zone, area in measured.zones)
                )
        tables.plots = sorted(
            plots.values(), key=lambda plot: [natural(plot.labels.get(name, "")) for name in ("plot", "date")]
        )
        if placed := [(plot.geometry, plot.row()) for plot in tables.plots if plot.geometry]:
            add_features("plot_results.geojson", placed)
        tables.files += maps

    folder.write(out / "images.csv", write_table, tables.images, ["image", "plant_count"])
    if named or any("date" in plot.labels for plot in tables.plots):
        tables.summary = summarise(tables.plots, design.factors, design.groups)
    if named:
        folder.write(out / "plots.csv", write_table, [plot.row() for plot in tables.plots], [*named, "date"])
        first = [*tables.factors, "date", "trait", "mean", "se", "n"]
        folder.write(out / "summary.csv", write_table, tables.summary, first)
        tables.files += TABLES[2:]
        lacking = [
            plot for plot in tables.plots if design.factors and not plot.labels.keys() & design.factors
        ]
        if names := dict.fromkeys(plot.labels.get("plot") or plot.extra["image"] for plot in lacking):
            log.warning(f"Left out of summary.csv, because they have no {design.factors[0]}: {listed(names)}")
    for name in sorted({*TABLES, *MAPS} - set(tables.files)):
        folder.remove(out / name)
        if (out / name).exists():
            log.warning("%s is no result of this run, and is left as it is.", out / name)
    return tables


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


def _add_to_plots(
    measured: Measurement,
    labels: Labels,
    design: Design,
    classes: PlantClasses,
    plots: dict[tuple[str, ...], Plot],
) -> list[Labels]:
    """Add an image to its plot, or a mosaic to all of its plots. Return each plant's labels."""
    by_plant = [labels] * len(measured.plants["x"])
    if not measured.plots:
        if "plot" in labels:
            identity = design.plot_of(labels)
            plot = plots.setdefault((*identity, labels.get("date", "")), Plot(classes, labels, identity))
        else:
            plot = plots[measured.name,] = Plot(
                classes, labels, (measured.name,), extra={"image": measured.name}
            )
        plot.labels = {
            name: text
            for name, text in plot.labels.items()
            if name == "plot" or fold(labels.get(name, "")) == fold(text)
        }
        plot.add(
            measured.pixels, measured.pixel_m2, measured.plants, measured.facts["plant_count"] is not None
        )
    for mapped in measured.plots:
        own = design.labels(measured.name, known=mapped.labels)
        own = {name: text for name, text in own.items() if text and name != "mm_per_px"}
        extra = {"image": measured.name, "mapped_share": mapped.mapped_share}
        identity = design.plot_of(own)
        plot = Plot(classes, own, identity, extra=extra, geometry=mapped.geometry)
        plots[measured.name, str(len(plots))] = plot
        inside = {name: column[mapped.plants] for name, column in measured.plants.items()}
        plot.add(mapped.pixels, measured.pixel_m2, inside, mapped.countable)
        for plant in mapped.plants:
            by_plant[plant] = own
    return by_plant
