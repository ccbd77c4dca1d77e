"""Fitting a recipe to a budget that is far below the one it was written for.

A config's ``short_runs`` lists presets. The first repeats the recipe and its own budget, and each later one
is cheaper. With any other budget, a run takes the first preset at which it still gets ``from_steps`` steps.
"""

import copy
import math
import time
from collections.abc import Callable
from typing import Any

import torch
from mmengine.config import Config
from mmengine.dist import broadcast_object_list

from mmseg_crops.core.errors import is_out_of_memory
from mmseg_crops.datasets import CropDataset
from mmseg_crops.deploy.checkpoint.description import build_network, describe
from mmseg_crops.deploy.checkpoint.pipeline import type_of
from mmseg_crops.deploy.precision import autocast, fastest_precision
from mmseg_crops.engine.config.budget import has_our_loop
from mmseg_crops.engine.config.checks import dataset_keys
from mmseg_crops.engine.config.data import is_crop_dataset
from mmseg_crops.engine.config.keys import Written, set_at, value_at
from mmseg_crops.engine.loops.train_loop import BUDGETS, steps_in
from mmseg_crops.engine.speedups import apply_speedups

Preset = dict[str, Any]

#: Of a budget in minutes, the most that decoding photos should take.
_DECODING_SHARE = 0.25
#: With more, a fast device would learn the few photos of a turn by heart.
_MOST_REPEATS = 64


def setting_keys(cfg: Config) -> dict[str, str]:
    """Return the key of each setting that a preset may hold, if this config has a place for it."""
    keys = {"batch": "train_dataloader.batch_size"}
    for dataset in dataset_keys(cfg, "train")[:1]:
        for index, step in enumerate(value_at(cfg, f"{dataset}.pipeline", ())):
            if type_of(step) == "RandomView" and "crop" not in keys:
                names = {"crop": "size", "focus": "focus", "plain": "plain"}
                keys |= {name: f"{dataset}.pipeline.{index}.{key}" for name, key in names.items()}
        if is_crop_dataset(value_at(cfg, dataset)) and value_at(cfg, f"{dataset}.working_size", True):
            keys |= {name: f"{dataset}.{name}" for name in ("working_size", "squeeze")}
            if type_of(cfg.train_dataloader.get("sampler")) == "SeekableSampler" and dataset.count(".") == 1:
                keys["repeats"] = f"{dataset}.repeats"
    if value_at(cfg, "optim_wrapper.optimizer"):
        keys |= {"lr": "optim_wrapper.optimizer.lr", "rates": "optim_wrapper.paramwise_cfg"}
    if has_our_loop(cfg) and not cfg.get("param_scheduler"):
        keys["schedule"] = "train_cfg.schedule"
    return keys


def settings_of(cfg: Config) -> Preset:
    """Return the settings that a config has, which a resumed run takes over."""
    content = cfg.to_dict()
    found = {name: value_at(content, key) for name, key in setting_keys(cfg).items()}
    return {name: value for name, value in found.items() if value is not None}


def apply_settings(cfg: Config, settings: Preset, written: Written) -> None:
    """Set those that the user has not written."""
    for name, key in setting_keys(cfg).items():
        if name in settings and key not in written:
            set_at(cfg, key, settings[name])


def settings_for_budget(
    cfg: Config, presets: list[Preset], written: Written, photos: int, device: str
) -> Preset:
    """Return the settings to change. One that the user wrote, or has moved off the recipe's value, stays."""
    budget = {key: cfg.train_cfg[key] for key in BUDGETS if cfg.train_cfg.get(key)}
    if not has_our_loop(cfg) or budget == presets[0].get("budget"):
        return {}
    now, keys = settings_of(cfg), setting_keys(cfg)
    free = {
        name for name, value in now.items() if value == presets[0].get(name) and keys[name] not in written
    }
    candidates = [now | {name: preset[name] for name in free & set(preset)} for preset in presets]
    steps_on = _step_counter(cfg, photos, device)
    level = len(presets) - 1
    # An earlier preset is never faster, so it is timed only if the next one has steps to spare.
    while level and all(
        steps_on(candidates[at]) >= presets[level - 1]["from_steps"] for at in (level, level - 1)
    ):
        level -= 1
    chosen = [candidates[level]]
    broadcast_object_list(chosen)
    return chosen[0]


def repeats_for_budget(cfg: Config, dataset: CropDataset, device: str) -> int:
    """Return how many crops to draw from each decoded photo, so that the minutes go to the network."""
    (seconds, kept), now = dataset.decoding(), settings_of(cfg)
    affordable = _DECODING_SHARE * 60 * cfg.train_cfg.minutes / seconds
    repeats = [1]
    if kept < len(dataset) or affordable < len(dataset):
        crops = (1 - _DECODING_SHARE) * now["batch"] * _step_counter(cfg, len(dataset), device)(now)
        if min(crops, kept + crops * (1 - kept / len(dataset))) > affordable:
            repeats = [min(math.ceil(crops / affordable), _MOST_REPEATS)]
    broadcast_object_list(repeats)
    return repeats[0]


def _step_counter(cfg: Config, photos: int, device: str) -> Callable[[Preset], float]:
    budget = cfg.train_cfg
    if not budget.get("minutes"):
        return lambda preset: (
            budget.get("max_iters") or steps_in(budget.get("epochs") or 1, photos, preset["batch"])
        )
    model = build_network(describe(copy.deepcopy(cfg.model))).to(device)
    apply_speedups(model)
    paces: dict[tuple[int, int], float] = {}

    def steps_on(preset: Preset) -> float:
        size = (max(2, preset["batch"]), preset.get("crop", 512))
        if size not in paces:
            paces[size] = _seconds_a_step(model, torch.randn(size[0], 3, size[1], size[1], device=device))
        return 0.8 * 60 * budget.minutes / paces[size]  # the rest is validation and the optimiser

    return steps_on


def _seconds_a_step(model: torch.nn.Module, batch: torch.Tensor) -> float:
    precision, times = fastest_precision(batch.device), list[float]()
    try:
        # The first step never counts: it pays for start-up, which on a GPU takes hundreds of steps' time.
        while len(times) < 3 and sum(times[1:]) < 1.5:
            began = time.perf_counter()
            with autocast(batch.device, precision):
                outputs = model(batch)
            loss: Any = sum(
                output.mean() for output in (outputs if isinstance(outputs, list | tuple) else [outputs])
            )
            loss.backward()
            loss.item()
            times.append(time.perf_counter() - began)
    except RuntimeError as error:
        if not is_out_of_memory(error):
            raise
        return float("inf")
    return min(times[1:])
