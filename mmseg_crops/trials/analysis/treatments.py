"""From plots to treatments. The plot is the unit that statistics count."""

from collections import Counter
from collections.abc import Sequence
from math import isnan, nan
from typing import Any

import numpy as np

from mmseg_crops.trials.analysis.anova import analyse
from mmseg_crops.trials.design import Design, natural
from mmseg_crops.trials.plots import Plot

Line = dict[str, Any]
#: Treatment, block and identity.
_Unit = tuple[tuple[str, ...], tuple[str, ...], tuple[str, ...]]


def summarise(plots: Sequence[Plot], design: Design, keep_doubtful: bool) -> tuple[list[Line], list[Line]]:
    """Return the lines of ``summary.csv`` and of ``anova.csv``. Each date is analysed by itself."""
    apart, factors = (*design.groups, "date"), design.factors
    found: dict[tuple[tuple[str, ...], str], dict[_Unit, list[float]]] = {}
    for plot in plots:
        treatment, block, when = (
            tuple(plot.labels.get(name, "") for name in names) for names in (factors, design.blocks, apart)
        )
        if factors and not any(treatment):
            continue
        for trait, value in plot.traits().items():
            if not isnan(value):
                repeats = found.setdefault((when, trait), {}).setdefault(
                    (treatment, block, plot.identity), []
                )
                repeats += [value] * (keep_doubtful or plot.trusts(trait))
    summary, anova = list[Line](), list[Line]()
    for (when, trait), by_unit in found.items():
        labels: Line = dict(zip(apart, when, strict=True)) | {"trait": trait}
        # A plot on two mosaics of one day is still one plot.
        kept = {unit: sum(repeats) / len(repeats) for unit, repeats in by_unit.items() if repeats}
        left_out, adjusted = Counter(unit[0] for unit in by_unit if unit not in kept), {}
        if factors and kept:
            treatments, blocks, _ = zip(*kept, strict=True)
            analysis = analyse(np.array(list(kept.values())), treatments, blocks, factors)
            anova += [labels | term for term in analysis.terms]
            adjusted = analysis.means
        groups: dict[tuple[str, ...], list[float]] = {unit[0]: [] for unit in by_unit}
        for unit, value in kept.items():
            groups[unit[0]].append(value)
        for treatment, values in groups.items():
            figures = _plain_figures(values) | {"left_out": left_out[treatment]} | adjusted.get(treatment, {})
            summary.append(dict(zip(factors, treatment, strict=True)) | labels | figures)
    summary.sort(key=lambda line: [natural(line[name]) for name in (*factors, *apart)])
    anova.sort(key=lambda line: [natural(line[name]) for name in apart])
    return summary, anova


def _plain_figures(values: list[float]) -> Line:
    count = len(values)
    mean = sum(values) / count if count else nan
    variance = sum((value - mean) ** 2 for value in values) / (count - 1) if count > 1 else nan
    return {"mean": mean, "se": (variance / count) ** 0.5 if count else nan, "n": count}
