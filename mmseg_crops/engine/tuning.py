"""The tuned path's changes to a model, and the guards on its memory."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from typing import Any

import psutil
import torch
from mmengine.model import BaseTTAModel, is_model_wrapper
from torch import Tensor, nn

from mmseg_crops.deploy.allocator import keep_freed_memory
from mmseg_crops.deploy.network import evaluating, pixel_logits
from mmseg_crops.deploy.precision import in_any_layout, memory_format
from mmseg_crops.errors import CropsError, UsageError, is_out_of_memory
from mmseg_crops.models.shortcuts import take_shortcuts
from mmseg_crops.models.shortcuts.training_step import quick_training_step

_MEMORY_REMEDY = (
    "Lower the batch with --batch N, or give a budget with --minutes N, which trains on smaller crops. "
    "A run that has a checkpoint continues with --resume."
)


def bare(model: Any) -> Any:
    """Return the segmentor inside a distributed or a test-time wrapper."""
    while is_model_wrapper(model) or isinstance(model, BaseTTAModel):
        model = model.module
    return model


def device_of(model: nn.Module) -> torch.device:
    """Return where a model's weights are."""
    return next(model.parameters()).device


def tune(model: nn.Module) -> None:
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


def skip_pretrained(model: nn.Module) -> None:
    """Spare a model the download of weights that a checkpoint is about to replace."""
    for module in model.modules():
        start = getattr(module, "init_cfg", None)
        if isinstance(start, dict) and start.get("type") in ("Pretrained", "HubWeights"):
            setattr(module, "init_cfg", None)  # noqa: B010  (mypy takes any attribute of a module for a tensor)


def require_classes(model: Any, classes: Sequence[str]) -> None:
    """Refuse a head that does not give one channel for each class."""
    if model.out_channels == 1:
        raise UsageError(
            "The head has one output channel, which upstream thresholds at 0.3 and scores wrongly. Give "
            "each class a channel, the background too: remove out_channels and use_sigmoid."
        )
    if model.out_channels != len(classes):
        raise UsageError(
            f"The data has {len(classes)} classes, but the head has {model.out_channels}. Set "
            "model.decode_head.num_classes, or train with tools/train.py --data, which does."
        )


def require_memory(model: nn.Module, pixels: int, dtype: torch.dtype) -> None:
    """Refuse a batch of ``pixels`` that cannot fit in RAM, where the system would kill us without a word."""
    weights = {parameter.untyped_storage().data_ptr(): parameter.nbytes for parameter in model.parameters()}
    kept: dict[int, int] = {}

    def note(tensor: Tensor) -> Tensor:
        # A tensor that takes no room in the batch's direction is a weight, or a copy of one.
        if tensor.untyped_storage().data_ptr() not in weights and tensor.shape[-2:] != (1, 1):
            kept[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    side, free = 224, psutil.virtual_memory().available
    if pixels * 30_000 < free:  # no network here keeps 30 kB a pixel, so small batches need no trial
        return
    noting = torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor)
    with noting, evaluating(model), torch.random.fork_rng([]), suppress(RuntimeError, AssertionError):
        pixel_logits(model, torch.zeros(1, 3, side, side))  # a network of one size only is not measured
    needed = sum(kept.values()) * pixels / side**2 * dtype.itemsize / 4 + 3 * sum(weights.values())
    if needed > free:
        raise CropsError(
            f"Out of memory: a training step needs about {needed / 1e9:.1f} GB, and {free / 1e9:.1f} GB "
            f"are free. {_MEMORY_REMEDY}"
        )


@contextmanager
def explained_step_failures() -> Iterator[None]:
    """Give a remedy for the two ways in which a batch size makes a step fail."""
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if is_out_of_memory(error):
            raise CropsError(f"Out of memory in a training step. {_MEMORY_REMEDY}") from error
        raise
    except ValueError as error:
        if "more than 1 value per channel" in str(error):
            raise UsageError(
                "This model cannot train with a batch of 1: it pools a map to one pixel, and batch norm "
                "needs two values. Use --batch 2 or more."
            ) from error
        raise
