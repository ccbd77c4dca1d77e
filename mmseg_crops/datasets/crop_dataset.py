"""One split of a prepared data set, as an MMSegmentation data set."""

import json
import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Literal

import cv2
import numpy as np
import psutil
from mmseg.datasets import BaseSegDataset
from mmseg.registry import DATASETS

from mmseg_crops.data.dataset import DataSet, Sample
from mmseg_crops.datasets.photo_cache import PhotoCache, count_fitting, load_at
from mmseg_crops.datasets.sampler import TURN
from mmseg_crops.datasets.working_size import size_for_plants
from mmseg_crops.deploy.complexity import median_seconds
from mmseg_crops.errors import DataError, UsageError
from mmseg_crops.imaging.masks import count_values, read_mask
from mmseg_crops.imaging.photos import photo_shape
from mmseg_crops.inference.card import ModelCard, Scale, Shape
from mmseg_crops.inference.scale import scaled
from mmseg_crops.traits.plants import typical_diameter

_LOADING_STEPS = ("LoadImageFromFile", "LoadAnnotations")
#: Photos that are over twice as large at the working size run in tiles, which bounds the memory.
_WINDOW = (1024, 1024)


def spread(count: int, wanted: int) -> list[int]:
    """Return up to ``wanted`` indices below ``count``, evenly spaced."""
    return np.linspace(0, count - 1, min(count, wanted)).round().astype(int).tolist()


def training_shape(scale: Scale, shape: Shape) -> Shape:
    """Return the size at which a data set's photo is shown to the network."""
    # Pieces of a mosaic share one ground scale, whatever their size.
    return scaled(shape, *scale.factors) if scale.mm_per_px else scale.working_shape_of(shape)


