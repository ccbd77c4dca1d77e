"""The one step from config, flags and data to a complete, plain config. The runner runs exactly that."""

import copy
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from mmengine.config import Config
from mmengine.dist import sync_random_seed
from mmseg.models import EncoderDecoder
from mmseg.registry import MODELS

from mmseg_crops.console import log
from mmseg_crops.datasets import CropDataset
from mmseg_crops.datasets.labelled_photos import LabelledPhotos, inner_datasets
from mmseg_crops.deploy.description import build_network, check_description, describe
from mmseg_crops.deploy.device import choose_device
from mmseg_crops.deploy.pipeline import segmentor_of, type_of
from mmseg_crops.engine import work_folder
from mmseg_crops.engine.checkpoint_loading import read_checkpoint
from mmseg_crops.engine.config import checks, data, scoring, short_runs, weights
from mmseg_crops.engine.config.budget import has_our_loop, set_budget
from mmseg_crops.engine.config.keys import Keys, Written, dicts_in, differences, leaves_of, set_at, value_at
from mmseg_crops.engine.config.options import RunOptions
from mmseg_crops.engine.config.reading import CONFIGS, as_plain, read_with_authors
from mmseg_crops.engine.processes import join_processes
from mmseg_crops.errors import UsageError
from mmseg_crops.inference.builtin import find_model
from mmseg_crops.inference.card import Resize, Scale
from mmseg_crops.inference.tiler import round_up
from mmseg_crops.upstream.default_device import running_on

#: Adds model-labelled photos to a training data set. It is given the config and that data set.
Teacher = Callable[[Config, Any], None]
_PLUGIN = "mmseg_crops.plugin"


def resolve(
    config: str | Path, options: RunOptions, training: bool = True, teacher: Teacher | None = None
) -> Config:
    """Return the config of a run that trains, or else scores ``options.init``. Print each key that changed."""
    cfg, written = read_with_authors(config)
    try:
        cfg.merge_from_dict(copy.deepcopy(options.cfg_options))
    except (TypeError, KeyError) as error:
        raise UsageError(f"--cfg-options does not fit {cfg.filename}: {error}") from error
    flags = {key for name, value in options.cfg_options.items() for key in leaves_of(value, name)}
    return _resolve(cfg, replace(written, in_flags=Keys(frozenset(flags))), options, training, teacher)


def resolve_loaded(cfg: Config, training: bool = True) -> Config:
    """Resolve a config that another's script has read, and has perhaps changed since."""
    cfg = as_plain(copy.deepcopy(cfg))
    tta = "module" in cfg.get("model", {})
    if tta:  # upstream's test.py has already applied --tta
        cfg.model = cfg.model.module
        cfg.get("tta_model", {}).pop("module", None)
    content = cfg.to_dict()
    if cfg.filename and Path(cfg.filename).is_file():
        as_read, written = read_with_authors(cfg.filename)
        if tta:
            cfg.test_dataloader.dataset.pipeline = as_read.test_dataloader.dataset.pipeline
            content = cfg.to_dict()
        changed = {key for key, *_ in differences(as_read.to_dict(), content)}
        # The script's own flags are the only trace of a value that repeats the file's.
        flags = {word.partition("=")[0] for word in sys.argv if "--cfg-options" in sys.argv and "=" in word}
        flags = {key for key in flags | changed & {"data_root"} if value_at(content, key, cfg) is not cfg}
        files = written.in_files | Keys(frozenset(changed))
        used = written.used | {key.partition(".")[0] for key in changed - flags}
        written = replace(written, in_files=files, in_flags=Keys(frozenset(flags)), used=used)
    else:
        written = Written(Keys(frozenset(content)), flat=True)
    return _resolve(cfg, written, RunOptions(tta=tta), training, None)


