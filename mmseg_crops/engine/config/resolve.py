"""The one step from config, flags and data to a complete, plain config. The runner runs exactly that."""

import copy
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

from mmengine.config import Config
from mmengine.dist import sync_random_seed
from mmengine.utils import import_modules_from_strings
from mmseg.models import EncoderDecoder
from mmseg.registry import MODELS

from mmseg_crops.core.console import log
from mmseg_crops.core.errors import UsageError
from mmseg_crops.deploy.checkpoint.description import build_network, describe
from mmseg_crops.deploy.checkpoint.pipeline import segmentor_of, type_of
from mmseg_crops.deploy.device import choose_device
from mmseg_crops.engine import work_folder
from mmseg_crops.engine.config import checks, data, scoring, weights
from mmseg_crops.engine.config.budget import has_our_loop, set_budget
from mmseg_crops.engine.config.fit import Teacher, fit
from mmseg_crops.engine.config.keys import Keys, Written, dicts_in, differences, leaves_of, set_at, value_at
from mmseg_crops.engine.config.options import RunOptions
from mmseg_crops.engine.config.reading import CONFIGS, as_plain, read_with_authors
from mmseg_crops.engine.processes import join_processes
from mmseg_crops.inference.builtin import find_model
from mmseg_crops.upstream.default_device import running_on

_PLUGIN = "mmseg_crops.plugin"
#: Keys that say how to fit a run. Once it is fitted, they go.
_SETTLED = ("short_runs", "centre_head")


def resolve(
    config: str | Path, options: RunOptions, training: bool = True, teacher: Teacher | None = None
) -> Config:
    """Return the config of a run that trains, or else scores ``options.init``. Print each changed key."""
    cfg, written = read_with_authors(config)
    try:
        for name, value in options.cfg_options.items():  # merged together, `a=…` would drop an `a.b=…`
            cfg.merge_from_dict({name: copy.deepcopy(value)})
    except (TypeError, KeyError) as error:
        raise UsageError(f"--cfg-options does not fit {cfg.filename}: {error}") from error
    if any(name.startswith("custom_imports") for name in options.cfg_options):
        with checks.refusing("custom_imports"):
            import_modules_from_strings(**cfg.custom_imports)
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
            f"model.type is {type_of(cfg.model)}, which does not learn a data set's classes from "
            "masks: it gives depth, or takes its classes as text. Choose another config."
        )
    new_data = data.point_at_data(cfg, written, options.data)
    checks.check_arguments(cfg, written)
    data.match_reduce_zero_label(cfg, written)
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
            fit(cfg, written, options, training, new_data, teacher)
    elif training:
        set_budget(cfg, written, options, 1, None)
    for key in _SETTLED:
        cfg.pop(key, None)
    if options.tta:
        scoring.use_tta(cfg)
    _complete(cfg, training)
    _print_changes(before, cfg.to_dict())
    return cfg


def _add_recipe(cfg: Config, written: Written) -> None:
    """Give a config without a data set, such as a model alone, the kale recipe's keys that it lacks."""
    for key, value in Config.fromfile(str(CONFIGS / "_base_" / "kale.py")).to_dict().items():
        if cfg.get(key) is None:
            cfg[key] = value
        elif isinstance(value, dict) and key not in ("model", "custom_imports") and "type" not in cfg[key]:
            cfg[key] = Config._merge_a_into_b(cfg[key], value)
    padding = cfg.model.setdefault("data_preprocessor", dict(type="SegDataPreProcessor"))
    if not (padding.get("size") or padding.get("size_divisor")):
        cfg.model.data_preprocessor.update(size_divisor=32, test_cfg=dict(size_divisor=32))
    if "model.test_cfg" not in written:
        cfg.model.test_cfg = dict(mode="whole")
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
    if options.out:
        first = "test_evaluator.0" if isinstance(cfg.test_evaluator, list) else "test_evaluator"
        set_at(cfg, f"{first}.output_dir", str(options.out))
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


def _complete(cfg: Config, training: bool) -> None:
    """Add what upstream's own scripts need to repeat the run."""
    imports = value_at(cfg, "custom_imports.imports") or []
    imports = [imports] if isinstance(imports, str) else list(imports)
    cfg.custom_imports = dict(
        cfg.get("custom_imports") or {}, imports=[_PLUGIN] * (_PLUGIN not in imports) + imports
    )
    if cfg.setdefault("default_scope", "mmseg") != "mmseg":
        raise UsageError(
            f"default_scope is {cfg.default_scope!r}. Use 'mmseg', and prefix other packages' types."
        )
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
        if change[0] not in (*work_folder.OF_THIS_CALL, *_SETTLED)
    ]
    if changes:
        lines = (f"  {key}: {short(old)} → {short(new)}" for key, old, new in changes)
        log.info("Changed for this run:\n%s", "\n".join(lines))