@DATASETS.register_module()
class CropDataset(BaseSegDataset):
    """Reads what ``mmseg-crops prepare`` writes. Classes and palette come from ``dataset.json``.

    For training, the data set does the work of the pipeline's loading steps itself, from a cache at
    working size. With ``test_mode`` the pipeline runs as written.

    Args:
        working_size: Width and height. A larger photo shrinks to this many pixels and keeps its aspect.
            ``"auto"`` takes it from the size of the plants.
        squeeze: Resize every photo to exactly ``working_size`` instead.
        cache_gb: Memory for decoded photos. The default is a quarter of what is free.
        repeats: Crops to draw from a photo before moving on, where decoding it takes long.
        model_labelled: The list of further photos and masks that ``train --teacher`` writes.
    """

    #: The public set that the error about missing data offers.
    PUBLIC_SET: ClassVar[str] = "cwf788"

    def __init__(
        self,
        data_root: str,
        split: str = "train",
        working_size: Sequence[int] | Literal["auto"] = (1024, 768),
        squeeze: bool = False,
        cache_gb: float | None = None,
        model_labelled: str | None = None,
        pipeline: Sequence[Any] = (),
        repeats: int = 1,
        **kwargs: Any,
    ) -> None:
        if any(isinstance(part, dict) and part.get("reduce_zero_label") for part in [kwargs, *pipeline]):
            raise UsageError(
                "reduce_zero_label=True would drop the background and shift every other class down by one. "
                "It is meant for sets like ADE20K, where 0 means unlabelled. Remove it from the config."
            )
        self.source = self._open(Path(data_root))
        self.split, self.working_size, self.squeeze, self.cache_gb = split, working_size, squeeze, cache_gb
        self.model_labelled, self.repeats = model_labelled, repeats
        named = tuple((kwargs.pop("metainfo", None) or {}).get("classes", self.source.classes))
        if named != self.source.classes:
            raise UsageError(
                f"{data_root}: has the classes {self.source.classes}, but metainfo says {named}. "
                "Remove metainfo; to merge or rename classes, use mmseg-crops prepare --map."
            )
        if not kwargs.get("test_mode"):
            pipeline = [s for s in pipeline if not (isinstance(s, dict) and s["type"] in _LOADING_STEPS)]
        metainfo = dict(classes=self.source.classes, palette=[list(c) for c in self.source.palette])
        super().__init__(data_root=data_root, metainfo=metainfo, pipeline=list(pipeline), **kwargs)

    def _open(self, root: Path) -> DataSet:
        if not root.exists():
            raise DataError(
                f"{root}: there is no data set here. Make one from your labelled photos:\n"
                f"  mmseg-crops prepare PHOTOS {root}\n"
                f"or from a public set:\n  mmseg-crops fetch {self.PUBLIC_SET} {root}\n"
                "or name another with --data DATA."
            )
        return DataSet.open(root)

    def load_data_list(self) -> list[dict[str, Any]]:
        samples = self.source.samples(self.split)
        if not samples:
            raise DataError(f"{self.source.root}: no photos in {self.split}. Prepare it again with --split.")
        if self.model_labelled:
            pairs = json.loads(Path(self.model_labelled).read_text(encoding="utf-8"))["pairs"]
            samples += [Sample(Path(photo), Path(mask)) for photo, mask in pairs]
        fixed = dict(label_map=None, reduce_zero_label=False)
        return [
            dict(img_path=str(s.photo), seg_map_path=str(s.mask), seg_fields=[], **fixed) for s in samples
        ]

    @cached_property
    def samples(self) -> list[Sample]:
        """The files, after upstream's ``indices`` have been applied."""
        infos = map(self.get_data_info, range(len(self)))
        return [Sample(Path(info["img_path"]), Path(info["seg_map_path"])) for info in infos]

    @cached_property
    def _labelled(self) -> int:
        """Count the data set's own samples, which come first. A teacher's scraps must not set the scale."""
        return sum(sample.mask.parent == self.source.root / "ann_dir" / self.split for sample in self.samples)

    @cached_property
    def shapes(self) -> list[Shape]:
        """The photos' own sizes."""
        return [photo_shape(sample.photo) for sample in self.samples]

    @cached_property
    def scale(self) -> Scale:
        """How photos are resized, worked out from the photo of median size."""
        shapes = sorted(self.shapes[: self._labelled], key=lambda shape: (math.prod(shape), shape))
        height, width = typical = shapes[len(shapes) // 2]
        size = self.working_size
        if isinstance(size, str):
            size = size_for_plants(typical, self._diameter(Scale(typical, typical), 12))
        working = (size[1], size[0])
        if not self.squeeze:
            factor = min(1.0, (working[0] * working[1] / (height * width)) ** 0.5)
            working = (max(1, round(height * factor)), max(1, round(width * factor)))
        return Scale(typical, working, self.squeeze, mm_per_px=self.source.mm_per_px)

    def _diameter(self, scale: Scale, photos: int) -> float | None:
        """Return the typical plant's diameter at the working size of ``scale``, from some of the photos."""

        def working_mask(index: int) -> np.ndarray:
            shape = training_shape(scale, self.shapes[index])
            return cv2.resize(
                read_mask(self.samples[index].mask), shape[::-1], interpolation=cv2.INTER_NEAREST
            )

        return typical_diameter(map(working_mask, spread(self._labelled, photos)), self.source.classes)

    def card(self) -> ModelCard:
        """Describe a model trained on this split."""
        diameter = self._diameter(self.scale, 24)
        in_photo = diameter and float(diameter / math.sqrt(math.prod(self.scale.factors)))
        window = _WINDOW if math.prod(self.scale.working_shape) > 2 * math.prod(_WINDOW) else None
        scale = replace(self.scale, plant_diameter=in_photo)
        return ModelCard(self.source.classes, self.source.palette, scale, window)

    def class_weights(self) -> list[float]:
        """Return 1/√share of each class's pixels, scaled so that the average pixel weighs 1."""
        masks = (read_mask(self.samples[index].mask) for index in spread(self._labelled, 200))
        pixels = sum(map(count_values, masks), np.zeros(256))[: len(self.source.classes)]
        share = np.maximum(pixels / pixels.sum(), 1e-4)
        return (share**-0.5 / (share**0.5).sum()).round(3).tolist()

    @cached_property
    def cache(self) -> PhotoCache:
        """Touch this before the loader starts its workers, so that they share it."""
        return PhotoCache(
            self.samples, self._working_shapes, self._cache_bytes, 2 * TURN * (self.repeats > 1)
        )

    def decoding(self) -> tuple[float, int]:
        """Return the seconds that it takes to decode a sample, and how many of them the cache will hold."""
        seconds = median_seconds(
            lambda index: load_at(self.samples[index], self._working_shapes[index]), spread(len(self), 3)
        )
        return seconds, count_fitting(self._working_shapes, self._cache_bytes)

    @cached_property
    def _working_shapes(self) -> list[Shape]:
        return [training_shape(self.scale, shape) for shape in self.shapes]

    @property
    def _cache_bytes(self) -> int:
        return psutil.virtual_memory().available // 4 if self.cache_gb is None else int(self.cache_gb * 2**30)

    def __getitem__(self, key: int | tuple[int, int]) -> dict[str, Any]:
        """Take an index, or an index and the seed for its augmentation."""
        if isinstance(key, tuple):
            key, seed = key
            np.random.seed(seed)  # upstream's transforms draw from the global generator, so ours do too
        return super().__getitem__(key)

    def prepare_data(self, idx: int) -> Any:
        if self.test_mode:
            return self.pipeline(self.get_data_info(idx))
        return self.pipeline(self._loaded(idx) | {"other_photo": self._any_photo})

    def _any_photo(self) -> dict[str, Any]:
        return self._loaded(np.random.randint(len(self)))

    def _loaded(self, index: int) -> dict[str, Any]:
        results = self.get_data_info(index)
        both = self.cache[results["sample_idx"]]
        results.update(img=cv2.cvtColor(both, cv2.COLOR_BGRA2BGR), gt_seg_map=cv2.extractChannel(both, 3))
        return results | dict(img_shape=both.shape[:2], ori_shape=both.shape[:2], seg_fields=["gt_seg_map"])


@DATASETS.register_module()
class WucaiDataset(CropDataset):
    """Seedlings against soil, as in the wucai paper: background, wucai."""


@DATASETS.register_module()
class KaleDataset(CropDataset):
    """Grown plants, as in the kale paper: background, outer leaf, leaf bulb."""

    PUBLIC_SET = "peanut"
