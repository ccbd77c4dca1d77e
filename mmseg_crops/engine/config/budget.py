"""The length of a run: ``--minutes``, ``--iters`` and ``--epochs``, and a schedule stretched to them."""

from pathlib import Path
from typing import Any

from mmengine.config import Config
from mmseg.registry import LOOPS

from mmseg_crops.core.console import log
from mmseg_crops.core.errors import UsageError
from mmseg_crops.deploy.checkpoint.pipeline import type_of
from mmseg_crops.engine.config.keys import Written
from mmseg_crops.engine.config.options import RunOptions
from mmseg_crops.engine.config.reading import read_config
from mmseg_crops.engine.loops.train_loop import BUDGETS, CropTrainLoop, steps_in

#: The steps that a ``param_scheduler`` counts over a budget in minutes.
_SCHEDULER_STEPS = 10_000
_LOOP_LENGTHS = (*BUDGETS, "max_epochs")
_LENGTHS = ("T_max", "step_size", "total_steps", "milestones", "periods")


def has_our_loop(cfg: Config) -> bool:
    """Tell whether a config trains with ``CropTrainLoop``."""
    found = LOOPS.get(type_of(cfg.get("train_cfg") or {}) or "IterBasedTrainLoop")
    return isinstance(found, type) and issubclass(found, CropTrainLoop)


def length_in_file(cfg: Config) -> list[Any]:
    """Return the length that a config's file gives, whatever the flags said."""
    loop = (
        read_config(cfg.filename).get("train_cfg") if cfg.filename and Path(cfg.filename).is_file() else None
    )
    return [(loop or {}).get(key) for key in _LOOP_LENGTHS]


def set_budget(cfg: Config, written: Written, options: RunOptions, photos: int, resumed: Any) -> None:
    """Apply the flags' budget, else the user's own over an inherited one, else that of the run to resume."""
    loop = cfg.train_cfg
    flags = {"minutes": options.minutes, "max_iters": options.iters, "epochs": options.epochs}
    budget = {key: value for key, value in flags.items() if value}
    in_flags = [key for key in _LOOP_LENGTHS if f"train_cfg.{key}" in written.in_flags and loop.get(key)]
    if budget and in_flags:
        raise UsageError(f"train_cfg.{in_flags[0]} and a flag both give the budget. Give one of them.")
    # Upstream's way to go on for longer is to raise the length in the config.
    edited = resumed and resumed["training"].get("length_in_file") not in (None, length_in_file(cfg))
    if resumed and not (
        budget or in_flags or (edited and any(f"train_cfg.{key}" in written for key in _LOOP_LENGTHS))
    ):
        budget = _budget_of(resumed["training"]["loop"])
    if "max_epochs" in loop:
        _set_epochs(cfg, written, budget)
    elif has_our_loop(cfg):
        _set_ours(cfg, written, budget, in_flags)
    elif budget:
        _set_upstreams(cfg, written, budget, photos)


def _budget_of(state: dict[str, Any]) -> dict[str, float]:
    clock = state["clock"]
    if state.get("epochs"):
        return {"epochs": state["epochs"]}
    return {"minutes": clock["seconds"] / 60} if clock["seconds"] else {"max_iters": clock["steps"]}


def _set_ours(cfg: Config, written: Written, budget: dict[str, Any], in_flags: list[str]) -> None:
    loop = cfg.train_cfg
    if not budget:
        given = [key for key in BUDGETS if loop.get(key) is not None]
        chosen = in_flags or [key for key in given if f"train_cfg.{key}" in written] or given
        if len(chosen) != 1:
            raise UsageError(
                f"train_cfg needs one of {', '.join(BUDGETS)}, and has {len(chosen)}. Set the others to None."
            )
        budget = {chosen[0]: loop[chosen[0]]}
    for key in BUDGETS:
        loop.pop(key, None)
    loop.update(budget)
    if "minutes" not in budget:
        loop.pop("scheduler_steps", None)
    if cfg.get("param_scheduler"):
        if "train_cfg.schedule" in written.in_flags:
            raise UsageError("train_cfg.schedule has no effect beside a param_scheduler. Remove one of them.")
        loop.pop("schedule", None)
        if "minutes" in budget and not loop.get("scheduler_steps"):
            raise UsageError("param_scheduler counts steps, so it cannot follow --minutes. Use --iters.")


