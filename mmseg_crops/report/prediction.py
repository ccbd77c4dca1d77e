"""The report of ``predict`` and ``measure``. Its size does not grow with the number of photos, past a cap."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from mmseg_crops.core.console import listed
from mmseg_crops.core.errors import DataError
from mmseg_crops.imaging.masks import Colour
from mmseg_crops.imaging.overlay import display_palette
from mmseg_crops.imaging.photos import open_image
from mmseg_crops.report.charts import figure, histogram, percent
from mmseg_crops.report.comparison import compare, shown_traits
from mmseg_crops.report.page import as_address, embedded, write_page
from mmseg_crops.trials.design import natural
from mmseg_crops.trials.tables import Tables

_GALLERY = 18
_LEAST_CERTAIN, _DOUBTFUL = 6, 12
_MOST_ROWS = 5000

Row = dict[str, Any]


def write_prediction_report(
    draft: Path,
    folder: Path,
    tables: Tables,
    palette: Sequence[Colour],
    failures: Mapping[str, str],
    advice: Sequence[str],
) -> None:
    """Write the page for the tables and overlays in ``folder``."""
    images = tables.images
    scaled = [row for row in images if not math.isnan(row["mm_per_px"])]
    # One photo without its marker should not turn a whole trial into pixels.
    in_cm = len(scaled) > len(images) / 2
    length, square, unit = ("cm", "cm2", "cm²") if in_cm else ("px", "px", "px")
    areas, heads = (_known(tables.sizes[name]) for name in (f"area_{square}", f"head_diameter_{length}"))
    drawn = [("Plant area", unit, areas), ("Head diameter", length, heads)]
    if not tables.classes.masked:
        drawn.append(("Width", length, _known(tables.sizes[f"width_{length}"])))

    marked = [row for row in images if row["doubtful"]]
    pictured = [row for row in images if row["image"] in tables.overlays and not row["doubtful"]]
    doubtful = [row for row in marked if row["image"] in tables.overlays][:_DOUBTFUL]
    rated = sorted(
        (row for row in pictured if row["confidence"] is not None), key=lambda row: row["confidence"]
    )
    least_certain = rated[: min(_LEAST_CERTAIN, len(rated) // 2)]
    others = [row for row in pictured if all(row is not other for other in least_certain)]
    gallery = [
        others[index] for index in np.linspace(0, len(others) - 1, min(_GALLERY, len(others)), dtype=int)
    ]
    large = len(gallery) <= 2 or any(row["width_px"] * row["height_px"] > 1e8 for row in gallery)
    side = max(1000, 2400 // max(1, len(gallery))) if large else 800

    palette = display_palette(palette)
    traits = shown_traits(tables, in_cm)
    dates = sorted({row["date"] for row in images if row.get("date")}, key=natural)
    field = None
    if any(plot.mapped for plot in tables.plots):
        from mmseg_crops.report.field_map import field_map  # slow to import

        field = field_map(tables, folder, sorted(traits, key=lambda trait: trait.column != "plant_cover"))
        side = 800 if field else side  # the map holds them at full size
    write_page(
        draft,
        "prediction.html",
        "field_map.js" if field else None,
        field=field,
        doubtful_images=marked,
        doubtful_plots=[plot.labels["plot"] for plot in tables.plots if plot.note and "plot" in plot.labels],
        advice=advice,
        least_certain=_with_pictures(least_certain, folder, tables, 800),
        title="Plant measurements",
        tables=tables,
        dates=dates,
        totals=_field_totals(tables, dates) if field else _totals(tables.trusted, areas, unit),
        cautions=_cautions(images, scaled, in_cm),
        failures=failures,
        histograms=[histogram(name, label, values) for name, label, values in drawn if len(values) > 1],
        covers=[
            (name, palette[i], _mean(tables.trusted, f"cover_{name}"))
            for i, name in enumerate(tables.classes.names)
        ][1:],
        comparison=compare(tables, traits),
        traits=traits,
        plots=[plot.row() for plot in tables.plots[:_MOST_ROWS] if "plot" in plot.labels],
        gallery=_with_pictures(gallery, folder, tables, side),
        large=large,
        doubtful=_with_pictures(doubtful, folder, tables, 800),
        rated=any(row["confidence"] is not None for row in images),
        images=images[:_MOST_ROWS],
        square=square,
        unit=unit,
    )


def _known(parts: list[np.ndarray]) -> np.ndarray:
    values = np.concatenate([np.empty(0), *parts])
    return values[~np.isnan(values)]


def _mean(rows: Sequence[Row], column: str) -> float:
    values = [row[column] for row in rows if not math.isnan(row[column])]
    return sum(values) / len(values) if values else math.nan


def _totals(
    images: Sequence[Row], areas: np.ndarray, unit: str, kind: str = "images"
) -> list[tuple[str, str]]:
    if not images:
        return [("–", f"no totals: all {kind} are doubtful")]
    scaled = [row for row in images if not math.isnan(row["area_m2"])]
    counted = [row for row in images if not row["uncountable"]]
    plants = figure(sum(row["plant_count"] for row in counted))
    if len(counted) == len(images):
        totals = [(plants, "plant" if plants == "1" else "plants")]
    else:
        totals = [
            (plants, f"plants in {len(counted):,} countable {kind}")
            if counted
            else ("–", "no count: closed rows")
        ]
    if not math.isnan(cover := _mean(images, "plant_cover")):
        totals.append((percent(cover), "plant cover"))
    if len(areas):
        totals.append((f"{figure(np.median(areas))} {unit}", "median plant area"))
    if ground := sum(row["area_m2"] for row in scaled if not row["uncountable"]):
        totals.append(
            (
                figure(sum(row["plant_count"] for row in scaled if not row["uncountable"]) / ground),
                "plants per m²",
            )
        )
    if area := sum(row["area_m2"] for row in scaled):
        totals.append(
            (f"{figure(area / 1e4)} ha" if area >= 1e4 else f"{figure(area)} m²", "ground pictured")
        )
    return totals + _spray_total(images)


def _field_totals(tables: Tables, dates: Sequence[str]) -> list[tuple[str, str]]:
    """Sum up the plots of the last date. The same plants stand there on every date."""
    last = [
        plot for plot in tables.plots if plot.images and (not dates or plot.labels.get("date") == dates[-1])
    ]
    rows = [plot.row() for plot in last if tables.keep_doubtful or not plot.note]
    return [
        (figure(len(rows)), f"plots on {dates[-1]}" if dates else "plots"),
        *_totals(rows, np.empty(0), "", "plots"),
        *_spray_total(tables.trusted),
    ]


def _spray_total(images: Sequence[Row]) -> list[tuple[str, str]]:
    totals = []
    if sprayed := [row for row in images if "spray_share" in row]:
        share = sum(row["spray_area_m2"] for row in sprayed) / (
            sum(row["area_m2"] for row in sprayed) or math.nan
        )
        totals.append((percent(share), "of the area to spray"))
    return totals


def _cautions(images: Sequence[Row], scaled: Sequence[Row], in_cm: bool) -> list[str]:
    """Say what a reader should know before using the numbers."""

    def some(rows: Sequence[Row]) -> str:
        return f"{len(rows):,} of {len(images):,} images ({listed(row['image'] for row in rows)})"

    cautions = []
    if closed := [row for row in images if row["uncountable"]]:
        cautions.append(
            f"Plants have grown into closed rows in {some(closed)}. Those have cover, but no count."
        )
    if not in_cm and images:
        cautions.append(
            "Sizes are in pixels, which compare only between photos taken from one height. "
            "For centimetres, give --mm-per-px or --marker."
        )
    elif unscaled := [row for row in images if math.isnan(row["mm_per_px"])]:
        cautions.append(f"There is no scale for {some(unscaled)}. Their plants are left out of the sizes.")
    if empty := [row for row in images if row["plant_count"] == 0]:
        cautions.append(f"No plant was found in {some(empty)}.")
    if noted := [row for row in images if row["note"] and not row["doubtful"]]:
        cautions.append(f"There is a note on {some(noted)}, such as: {noted[0]['note']}")
    return cautions


def _with_pictures(rows: Sequence[Row], folder: Path, tables: Tables, side: int) -> list[tuple[Row, str]]:
    found = []
    for row in rows:
        path = folder / tables.overlays[row["image"]]
        # Overlays may have been deleted to save space.
        with suppress(DataError), open_image(path) as image:
            if max(image.size) <= side:
                found.append((row, as_address(path.read_bytes())))
            else:
                width, height = (side * length // max(image.size) or 1 for length in image.size)
                image.draft("RGB", (width, height))
                found.append((row, embedded(np.asarray(image), side)))
    return found
