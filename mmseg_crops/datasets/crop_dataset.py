"""MMSegmentation's data set, with the classes of a prepared set and a cache of decoded photos."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Literal

import cv2
import numpy as np
import psutil
from mmseg.datasets import BaseSegDataset
from mmseg.registry import DATASETS
from torch.utils.data import get_worker_info

from mmseg_crops.core.errors import DataError, UsageError
from mmseg_crops.data.dataset import DataSet, Sample, spread
from mmseg_crops.datasets.file_list import list_samples
from mmseg_crops.datasets.labelled_photos import LabelledPhotos, samples_in
from mmseg_crops.datasets.loading import load_mask, load_photo
from mmseg_crops.datasets.photo_cache import PhotoCache, count_fitting, load_at
from mmseg_crops.datasets.plants import PLANTS, run_with_plants
from mmseg_crops.datasets.sampler import TURN, SeededIndex
from mmseg_crops.datasets.working_size import size_for_plants
from mmseg_crops.deploy.checkpoint.pipeline import type_of
from mmseg_crops.deploy.complexity import median_seconds
from mmseg_crops.imaging.centres import Centres, resized
from mmseg_crops.imaging.masks import default_palette
from mmseg_crops.imaging.photos import Shape, photo_shape
from mmseg_crops.inference.card import Scale
from mmseg_crops.inference.scale.choice import training_shape

_LOADERS = {"LoadImageFromFile": load_photo, "LoadAnnotations": load_mask}


@DATASETS.register_module()
class CropDataset(BaseSegDataset):
    """Reads what ``mmseg-crops prepare`` writes, or any folders of photos and masks if given ``metainfo``.

    It takes the arguments of ``BaseSegDataset``, and the ones below. For training, it does the work of the
    pipeline's two loading steps from a cache.

    Args:
        split: Sets ``data_prefix`` to ``img_dir/SPLIT`` and ``ann_dir/SPLIT``.
        img_suffix: By default any photo's.
        working_size: Width and height. A larger photo shrinks to this many pixels and keeps its aspect.
            ``"auto"`` takes it from the size of the plants, and None leaves each photo as it is.
        squeeze: Resize every photo to exactly ``working_size`` instead.
        cache_gb: Memory for decoded photos. The default is a quarter of what is free.
        repeats: Crops to draw from a photo before moving on, where decoding it takes long.
        with_plants: Hand out each photo's plants too. A run sets it for a model with a ``CentreHead``.
        model_labelled: The list of further photos and masks that ``train --teacher`` writes.
    """

    #: The public set that the error about missing data offers.
    PUBLIC_SET: ClassVar[str] = "cwf788"

    def __init__(
        self,
        data_root: str,
        split: str = "train",
        working_size: Sequence[int] | Literal["auto"] | None = (1024, 768),
        squeeze: bool = False,
        cache_gb: float | None = None,
        model_labelled: str | None = None,
        pipeline: Sequence[Any] = (),
        repeats: int = 1,
        data_prefix: Mapping[str, str] | None = None,
        img_suffix: str = "",
        metainfo: Mapping[str, Any] | None = None,
        with_plants: bool = False,
        **kwargs: Any,
    ) -> None:
        _refuse_what_has_no_effect(kwargs, pipeline)
        if squeeze and working_size is None:
            raise UsageError("squeeze=True needs a working_size to squeeze the photos to.")
        self.source = self._open(Path(data_root), self._load_metainfo(metainfo))
        self.split, self.working_size, self.squeeze, self.cache_gb = split, working_size, squeeze, cache_gb
        self.model_labelled, self.repeats, self.with_plants = model_labelled, repeats, with_plants
        folders = dict(img_path=f"img_dir/{split}", seg_map_path=f"ann_dir/{split}")
        #: Whether its files are among those that ``prepare`` and ``check`` know.
        self.is_prepared = (
            (self.source.root / "dataset.json").exists()
            and dict(data_prefix or folders) == folders
            and kwargs.get("seg_map_suffix", ".png") == ".png"
        )
        steps = [_LOADERS[type_of(step)] if _is_plain_loading(step) else step for step in pipeline]
        loads = [step for step in pipeline if type_of(step) in _LOADERS]
        self._cached = not kwargs.get("test_mode") and (not loads or steps[:2] == [load_photo, load_mask])
        if not (self._cached or kwargs.get("test_mode") or working_size is None):
            raise UsageError(
                f"working_size needs a pipeline that starts with plain {' and '.join(_LOADERS)}, not with "
                f"{list(pipeline[:2])}. Set working_size=None, and resize in the pipeline."
            )
        if with_plants and not (self._cached and self.source.counted):
            raise UsageError(
                f"{data_root}: with_plants needs a set that was prepared from points, boxes or with --count, "
                f"and a training pipeline that starts with plain {' and '.join(_LOADERS)}."
            )
        counted = (
            dict(counted=self.source.counted, unmasked=self.source.unmasked) if self.source.counted else {}
        )
        super().__init__(
            data_root=data_root,
            data_prefix=folders | dict(data_prefix or {}),
            img_suffix=img_suffix,
            metainfo=dict(metainfo or {})
            | counted
            | dict(classes=self.source.classes, palette=[list(colour) for colour in self.source.palette]),
            pipeline=steps[2:] if self._cached and loads else steps,
            **kwargs,
        )

    def _open(self, root: Path, metainfo: Mapping[str, Any]) -> DataSet:
        if not root.exists():
            raise DataError(
                f"{root}: there is no data set here. Make one from your labelled photos:\n"
                f"  mmseg-crops prepare PHOTOS {root}\n"
                f"or from a public set:\n  mmseg-crops fetch {self.PUBLIC_SET} {root}\n"
                "or name another with --data DATA."
            )
        named = tuple(metainfo.get("classes", ()))
        own_folders = named and not (root / "dataset.json").exists()
        source = DataSet(root, named, default_palette(len(named))) if own_folders else DataSet.open(root)
        if named and named != source.classes:
            raise UsageError(
                f"{root}: has the classes {source.classes}, but metainfo says {named}. "
                "Remove metainfo; to merge or rename classes, use mmseg-crops prepare --map."
            )
        palette = tuple((r, g, b) for r, g, b in metainfo.get("palette") or source.palette)
        if len(palette) != len(source.classes):
            raise UsageError(f"metainfo.palette needs one colour for each of the classes {source.classes}.")
        return replace(source, palette=palette)

    def load_data_list(self) -> list[dict[str, Any]]:
        photos, masks = (Path(self.data_prefix[key]) for key in ("img_path", "seg_map_path"))
        names = Path(self.ann_file) if self.ann_file else None
        samples = list_samples(photos, masks, self.img_suffix, self.seg_map_suffix, names)
        if not samples:
            remedy = "Prepare it again with --split, or check" if self.is_prepared else "Check"
            raise DataError(
                f"{names or photos}: no photos in {self.split}. {remedy} data_prefix and img_suffix."
            )
        pairs = [(str(sample.photo), str(sample.mask), False) for sample in samples]
        if self.model_labelled:
            listed = json.loads(Path(self.model_labelled).read_text(encoding="utf-8"))["pairs"]
            pairs += [(photo, mask, True) for photo, mask in listed]
        fixed = dict(label_map=None, reduce_zero_label=False)
        return [
            dict(img_path=photo, seg_map_path=mask, seg_fields=[], model_labelled=by_model, **fixed)
            for photo, mask, by_model in pairs
        ]

    @cached_property
    def samples(self) -> list[Sample]:
        """The files, after ``indices`` have been applied."""
        return samples_in(self)

    @cached_property
    def shapes(self) -> list[Shape]:
        """The photos' own sizes."""
        return [photo_shape(sample.photo) for sample in self.samples]

    @cached_property
    def scale(self) -> Scale:
        """How photos are resized, worked out from the photo of median size."""
        photos = LabelledPhotos.of(self)
        height, width = typical = photos.typical_shape
        size = self.working_size or (width, height)
        if isinstance(size, str):
            own = Scale(typical, typical)
            size = size_for_plants(typical, photos.diameter(own, 12), photos.plants(own))
        working = (size[1], size[0])
        if not self.squeeze:
            factor = min(1.0, (working[0] * working[1] / (height * width)) ** 0.5)
            working = (max(1, round(height * factor)), max(1, round(width * factor)))
        return Scale(typical, working, self.squeeze, mm_per_px=self.source.mm_per_px)

    @cached_property
    def cache(self) -> PhotoCache:
        """Touch this before the loader starts its workers, so that they share it."""
        worker = get_worker_info()
        budget = self._cache_bytes // (worker.num_workers if worker else 1)
        return PhotoCache(self.samples, self._working_shapes, budget, 2 * TURN * (self.repeats > 1))

    def decoding(self) -> tuple[float, int]:
        """Return the seconds that it takes to decode a sample, and how many of them the cache will hold."""
        seconds = median_seconds(
            lambda index: load_at(self.samples[index], self._working_shapes[index]), spread(len(self), 3)
        )
        return seconds, count_fitting(self._working_shapes, self._cache_bytes)

    @cached_property
    def _centres(self) -> list[Centres]:
        return [self.source.centres(sample) for sample in self.samples]

    @cached_property
    def _working_shapes(self) -> list[Shape]:
        return [training_shape(self.scale, shape) if self.working_size else shape for shape in self.shapes]

    @property
    def _cache_bytes(self) -> int:
        return psutil.virtual_memory().available // 4 if self.cache_gb is None else int(self.cache_gb * 2**30)

    def __getitem__(self, index: int) -> dict[str, Any]:
        if isinstance(index, SeededIndex):
            np.random.seed(index.seed)  # upstream's transforms draw from the global generator, so ours do too
        return super().__getitem__(int(index))

    def prepare_data(self, idx: int) -> Any:
        results = self._loaded(idx) if self._cached else self.get_data_info(idx)
        if self.test_mode:
            return self.pipeline(results)
        results["other_photo"] = self._any_photo
        return (
            run_with_plants(self.pipeline.transforms, results) if self.with_plants else self.pipeline(results)
        )

    def _any_photo(self) -> dict[str, Any]:
        return self._loaded(np.random.randint(len(self)))

    def _loaded(self, index: int) -> dict[str, Any]:
        results = self.get_data_info(index)
        both = self.cache[results["sample_idx"]]
        results.update(img=cv2.cvtColor(both, cv2.COLOR_BGRA2BGR), gt_seg_map=cv2.extractChannel(both, 3))
        if self.with_plants:
            centres = self._centres[results["sample_idx"]]
            results[PLANTS] = resized(centres.plants, self.shapes[results["sample_idx"]], both.shape[:2])
            results["lacks_outlines"] = centres.lacks_outlines
        return results | dict(img_shape=both.shape[:2], ori_shape=both.shape[:2], seg_fields=["gt_seg_map"])


def _is_plain_loading(step: Any) -> bool:
    arguments = (
        (value for key, value in step.items() if key not in ("type", "_scope_"))
        if isinstance(step, dict)
        else [1]
    )
    return type_of(step) in _LOADERS and not any(arguments)


def _refuse_what_has_no_effect(arguments: Mapping[str, Any], pipeline: Sequence[Any]) -> None:
    if any(isinstance(part, dict) and part.get("reduce_zero_label") for part in [arguments, *pipeline]):
        raise UsageError(
            "reduce_zero_label=True would drop the background and shift every other class down by one. "
            "It is meant for sets like ADE20K, where 0 means unlabelled. Remove it from the config."
        )
    for key, only in (("filter_cfg", None), ("backend_args", None), ("ignore_index", 255)):
        if arguments.get(key, only) != only:
            raise UsageError(f"A CropDataset takes only {key}={only}, not {arguments[key]}. Remove that key.")


@DATASETS.register_module()
class WucaiDataset(CropDataset):
    """Seedlings against soil, as in the wucai paper: background, wucai."""


@DATASETS.register_module()
class KaleDataset(CropDataset):
    """Grown plants, as in the kale paper: background, outer leaf, leaf bulb."""

    PUBLIC_SET = "peanut"
