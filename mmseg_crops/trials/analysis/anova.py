"""Treatment means that allow for blocks, and the analysis of variance, by statsmodels."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import reduce
from itertools import combinations
from typing import Any

import numpy as np

from mmseg_crops.core.graph import connect

Treatment = tuple[str, ...]
#: Treatments and blocks together. The work grows with the square of their number.
MOST_LEVELS = 600


@dataclass(frozen=True)
class Analysis:
    """Of one trait on one date."""

    #: The lines of ``anova.csv``. If there is no test, one line says why.
    terms: list[dict[str, Any]]
    #: For each treatment, its adjusted mean and that mean's 95% interval.
    means: dict[Treatment, dict[str, float]] = field(default_factory=dict)


def analyse(
    values: np.ndarray, treatments: Sequence[Treatment], blocks: Sequence[Treatment], factors: Sequence[str]
) -> Analysis:
    """Fit treatments and blocks as fixed effects to a value a plot. Each term is tested given all others."""
    (levels, by_treatment), (places, by_block) = _coded(treatments), _coded(blocks)
    count, parameters = len(levels), len(levels) + len(places) - 1
    if count < 2:
        return _untested("there is only one treatment")
    if len(values) == count:
        return _untested("no treatment has a second plot")
    if parameters > MOST_LEVELS:
        return _untested(
            f"there are over {MOST_LEVELS} treatments and blocks; fit a mixed model to plots.csv"
        )
    if not _connected(by_treatment, by_block):
        return _untested("the blocks share no treatments, so their effects cannot be told apart")
    if len(values) <= parameters:
        return _untested("too few plots are left to estimate the error")
    if not np.ptp(values):
        return _untested("all plots have the same value")
    from statsmodels.regression.linear_model import OLS  # slow to import

    # With block effects that sum to zero, a treatment's coefficient is its mean over all blocks.
    design = np.hstack([np.eye(count)[by_treatment], _contrasts(len(places)).T[by_block]])
    fit = OLS(values, design, hasconst=True).fit()
    if fit.ssr <= 1e-18 * (values @ values):
        return _untested("the plots of a treatment do not vary")
    hypotheses = {"block": np.eye(parameters)[count:]} if len(places) > 1 else {}
    for name, rows in _treatment_terms(levels, factors).items():
        hypotheses[name] = np.pad(rows, ((0, 0), (0, parameters - count)))
    terms = []
    for name, rows in hypotheses.items():
        test = fit.f_test(rows)
        square = float(test.fvalue) * fit.scale
        figures = dict(sum_sq=square * len(rows), mean_sq=square, F=float(test.fvalue), p=float(test.pvalue))
        terms.append({"term": name, "df": len(rows)} | figures)
    terms.append({"term": "residual", "df": int(fit.df_resid), "sum_sq": fit.ssr, "mean_sq": fit.scale})
    means = {
        level: {"adjusted_mean": mean, "ci_low": low, "ci_high": high}
        for level, mean, (low, high) in zip(
            levels, fit.params.tolist(), fit.conf_int().tolist(), strict=False
        )
    }
    return Analysis(terms, means)


def _untested(reason: str) -> Analysis:
    return Analysis([{"note": f"No test: {reason}."}])


def _coded(labels: Sequence[Treatment]) -> tuple[list[Treatment], np.ndarray]:
    numbers = {level: number for number, level in enumerate(sorted(set(labels)))}
    return list(numbers), np.array([numbers[label] for label in labels])


def _connected(treatments: np.ndarray, blocks: np.ndarray) -> bool:
    links = np.column_stack([treatments, treatments.max() + 1 + blocks])
    return not connect(int(links.max()) + 1, links).any()


def _contrasts(count: int) -> np.ndarray:
    """Return each level but the last, less the last."""
    return np.eye(count)[:-1] - np.eye(count)[-1]


def _treatment_terms(levels: list[Treatment], factors: Sequence[str]) -> dict[str, np.ndarray]:
    """Return main effects and interactions if every combination occurs; else the treatments as one factor."""
    sizes = {name: size for name, *own in zip(factors, *levels, strict=True) if (size := len(set(own))) > 1}
    if math.prod(sizes.values()) != len(levels):
        return {"+".join(sizes): _contrasts(len(levels))}
    terms = (term for order in range(len(sizes)) for term in combinations(sizes, order + 1))
    return {
        ":".join(term): reduce(
            np.kron,
            [_contrasts(size) if name in term else np.ones((1, size)) for name, size in sizes.items()],
        )
        for term in terms
    }
