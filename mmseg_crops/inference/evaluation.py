"""Scoring a predictor on a split, at the photos' own resolution."""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from mmseg_crops.core.console import log
from mmseg_crops.core.errors import DataError, UsageError
from mmseg_crops.core.parallel import map_files, opencv_on_one_thread
from mmseg_crops.data.dataset import SPLITS, DataSet, Sample
from mmseg_crops.imaging.masks import IGNORE, read_mask
from mmseg_crops.inference.count_scores import CountedPhoto
from mmseg_crops.inference.predictor import Predictor, Segmentation
from mmseg_crops.inference.views import PhotoView
from mmseg_crops.plants.classes import class_id
from mmseg_crops.scoring.confusion import class_scores, count_confusion


def samples_of(dataset: DataSet, split: str) -> list[Sample]:
    """List a split that must not be empty."""
    if split not in SPLITS:
        raise UsageError(f"There is no split '{split}'. Choose from: {', '.join(SPLITS)}.")
    if samples := dataset.samples(split):
        return samples
    raise DataError(f"{dataset.root}: its {split} split is empty. Prepare it again with --split 70,20,10.")


def match_classes(dataset: DataSet, model: Sequence[str], mapping: Sequence[str] = ()) -> np.ndarray:
    """Return the table from a data set's ids to a model's: by ``FROM=CLASS`` entries, else by name."""
    known = {name.casefold(): index for index, name in enumerate(model)}
    ids = {index: known.get(name.casefold()) for index, name in enumerate(dataset.classes)}
    ids[0] = ids[0] or 0  # the background, whatever it is called
    for entry in mapping:
        own, equals, theirs = entry.partition("=")
        if not equals:
            raise UsageError(f"--map takes DATA_CLASS=MODEL_CLASS, such as weed=background, not '{entry}'.")
        ids[class_id(dataset.classes, own, "--map")] = class_id(model, theirs, "--map")
    unknown = [index for index, found in ids.items() if found is None]
    names = ", ".join(dataset.classes[index] for index in unknown)
    if unknown and not (len(model) == 2 and (len(ids) == 2 or model[1] == "vegetation")):
        raise DataError(
            f"{dataset.root}: the model has no class for {names}; it knows {', '.join(model)}. "
            f"Say what each counts as: --map {dataset.classes[unknown[0]]}={model[-1]}"
        )
    if unknown:
        log.info("Scoring %s as the model's class '%s'.", names, model[1])
    table = np.full(256, IGNORE, np.uint8)
    table[: len(ids)] = [1 if found is None else found for found in ids.values()]
    return table


@dataclass(frozen=True)
class Scorer:
    """Compares predictions with a data set's masks."""

    predictor: Predictor
    dataset: DataSet
    #: From :func:`match_classes`.
    table: np.ndarray
    scale: float | None = None

    def masks(self, sample: Sample) -> tuple[np.ndarray, np.ndarray]:
        """Return the truth, in the model's classes, and the prediction."""
        truth, found = self._run(sample)
        return cv2.LUT(truth, self.table), found.mask

    @property
    def scores_masks(self) -> bool:
        """Whether both the model and the labels have masks."""
        return self.predictor.card.has_masks and self.dataset.has_masks

    @property
    def _unmasked(self) -> set[int]:
        counting, ids = self.predictor.card.counting, self.table[: len(self.dataset.classes)]
        lacking = set(ids.tolist()) - set(np.delete(ids, self.dataset.unmasked).tolist())
        return lacking | set(counting.unmasked if counting else ())

    def _run(self, sample: Sample) -> tuple[np.ndarray, Segmentation]:
        view = PhotoView(sample.photo)
        truth = read_mask(sample.mask)
        remedy = f"Run: mmseg-crops check {self.dataset.root}"
        if truth.shape != view.shape:
            raise DataError(f"{sample.mask}: not a mask of the size of {sample.photo}. {remedy}")
        if cv2.inRange(truth, np.array(len(self.dataset.classes)), np.array(IGNORE - 1)).any():
            raise DataError(f"{sample.mask}: holds an id beyond the data set's classes. {remedy}")
        return truth, self.predictor.segment(view, self.scale, self.dataset.mm_per_px)

    def _score(self, sample: Sample) -> tuple[np.ndarray, CountedPhoto | None]:
        (truth, found), classes = self._run(sample), len(self.predictor.classes)
        matrix = np.zeros((classes, classes), np.int64)
        if self.scores_masks:
            matrix = count_confusion(cv2.LUT(truth, self.table), found.mask, classes)
            for index in self._unmasked:  # to the side that has only its centres, its pixels are background
                for lines in (matrix, matrix.T):
                    lines[0], lines[index] = lines[0] + lines[index], 0
        if not self.dataset.counted:
            return matrix, None
        true = self.dataset.centres(sample).renumbered(dict(enumerate(self.table.tolist())))
        return matrix, CountedPhoto.of(true, truth, found, self.predictor.card)

    def run(self, samples: Sequence[Sample]) -> tuple[np.ndarray, list[CountedPhoto]]:
        """Return a confusion matrix for each photo, and its plants if they are labelled.

        A score over only some photos would mislead, so all must be read.
        """
        with opencv_on_one_thread():
            threads = self.predictor.backend.lanes + 1
            results = [found for _, found in map_files(self._score, samples, "Scoring", threads)]
        if problems := [str(result) for result in results if isinstance(result, DataError)]:
            raise DataError(
                "\n".join([f"{len(problems)} of {len(samples)} photos cannot be scored:", *problems])
            )
        scored = [result for result in results if isinstance(result, tuple)]
        return np.array([matrix for matrix, _ in scored]), [photo for _, photo in scored if photo]


def worst_photos(matrices: np.ndarray, count: int) -> list[tuple[float, int]]:
    """Return the mIoU and the position of the ``count`` worst photos, worst first."""
    scores = class_scores(matrices)["IoU"]
    scored = ((float(np.nanmean(row)), index) for index, row in enumerate(scores) if not np.isnan(row).all())
    return heapq.nsmallest(count, scored)
