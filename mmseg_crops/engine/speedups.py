"""The changes that make a model train faster, with the same weights and results."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any

from torch import nn

from mmseg_crops.deploy.allocator import keep_freed_memory
from mmseg_crops.deploy.precision import in_any_layout, memory_format
from mmseg_crops.engine.model_checks import device_of
from mmseg_crops.models.shortcuts import take_shortcuts
from mmseg_crops.models.shortcuts.training_step import quick_training_step


def apply_speedups(model: nn.Module) -> None:
    """Make a model train faster, with the same weights and results."""
    keep_freed_memory()
    take_shortcuts(model)
    layout = memory_format(device_of(model))
    nn.Module.to(model, memory_format=layout)  # type: ignore[call-overload]
    model.forward = partial(_forward, model)  # no closure, so that a copy of the model runs itself


def _forward(model: nn.Module, *args: Any, **kwargs: Any) -> Any:
    with quick_training_step(device_of(model).type == "cpu") if model.training else nullcontext():
        return in_any_layout(model, lambda: type(model).forward(model, *args, **kwargs))


@contextmanager
def in_plain_layout(model: nn.Module) -> Iterator[None]:
    """Random values fill a weight in memory order, so a seed gives upstream's only in upstream's layout."""
    tuned = [(weight, weight.data) for weight in model.parameters() if not weight.is_contiguous()]
    for weight, data in tuned:
        weight.data = data.contiguous()
    yield
    for weight, data in tuned:
        weight.data = data.copy_(weight.data)