def _set_upstreams(cfg: Config, written: Written, budget: dict[str, Any], photos: int) -> None:
    loop, minutes = cfg.train_cfg, budget.get("minutes")
    if "max_iters" not in loop or (minutes and type_of(loop) not in ("", "IterBasedTrainLoop")):
        raise UsageError(
            f"train_cfg.type is {type_of(loop)}, which cannot follow that budget. Set its own length."
        )
    steps = budget.get("max_iters") or _SCHEDULER_STEPS
    if "epochs" in budget:
        steps = steps_in(budget["epochs"], photos, cfg.train_dataloader.get("batch_size", 1))
    if minutes and cfg.get("param_scheduler") and "param_scheduler" in written:
        steps = loop.max_iters  # its steps stay as the user wrote them, and are spread over the minutes
    _stretch(cfg, written, loop.max_iters, steps, by_epoch=False)
    loop.max_iters = steps
    if minutes:
        for key in (
            "max_iters",
            "by_epoch",
            *(k for k in ("val_interval", "val_begin") if not written.on_purpose(f"train_cfg.{k}")),
        ):
            loop.pop(key, None)
        loop.update(type="CropTrainLoop", minutes=minutes, scheduler_steps=steps)


def _set_epochs(cfg: Config, written: Written, budget: dict[str, Any]) -> None:
    sampler = cfg.train_dataloader.get("sampler")
    if type_of(sampler) in ("InfiniteSampler", "SeekableSampler"):
        if "train_dataloader.sampler" in written:
            raise UsageError("train_dataloader.sampler never ends an epoch. Use dict(type='DefaultSampler').")
        cfg.train_dataloader.sampler = dict(type="DefaultSampler", shuffle=sampler.get("shuffle", True))
    if budget:
        if not float(budget.get("epochs", 0.5)).is_integer():
            raise UsageError(
                "train_cfg counts max_epochs, so give its budget with --epochs, as a whole number."
            )
        _stretch(cfg, written, cfg.train_cfg.max_epochs, int(budget["epochs"]), by_epoch=True)
        cfg.train_cfg.max_epochs = int(budget["epochs"])


def _stretch(cfg: Config, written: Written, old: int, new: int, by_epoch: bool) -> None:
    """Stretch the inherited schedulers and validation interval from the length ``old`` to ``new``."""
    if old == new:
        return
    loop, schedulers = cfg.train_cfg, cfg.get("param_scheduler") or []
    schedulers = [schedulers] if isinstance(schedulers, dict) else schedulers
    for key in ("val_interval", "val_begin"):
        if key in loop and f"train_cfg.{key}" not in written:
            # A short run would otherwise spend its time on validation.
            loop[key] = max(
                round(loop[key] * new / old), 1 if by_epoch or key == "val_begin" else min(new, 50)
            )
    if not schedulers:
        return
    if "param_scheduler" in written:
        length = f"the run's length is now {new}, not {old}"
        log.warning("Warning: param_scheduler stays as you wrote it, though %s.", length)
        return
    if (
        "train_cfg.max_iters" in written or "train_cfg.max_epochs" in written
    ):  # they were made for another length
        old = max(scheduler.get("end", old) for scheduler in schedulers)
    stretched = [_stretched(scheduler, new / old, old) for scheduler in schedulers]
    # A ramp of one step would never leave its starting rate.
    cfg.param_scheduler = [s for s in stretched if s["end"] - s.get("begin", 0) >= 2] or None


def _stretched(scheduler: dict[str, Any], factor: float, length: int) -> dict[str, Any]:
    result = {"end": length} | dict(scheduler)
    for key, value in result.items():
        if key in ("begin", "end"):
            result[key] = round(value * factor)
        elif key in _LENGTHS and value:
            lengths = [
                max(1, round(each * factor))
                for each in (value if isinstance(value, list | tuple) else [value])
            ]
            result[key] = lengths if isinstance(value, list | tuple) else lengths[0]
        elif key == "gamma" and type_of(result).startswith("Exponential"):
            result[key] = value ** (1 / factor)
    return result
