"""Fitting a segmentor's config to its data and its budget."""

from collections.abc import Callable
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from mmengine.config import Config

from mmseg_crops.core.console import log
from mmseg_crops.core.errors import UsageError
from mmseg_crops.datasets import CropDataset
from mmseg_crops.datasets.labelled_photos import LabelledPhotos, inner_datasets, samples_in
from mmseg_crops.deploy.checkpoint.description import check_description, describe
from mmseg_crops.deploy.checkpoint.pipeline import type_of
from mmseg_crops.engine import work_folder
from mmseg_crops.engine.checkpoint_loading import read_checkpoint
from mmseg_crops.engine.config import checks, counting, data, scoring, short_runs, weights
from mmseg_crops.engine.config.budget import set_budget
from mmseg_crops.engine.config.keys import Keys, Written, dicts_in, set_at, value_at
from mmseg_crops.engine.config.options import RunOptions
from mmseg_crops.engine.run_card import crop_of
from mmseg_crops.inference.card import Resize, Scale
from mmseg_crops.inference.tiler import round_up

#: Adds model-labelled photos to a training data set. It is given the config and that data set.
Teacher = Callable[[Config, Any], None]
_PIPELINES = ("val_dataloader.dataset.pipeline", "test_dataloader.dataset.pipeline")


def fit(
    cfg: Config,
    written: Written,
    options: RunOptions,
    training: bool,
    new_data: bool,
    teacher: Teacher | None,
) -> None:
    """Check the data, and set the classes, the run's length and settings, and the scale of scoring."""
    splits = [
        split for split in (("train", "val") if training else ("test",)) if cfg.get(f"{split}_dataloader")
    ]
    datasets = {split: data.build_dataset(cfg, split) for split in splits}
    first = datasets[splits[0]]
    if not first.metainfo.get("classes"):
        raise UsageError(
            f"{splits[0]}_dataloader.dataset names no classes. Add metainfo=dict(classes=(...))."
        )
    own_classes = any("metainfo" in value_at(cfg, key) for key in checks.dataset_keys(cfg, splits[0]))
    data.check_data(datasets, unchecked=own_classes)
    for split in set(splits) - {"train"}:
        scoring.check_truth_keeps_its_size(cfg, split, datasets[split])
    resumed = work_folder.last_checkpoint(Path(cfg.work_dir)) if training and cfg.resume else None
    has_timm = type_of(cfg.model.get("backbone")) == "TIMMBackbone"
    reads = cfg.get("load_from") and (not training or (has_timm and not resumed))
    content = read_checkpoint(cfg.load_from) if reads else {}
    weights.take_chroma_from(cfg, resumed or content)
    if training:
        _require_packages(cfg)
        counting.add_head(cfg, written, first)
    else:
        counting.take_head_from(cfg, content)
    if own_classes or new_data or isinstance(inner_datasets(first)[0], CropDataset):
        data.fit_heads(cfg, first, written, training)
    # Our recipes leave the scale and the tiles to the data. Upstream's configs state theirs.
    ours = "short_runs" in cfg or bool(value_at(cfg, "train_dataloader.dataset.working_size"))
    if training:
        checks.check_padding(cfg)
        check_description(describe(cfg.to_dict()["model"]), cfg.filename or "config", {})
        if teacher:
            teacher(cfg, first)
            first = data.build_dataset(cfg, "train")
        written = _fit_training(cfg, written, options, first, resumed)
        scale = _training_scale(cfg) if ours else None
        if scale:
            # A dumped config holds the scale of its old data, in a step that averages.
            if new_data and written.flat and scoring.resizes_as_ours(cfg):
                written = _without(written, _PIPELINES)
            scoring.score_at(cfg, written, scale, datasets.values())
            scoring.tile_large_photos(cfg, written, scale)
        if counting.head_key(cfg.model):
            _fit_counting(cfg, written, data.build_dataset(cfg, "train"))
        _say_what_trains(cfg, first, scale)
    elif ours:
        written = _as_released(written, content)
        followed = content and scoring.follow_model_file(cfg, written, content, first)
        if content and not followed and (scale := _training_scale(cfg)):
            scoring.score_at(cfg, written, scale, [first])
    if "model.test_cfg" in written.in_flags or (
        "model.test_cfg" in written and "val_cfg.try_tiles" not in written
    ):
        (cfg.get("val_cfg") or {}).pop("try_tiles", None)
    if (own_classes or new_data) and splits[-1] != "train":
        scoring.pad_if_needed(cfg, splits[-1], datasets[splits[-1]])
    scoring.link_pipelines(cfg, written, ours)


