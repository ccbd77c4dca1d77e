"""Stand-ins for hardware that a test machine lacks."""

import logging
from types import SimpleNamespace

import pytest
import torch

from mmseg_crops.core.console import log


@pytest.fixture
def gpu(monkeypatch):
    """A CUDA card and Apple's GPU, both of which compute on the CPU.

    `gpu.last` is the kind of device that a tensor was last sent to, so a test can have a kernel fail there.
    """
    state, to = SimpleNamespace(last="cpu"), torch.Tensor.to

    def moved(self, *args, **kwargs):
        if args and isinstance(args[0], str | torch.device):
            state.last, args = torch.device(args[0]).type, ("cpu", *args[1:])
        return to(self, *args, **kwargs)

    monkeypatch.setattr(torch.Tensor, "to", moved)
    monkeypatch.setattr(torch.mps, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda *_: (7, 5))
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda: False)
    monkeypatch.setattr("mmengine.device.utils.DEVICE", "cuda")
    return state


@pytest.fixture
def notices(monkeypatch):
    """The warnings that a user would see."""
    lines, handler = [], logging.Handler(logging.WARNING)
    handler.emit = lambda record: lines.append(record.getMessage())
    monkeypatch.setattr(log, "handlers", [handler])
    return lines
