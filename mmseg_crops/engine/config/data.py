"""The keys that belong to the data: the data sets, the number of classes and the class weights."""

from pathlib import Path
from typing import Any

from mmengine.config import Config
from mmengine.registry import DefaultScope
from mmseg.datasets import BaseSegDataset
from mmseg.registry import DATASETS

from mmseg_crops.core.console import listing, log
from mmseg_crops.core.errors import DataError, UsageError
from mmseg_crops.data.check import require_trainable
from mmseg_crops.data.dataset import SPLITS
from mmseg_crops.datasets import CropDataset
from mmseg_crops.datasets.labelled_photos import LabelledPhotos, inner_datasets, samples_in
from mmseg_crops.deploy.checkpoint.pipeline import type_of
from mmseg_crops.engine.config.checks import dataset_keys, refusing
from mmseg_crops.engine.config.keys import Written, dicts_in, set_at, value_at

#: These say where one data set keeps its files, and mean nothing for another.
_FILE_KEYS = ("ann_file", "data_prefix", "img_suffix", "seg_map_suffix", "metainfo")
#: These hold for any data set.
_GENERAL_KEYS = ("pipeline", "indices", "serialize_data", "lazy_init", "max_refetch")
_TRAINING_KEYS = ("working_size", "squeeze", "cache_gb", "repeats", "model_labelled", "with_plants")
_RESIZING = ("Resize", "RandomResize", "RandomChoiceResize", "ResizeShortestEdge")


def is_crop_dataset(dataset: Any) -> bool:
    """Tell whether a data set's config builds a ``CropDataset``."""
    found = DATASETS.get(type_of(dataset))
    return isinstance(found, type) and issubclass(found, CropDataset)


def resizes(dataset: Any) -> bool:
    """Tell whether the pipeline in a data set's config sets the scale."""
    return any(type_of(step) in _RESIZING for step in dataset.get("pipeline", ()))


def build_dataset(cfg: Config, split: str) -> Any:
    """Build a loader's data set."""
    with refusing(f"{split}_dataloader.dataset"), DefaultScope.overwrite_default_scope("mmseg"):
        dataset = DATASETS.build(cfg[f"{split}_dataloader"].dataset)
        dataset.full_init()
    return dataset


def point_at_data(cfg: Config, written: Written, data: str | Path | None) -> bool:
    """Apply ``--data``, else a top-level ``data_root`` and ``metainfo``. Tell whether a root was given."""
    root = data or _top_level_root(cfg, written)
    if root or any(is_crop_dataset(value_at(cfg, key)) for key in dataset_keys(cfg, "train")):
        cfg.pop("data_root", None)
    is_setting = written.on_purpose("metainfo") and "metainfo" not in written.used
    metainfo = cfg.pop("metainfo") if is_setting else None
    for split in SPLITS:
        keys = dataset_keys(cfg, split)
        if root and len(keys) > 1:
            raise UsageError(
                f"{split}_dataloader.dataset joins several data sets. Give each its data_root, "
                "without --data."
            )
        for key in keys:
            dataset = value_at(cfg, key)
            if metainfo and f"{key}.metainfo" not in written:
                dataset["metainfo"] = metainfo
            if not root and _has_foreign_classes(dataset) and f"{key}.type" not in written:
                own = _as_crop_dataset(dataset, key, split, Path(dataset.data_root), written)
                set_at(cfg, key, own | dict(data_root=dataset.data_root))
            elif root and f"{key}.data_root" not in written.in_flags:
                is_new = data or Path(root, "dataset.json").exists() or _has_foreign_classes(dataset)
                if is_new and not is_crop_dataset(dataset):
                    set_at(cfg, key, _as_crop_dataset(dataset, key, split, Path(root), written))
                value_at(cfg, key)["data_root"] = str(root)
            elif not is_crop_dataset(dataset) and "split" in dataset and f"{key}.split" not in written:
                folder = dataset.pop("split")  # inherited from our configs, by another type of data set
                dataset.setdefault(
                    "data_prefix", dict(img_path=f"img_dir/{folder}", seg_map_path=f"ann_dir/{folder}")
                )
    return bool(root)


def _has_foreign_classes(dataset: Any) -> bool:
    """Tell whether ``metainfo`` names classes that its type, such as ``ADE20KDataset``, would refuse."""
    known = getattr(DATASETS.get(type_of(dataset)), "METAINFO", {}).get("classes") or ()
    named = value_at(dataset, "metainfo.classes")
    return bool(known) and isinstance(named, list | tuple) and not set(named) <= set(known)


def _top_level_root(cfg: Config, written: Written) -> str | None:
    datasets = [value_at(cfg, key) for split in SPLITS for key in dataset_keys(cfg, split)]
    if "data_root" in written.in_flags:
        return cfg.data_root
    # Where it is a mere variable, the loaders already say what it means.
    is_variable = "data_root" in written.used or (written.flat and not all(map(is_crop_dataset, datasets)))
    if (
        "data_root" in written
        and not is_variable
        and all(d.get("data_root") != cfg.data_root for d in datasets)
    ):
        return cfg.data_root
    return None


def _as_crop_dataset(old: Any, key: str, split: str, root: Path, written: Written) -> dict[str, Any]:
    # A user who has named another root wrote its file keys for that one.
    elsewhere = f"{key}.data_root" in written and Path(old.get("data_root") or "").resolve() != root.resolve()
    kept = {
        name: value
        for name, value in old.items()
        if name in _GENERAL_KEYS
        or f"{key}.{name}" in written.in_flags
        or (name == "metainfo" and not (root / "dataset.json").exists())
        or (f"{key}.{name}" in written and not elsewhere and name in (*_FILE_KEYS, *_TRAINING_KEYS, "split"))
        or (written.on_purpose(f"{key}.{name}") and (name == "ann_file" or not elsewhere))
    }
    folder = value_at(old, "data_prefix.img_path")
    if folder and (root / folder).is_dir() and not (root / "dataset.json").exists():
        kept["data_prefix"] = old.data_prefix  # own folders, laid out as the config's data set is
    own = dict(working_size=None) if split == "train" else dict(test_mode=True)
    return dict(split=split, **own) | kept | dict(type="CropDataset")


