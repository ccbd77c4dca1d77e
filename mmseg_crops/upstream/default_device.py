"""Fault: mmengine takes any GPU that it sees, and touches it in a run on the CPU too, as optimisers do.

On Apple's GPU some models fail or get wrong gradients, and a card that is busy or too old ends the run.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from mmengine.device import utils


@contextmanager
def running_on(device: str) -> Iterator[None]:
    """Make ``device`` upstream's default for a while. A run on the CPU sees no CUDA card."""
    before = utils.DEVICE, torch.cuda.is_available
    utils.DEVICE = device.partition(":")[0]
    if device == "cpu" and torch.cuda.is_available():
        torch.cuda.is_available = lambda: False
    try:
        yield
    finally:
        utils.DEVICE, torch.cuda.is_available = before


def apply() -> None:
    """Leave Apple's GPU to those who ask for it."""
    if utils.DEVICE == "mps":
        utils.DEVICE = "cpu"
