"""Upstream's ``IoUMetric``, counted exactly and given for each class."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from mmseg.evaluation import IoUMetric
from mmseg.registry import METRICS

from mmseg_crops.core.errors import DataError, UsageError
from mmseg_crops.imaging.centres import has_masks
from mmseg_crops.imaging.masks import IGNORE, write_mask
from mmseg_crops.scoring.confusion import class_scores, count_confusion, summarise

_KINDS = ("mIoU", "mDice", "mFscore")


def masks_of(sample: Any, ignore_index: int = IGNORE) -> tuple[np.ndarray, np.ndarray]:
    """Return the truth and the prediction of a scored sample, given as a dict."""
    truth, predicted = _mask(sample, "gt_sem_seg"), _mask(sample, "pred_sem_seg")
    if ignore_index != IGNORE:
        truth = np.where(truth == ignore_index, np.uint8(IGNORE), truth)
    return truth, predicted


def _mask(sample: Any, key: str) -> np.ndarray:
    ids = sample[key]["data"]
    return ids.byte().cpu().numpy().reshape(ids.shape[-2:])


@METRICS.register_module()
class CropMetric(IoUMetric):
    """Takes the arguments of ``IoUMetric``, and reports its figures as fractions of 1, from int64 counts.

    It adds ``mPA`` and ``<figure>.<class>``.

    Args:
        keep_results: Upstream's ``test.py --out`` sets it beside ``output_dir``, which alone decides.
    """

    default_prefix = ""

    def __init__(self, collect_device: str = "gpu", keep_results: bool = False, **kwargs: Any) -> None:
        # "gpu" means gathering through the process group, gloo included, and not through a shared folder.
        super().__init__(collect_device=collect_device, **kwargs)
        self.kinds = [self.metrics] if isinstance(self.metrics, str) else list(self.metrics)
        if not set(self.kinds) <= set(_KINDS):
            raise UsageError(f"iou_metrics is {self.metrics}. Choose from: {', '.join(_KINDS)}.")
        if self.format_only and not self.output_dir:
            raise UsageError("format_only=True scores nothing and only saves the masks. Add output_dir.")
        #: The last evaluation, in the form of ``metrics.json``. Rank 0 has it.
        self.summary: dict[str, Any] = {}

    def process(self, data_batch: Any, data_samples: Sequence[dict[str, Any]]) -> None:
        classes = self.dataset_meta["classes"]
        for sample in data_samples:
            if not self.format_only and not has_masks(classes, self.dataset_meta.get("unmasked", ())):
                self.results.append(np.zeros((len(classes),) * 2, np.int64))  # there are no masks to score
            elif not self.format_only:
                try:
                    self.results.append(count_confusion(*masks_of(sample, self.ignore_index), len(classes)))
                except ValueError as error:
                    raise DataError(
                        f"{sample.get('img_path')}: cannot be scored ({error}). Check its mask, the "
                        "classes, and that LoadAnnotations comes after any step that changes the "
                        "photo's size."
                    ) from error
            if self.output_dir:
                draft = Path(self.output_dir, f"{Path(sample['img_path']).stem}.png")
                write_mask(draft, _mask(sample, "pred_sem_seg"), classes, self.dataset_meta["palette"])

    def compute_metrics(self, results: list[np.ndarray]) -> dict[str, float]:
        if not results:
            return {}
        matrix, classes = np.sum(results, axis=0), self.dataset_meta["classes"]
        self.summary = summarise(matrix, classes) | {"images": len(results)}
        if "unmasked" in self.dataset_meta and not matrix.any():
            return {}
        scores = class_scores(matrix)
        if self.nan_to_num is not None:
            scores = {name: np.nan_to_num(values, nan=self.nan_to_num) for name, values in scores.items()}
        precision, recall, weight = scores["precision"], scores["recall"], self.beta**2
        fscore = (1 + weight) * precision * recall / np.maximum(weight * precision + recall, 1e-30)
        means = {"mIoU": scores["IoU"], "mPA": recall, "mAcc": recall}
        means |= {"mDice": scores["F1"]} if "mDice" in self.kinds else {}
        means |= (
            {"mFscore": fscore, "mPrecision": precision, "mRecall": recall} if "mFscore" in self.kinds else {}
        )
        figures = {name: float(np.nanmean(values)) for name, values in means.items()}
        figures["aAcc"] = float(np.trace(matrix) / max(matrix.sum(), 1))
        for index, name in enumerate(classes):
            figures |= {f"{key}.{name}": float(values[index]) for key, values in scores.items()}
        return figures
