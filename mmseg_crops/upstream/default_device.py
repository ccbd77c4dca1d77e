"""Fault: mmengine takes Apple's GPU unasked, where some models fail or get wrong gradients."""

from mmengine.device import utils


def set_default_device(device: str) -> None:
    """Set where upstream's runner and heads put the tensors that they make."""
    utils.DEVICE = device.partition(":")[0]


def apply() -> None:
    """Leave Apple's GPU to those who ask for it."""
    if utils.DEVICE == "mps":
        set_default_device("cpu")
