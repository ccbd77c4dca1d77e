"""Fitting a config to a data set and a budget, before the runner builds anything from it."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mmengine.config import Config
from mmengine.registry import DefaultScope
from mmseg.registry import DATASETS

from mmseg_crops.console import log
from mmseg_crops.datasets import CropDataset
from mmseg_crops.engine import work_folder
from mmseg_crops.engine.short_runs import places, repeats_for_budget, settings_for_budget
from mmseg_crops.inference.tiler import round_up

LOADERS = ("train_dataloader", "val_dataloader", "test_dataloader")


def is_ours(cfg: Config) -> bool:
    """Tell whether a config trains with our loop, and not with one of upstream's."""
    return (cfg.get("train_cfg") or {}).get("type") == "CropTrainLoop"


def _training_split(cfg: Config) -> CropDataset:
    with DefaultScope.overwrite_default_scope("mmseg"):
        return DATASETS.build(cfg.train_dataloader.dataset)


def _dicts_in(value: Any) -> Iterator[dict[str, Any]]:
    if isinstance(value, dict):
        yield value
    for item in (
        value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple) else ()
    ):
        yield from _dicts_in(item)


def use_data_root(cfg: Config) -> CropDataset:
    """Return the training split. A top-level ``data_root`` stands for that of all three loaders."""
    if root := cfg.pop("data_root", None):
        for loader in filter(None, map(cfg.get, LOADERS)):
            loader.dataset.data_root = str(root)
    return _training_split(cfg)


def fit_to_data(cfg: Config) -> CropDataset:
    """Take the classes, and any class weights, from the data."""
    dataset = use_data_root(cfg)
    for part in _dicts_in([cfg.model.get("decode_head"), cfg.model.get("auxiliary_head")]):
        if "num_classes" in part:
            part["num_classes"] = len(dataset.source.classes)
        if part.get("class_weight") == "auto":
            part["class_weight"] = dataset.class_weights()
            log.info("Class weights from the data: %s", part["class_weight"])
    return dataset


def fit_to_budget(cfg: Config, dataset: CropDataset, device: str) -> None:
    """Choose crop, batch, scale and learning rate, and say what changed. A resumed run keeps its choice."""
    ladder = cfg.pop("short_runs", None)
    resumed = work_folder.last_checkpoint(Path(cfg.work_dir)) if cfg.get("resume") else None
    if resumed:
        cfg.randomness = dict(cfg.get("randomness", {}), seed=resumed["training"]["seed"])
        changes = {
            k: v for k, v in (resumed["training"]["fitted"] or {}).items() if k not in cfg.get("pinned", ())
        }
    else:
        changes = settings_for_budget(cfg, ladder, len(dataset), device) if ladder else {}
    cfg.pop("pinned", None)
    _change(cfg, changes, "Fitted to the budget")

    dataset = _training_split(cfg)  # again, since the budget may have changed its scale
    height, width = dataset.scale.working_shape
    if cfg.train_dataloader.dataset.get("working_size") == "auto":
        _change(cfg, {"working_size": (width, height)}, "Fitted to the size of the plants")
    view, largest = places(cfg)["crop"][0], max(64, round_up(max(height, width), 32))
    if view.get("size", 0) > largest:
        _change(cfg, {"crop": largest}, "Fitted to the photos")
    if cfg.train_cfg.get("minutes") and not resumed and "repeats" not in cfg.train_dataloader.dataset:
        _fit_to_decoding(cfg, dataset, device)
    # Upstream's `inference_model` then sees photos at the scale of the training.
    for step in _dicts_in([cfg.get("test_pipeline"), *map(cfg.get, LOADERS[1:])]):
        if step.get("type") == "Resize":
            step.update(scale=(width, height), keep_ratio=not cfg.train_dataloader.dataset.get("squeeze"))
    cfg.fitted = {name: holder[key] for name, (holder, key) in places(cfg).items() if key in holder}
    log.info(
        "Training on %d photos at %d×%d, in batches of %d%s, on %s. Classes: %s",
        *(
            len(dataset),
            width,
            height,
            cfg.train_dataloader.batch_size,
            f" crops of {view['size']}×{view['size']}" if view else "",
            device,
            ", ".join(dataset.source.classes),
        ),
    )


def _fit_to_decoding(cfg: Config, dataset: CropDataset, device: str) -> None:
    repeats = repeats_for_budget(cfg, dataset, device)
    if repeats > 1:
        cfg.train_dataloader.dataset.repeats = repeats
        log.info(
            "Decoding these photos would take much of the budget, so each gives %d crops in a row.", repeats
        )


def _change(cfg: Config, settings: dict[str, Any], reason: str) -> None:
    said = []
    for name, value in settings.items():
        holder, key = places(cfg)[name]
        if holder.get(key) != value:
            said.append(f"{name} {_words(holder.get(key))} → {_words(value)}")
            holder[key] = value
    if said:
        log.info("%s: %s", reason, "; ".join(said))


def _words(value: Any) -> str:
    if isinstance(value, dict):
        return str(value.get("decay", "constant"))
    return "×".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
