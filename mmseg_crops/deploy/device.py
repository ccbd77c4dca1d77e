"""The one choice of a device, for training, scoring and prediction."""

import ctypes
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from mmseg_crops.core.console import log
from mmseg_crops.core.errors import UsageError, first_line

if TYPE_CHECKING:
    from torch import nn


def choose_device(
    wish: str | None, network: Callable[[], nn.Module] | None = None, training: bool = False
) -> str:
    """Return ``wish`` if it can do the job, else ``cpu``, with a line that says why.

    Args:
        wish: A device's name. ``auto`` and None mean a CUDA or ROCm GPU if there is one.
        network: Gives the model, which is tried on a device that may lack some of its operators.
        training: Whether that trial includes the backward pass.
    """
    device = _default_device() if wish is None or wish == "auto" else wish
    if device == "cpu":
        return device
    kind = require_device(device)
    if kind == "cpu":
        return kind
    from mmseg_crops.deploy.device_checks import check_kernels, check_network

    model = network() if network and kind != "cuda" else None
    try:
        check_kernels(device)
        if model is not None:
            check_network(model, device, training)
    except (RuntimeError, AssertionError, TypeError) as error:
        remedy = " For an older card, install a PyTorch build that supports it." if kind == "cuda" else ""
        log.warning("%s cannot do this job (%s), so the CPU is used.%s", device, first_line(error), remedy)
        return "cpu"
    return device


def require_device(name: str) -> str:
    """Return the kind of a device, such as ``cuda``, or refuse one that this machine does not have."""
    import torch

    try:
        device = torch.device(name)
        module = torch.get_device_module(device)
        if module.is_available() and (not device.index or device.index < module.device_count()):
            return device.type
    except RuntimeError:  # no kind that PyTorch knows
        pass
    raise UsageError(
        f"--device {name} cannot be used: PyTorch sees no such device. Use cpu, or leave it out."
    )


def _default_device() -> str:
    # Importing PyTorch to ask it takes seconds, which a machine without a GPU driver is spared.
    if "torch" not in sys.modules and not _has_gpu_driver():
        return "cpu"
    import torch

    return "cuda" if torch.cuda.is_available() else "cpu"


def _has_gpu_driver() -> bool:
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return Path("/dev/kfd").exists()  # AMD's driver
    return True
