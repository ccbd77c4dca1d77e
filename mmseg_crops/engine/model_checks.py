"""A model inside its wrappers, and whether it fits the data and the memory."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import psutil
import torch
from mmengine.model import BaseTTAModel, is_model_wrapper
from torch import Tensor, nn

from mmseg_crops.core.errors import CropsError, UsageError, is_out_of_memory
from mmseg_crops.deploy.network import evaluating, pixel_logits

_MEMORY_REMEDY = (
    "Lower the batch with --batch N, or give a budget with --minutes N, which trains on smaller crops. "
    "A run that has a checkpoint continues with --resume."
)


def unwrap_model(model: Any) -> Any:
    """Return the segmentor inside a distributed or a test-time wrapper."""
    while is_model_wrapper(model) or isinstance(model, BaseTTAModel):
        model = model.module
    return model


def device_of(model: nn.Module) -> torch.device:
    """Return where a model's weights are."""
    return next(model.parameters()).device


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
