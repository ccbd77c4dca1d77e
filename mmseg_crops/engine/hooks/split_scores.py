"""One pass over a split, in the form of ``metrics.json``, whichever loop and metrics the config has."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from mmengine.dist import is_distributed

from mmseg_crops.engine.hooks.split_counts import SplitCounts
from mmseg_crops.engine.metric import CropMetric, masks_of
from mmseg_crops.imaging.masks import IGNORE
from mmseg_crops.imaging.overlay import shrunk
from mmseg_crops.imaging.photos import read_photo
from mmseg_crops.inference.card import ModelCard
from mmseg_crops.inference.evaluation import worst_photos
from mmseg_crops.inference.resample import resize_photo

_COUNT, _SIDE = 8, 640

#: Name, mIoU, photo, truth and prediction.
Entry = tuple[str, float, np.ndarray, np.ndarray, np.ndarray]


class SplitScores:
    """Counts the outputs of a val or test loop, and keeps the worst of them small for the report."""

    def __init__(self, loop: Any, split: str, card: ModelCard | None, tune: bool = False) -> None:
        """The ``card`` of a model that counts has its plants scored too, at new thresholds if ``tune``."""
        self.loop, self.split = loop, split
        self.counts = SplitCounts(loop, card, tune) if card and card.counting else None
        ignored = (
            metric.ignore_index for metric in loop.evaluator.metrics if hasattr(metric, "ignore_index")
        )
        self.metric = CropMetric(ignore_index=next(ignored, IGNORE))
        self.metric.dataset_meta = loop.evaluator.dataset_meta
        self._worst: list[tuple[float, Path, np.ndarray, np.ndarray]] = []

    def add(self, outputs: Sequence[Any]) -> None:
        """Count a batch. Photos without labels count for nothing."""
        for sample in (output.to_dict() for output in outputs if "gt_sem_seg" in output):
            self.metric.process(None, [sample])
            if self.counts:
                self.counts.add(sample["img_path"], sample["seg_map_path"])
            for score, _ in worst_photos(self.metric.results[-1][None], 1) if "img_path" in sample else ():
                if len(self._worst) < _COUNT or score < self._worst[-1][0]:
                    truth, mask = (shrunk(ids, _SIDE) for ids in masks_of(sample, self.metric.ignore_index))
                    self._worst.append((score, Path(sample["img_path"]), truth, mask))
                    self._worst = sorted(self._worst, key=lambda entry: entry[0])[:_COUNT]

    def summary(self) -> dict[str, Any]:
        """Gather the counts of all processes. Only rank 0 gets them, and only if there were labels."""
        if self.metric.results or is_distributed():
            self.metric.evaluate(len(self.loop.dataloader.dataset))
        split = getattr(self.loop.dataloader.dataset, "split", self.split)
        counts = {"counts": found} if self.counts and (found := self.counts.summary()) else {}
        return self.metric.summary and self.metric.summary | {"split": split} | counts

    def worst(self) -> list[Entry]:
        """Return the worst photos, worst first."""
        return [
            (path.name, score, resize_photo(read_photo(path, truth.shape), truth.shape), truth, mask)
            for score, path, truth, mask in self._worst
        ]