def _resolve(
    cfg: Config, written: Written, options: RunOptions, training: bool, teacher: Teacher | None
) -> Config:
    if not isinstance(cfg.get("model"), dict):
        raise UsageError(f"{cfg.filename}: has no model. Give a complete config.")
    checks.check_variables(cfg, written)
    before = copy.deepcopy(cfg.to_dict())
    cfg.model = segmentor_of(cfg)
    if (
        options.data
        and not value_at(cfg, "train_dataloader.dataset.pipeline")
        and not value_at(cfg, "train_dataloader.dataset.type")
    ):
        _add_recipe(cfg, written)
    for key in ("train_dataloader", "train_cfg", "optim_wrapper") if training else ("test_dataloader",):
        if not cfg.get(key):
            raise UsageError(
                f"{cfg.filename}: has no {key}. Give a complete config, or a model alone with --data DATA."
            )
    written = _apply_flags(cfg, written, options)
    segments = _is_segmentor(cfg)
    if options.data and not segments:
        raise UsageError(
            f"model.type is {type_of(cfg.model)}, which does not learn a data set's classes from masks: it gives "
            "depth, or takes its classes as text. Choose another config."
        )
    new_data = data.point_at_data(cfg, written, options.data)
    checks.check_arguments(cfg, written)
    data.settle_working_size(cfg, written)
    if cfg.launcher == "none":
        cfg.device = choose_device(cfg.get("device"), lambda: build_network(describe(cfg.model)), training)
    else:
        cfg.device = join_processes(cfg)
    cfg.resume &= training
    if training:
        work_folder.claim(Path(cfg.work_dir), cfg.resume, cfg.overwrite)
        weights.set_precision(cfg, options.amp)
    if segments:
        checks.check_test_cfg(cfg, written)
        _add_our_hook(cfg)
        with running_on(cfg.device):
            _fit(cfg, written, options, training, new_data, teacher)
    elif training:
        set_budget(cfg, written, options, 1, None)
    cfg.pop("short_runs", None)
    if options.tta:
        scoring.use_tta(cfg)
    _complete(cfg, training)
    _print_changes(before, cfg.to_dict())
    return cfg


def _add_recipe(cfg: Config, written: Written) -> None:
    """Give a config that has no data pipeline, such as a model alone, the kale recipe's keys that it lacks."""
    for key, value in Config.fromfile(str(CONFIGS / "_base_" / "kale.py")).to_dict().items():
        if cfg.get(key) is None:
            cfg[key] = value
        elif isinstance(value, dict) and key not in ("model", "custom_imports") and "type" not in cfg[key]:
            cfg[key] = Config._merge_a_into_b(cfg[key], value)
    padding = cfg.model.setdefault("data_preprocessor", dict(type="SegDataPreProcessor"))
    if not (padding.get("size") or padding.get("size_divisor")):
        cfg.model.data_preprocessor.update(size_divisor=32, test_cfg=dict(size_divisor=32))
    cfg.model.test_cfg = cfg.model.get("test_cfg") or dict(mode="whole")
    if not weights.has_pretrained_weights(cfg):
        weights.train_backbone_at_full_rate(cfg, written)


def _apply_flags(cfg: Config, written: Written, options: RunOptions) -> Written:
    cfg.work_dir = str(
        options.work_dir or cfg.get("work_dir") or Path("work_dirs", Path(cfg.filename or "run").stem)
    )
    cfg.launcher = options.launcher if options.launcher != "none" else cfg.get("launcher", "none")
    cfg.device = options.device or cfg.get("device")
    cfg.resume = options.resume or cfg.get("resume", False)
    cfg.overwrite = options.overwrite or cfg.get("overwrite", False)
    if options.init:
        if "://" in str(options.init):
            cfg.load_from = str(options.init)
        elif file := find_model(options.init):
            cfg.load_from = str(file)
        else:
            raise UsageError(f"--init {options.init}: that model has no weights to start from.")
    if options.seed is not None:
        cfg.randomness = dict(cfg.get("randomness") or {}, seed=options.seed)
    if options.pretrained:
        weights.set_pretrained(cfg, str(options.pretrained))
        if options.pretrained == "none" and has_our_loop(cfg):
            weights.train_backbone_at_full_rate(cfg, written)
    if options.batch:
        cfg.train_dataloader.batch_size = options.batch
        return replace(written, in_flags=written.in_flags | Keys(frozenset(["train_dataloader.batch_size"])))
    return written


def _is_segmentor(cfg: Config) -> bool:
    found = MODELS.get(type_of(cfg.model))
    if found is None:
        raise UsageError(
            f"model.type is {cfg.model.get('type')!r}, which is not registered. Check custom_imports."
        )
    return issubclass(found, EncoderDecoder) and type_of(cfg.model) != "DepthEstimator"


def _add_our_hook(cfg: Config) -> None:
    """Every run leaves ``model.pth`` and can be resumed, whatever other hooks it has."""
    hooks = dicts_in([cfg.get("default_hooks"), cfg.get("custom_hooks")])
    if all(type_of(hook) != "CropCheckpointHook" for _, hook in hooks):
        cfg.default_hooks = dict(cfg.get("default_hooks") or {}, model_file=dict(type="CropCheckpointHook"))


