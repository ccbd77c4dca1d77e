"""Refusing, by name, the keys that would be accepted and ignored or would fail once training has begun."""

import difflib
import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from mmengine.config import Config
from mmengine.registry import DefaultScope
from mmseg import registry

from mmseg_crops.core.errors import UsageError, first_line
from mmseg_crops.data.dataset import SPLITS
from mmseg_crops.deploy.checkpoint.description import describe, foreign_modules
from mmseg_crops.deploy.checkpoint.pipeline import type_of
from mmseg_crops.engine.config.keys import Written, dicts_in, differences, value_at

#: The top-level keys that something reads. Any other is a variable of the config's file.
RUNNER_KEYS = frozenset(
    [f"{split}_{part}" for split in SPLITS for part in ("dataloader", "cfg")]
    + [
        "activation_checkpointing",
        "auto_scale_lr",
        "centre_head",
        "compile",
        "custom_hooks",
        "custom_imports",
        "data_root",
        "default_hooks",
        "default_scope",
        "device",
        "efficient_conv_bn_eval",
        "env_cfg",
        "experiment_name",
        "find_unused_parameters",
        "launcher",
        "load_from",
        "log_level",
        "log_processor",
        "model",
        "model_wrapper_cfg",
        "optim_wrapper",
        "overwrite",
        "param_scheduler",
        "randomness",
        "resume",
        "runner_type",
        "short_runs",
        "sync_bn",
        "test_evaluator",
        "tta_model",
        "tta_pipeline",
        "val_evaluator",
        "visualizer",
        "work_dir",
    ]
)
#: Where the value of a usual variable, or of a key of MMSegmentation 0.x, takes effect.
_BELONGS_IN = {
    "checkpoint_config": "default_hooks.checkpoint",
    "data_preprocessor": "model.data_preprocessor",
    "evaluation": "val_evaluator",
    "log_config": "default_hooks.logger",
    "lr_config": "param_scheduler",
    "optimizer": "optim_wrapper.optimizer",
    "resume_from": "load_from",
    "runner": "train_cfg",
    "seed": "randomness.seed",
    "test_pipeline": "test_dataloader.dataset.pipeline",
    "train_pipeline": "train_dataloader.dataset.pipeline",
    "val_pipeline": "val_dataloader.dataset.pipeline",
}
_OBJECTIONS = (
    TypeError,
    KeyError,
    ValueError,
    AssertionError,
    AttributeError,
    ImportError,
    FileNotFoundError,
)
_DEFAULT_LOOPS = {"val_cfg": "ValLoop", "test_cfg": "TestLoop"}
_POINT_REND = ("subdivision_steps", "subdivision_num_points", "scale_factor")


@contextmanager
def refusing(key: str) -> Iterator[None]:
    """Turn a constructor's objection to its arguments into a refusal that names the key."""
    try:
        yield
    except _OBJECTIONS as error:
        raise UsageError(
            f"{key} cannot be built ({type(error).__name__}: {first_line(error)}). Correct it."
        ) from error


def check_variables(cfg: Config, written: Written) -> None:
    """Refuse a top-level key of the user's that looks like a setting, but that nothing reads."""
    content = cfg.to_dict()
    parts = [part for key in RUNNER_KEYS & set(content) for _, part in dicts_in({key: content[key]})]
    values = [value for part in parts for value in part.values()]
    has_own_hooks = any(
        not _is_ours_or_upstreams(registry.HOOKS.get(h["type"])) for h in cfg.get("custom_hooks") or ()
    )
    for name in sorted(set(content) - RUNNER_KEYS - {"metainfo"}):
        if name == "data_preprocessor" and "data_preprocessor" not in cfg.model:
            continue
        meant = _BELONGS_IN.get(name) or next(
            iter(difflib.get_close_matches(name, RUNNER_KEYS, 1, 0.88)), None
        )
        if name in written.in_flags:
            ignored = bool(meant) or not has_own_hooks  # a user's hook may read `runner.cfg`
        else:
            suspect = (
                written.on_purpose(name) and name not in written.used and (meant or name in written.replaced)
            )
            ignored = bool(suspect) and all(any(differences(content[name], value)) for value in values)
        if ignored:
            remedy = f"Set {meant} instead" if meant else "Set the keys that use it instead"
            raise UsageError(f"{cfg.filename}: nothing reads the key {name}. {remedy}, or remove it.")


def check_arguments(cfg: Config, written: Written) -> None:
    """Refuse an argument that its class does not take. One inherited from another class is dropped."""
    for key, part, kind, also in _parts(cfg):
        name = part.get("type", _DEFAULT_LOOPS.get(key))
        if name is None or part.get("_scope_", "mmseg") != "mmseg":
            continue
        with DefaultScope.overwrite_default_scope("mmseg"):
            found = kind.get(name) if isinstance(name, str) else name
        if found is None:
            raise UsageError(
                f"{key}.type is {name!r}, which is not registered. Check it, or add its module to "
                "custom_imports."
            )
        if (taken := _arguments_of(found)) is None:
            continue
        for argument in [name for name in part if name not in {"type", "_scope_", *also, *taken}]:
            if f"{key}.{argument}" not in written and f"{key}.type" in written:
                del part[argument]
                continue
            near = difflib.get_close_matches(argument, taken, 1)
            if key == "test_cfg" and argument in ("mode", "crop_size", "stride"):
                near = [f"model.test_cfg.{argument}"]
            remedy = f"Use {near[0]}, or remove it." if near else "Remove it."
            raise UsageError(f"{key}.{argument} is no argument of {found.__name__}. {remedy}")


