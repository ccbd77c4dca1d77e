"""Fitting a recipe to a budget that is far below the one it was written for.

A config's ``short_runs`` is a ladder of settings. The first rung repeats the recipe and its own
budget, and each one below is cheaper. With any other budget, a run takes the highest rung on which it
still gets ``from_steps`` steps.
"""

import copy
import math
import time
from collections.abc import Callable
from typing import Any

import torch
from mmengine.config import Config
from mmengine.dist import broadcast_object_list

from mmseg_crops.datasets import CropDataset
from mmseg_crops.deploy.description import build_network, describe
from mmseg_crops.deploy.precision import autocast, fastest_precision
from mmseg_crops.engine.train_loop import BUDGETS, steps_in
from mmseg_crops.engine.tuning import tune

Rung = dict[str, Any]

#: Of a budget in minutes, the most that decoding photos should take.
_DECODING_SHARE = 0.25
#: With more, a fast device would learn the few photos of a turn by heart.
_MOST_REPEATS = 64


def places(cfg: Config) -> dict[str, tuple[Any, str]]:
    """Return, for each setting of a rung, the part of the config that holds it, and its key there."""
    dataset = cfg.train_dataloader.dataset
    view: dict[str, Any] = next((step for step in dataset.pipeline if step["type"] == "RandomView"), {})
    return {
        "crop": (view, "size"),
        "focus": (view, "focus"),
        "batch": (cfg.train_dataloader, "batch_size"),
        "working_size": (dataset, "working_size"),
        "squeeze": (dataset, "squeeze"),
        "repeats": (dataset, "repeats"),
        "lr": (cfg.optim_wrapper.optimizer, "lr"),
        "schedule": (cfg.train_cfg, "schedule"),
    }


def settings_for_budget(cfg: Config, ladder: list[Rung], photos: int, device: str) -> Rung:
    """Return the settings to change. One that the user has moved off the recipe's value stays."""
    if {key: cfg.train_cfg[key] for key in BUDGETS if cfg.train_cfg.get(key)} == ladder[0].get("budget"):
        return {}
    now = _settings(cfg)
    free = {name for name, value in now.items() if name in ladder[0] and value == ladder[0][name]}
    free -= set(cfg.get("pinned", ()))
    rungs = [now | {name: rung[name] for name in free & set(rung)} for rung in ladder]
    steps_on = _step_counter(cfg, photos, device)
    level = len(ladder) - 1
    # A higher rung is never faster, so it is timed only if the one below has steps to spare.
    while level and all(steps_on(rungs[at]) >= ladder[level - 1]["from_steps"] for at in (level, level - 1)):
        level -= 1
    chosen = [{name: value for name, value in rungs[level].items() if value != now[name]}]
    broadcast_object_list(chosen)
    return chosen[0]


def repeats_for_budget(cfg: Config, dataset: CropDataset, device: str) -> int:
    """Return how many crops to draw from each decoded photo, so that the minutes go to the network."""
    (seconds, kept), now = dataset.decoding(), _settings(cfg)
    affordable = _DECODING_SHARE * 60 * cfg.train_cfg.minutes / seconds
    repeats = [1]
    if kept < len(dataset) or affordable < len(dataset):
        crops = (1 - _DECODING_SHARE) * now["batch"] * _step_counter(cfg, len(dataset), device)(now)
        if min(crops, kept + crops * (1 - kept / len(dataset))) > affordable:
            repeats = [min(math.ceil(crops / affordable), _MOST_REPEATS)]
    broadcast_object_list(repeats)
    return repeats[0]


def _settings(cfg: Config) -> Rung:
    return {name: holder.get(key) for name, (holder, key) in places(cfg).items()}


def _step_counter(cfg: Config, photos: int, device: str) -> Callable[[Rung], float]:
    budget = cfg.train_cfg
    if not budget.get("minutes"):
        return lambda rung: (
            budget.get("max_iters") or steps_in(budget.get("epochs") or 1, photos, rung["batch"])
        )
    model = build_network(describe(copy.deepcopy(cfg.model))).to(device)
    tune(model)
    paces: dict[tuple[int, int], float] = {}

    def steps_on(rung: Rung) -> float:
        size = (max(2, rung["batch"]), rung["crop"] or 512)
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
                loss = model(batch).mean()
            loss.backward()
            loss.item()
            times.append(time.perf_counter() - began)
    except torch.OutOfMemoryError:
        return float("inf")
    return min(times[1:])
