"""From a config's name and a user's flags to the config of one run."""

import math
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mmengine.config import Config

from mmseg_crops.console import log
from mmseg_crops.deploy.device import require_device
from mmseg_crops.engine import work_folder
from mmseg_crops.engine.fit import is_ours
from mmseg_crops.errors import CropsError, UsageError
from mmseg_crops.inference.builtin import find_model

_PACKAGE = Path(__file__).parents[1]
#: Inside the package once installed, beside it in a checkout.
CONFIGS = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"


def shipped_configs() -> list[str]:
    """Return the names of the configs that come with the package, such as ``kale/upernet_swin``."""
    return sorted(f"{path.parent.name}/{path.stem}" for path in CONFIGS.glob("[!_]*/*.py"))


def read_config(config: str | Path) -> Config:
    """Read a config by its path or its name."""
    name = Path(config).as_posix().removeprefix("configs/").removesuffix(".py")
    matches = [CONFIGS / f"{full}.py" for full in shipped_configs() if name in (full, full.partition("/")[2])]
    path = Path(config) if Path(config).is_file() else next(iter(matches), None)
    if path is None:
        raise UsageError(
            f"{config}: no such config. Give a file, or one of:\n  " + "\n  ".join(shipped_configs())
        )
    # A config's `custom_imports` may name a module beside it or in the current folder.
    sys.path += [
        str(folder)
        for folder in (path.resolve().parent, Path.cwd())
        if str(folder) not in sys.path and CONFIGS not in folder.parents
    ]
    try:
        return Config.fromfile(str(path))
    except CropsError:
        raise
    except Exception as error:  # a config is a program, and can fail in any way
        cause = error.__cause__ or error.__context__ or error
        raise UsageError(f"{path}: cannot be read as a config ({type(cause).__name__}: {cause}).") from error


@dataclass(frozen=True)
class RunOptions:
    """The flags of ``mmseg-crops train`` and ``tools/train.py``."""

    data: str | Path | None = None
    work_dir: str | Path | None = None
    minutes: float | None = None
    iters: int | None = None
    epochs: float | None = None
    batch: int | None = None
    seed: int | None = None
    device: str | None = None
    resume: bool = False
    overwrite: bool = False
    init: str | Path | None = None
    pretrained: str | Path | None = None
    launcher: str = "none"
    cfg_options: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if sum(value is not None for value in (self.minutes, self.iters, self.epochs)) > 1:
            raise UsageError("Give only one of --minutes, --iters and --epochs.")
        for name in ("minutes", "iters", "epochs", "batch"):
            if getattr(self, name) is not None and not 0 < getattr(self, name) < math.inf:
                raise UsageError(f"--{name} is {getattr(self, name)}. Give a number above 0.")
        if self.seed is not None and not 0 <= self.seed < 2**31:
            raise UsageError(f"--seed is {self.seed}. Give a number from 0 to {2**31 - 1}.")
        if self.device and self.device != "auto":
            require_device(self.device)


def run_config(config: str | Path, options: RunOptions) -> Config:
    """Read ``config`` and apply ``options``."""
    cfg = read_config(config)
    if options.data and not is_ours(cfg):
        cfg = _on_our_recipe(cfg)
    cfg.merge_from_dict(options.cfg_options)
    cfg.work_dir = str(options.work_dir or cfg.get("work_dir") or Path("work_dirs", Path(cfg.filename).stem))
    cfg.launcher, cfg.device = options.launcher, None if options.device == "auto" else options.device
    cfg.resume = options.resume or cfg.get("resume", False)
    cfg.overwrite = options.overwrite or cfg.get("overwrite", False)
    if options.data:
        cfg.data_root = str(options.data)
    if options.init:
        if (file := find_model(options.init)) is None:
            raise UsageError(f"--init {options.init}: that model has no weights to start from.")
        cfg.load_from = str(file)
    if options.seed is not None:
        cfg.randomness = dict(cfg.get("randomness", {}), seed=options.seed)
    if options.batch:
        cfg.train_dataloader.batch_size, cfg.pinned = options.batch, ["batch"]
    if options.pretrained:
        _set_pretrained(cfg, str(options.pretrained))
    _set_budget(cfg, options)
    return cfg


def _on_our_recipe(foreign: Config) -> Config:
    """Keep an upstream config's model, and train it as the kale models are trained."""
    if "model" not in foreign:
        raise UsageError(f"{foreign.filename}: has no model. Give a complete config.")
    log.info(
        "%s is not written for prepared data sets: its model trains on the kale recipe.", foreign.filename
    )
    recipe = Config.fromfile(str(CONFIGS / "_base_" / "kale.py"))
    model = dict(foreign.model, data_preprocessor=recipe.model.data_preprocessor, test_cfg=dict(mode="whole"))
    return Config(recipe.to_dict() | dict(model=model), filename=foreign.filename, cfg_text=foreign.text)


def _set_pretrained(cfg: Config, file: str) -> None:
    name = (cfg.model.get("init_cfg") or {}).get("name", "")
    cfg.model.pop("pretrained", None)
    cfg.model.backbone.pop("init_cfg", None)
    cfg.model.init_cfg = None if file == "none" else dict(type="HubWeights", name=name, file=file)
    keys = (cfg.get("optim_wrapper") or {}).get("paramwise_cfg", {}).get("custom_keys", {})
    if file == "none" and "backbone" in keys:
        keys["backbone"].pop("lr_mult", None)  # the lower rate is there to spare pretrained weights


def _set_budget(cfg: Config, options: RunOptions) -> None:
    given = {"minutes": options.minutes, "max_iters": options.iters, "epochs": options.epochs}
    if not is_ours(cfg):
        if options.minutes or options.epochs or (options.iters and "max_iters" not in cfg.train_cfg):
            raise UsageError(f"{cfg.filename}: upstream's loop cannot follow that budget. Add --data DATA.")
        if options.iters:
            cfg.train_cfg.max_iters = options.iters
        return
    in_options = any(f"train_cfg.{key}" in options.cfg_options for key in given)
    if in_options and not any(given.values()):
        given = {key: options.cfg_options.get(f"train_cfg.{key}") for key in given}
    if cfg.resume and not any(given.values()) and (last := work_folder.last_checkpoint(Path(cfg.work_dir))):
        clock = last["training"]["loop"]["clock"]
        given |= {"minutes": clock["seconds"] and clock["seconds"] / 60, "max_iters": clock["steps"]}
    if any(given.values()):
        for key, value in given.items():
            cfg.train_cfg.pop(key, None)
            if value:
                cfg.train_cfg[key] = value
