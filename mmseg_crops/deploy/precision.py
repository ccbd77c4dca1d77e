"""The precision and the memory layout in which a device is fast and right."""

from collections.abc import Callable
from typing import Any

import torch

from mmseg_crops.core.console import log
from mmseg_crops.core.errors import first_line
from mmseg_crops.deploy.device_checks import check_kernels

DTYPES = {"f32": torch.float32, "bf16": torch.bfloat16, "f16": torch.float16}


def fastest_precision(device: torch.device) -> str:
    """Return bf16 where the hardware computes in it, f16 on older GPUs, and f32 elsewhere.

    PyTorch emulates bf16 on any device, several times slower than f32, so "is supported" is the wrong test.
    """
    if device.type == "cuda":
        major, _ = torch.cuda.get_device_capability(device)
        return "bf16" if major >= 8 else "f16" if major >= 7 else "f32"
    return "bf16" if device.type == "cpu" and torch.cpu.get_capabilities().get("avx512_bf16") else "f32"


def working_precision(device: torch.device, precision: str) -> str:
    """Return ``precision`` if the device gets right results in it, else f32, with a line that says why."""
    try:
        if precision != "f32":
            check_kernels(device, DTYPES[precision])
    except (RuntimeError, TypeError) as error:
        log.warning("%s cannot compute in %s (%s), so f32 is used.", device, precision, first_line(error))
        return "f32"
    return precision


def autocast(device: torch.device, precision: str) -> torch.autocast:
    """Return the context in which a network computes in ``precision``."""
    return torch.autocast(device.type, DTYPES[precision], enabled=precision != "f32")


def memory_format(device: torch.device) -> torch.memory_format:
    """Return channels-last, except on Apple's GPU, whose batch norm has given wrong gradients in it."""
    return torch.contiguous_format if device.type == "mps" else torch.channels_last


def in_any_layout[T](model: Any, run: Callable[[], T]) -> T:
    """Run a network. One whose ``view`` calls fail in channels-last gets the plain layout from then on."""
    try:
        return run()
    except RuntimeError as error:
        if "view size is not compatible" not in str(error) or getattr(model, "plain_layout", False):
            raise
    model.plain_layout = True
    for weight in model.parameters():  # `to` would leave a 1×1 kernel as it is
        weight.data = weight.data.clone(memory_format=torch.contiguous_format)
    torch.clear_autocast_cache()
    return run()