def _fit(
    cfg: Config,
    written: Written,
    options: RunOptions,
    training: bool,
    new_data: bool,
    teacher: Teacher | None,
) -> None:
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
    if own_classes or new_data or isinstance(inner_datasets(first)[0], CropDataset):
        data.fit_heads(cfg, first, written, training)
    # Our recipes leave the scale and the tiles to the data. Upstream's configs state theirs.
    ours = (
        any(type_of(cfg.get(key) or {}).startswith("Crop") for key in ("val_cfg", "test_cfg"))
        or "short_runs" in cfg
    )
    if training:
        check_description(describe(cfg.to_dict()["model"]), cfg.filename or "config", {})
        if teacher:
            teacher(cfg, first)
            first = data.build_dataset(cfg, "train")
        written = _fit_training(cfg, written, options, first)
        scale = _training_scale(cfg) if ours else None
        if scale:
            scoring.score_at(cfg, written, scale, datasets.values())
            scoring.tile_large_photos(cfg, written, scale)
    elif ours:
        content = read_checkpoint(cfg.load_from) if cfg.get("load_from") else {}
        written = _as_released(written, content)
        followed = content and scoring.follow_model_file(cfg, written, content, first)
        if content and not followed and (scale := _training_scale(cfg)):
            scoring.score_at(cfg, written, scale, [first])
    if "model.test_cfg" in written.in_flags or (
        "model.test_cfg" in written and "val_cfg.try_tiles" not in written
    ):
        (cfg.get("val_cfg") or {}).pop("try_tiles", None)
    scoring.link_pipelines(cfg, written, ours)


def _as_released(written: Written, content: dict[str, Any]) -> Written:
    """A checkpoint that stores no config was scored by its card, whatever the config dumped beside it says."""
    if not written.flat or not content or "cfg" in content.get("meta", {}):
        return written
    scored_by = ("model.test_cfg", "val_dataloader.dataset.pipeline", "test_dataloader.dataset.pipeline")
    return replace(
        written,
        in_files=Keys(frozenset(key for key in written.in_files.names if not key.startswith(scored_by))),
    )


def _fit_training(cfg: Config, written: Written, options: RunOptions, dataset: Any) -> Written:
    resumed = work_folder.last_checkpoint(Path(cfg.work_dir)) if cfg.resume else None
    if resumed:
        seed = value_at(cfg, "randomness.seed")
        if (options.seed is not None or "randomness.seed" in written.in_flags) and seed != resumed[
            "training"
        ]["seed"]:
            raise UsageError(
                f"{cfg.work_dir}: its run has the seed {resumed['training']['seed']}. Resume it without another."
            )
        cfg.randomness = dict(cfg.get("randomness") or {}, seed=resumed["training"]["seed"])
        short_runs.apply_settings(cfg, resumed["training"]["fitted"] or {}, written)
    set_budget(cfg, written, options, len(dataset), resumed)
    if resumed:
        return _as_released(written, resumed)
    if ladder := cfg.get("short_runs"):
        short_runs.apply_settings(
            cfg, short_runs.settings_for_budget(cfg, ladder, written, len(dataset), cfg.device), written
        )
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


def _complete(cfg: Config, training: bool) -> None:
    """Add what upstream's own scripts need to repeat the run."""
    imports = value_at(cfg, "custom_imports.imports") or []
    imports = [imports] if isinstance(imports, str) else list(imports)
    cfg.custom_imports = dict(
        cfg.get("custom_imports") or {}, imports=[_PLUGIN] * (_PLUGIN not in imports) + imports
    )
    cfg.setdefault("default_scope", "mmseg")
    if cfg.get("runner_type", "Runner") == "Runner":
        cfg.runner_type = "CropRunner"
    if cfg.runner_type != "CropRunner":
        raise UsageError(
            f"runner_type is {cfg.runner_type!r}. Remove it, or train with upstream's own train.py."
        )
    if training and value_at(cfg, "randomness.seed") is None:
        cfg.randomness = dict(cfg.get("randomness") or {}, seed=int(sync_random_seed()))


def _print_changes(before: dict[str, Any], after: dict[str, Any]) -> None:
    def short(value: Any) -> str:
        text = repr(value)
        return text if len(text) <= 90 else text[:87] + "..."

    changes = [
        change
        for change in differences(before, after)
        if change[0] not in (*work_folder.OF_THIS_CALL, "short_runs")
    ]
    if changes:
        lines = (f"  {key}: {short(old)} → {short(new)}" for key, old, new in changes)
        log.info("Changed for this run:\n%s", "\n".join(lines))
