"""Treatments side by side, and their growth over time."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mmseg_crops.report.charts import Chart, Point, line_chart, with_error
from mmseg_crops.trials.design import day_number, natural
from mmseg_crops.trials.tables import Tables

_MOST_LINES = 10
_MOST_ROWS = 600


@dataclass(frozen=True)
class Trait:
    """A column of ``plots.csv`` as a reader sees it."""

    column: str
    title: str
    factor: float = 1


_IF_MEASURED = (
    Trait("emergence", "Emergence, %", 100),
    Trait("ndvi", "NDVI"),
    Trait("canopy_height_m_plants", "Canopy height, cm", 100),
)


@dataclass(frozen=True)
class Comparison:
    traits: list[Trait]
    charts: list[Chart]
    #: Treatment, date, number of plots, and for each trait its mean, its error, the length of its bar
    #: and the plots behind it.
    rows: list[tuple[str, str, int, list[tuple[str, str, float, int] | None]]]
    #: Date, term and each trait's p; and why some traits have none.
    tests: list[tuple[str, str, list[str]]]
    untested: list[str]


def shown_traits(tables: Tables, in_cm: bool) -> list[Trait]:
    """Choose the few traits that a grower looks at first."""
    length, square, unit = ("cm", "cm2", "cm²") if in_cm else ("px", "px", "px")
    classes = tables.classes
    traits = [
        Trait(f"mean_area_{square}", f"Plant area, {unit}"),
        Trait(f"total_area_{square}_per_image", f"Total plant area, {unit}"),
        Trait("plant_cover", "Plant cover, %", 100),
    ]
    if classes.head is not None:
        traits.append(Trait(f"mean_head_diameter_{length}", f"Head diameter, {length}"))
        leaves = [classes.names[i] for i in classes.plant if i != classes.head]
        traits += [Trait(f"mean_area_{square}_{name}", f"Area of {name}, {unit}") for name in leaves[:1]]
    if not classes.masked:
        sized = any(np.isfinite(part).any() for part in tables.sizes["width_px"])
        traits = [Trait(f"mean_width_{length}", f"Width, {length}")] * sized
    if any("mapped_share" in plot.extra for plot in tables.plots):
        traits.append(Trait("plants_per_m2", "Plants per m²"))
    else:
        traits.append(Trait("plants_per_image", "Plants per image"))
    measured = {name for plot in tables.plots if plot.mapped for name in plot.mapped.values}
    measured |= {name for plot in tables.plots for name in plot.stand}
    traits += [trait for trait in _IF_MEASURED if trait.column in measured]
    others = [name for i, name in enumerate(classes.names) if i and i not in classes.plant]
    return traits + [Trait(f"cover_{name}", f"Cover of {name}, %", 100) for name in others[:2]]


def compare(tables: Tables, traits: list[Trait]) -> Comparison:
    """Lay out ``summary.csv``."""
    groups: dict[tuple[str, str], dict[str, dict[str, Any]]] = {}
    for line in (line for line in tables.summary if line["n"]):
        treatment = " · ".join(line[factor] for factor in tables.factors) or "All"
        groups.setdefault((treatment, line["date"]), {})[line["trait"]] = line
    traits = [trait for trait in traits if any(trait.column in group for group in groups.values())]
    longest = [
        max(group[t.column]["mean"] for group in groups.values() if t.column in group) or 1 for t in traits
    ]
    rows = []
    for (treatment, date), group in sorted(groups.items(), key=lambda item: natural(item[0][1]))[
        -_MOST_ROWS:
    ]:
        cells = [
            (*_adjusted(row, trait.factor), row["mean"] / most, row["n"])
            if (row := group.get(trait.column))
            else None
            for trait, most in zip(traits, longest, strict=True)
        ]
        rows.append((treatment, date, max(row["n"] for row in group.values()), cells))
    return Comparison(traits, _growth(groups, traits), rows, *_tests(tables, traits))


def _adjusted(line: dict[str, Any], factor: float) -> tuple[str, str]:
    mean = line.get("adjusted_mean", line["mean"])
    return with_error(mean * factor, (line.get("ci_high", np.nan) - mean) * factor)


def _tests(tables: Tables, traits: list[Trait]) -> tuple[list[tuple[str, str, list[str]]], list[str]]:
    titles = {trait.column: trait.title for trait in traits}
    tested: dict[tuple[str, str], dict[str, str]] = {}
    untested: dict[str, dict[str, None]] = {}
    for line in (line for line in tables.anova if line["trait"] in titles):
        if "note" in line:
            untested.setdefault(line["note"], {})[titles[line["trait"]]] = None
        elif "p" in line:
            term = " · ".join([*(line[name] for name in tables.factors if name in line), line["term"]])
            spelt = f"{line['p']:.3f}" if line["p"] >= 0.001 else "< 0.001"
            tested.setdefault((line["date"], term), {})[line["trait"]] = spelt
    rows = [(*key, [cells.get(name, "–") for name in titles]) for key, cells in tested.items()]
    return rows[-_MOST_ROWS:], [
        f"{note} This concerns: {'; '.join(names)}." for note, names in untested.items()
    ]


def _growth(groups: dict[tuple[str, str], dict[str, dict[str, Any]]], traits: list[Trait]) -> list[Chart]:
    dates = sorted({date for _, date in groups if date}, key=natural)
    if len(dates) < 2:
        return []
    days = [day_number(date) for date in dates]
    timed = None not in days and len(set(days)) == len(days)
    places = {
        date: (day or 0.0) if timed else float(index)
        for index, (date, day) in enumerate(zip(dates, days, strict=True))
    }
    treatments = list(dict.fromkeys(treatment for treatment, _ in groups))
    cut = f" (first {_MOST_LINES} of {len(treatments)} treatments)" if len(treatments) > _MOST_LINES else ""
    charts = []
    for trait in traits:
        series: dict[str, list[Point]] = {treatment: [] for treatment in treatments[:_MOST_LINES]}
        for (treatment, date), group in groups.items():
            if date and treatment in series and (row := group.get(trait.column)):
                series[treatment].append((places[date], row["mean"] * trait.factor, row["se"] * trait.factor))
        if any(series.values()):
            names = {place: date for date, place in places.items()}
            lines = {name: sorted(points) for name, points in series.items()}
            charts.append(line_chart(trait.title + cut, "", lines, names))
    return charts