def _parts(cfg: Config) -> Iterator[tuple[str, Any, Any, tuple[str, ...]]]:
    """Yield each part that a registry builds: key, part, registry, and the keys that its builder reads."""

    def each(key: str, kind: Any, *also: str) -> Iterator[tuple[str, Any, Any, tuple[str, ...]]]:
        value = value_at(cfg, key)
        if isinstance(value, dict):
            yield key, value, kind, also
        for index in range(len(value) if isinstance(value, list | tuple) else 0):
            yield from each(f"{key}.{index}", kind, *also)

    for split in SPLITS:
        yield from each(f"{split}_cfg", registry.LOOPS)
        if not value_at(cfg, f"{split}_evaluator.metrics"):
            yield from each(f"{split}_evaluator", registry.METRICS)
        yield from each(f"{split}_dataloader.sampler", registry.DATA_SAMPLERS)
        for key in dataset_keys(cfg, split):
            yield from each(key, registry.DATASETS)
            yield from each(f"{key}.pipeline", registry.TRANSFORMS)
    yield from each("optim_wrapper", registry.OPTIM_WRAPPERS, "paramwise_cfg", "constructor")
    for key in ("custom_hooks", *(f"default_hooks.{name}" for name in cfg.get("default_hooks") or ())):
        yield from each(key, registry.HOOKS, "priority")


def dataset_keys(cfg: Config, split: str) -> list[str]:
    """Return the keys of a loader's data sets, inside any wrappers such as ``RepeatDataset``."""

    def inside(key: str) -> list[str]:
        dataset = value_at(cfg, key)
        if not isinstance(dataset, dict):
            return []
        inner = ["dataset"] * ("dataset" in dataset) + [
            f"datasets.{n}" for n in range(len(dataset.get("datasets", ())))
        ]
        return [found for name in inner for found in inside(f"{key}.{name}")] if inner else [key]

    return inside(f"{split}_dataloader.dataset")


def _is_ours_or_upstreams(found: Any) -> bool:
    return getattr(found, "__module__", "").split(".")[0] in ("mmcv", "mmengine", "mmseg", "mmseg_crops")


def _arguments_of(found: Any) -> set[str] | None:
    """Return a constructor's arguments, with those that it hands to its parents; None if it may take any."""
    taken: set[str] = set()
    for parent in getattr(found, "__mro__", [object])[:-1]:
        if "__init__" in vars(parent):
            parameters = list(inspect.signature(vars(parent)["__init__"]).parameters.values())[1:]
            taken |= {parameter.name for parameter in parameters if parameter.kind < parameter.VAR_KEYWORD}
            if all(parameter.kind != parameter.VAR_KEYWORD for parameter in parameters):
                return taken
            if not _is_ours_or_upstreams(parent):
                break
    return None


def check_padding(cfg: Config) -> None:
    """Refuse a preprocessor that would fail at the first training step, as in a few of upstream's configs."""
    given = cfg.model.get("data_preprocessor") or {}
    if type_of(given) == "SegDataPreProcessor" and (given.get("size") is None) == (
        given.get("size_divisor") is None
    ):
        raise UsageError(
            "model.data_preprocessor needs either size or size_divisor. Set one, such as "
            "size=(512, 512), and the other to None."
        )


def check_test_cfg(cfg: Config, written: Written) -> None:
    """Refuse keys of ``model.test_cfg`` that its mode does not read, and tiles that would leave gaps."""
    test_cfg = cfg.model.get("test_cfg") or {}
    mode = test_cfg.get("mode")
    if mode not in ("whole", "slide"):
        raise UsageError(f"model.test_cfg.mode is {mode!r}. Use 'whole' or 'slide'.")
    read = ["mode", *(("crop_size", "stride") if mode == "slide" else ())]
    read += _POINT_REND if any(type_of(part) == "PointHead" for _, part in dicts_in(cfg.model)) else ()
    may_read_more = foreign_modules(describe(cfg.model.decode_head))
    for name in test_cfg:
        if name not in read and written.on_purpose(f"model.test_cfg.{name}") and not may_read_more:
            raise UsageError(
                f"model.test_cfg.{name} has no effect with mode='{mode}'. Change the mode, or remove it."
            )
    for name in read[1:3] if mode == "slide" else ():
        pair = test_cfg.get(name)
        if not (
            isinstance(pair, list | tuple) and len(pair) == 2 and all(type(n) is int and n > 0 for n in pair)
        ):
            raise UsageError(
                f"model.test_cfg.{name} is {pair}. Slide mode needs a height and a width in pixels."
            )
    if mode == "slide" and any(
        step > side for step, side in zip(test_cfg["stride"], test_cfg["crop_size"], strict=True)
    ):
        raise UsageError(
            "model.test_cfg.stride is over crop_size, which leaves gaps between the tiles. Lower it."
        )
