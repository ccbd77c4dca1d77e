"""The photos and masks of any MMSegmentation data set, and what training takes from them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from mmseg_crops.core.console import listing
from mmseg_crops.core.errors import DataError
from mmseg_crops.data.dataset import Sample, spread
from mmseg_crops.imaging.centres import read_centres, resized
from mmseg_crops.imaging.masks import IGNORE, count_values, read_mask
from mmseg_crops.imaging.photos import Shape, photo_shape
from mmseg_crops.inference.card import ModelCard, Scale, Seen
from mmseg_crops.inference.doubt.cells import sampled
from mmseg_crops.inference.doubt.learning import labelled_cells, learn
from mmseg_crops.inference.doubt.stand import Stand
from mmseg_crops.inference.scale.choice import scored_shape, training_shape
from mmseg_crops.inference.views import PhotoView, View, resized_view
from mmseg_crops.plants.classes import PlantClasses
from mmseg_crops.plants.detection import typical_diameter

_PHOTOS_SEEN = 80


def inner_datasets(dataset: Any) -> list[Any]:
    """Return the data sets inside wrappers such as ``RepeatDataset``, or the data set itself."""
    inner = [dataset.dataset] if hasattr(dataset, "dataset") else getattr(dataset, "datasets", None)
    return [leaf for part in inner for leaf in inner_datasets(part)] if inner else [dataset]


def samples_in(dataset: Any) -> list[Sample]:
    """List a data set's files, after ``ann_file`` and ``indices`` have been applied."""
    infos = (leaf.get_data_info(index) for leaf in inner_datasets(dataset) for index in range(len(leaf)))
    return [Sample(Path(info["img_path"]), Path(info.get("seg_map_path", ""))) for info in infos]


@dataclass(frozen=True)
class LabelledPhotos:
    """Photos with their masks."""

    samples: Sequence[Sample]
    classes: tuple[str, ...]
    #: The class of each value in a mask, after ``reduce_zero_label`` and ``label_map``.
    ids: np.ndarray

    @classmethod
    def of(cls, dataset: Any) -> LabelledPhotos:
        """Take a data set's own labels. A teacher's masks hold small false components, so they stay out."""
        leaves, meta, ids = inner_datasets(dataset), dataset.metainfo, np.arange(256, dtype=np.uint8)
        if meta.get("reduce_zero_label"):
            ids = np.where(np.isin(ids, (0, IGNORE)), IGNORE, ids - 1).astype(np.uint8)
        ids = np.array([(meta.get("label_map") or {}).get(value, value) for value in ids.tolist()], np.uint8)
        samples = [
            sample
            for leaf in leaves
            for index, sample in enumerate(samples_in(leaf))
            if not leaf.get_data_info(index).get("model_labelled")
        ]
        return cls(samples, tuple(meta["classes"]), ids)

    @cached_property
    def typical_shape(self) -> Shape:
        """The size of the photo of median size."""
        shapes = [photo_shape(self.samples[index].photo) for index in spread(len(self.samples), 2000)]
        return sorted(shapes, key=lambda shape: (math.prod(shape), shape))[len(shapes) // 2]

    def diameter(self, scale: Scale, photos: int) -> float | None:
        """Return the typical plant's diameter at the working size of ``scale``, from some of the photos."""

        def working_mask(index: int) -> np.ndarray:
            mask = read_mask(self.samples[index].mask)
            shape = training_shape(scale, (mask.shape[0], mask.shape[1]))
            return cv2.LUT(cv2.resize(mask, shape[::-1], interpolation=cv2.INTER_NEAREST), self.ids)

        return typical_diameter(map(working_mask, spread(len(self.samples), photos)), self.classes)

    def plants(self, scale: Scale) -> list[np.ndarray]:
        """Return the labelled plants of some of the photos, at the working size of ``scale``."""
        samples = (self.samples[index] for index in spread(len(self.samples), 200))
        return [
            resized(centres.plants, shape := photo_shape(sample.mask), training_shape(scale, shape))
            for sample in samples
            if (centres := read_centres(sample.mask))
        ]

    def with_diameter(self, scale: Scale) -> Scale:
        """Add the size of the plants, in the photos' own pixels."""
        diameter = self.diameter(scale, 24)
        return replace(
            scale, plant_diameter=diameter and float(diameter / math.sqrt(math.prod(scale.factors)))
        )

    def seen(self, card: ModelCard) -> Seen | None:
        """Return what a model with this card keeps of the photos, to judge others by."""
        chosen = PlantClasses.choose(self.classes)

        def described(index: int) -> tuple[np.ndarray, Stand | None]:
            sample, resize = self.samples[index], card.scale.resize
            view: View = PhotoView(sample.photo)
            shape = scored_shape(card.scale, view.shape)
            rgb, _ = (resized_view(view, resize) if resize else view).read(
                range(shape[0]), range(shape[1]), shape
            )
            mask = cv2.resize(read_mask(sample.mask), shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
            mask = cv2.LUT(mask, self.ids)
            if not card.has_masks and (centres := read_centres(sample.mask)):
                stand = Stand.of_centres(resized(centres.plants, view.shape, shape), mask.size)
            else:
                stand = Stand.in_mask(chosen.pixels(np.ascontiguousarray(sampled(mask))))
            return labelled_cells(rgb, mask), stand

        return learn(map(described, spread(len(self.samples), _PHOTOS_SEEN)))

    def class_weights(self) -> list[float]:
        """Return 1/√share of each class's pixels, scaled so that the average pixel weighs 1."""
        masks = (read_mask(self.samples[index].mask) for index in spread(len(self.samples), 200))
        pixels = np.bincount(self.ids, sum(map(count_values, masks), np.zeros(256)), 256)[: len(self.classes)]
        share = np.maximum(pixels / pixels.sum(), 1e-4)
        return (share**-0.5 / (share**0.5).sum()).round(3).tolist()

    def require_sound(self, key: str) -> None:
        """Refuse folders that ``prepare`` has not checked, if they would give a wrong model or score."""
        remedy = "mmseg-crops prepare converts and checks such folders."
        if absent := [str(path) for s in self.samples for path in (s.photo, s.mask) if not path.is_file()]:
            heading = f"{key}: these files do not exist. Check data_prefix, ann_file and the suffixes"
            raise DataError(listing(heading, absent, 5))
        found = np.zeros(256, bool)
        for sample in (self.samples[index] for index in spread(len(self.samples), 200)):
            mask = read_mask(sample.mask)
            if mask.shape != photo_shape(sample.photo):
                raise DataError(f"{sample.mask}: not of the size of {sample.photo}. {remedy}")
            values = np.flatnonzero(count_values(mask))
            if stray := [v for v in values.tolist() if len(self.classes) <= self.ids[v] != IGNORE]:
                raise DataError(
                    f"{sample.mask}: value {stray[0]} is none of the {len(self.classes)} classes in "
                    f"metainfo. {remedy}"
                )
            found[self.ids[values]] = True
        if found[IGNORE] and not found[1:IGNORE].any():
            raise DataError(
                f"{self.samples[0].mask.parent}: the masks of {key} hold one class and 255, which "
                "means ignore, so nothing could be learnt. Check reduce_zero_label, or save plants "
                f"as 1. {remedy}"
            )
