"""The state of the optimiser, the schedulers, the loop and the other hooks, saved and restored."""

from pathlib import Path
from typing import Any

import numpy as np

from mmseg_crops.deploy.checkpoint.model_file import load_strictly
from mmseg_crops.engine.config.short_runs import settings_of
from mmseg_crops.engine.loops import loop_state
from mmseg_crops.engine.model_checks import unwrap_model
from mmseg_crops.engine.param_groups import align_schedulers

#: What upstream's ``CheckpointHook`` keeps in the message hub.
_HUB_KEYS = ("best_score", "best_ckpt", "keep_ckpt_ids", "last_ckpt")


def training_state(runner: Any) -> dict[str, Any]:
    """Return the run's state as tensors and plain data."""
    notes = {
        key: value for key, value in runner.message_hub.runtime_info.items() if key.startswith(_HUB_KEYS)
    }
    return {
        "seed": runner.seed,
        "fitted": settings_of(runner.cfg),
        "loop": loop_state.state_of(runner.train_loop),
        "optimizer": runner.optim_wrapper.state_dict(),
        "schedulers": [scheduler.state_dict() for scheduler in runner.param_schedulers or []],
        "notes": {
            key: value.item() if isinstance(value, np.generic) else value for key, value in notes.items()
        },
    }


def restore_notes(runner: Any, state: dict[str, Any]) -> None:
    """Restore what other hooks read as training begins."""
    runner.message_hub.update_info_dict(state.get("notes", {}))


def restore_training(runner: Any, content: dict[str, Any], path: Path) -> None:
    """Undo :func:`training_state`, and load the weights."""
    state, model, wrapper = content["training"], unwrap_model(runner.model), runner.optim_wrapper
    runner.call_hook("after_load_checkpoint", checkpoint=content)  # `EMAHook` hands back the raw weights
    load_strictly(model, content["state_dict"], path)
    loop_state.restore(runner.train_loop, state["loop"])
    schedulers, saved = runner.param_schedulers or [], state["schedulers"]
    same = [(each.begin, each.end) for each in schedulers] == [(each["begin"], each["end"]) for each in saved]
    fresh = [
        {key: value for key, value in group.items() if key != "params"} for group in wrapper.param_groups
    ]
    wrapper.load_state_dict(state["optimizer"])
    if same:
        for scheduler, own in zip(schedulers, saved, strict=True):
            scheduler.load_state_dict(own)
        align_schedulers(schedulers)
    else:  # the run has a new length, so its schedule is gone through again up to this step
        for group, settings in zip(wrapper.param_groups, fresh, strict=True):
            group.update(settings)
        for step in range(0 if getattr(runner.train_loop, "scheduler_steps", None) else runner.iter):
            for scheduler in schedulers:
                if step < (runner.epoch if scheduler.by_epoch else runner.iter):
                    scheduler.step()
    wrapper.initialize_count_status(model, runner.iter, runner.max_iters)
