"""What a model sees at one scale: how large its plants are, how many, and how sure it is."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from mmseg_crops.imaging.runs import components
from mmseg_crops.inference.card import ModelCard
from mmseg_crops.inference.confidence import Confidence
from mmseg_crops.inference.resample import best_class
from mmseg_crops.plants.classes import PlantClasses

# A patch is a sure plant if this share of it leads the background by this logit.
_SURE_SHARE, _SURE_LEAD = 0.4, 2.0


@dataclass(frozen=True)
class ScaleProbe:
    """Only sure plants count, since a model at the wrong scale scatters faint specks."""

    #: Their typical diameter over the one in training; None if there are none.
    size: float | None
    #: Their area, in plants of the trained size.
    plants: float
    #: Whether some plant is seen whole. If all are cut by a border, ``size`` is only a lower bound.
    whole: bool
    confidence: float
    #: The share of the pixels in sure patches of any class, weeds included.
    cover: float = 0

    @classmethod
    def of(cls, card: ModelCard, samples: Sequence[np.ndarray]) -> ScaleProbe:
        """Judge the C×H×W logits of some parts of an image."""
        confidence, chosen = Confidence(), PlantClasses.choose(card.classes)
        masks, inside = zip(*(_sure_mask(confidence.add(logits)) for logits in samples), strict=True)
        area = sum(cv2.countNonZero(chosen.pixels(mask)) for mask in masks)
        cover = sum(map(cv2.countNonZero, masks)) / sum(mask.size for mask in masks)
        size, plants = (1.0, math.inf) if area else (None, 0.0)
        if area and card.scale.plant_diameter:
            from mmseg_crops.plants.detection import typical_diameter  # slow to import, and rarely needed

            trained = card.scale.plant_diameter * math.sqrt(math.prod(card.scale.factors))
            diameter = typical_diameter(_without_small_components(masks, chosen), card.classes)
            size, plants = diameter / trained if diameter else None, area / (math.pi / 4 * trained**2)
        return cls(size, plants, any(inside), confidence.value, cover)

    def within(self, smallest: float, largest: float) -> bool:
        """Tell whether there are plants, and of a size in this range."""
        return self.size is not None and smallest <= self.size <= largest


def _without_small_components(masks: Sequence[np.ndarray], chosen: PlantClasses) -> Iterator[np.ndarray]:
    """Drop the smallest patches, a tenth of the area in all. Bits of weed that pass for crop can be many."""
    found = [components(chosen.pixels(mask)) for mask in masks]
    areas = np.sort(np.concatenate([boxes[:, 4] for _, boxes in found]))
    least = areas[np.searchsorted(areas.cumsum(), areas.sum() / 10)]
    for mask, (patches, boxes) in zip(masks, found, strict=True):
        yield mask * np.append(False, boxes[:, 4] >= least).take(patches)


def _sure_mask(logits: np.ndarray) -> tuple[np.ndarray, bool]:
    """Return the mask of the sure patches, and whether any of them is clear of the border."""
    mask = best_class(logits)
    count, labels = cv2.connectedComponents((mask > 0).view(np.uint8))
    patches = labels.astype(np.int32, copy=False)
    sure = np.bincount(patches[logits[1:].max(0) - logits[0] > _SURE_LEAD], minlength=count)
    keep = sure > _SURE_SHARE * np.bincount(patches[mask > 0], minlength=count)
    at_border = np.concatenate([patches[[0, -1]].ravel(), patches[:, [0, -1]].ravel()])
    return mask * keep[patches], bool(np.delete(keep, at_border).any())
