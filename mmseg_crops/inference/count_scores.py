"""A model's counts on labelled photos, and the settings at which they are best."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mmseg_crops.imaging.centres import CLASS, SIZE, Centres, as_plants, pixels_under, resized
from mmseg_crops.imaging.photos import Shape
from mmseg_crops.inference.card import Counting, ModelCard
from mmseg_crops.inference.decoding import centres_at
from mmseg_crops.inference.peaks import ROUNDING, SHARE
from mmseg_crops.inference.predictor import Segmentation
from mmseg_crops.plants.classes import PlantClasses
from mmseg_crops.plants.windowed_mask import WindowedMask
from mmseg_crops.scoring.counts import (
    count_quality,
    count_scores,
    default_distance,
    match,
    photo_sums,
    summarise_counts,
)

_THRESHOLDS = np.array([(one / 20, two / 10) for one in range(3, 17) for two in range(12, 18)])
#: The scores of thresholds this near are averaged, since the best of a few photos is largely luck.
_SMOOTHING = 0.06
_ENOUGH_SIZES = 20


@dataclass(frozen=True)
class CountedPhoto:
    """The labelled plants of a photo, in the model's classes, and the model's peaks where it is labelled."""

    true: Centres
    #: For a model that does not count: a table of the plants in its mask.
    peaks: np.ndarray
    working: Shape
    shape: Shape

    @classmethod
    def of(cls, true: Centres, mask: np.ndarray, found: Segmentation, card: ModelCard) -> CountedPhoto:
        """``mask`` is the labelled one."""
        area, peaks, working = true.labelled_area(mask), found.peaks, found.choice.working
        if peaks is None:
            peaks, working = _components(found.mask, card, true.counted), mask.shape
        kept = area[pixels_under(resized(peaks[:, :SHARE], working, mask.shape), mask.shape)]
        plants = true.plants[area[pixels_under(true.plants, mask.shape)]]
        return cls(replace(true, plants=plants), peaks[kept], working, mask.shape)

    def pair(self, counting: Counting | None, class_id: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the labelled and the found plants of a class."""
        if counting is None:
            return self.true.of(class_id), self.peaks[self.peaks[:, CLASS] == class_id]
        return self.true.of(class_id), centres_at(self.peaks, counting, self.working, self.shape).of(class_id)


def _components(mask: np.ndarray, card: ModelCard, classes: Sequence[int]) -> np.ndarray:
    """Return the plants that ``predict`` takes from a mask, for each class by itself."""
    from mmseg_crops.plants.detection import find_plants  # slow to import

    tables = [as_plants()]
    for index in classes:
        plants = find_plants(WindowedMask.of(mask), PlantClasses(card.classes, (index,), None))
        columns = [plants.table[name][plants.countable] for name in ("x", "y", "width_px", "height_px")]
        tables.append(np.column_stack([np.full(len(columns[0]), index), *columns]))
    return np.concatenate(tables)


def score_counts(
    card: ModelCard, photos: Sequence[CountedPhoto], distance: float | None = None, scenes: Sequence[str] = ()
) -> dict[str, Any]:
    """Return the ``counts`` of ``metrics.json``, for the classes that both the model and the labels count."""
    return {
        card.classes[index]: summarise_counts(
            [photo.pair(card.counting, index) for photo in photos],
            distance or _distance(card.counting, photos, index),
            scenes,
        )
        for index in photos[0].true.counted
        if card.counting is None or index in card.counting.counted
    }


def calibrated(card: ModelCard, photos: Sequence[CountedPhoto]) -> ModelCard:
    """Return the card with the thresholds and the size factors that suit these photos best."""
    assert card.counting
    counting = replace(card.counting, thresholds=_best_thresholds(card.counting, photos), size_factors=(1, 1))
    ratios = [np.empty((0, 2))]
    for index in counting.counted if counting.sizes else ():
        distance = _distance(counting, photos, index)
        for true, found in (photo.pair(counting, index) for photo in photos):
            left, right = match(true, found, distance)
            ratios.append(true[left, SIZE] / found[right, SIZE])
    known = (joined := np.concatenate(ratios))[(joined > 0).all(1)]
    width, height = np.median(known, 0).round(3).tolist() if len(known) >= _ENOUGH_SIZES else (1, 1)
    return replace(card, counting=replace(counting, size_factors=(width, height)))


def _best_thresholds(counting: Counting, photos: Sequence[CountedPhoto]) -> tuple[tuple[float, float], ...]:
    """Doubles get a threshold of their own, or those that are missed would be made up for with weeds."""
    window = np.exp(-(((_THRESHOLDS[:, None] - _THRESHOLDS) / _SMOOTHING) ** 2).sum(2) / 2)
    best = []
    for index in counting.counted:
        distance, qualities = _distance(counting, photos, index), []
        for one, two in _THRESHOLDS.tolist():
            tried = replace(counting, thresholds=((one, two),) * len(counting.counted))
            pairs = (photo.pair(tried, index) for photo in photos)
            sums = np.sum([photo_sums(len(a), len(b), len(match(a, b, distance)[0])) for a, b in pairs], 0)
            qualities.append(count_quality(count_scores(sums), sums[1] / sums[0]))
        # Of thresholds that do equally well, the one nearest to plain rounding wins.
        smooth = window @ qualities / window.sum(1) - 0.02 * np.abs(_THRESHOLDS - ROUNDING).sum(1)
        one, two = _THRESHOLDS[smooth.argmax()].tolist() if sums[1] else ROUNDING
        best.append((one, two))
    return tuple(best)


def _distance(counting: Counting | None, photos: Sequence[CountedPhoto], class_id: int) -> float:
    """With one point a photo, the labels tell no size. The model's, or a tenth of the photo, stands in."""
    width = photos[0].shape[1]
    learnt = counting.size * width / photos[0].working[1] if counting else width / 10
    return default_distance([photo.true.of(class_id) for photo in photos], learnt)
