"""Charts laid out as plain numbers, which ``templates/parts.html`` draws as SVG.

The browser sets their text, so names in any script show properly, and no plotting library is loaded.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

LEFT, RIGHT, TOP, BOTTOM = 64, 500, 12, 230
# Okabe and Ito's colours, which colour-blind readers can tell apart, then darker ones.
COLOURS = (
    "#009e73",
    "#d55e00",
    "#0072b2",
    "#cc79a7",
    "#e69f00",
    "#56b4e9",
    "#555555",
    "#7b3294",
    "#8c510a",
    "#999933",
)

Ticks = list[tuple[float, str]]
#: x, y, and half the error bar or NaN.
Point = tuple[float, float, float]


@dataclass(frozen=True)
class Line:
    name: str
    colour: str
    #: x, y, the two ends of the error bar, and the tooltip.
    points: list[tuple[float, float, float, float, str]]


@dataclass(frozen=True)
class Chart:
    """Positions are in the SVG's own units."""

    title: str
    x_label: str
    x_ticks: Ticks
    y_ticks: Ticks
    lines: list[Line] = field(default_factory=list)
    #: Left, top, width, and the tooltip.
    bars: list[tuple[float, float, float, str]] = field(default_factory=list)
    caption: str = ""
    #: x, y, and the tooltip.
    dots: list[tuple[float, float, str]] = field(default_factory=list)


def figure(value: object) -> str:
    """Spell a number for a reader, to about three digits."""
    if not isinstance(value, int | float | np.number) or math.isnan(value):
        return "–"
    number = float(value)
    if abs(number) >= 100 or number.is_integer():
        return f"{number:,.0f}"
    return f"{number:.{min(8, 2 - math.floor(math.log10(abs(number))))}f}"


def with_error(mean: float, error: float) -> tuple[str, str]:
    """Spell a mean and its standard error, if it has one, to the same decimal."""
    digits = min(8, max(0, 2 - math.floor(math.log10(abs(mean))))) if mean else 0
    return f"{mean:,.{digits}f}", "" if math.isnan(error) else f"± {error:,.{digits}f}"


def percent(share: float | None) -> str:
    """Spell a fraction of 1."""
    return "–" if share is None or math.isnan(share) else f"{100 * share:.1f}%"


def _round_steps(low: float, high: float, about: int = 5, least: float = 0) -> list[float]:
    """Return round numbers that span a range."""
    rough = (high - low or abs(high) or 1) / about
    power = 10.0 ** math.floor(math.log10(rough))
    step = max(least, next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough))
    first = math.floor(low / step)
    return [step * index for index in range(first, max(first + 1, math.ceil(high / step)) + 1)]


def _scale(low: float, high: float, start: float, end: float) -> Callable[[float], float]:
    return lambda value: round(
        start + (end - start) * ((value - low) / (high - low) if high > low else 0.5), 1
    )


def _ticks(steps: Sequence[float], place: Callable[[float], float]) -> Ticks:
    return [(place(step), f"{step:,.0f}" if abs(step) >= 1e5 else f"{step:,.6g}") for step in steps]


def histogram(title: str, x_label: str, values: np.ndarray) -> Chart:
    """Count ``values`` in round bins. The last bin also holds the few that lie far beyond the rest."""
    top = min(float(values.max()), 1.5 * float(np.quantile(values, 0.99)))
    edges = _round_steps(0, top * 1.001, int(np.clip(3 * len(values) ** 0.5, 12, 50)))
    counts = np.histogram(np.minimum(values, edges[-1]), edges)[0].tolist()
    x_steps, y_steps = _round_steps(0, edges[-1], 7), _round_steps(0, max(counts), least=1)
    x, y = _scale(0, x_steps[-1], LEFT, RIGHT), _scale(0, y_steps[-1], BOTTOM, TOP)
    bars = [
        (x(low), y(count), round(x(high) - x(low), 1), f"{figure(low)} to {figure(high)}: {count:,}")
        for low, high, count in zip(edges, edges[1:], counts, strict=False)
        if count
    ]
    low, middle, high = (figure(value) for value in np.quantile(values, [0.25, 0.5, 0.75]))
    caption = f"Median {middle}; half lie between {low} and {high}. n = {len(values):,}."
    if values.max() > edges[-1]:
        caption += f" The last bar includes those up to {figure(values.max())}."
    return Chart(title, x_label, _ticks(x_steps, x), _ticks(y_steps, y), bars=bars, caption=caption)


def line_chart(
    title: str,
    x_label: str,
    series: Mapping[str, Sequence[Point]],
    x_names: Mapping[float, str] | None = None,
    from_zero: bool = True,
) -> Chart:
    """Draw each series as a line. With ``x_names``, only those places on the axis are named."""
    across, up, error = np.nan_to_num([point for points in series.values() for point in points]).T
    lowest = float((up - error).min())
    y_steps = _round_steps(min(0, float(up.min())) if from_zero else lowest, float((up + error).max()))
    y = _scale(y_steps[0], y_steps[-1], BOTTOM, TOP)
    if x_names:
        x = _scale(min(x_names), max(x_names), LEFT + 40, RIGHT - 40)
        x_ticks: Ticks = []
        for place in sorted(x_names):
            if not x_ticks or x(place) - x_ticks[-1][0] > 10 + 9.5 * len(x_names[place]):
                x_ticks.append((x(place), x_names[place]))
    else:
        x_steps = _round_steps(0, float(across.max()), 7, least=1)
        x = _scale(0, x_steps[-1], LEFT, RIGHT)
        x_ticks = _ticks(x_steps, x)
    lines = []
    for index, (name, points) in enumerate(series.items()):
        # Side by side, so that one treatment's error bars do not hide another's.
        shift = (index - (len(series) - 1) / 2) * min(4, 24 / len(series)) if error.any() else 0
        placed = [
            (round(x(a) + shift, 1), y(b), min(BOTTOM, y(b - e)), y(b + e), f"{name} {figure(b)}")
            for a, b, e in np.nan_to_num(points).tolist()
        ]
        lines.append(Line(name, COLOURS[index % len(COLOURS)], placed))
    return Chart(title, x_label, x_ticks, _ticks(y_steps, y), lines)


def count_chart(name: str, true: Sequence[int], counted: Sequence[int], photos: Sequence[str]) -> Chart:
    """Draw each photo's count against its labelled one, with the line on which they are equal."""
    steps = _round_steps(min(*true, *counted), max(*true, *counted), least=1)
    x, y = _scale(steps[0], steps[-1], LEFT, RIGHT), _scale(steps[0], steps[-1], BOTTOM, TOP)
    names = dict(zip(zip(true, counted, strict=True), photos or [""] * len(true), strict=True))
    dots = [(x(a), y(b), f"{photo} {a:,} labelled, {b:,} counted") for (a, b), photo in names.items()]
    equal = Line("", "#9aa79d", [(x(end), y(end), 0, 0, "") for end in (steps[0], steps[-1])])
    return Chart(f"Counted: {name}", "labelled", _ticks(steps, x), _ticks(steps, y), [equal], dots=dots)