def _fit_counting(cfg: Config, written: Written, dataset: Any) -> None:
    size = counting.fit_sizes(cfg, written, dataset)
    if cfg.get("short_runs"):
        short_runs.apply_settings(cfg, {"plain": 0.5}, written)
    if counting.head_key(cfg.model) == "model.decode_head":
        (cfg.get("val_cfg") or {}).pop("try_tiles", None)
        # Centres need little around them, and are learnt sooner from many small crops than from a few large.
        now, crop = short_runs.settings_of(cfg), max(128, round_up(round(3.5 * size), 32))
        if cfg.get("short_runs") and now.get("crop", 0) > crop:
            short_runs.apply_settings(cfg, {"crop": crop, "batch": max(8, now.get("batch", 1))}, written)


def _say_what_trains(cfg: Config, dataset: Any, scale: Scale | None) -> None:
    crop = crop_of(cfg)
    log.info(
        "Training on %d photos%s, in batches of %d%s, on %s. Classes: %s",
        len(samples_in(dataset)),
        " at {1}×{0}".format(*scale.working_shape) if scale else "",
        cfg.train_dataloader.get("batch_size", 1),
        " crops of {1}×{0}".format(*crop) if crop else "",
        cfg.device,
        ", ".join(dataset.metainfo["classes"]),
    )


def _as_released(written: Written, content: dict[str, Any]) -> Written:
    """A checkpoint that stores no config was scored by its card, whatever the config beside it says."""
    if not written.flat or not content or "cfg" in content.get("meta", {}):
        return written
    return _without(written, ("model.test_cfg", *_PIPELINES))


def _without(written: Written, starts: tuple[str, ...]) -> Written:
    return replace(
        written, in_files=Keys(frozenset(k for k in written.in_files.names if not k.startswith(starts)))
    )


def _fit_training(
    cfg: Config, written: Written, options: RunOptions, dataset: Any, resumed: dict[str, Any] | None
) -> Written:
    if resumed:
        seed = resumed["training"]["seed"]
        given = options.seed is not None or "randomness.seed" in written.in_flags
        if given and cfg.randomness.seed != seed:
            raise UsageError(f"{cfg.work_dir}: its run has the seed {seed}. Resume it without another.")
        cfg.randomness = dict(cfg.get("randomness") or {}, seed=seed)
        short_runs.apply_settings(cfg, resumed["training"]["fitted"] or {}, written)
    set_budget(cfg, written, options, len(dataset), resumed)
    if resumed:
        return _as_released(written, resumed)
    if presets := cfg.get("short_runs"):
        preset = short_runs.settings_for_budget(cfg, presets, written, len(dataset), cfg.device)
        short_runs.apply_settings(cfg, preset, written)
    keys = short_runs.setting_keys(cfg)
    if "working_size" in keys:
        dataset = inner_datasets(data.build_dataset(cfg, "train"))[0]  # the budget may have changed its scale
        height, width = dataset.scale.working_shape
        if dataset.working_size == "auto":
            set_at(cfg, keys["working_size"], (width, height))
        largest = max(64, round_up(max(height, width), 32))
        if short_runs.settings_of(cfg).get("crop", 0) > largest:
            short_runs.apply_settings(cfg, {"crop": largest}, written)
        if cfg.train_cfg.get("minutes") and "repeats" in keys and keys["repeats"] not in written:
            repeats = short_runs.repeats_for_budget(cfg, dataset, cfg.device)
            short_runs.apply_settings(cfg, {"repeats": repeats} if repeats > 1 else {}, written)
    return written


def _training_scale(cfg: Config) -> Scale | None:
    """Return the scale at which the training data set hands out its photos; None if its pipeline sets one."""
    if not cfg.get("train_dataloader"):
        return None
    dataset = data.build_dataset(cfg, "train")
    leaf = inner_datasets(dataset)[0]
    if isinstance(leaf, CropDataset) and leaf.working_size:
        return leaf.scale
    if data.resizes(value_at(cfg, checks.dataset_keys(cfg, "train")[0])):
        return None
    shape = LabelledPhotos.of(dataset).typical_shape
    return Scale(shape, shape, resize=Resize())


def _require_packages(cfg: Config) -> None:
    for key, part in dicts_in(cfg.model, "model"):
        package, dot, _ = str(part.get("type", "")).partition(".")
        if dot and package.isidentifier() and find_spec(package) is None:
            raise UsageError(
                f"{key}.type is {part.type!r}, but {package} is not installed. Choose another config."
            )