def match_reduce_zero_label(cfg: Config, written: Written) -> None:
    """Make each inherited ``LoadAnnotations`` agree with its data set, as upstream asserts that they do."""
    for split in SPLITS:
        for key in dataset_keys(cfg, split):
            dataset = value_at(cfg, key)
            kind: Any = DATASETS.get(type_of(dataset))
            if not (is_crop_dataset(dataset) or kind is BaseSegDataset or "reduce_zero_label" in dataset):
                continue  # its class decides
            wanted = dataset.get("reduce_zero_label", False)
            names = [
                f"{key}.pipeline",
                *{"train": ["train_pipeline"], "test": ["tta_pipeline"]}.get(split, []),
            ]
            for place, step in (found for name in names for found in dicts_in(value_at(cfg, name), name)):
                if step.get("reduce_zero_label") not in (None, wanted):
                    if not written.on_purpose(f"{place}.reduce_zero_label"):
                        step["reduce_zero_label"] = wanted
                    elif place.startswith(key) and not is_crop_dataset(dataset):  # which says why not itself
                        raise UsageError(f"{place}.reduce_zero_label is not that of its data set. Remove it.")


def settle_working_size(cfg: Config, written: Written) -> None:
    """Leave the scale to a training pipeline that resizes. Keep a ``CropDataset`` from resizing ``val``."""
    trained = [value_at(cfg, key) for key in dataset_keys(cfg, "train")]
    for key, dataset in zip(dataset_keys(cfg, "train"), trained, strict=True):
        if is_crop_dataset(dataset) and dataset.get("test_mode"):
            raise UsageError(
                f"{key}.test_mode is for val and test, and would leave working_size unused. Remove it."
            )
        if is_crop_dataset(dataset) and resizes(dataset) and f"{key}.working_size" not in written:
            dataset.update(working_size=None, **{"squeeze": False} if "squeeze" in dataset else {})
        if (
            dataset.get("repeats", 1) != 1
            and type_of(cfg.train_dataloader.get("sampler")) != "SeekableSampler"
        ):
            raise UsageError(f"{key}.repeats needs train_dataloader.sampler=dict(type='SeekableSampler').")
    for key in dataset_keys(cfg, "val") + dataset_keys(cfg, "test"):
        if is_crop_dataset(dataset := value_at(cfg, key)):
            if not dataset.setdefault("test_mode", True):
                raise UsageError(
                    f"{key}.test_mode is False, so its masks would be resized before they are scored. "
                    "Remove it."
                )
            for name in _TRAINING_KEYS:
                if name in dataset and all(dataset[name] != other.get(name) for other in trained):
                    raise UsageError(
                        f"{key}.{name} has an effect in training only. Remove it; a Resize in the "
                        "pipeline sets the scale."
                    )


def fit_heads(cfg: Config, dataset: Any, written: Written, training: bool) -> None:
    """Give the heads the data's classes, and class weights where those are ``"auto"`` or of other classes."""
    count, weights = len(dataset.metainfo["classes"]), None
    parts = [
        found
        for name in ("decode_head", "auxiliary_head")
        for found in dicts_in(cfg.model.get(name), f"model.{name}")
    ]
    for key, part in parts:
        if "num_classes" in part and type_of(part) != "STDCHead":  # whose two classes are edge and no edge
            if part.get("out_channels") == part["num_classes"] != 1:
                part["out_channels"] = count
            part["num_classes"] = count
        given = part.get("class_weight")
        if (
            isinstance(given, list | tuple)
            and written.on_purpose(f"{key}.class_weight")
            and len(given) != count
        ):
            raise UsageError(
                f"{key}.class_weight has {len(given)} weights for {count} classes. Correct it, or use 'auto'."
            )
        if given == "auto" or (
            isinstance(given, list | tuple) and (len(given) != count or f"{key}.class_weight" not in written)
        ):
            weights = weights or (LabelledPhotos.of(dataset).class_weights() if training else None)
            part["class_weight"] = weights


def check_data(datasets: dict[str, Any], unchecked: bool) -> None:
    """Refuse data that would give a wrong model or score; with ``unchecked``, in any type of data set."""
    roots = set()
    for split, dataset in datasets.items():
        key = f"{split}_dataloader.dataset"
        if not len(dataset):
            raise DataError(f"{key}: has no photos. Check data_root, data_prefix and img_suffix.")
        if tuple(dataset.metainfo["classes"]) != tuple(next(iter(datasets.values())).metainfo["classes"]):
            raise DataError(
                f"{key}: has other classes than the training data. Give both the same data or metainfo."
            )
        for leaf in inner_datasets(dataset):
            if getattr(leaf, "is_prepared", False):
                if split == "train" and leaf.source.root not in roots:
                    roots.add(leaf.source.root)
                    require_trainable(leaf.source)
            elif (unchecked or isinstance(leaf, CropDataset)) and leaf.data_prefix.get(
                "seg_map_path"
            ) is not None:
                LabelledPhotos.of(leaf).require_sound(key)
    if {"train", "val"} <= set(datasets):
        train, val = (
            {sample.photo.absolute() for sample in samples_in(datasets[name])} for name in ("train", "val")
        )
        if both := sorted(train & val):
            log.warning(
                listing("Warning: photos are in both train and val, which flatters the scores", both, 3)
            )
