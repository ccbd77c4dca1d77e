"""Real work that shows whether a device computes what the CPU does. Each check raises if it does not.

PyTorch calls a GPU available even if its build has no kernels for it, and some cards give NaN in f16.
"""

import copy

import torch
from torch import Tensor, nn
from torch.nn import functional as F

_TOLERANCE = 0.05  # of the mean magnitude: several times the rounding of bf16


def check_kernels(device: str | torch.device, dtype: torch.dtype = torch.float32) -> None:
    """Run a convolution and a matrix product on ``device`` in ``dtype``."""
    maps, weights = _noise(2, 32, 24, 24), _noise(32, 32, 3, 3) / 16

    def run(device: str | torch.device, dtype: torch.dtype) -> Tensor:
        x = F.conv2d(maps.to(device, dtype), weights.to(device, dtype), padding=1).relu().flatten(2)
        return x @ x.mT

    _require_close(run(device, dtype), run("cpu", torch.float32))


def check_network(network: nn.Module, device: str, training: bool) -> None:
    """Run a copy of ``network`` on ``device``, at a size that pyramid pooling divides unevenly."""
    photo, network = _noise(1, 3, 5 * 32, 7 * 32), copy.deepcopy(network).eval()
    try:
        with torch.no_grad():
            expected = network(photo)
    except Exception:  # a network that takes one size only, or needs labels: the device is not at fault
        return
    if isinstance(expected, Tensor):
        with torch.set_grad_enabled(training):
            logits = network.to(device)(photo.to(device))
        _require_close(logits, expected)
        if training:
            logits.mean().backward()


def _noise(*shape: int) -> Tensor:
    return torch.randn(shape, generator=torch.Generator().manual_seed(0))  # the run's own seed is untouched


def _require_close(result: Tensor, expected: Tensor) -> None:
    error = (result.detach().float().cpu() - expected).abs().mean()
    if not error <= _TOLERANCE * expected.abs().mean():
        raise RuntimeError("its results are wrong" if error.isfinite() else "its results are NaN")
