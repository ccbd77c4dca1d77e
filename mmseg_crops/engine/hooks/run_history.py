"""What a run has scored so far: its curves and its best validation, from which the report is written."""

import math
import time
from pathlib import Path
from statistics import fmean
from typing import Any

import torch

from mmseg_crops.engine.hooks.split_scores import Entry
from mmseg_crops.report.evaluation import WorstPhoto, write_evaluation_report
from mmseg_crops.scoring.counts import count_quality

_CURVE_POINTS = 400
# On fewer photos of `val`, a half-trained model often wins by luck. So the finished one is kept, unless its
# score has collapsed by this much.
_ENOUGH_TO_RANK, _COLLAPSE = 20, 0.2


def headline(summary: dict[str, Any]) -> dict[str, float]:
    """Return the figures of a validation that are drawn as curves."""
    figures = {} if summary["mIoU"] is None else {"mIoU": summary["mIoU"]}
    if counts := summary.get("counts", {}).values():
        figures |= {name: fmean(entry[name] or 0 for entry in counts) for name in ("F1", "MAE")}
    return figures


def quality(summary: dict[str, Any]) -> float:
    """Return the figure that weights are chosen by. Masks and counts weigh the same in it."""
    parts = [] if summary["mIoU"] is None else [summary["mIoU"]]
    if counts := summary.get("counts", {}).values():
        parts.append(fmean(count_quality(entry, fmean(entry["true"])) for entry in counts))
    return fmean(parts)


class RunHistory:
    """Starts empty, or from the :meth:`state` of a run that is resumed."""

    def __init__(self, state: dict[str, Any] | None = None) -> None:
        state = state or {"best": None, "curves": [], "worst": []}
        #: The ``metrics.json`` of ``model.pth``, and its worst photos.
        self.best: dict[str, Any] | None = state["best"]
        self.worst: list[Entry] = [
            (n, s, a.numpy(), b.numpy(), c.numpy()) for n, s, a, b, c in state["worst"]
        ]
        self.curves: list[dict[str, float]] = state["curves"]
        self._began = time.monotonic() - (60 * self.curves[-1]["minutes"] if self.curves else 0)
        self._losses: list[float] = []

    def state(self) -> dict[str, Any]:
        """Return the history as tensors and plain data."""
        worst = [(name, score, *map(torch.tensor, pictures)) for name, score, *pictures in self.worst]
        return {"best": self.best, "curves": self.curves, "worst": worst}

    def add_loss(self, step: int, steps: int, loss: float, rate: float) -> None:
        """Note one of ``steps`` steps. A point of the curve is the mean of several."""
        self._losses.append(loss)
        if len(self._losses) >= steps / _CURVE_POINTS:
            self.add_point(step, loss=sum(self._losses) / len(self._losses), lr=rate)
            self._losses.clear()

    def add_point(self, step: int, **values: float) -> None:
        """Add a point to the curves. A finished run that is resumed scores its last step again."""
        known = any(point["step"] == step and values.keys() <= point.keys() for point in self.curves[-2:])
        if not known and all(map(math.isfinite, values.values())):
            self.curves.append({"step": step, "minutes": (time.monotonic() - self._began) / 60, **values})

    def is_best(self, summary: dict[str, Any], finished: bool) -> bool:
        """Tell whether the weights that scored ``summary`` on ``val`` should become ``model.pth``."""
        slack = _COLLAPSE if finished and summary["images"] < _ENOUGH_TO_RANK else 0
        return self.best is None or quality(summary) > quality(self.best) - slack

    def write_report(self, draft: Path, config: str) -> None:
        """Write the page of a run that has been validated."""
        assert self.best
        facts = {"Config": config, "Best step": self.best["step"]}
        worst = [WorstPhoto(*entry) for entry in self.worst]
        write_evaluation_report(
            draft, self.best, title="Training run", curves=self.curves, worst=worst, facts=facts
        )
