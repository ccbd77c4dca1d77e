"""Merge the images' records into the tables and maps, holding one record at a time."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mmseg_crops.console import log
from mmseg_crops.core.output_folder import OutputFolder
from mmseg_crops.traits.classes import PlantClasses
from mmseg_crops.traits.columns import plant_columns
from mmseg_crops.traits.design import Design, Labels, listed, natural
from mmseg_crops.traits.outputs import MAPS, TABLES
from mmseg_crops.traits.records import Record
from mmseg_crops.traits.spellings import fold
from mmseg_crops.traits.spreadsheet import table_writer, write_table
from mmseg_crops.traits.trial import Plot, covers, summarise, whole

#: The columns of whole plants that a report draws.
_DRAWN = ("area_px", "area_cm2", "head_diameter_px", "head_diameter_cm")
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
    records: Iterable[Record],
    classes: PlantClasses,
    design: Design,
    spray: str | None,
) -> Tables:
    """Write every table and map that the records have data for, and remove those that they have not."""
    out, numbers = folder.root, plant_columns(classes)
    named = list(dict.fromkeys([*design.mapped, *design.columns]))
    tables = Tables(classes, [*design.factors, *design.groups], files=list(TABLES[:2]))
    plots: dict[tuple[str, ...], Plot] = {}
    with ExitStack() as stack:
        maps: dict[str, Any] = {}

        def add_features(name: str, features: Iterable[tuple[str, Mapping[str, Any]]]) -> None:
            from mmseg_crops.traits.ground import (
                feature_writer,
            )  # GDAL takes long to load, and photos need none

            if name not in maps:
                draft = stack.enter_context(folder.writing(out / name))
                maps[name] = stack.enter_context(feature_writer(draft))
            maps[name](features)

        columns = ["image", *numbers, "longitude", "latitude", *named]
        draft = stack.enter_context(folder.writing(out / "plants.csv"))
        add_plants = stack.enter_context(table_writer(draft, columns))
        for record in records:
            labels = design.labels(record.name, record.facts.get("capture_time"))
            labels = {name: labels[name] for name in (*named, "date") if labels.get(name)}
            tables.images.append(_image_row(record, labels, classes))
            if record.overlay:
                tables.overlays[record.name] = record.overlay
            for name, found in tables.sizes.items():
                found.append(record.plants[name][whole(record.plants)].astype(np.float32))
            by_plant = _add_to_plots(record, labels, design, classes, plots)
            for rows in _plant_rows(record, numbers, [[own.get(name) for name in named] for own in by_plant]):
                add_plants(rows)
                if "longitude" in record.plants:
                    add_features("plants.geojson", (_point(columns, row) for row in rows))
            if spray and "spray_share" in record.facts:
                source = {"image": record.name, "class": spray}
                add_features(
                    "spray_map.geojson", ((zone, source | {"area_m2": area}) for zone, area in record.zones)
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
        folder.write(
            out / "summary.csv",
            write_table,
            tables.summary,
            [*tables.factors, "date", "trait", "mean", "se", "n"],
        )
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


def _image_row(record: Record, labels: Labels, classes: PlantClasses) -> dict[str, Any]:
    plants, count = record.plants, record.facts["plant_count"]
    kept, single = whole(plants), plants["uncountable"] == 0
    area_m2 = sum(record.pixels) * record.pixel_m2
    row = {"image": record.name, "plant_count": count} | covers(classes, record.pixels)
    for unit in ("px", "cm2"):
        row[f"median_plant_area_{unit}"] = (
            float(np.median(plants[f"area_{unit}"][kept])) if kept.any() else None
        )
    row |= {"area_m2": area_m2, "plants_per_m2": count / area_m2 if count is not None and area_m2 else None}
    row |= {"uncountable": int(count is None), "single_plants": int(single.sum())}
    row |= {"split_plants": int(plants["split"].sum()), "border_plants": int((single & ~kept).sum())}
    return row | record.facts | labels


def _add_to_plots(
    record: Record, labels: Labels, design: Design, classes: PlantClasses, plots: dict[tuple[str, ...], Plot]
) -> list[Labels]:
    """Add an image to its plot, or a mosaic to all of its plots. Return each plant's labels."""
    by_plant = [labels] * len(record.plants["x"])
    if not record.plots:
        if "plot" in labels:
            identity = design.plot_of(labels)
            plot = plots.setdefault((*identity, labels.get("date", "")), Plot(classes, labels, identity))
        else:
            plot = plots[record.name,] = Plot(classes, labels, (record.name,), extra={"image": record.name})
        plot.labels = {
            name: text
            for name, text in plot.labels.items()
            if name == "plot" or fold(labels.get(name, "")) == fold(text)
        }
        plot.add(record.pixels, record.pixel_m2, record.plants, record.facts["plant_count"] is not None)
    for mapped in record.plots:
        own = design.labels(record.name, known=mapped.labels)
        own = {name: text for name, text in own.items() if text and name != "mm_per_px"}
        extra = {"image": record.name, "mapped_share": mapped.mapped_share}
        identity = design.plot_of(own)
        plot = Plot(classes, own, identity, extra=extra, geometry=mapped.geometry)
        plots[record.name, str(len(plots))] = plot
        inside = {name: column[mapped.plants] for name, column in record.plants.items()}
        plot.add(mapped.pixels, record.pixel_m2, inside, mapped.countable)
        for plant in mapped.plants:
            by_plant[plant] = own
    return by_plant


def _plant_rows(
    record: Record, numbers: list[str], labels: list[list[str | None]]
) -> Iterator[list[list[Any]]]:
    """Yield the lines of ``plants.csv`` in batches."""
    for start in range(0, max(1, len(labels)), _BATCH):
        part = slice(start, start + _BATCH)
        values = np.column_stack([record.plants[name][part] for name in numbers]).tolist()
        places: list[list[str | None]] = [[None, None]] * len(values)
        if "longitude" in record.plants:
            degrees = zip(record.plants["longitude"][part], record.plants["latitude"][part], strict=True)
            places = [[f"{longitude:.9f}", f"{latitude:.9f}"] for longitude, latitude in degrees]
        yield [[record.name, *a, *b, *c] for a, b, c in zip(values, places, labels[part], strict=True)]


def _point(columns: list[str], row: list[Any]) -> tuple[str, dict[str, Any]]:
    properties = {
        name: (int(value) if value.is_integer() else round(value, 5)) if isinstance(value, float) else value
        for name, value in zip(columns, row, strict=True)
    }
    return (
        f'{{"type":"Point","coordinates":[{properties.pop("longitude")},{properties.pop("latitude")}]}}',
        properties,
    )
