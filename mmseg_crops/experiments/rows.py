"""From scored runs to the rows of the ablation, comparison and complexity tables."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from mmseg_crops.experiments.papers import Paper, figure
from mmseg_crops.scoring.intervals import interval, resampled

Cell = str | float | tuple[float, float] | None
Row = dict[str, Cell]


@dataclass(frozen=True)
class Result:
    """One config, scored on the test split."""

    #: Seeds × photos × classes × classes.
    matrices: np.ndarray
    parameters: int
    multiply_adds: int
    milliseconds: float

    @classmethod
    def of(cls, records: Sequence[Mapping[str, Any]], milliseconds: float) -> Result:
        """Combine the records of a config's seeds."""
        matrices = np.array([record["matrices"] for record in records])
        return cls(matrices, records[0]["parameters"], records[0]["multiply_adds"], milliseconds)


def score_rows(
    paper: Paper, bases: Mapping[str, str | None], results: Mapping[str, Result], scenes: Sequence[str]
) -> list[Row]:
    """Return a row for each config in ``bases``, with its paired difference from the config named there."""

    def by_seed(name: str, key: str) -> np.ndarray:
        return figure(key, results[name].matrices.sum(1))

    def redrawn(name: str) -> np.ndarray:
        return np.mean(
            [resampled(partial(figure, paper.headline), m, scenes) for m in results[name].matrices], 0
        )

    rows = []
    for name, base in bases.items():
        headline = by_seed(name, paper.headline)
        row: Row = {"config": name}
        row |= {key: float(by_seed(name, key).mean()) for key in (*paper.figures, "mIoU")}
        row[f"{paper.headline} interval"] = interval(redrawn(name))
        if len(headline) > 1:
            row["SD over seeds"] = float(headline.std(ddof=1))
        row |= {"against": base, "difference": None, "paired interval": None, "verdict": None}
        if base:
            low, high = row["paired interval"] = interval(redrawn(name) - redrawn(base))
            row["difference"] = float(headline.mean() - by_seed(base, paper.headline).mean())
            row["verdict"] = "better" if low > 0 else "worse" if high < 0 else "cannot tell"
        printed = dict(zip(paper.figures, paper.printed.get(name, ()), strict=False))
        rows.append(row | {f"paper's {key}": printed.get(key) for key in paper.figures})
    return rows


def complexity_rows(results: Mapping[str, Result]) -> list[Row]:
    """Return each config's size and speed."""
    return [
        {
            "config": name,
            "parameters, M": result.parameters / 1e6,
            "multiply-adds, G": result.multiply_adds / 1e9,
            "ms a photo": result.milliseconds,
        }
        for name, result in results.items()
    ]
