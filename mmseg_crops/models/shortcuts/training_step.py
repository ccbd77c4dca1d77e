"""Two functions that upstream's heads call at every training step, and that take up to a quarter of it."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from typing import Any

import torch
import torch.nn.functional as F
from mmseg.models.losses import accuracy
from torch import Tensor
from torch.overrides import TorchFunctionMode

#: The modules whose heads log ``acc_seg``.
_HEADS = [f"mmseg.models.decode_heads.{name}_head" for name in ("decode", "pid", "ddr")]
#: Matrix products grow faster with the map than PyTorch's own loop does.
_LONGEST_SIDE = 256
_FEW_CHANNELS = 8


@contextmanager
def quick_training_step(on_cpu: bool) -> Iterator[None]:
    """For a while, have heads count their accuracy, and a CPU enlarge maps, by faster equals."""
    with ExitStack() as stack:
        for module in (sys.modules[name] for name in _HEADS):
            stack.callback(setattr, module, "accuracy", module.accuracy)
            vars(module)["accuracy"] = pixel_accuracy
        if on_cpu:
            stack.enter_context(_QuickUpsampling())
        yield


def pixel_accuracy(logits: Tensor, target: Tensor, ignore_index: int | None = None) -> Tensor:
    """Return upstream's ``accuracy``, without gathering the labelled pixels, which also stalls a GPU."""
    if ignore_index is None or not logits.numel():
        return accuracy(logits, target, ignore_index=ignore_index)
    labelled, eps = target != ignore_index, torch.finfo(torch.float32).eps
    correct = (logits.detach().max(1).indices == target) & labelled
    return (100 * (correct.count_nonzero() + eps) / (labelled.count_nonzero() + eps)).reshape(1)


class _QuickUpsampling(TorchFunctionMode):
    def __torch_function__(self, func: Callable, types: Any, args: tuple = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func is F.interpolate and kwargs.get("mode") == "bilinear" and not kwargs.get("antialias"):
            x, size = args[0], kwargs.get("size")
            resizes = isinstance(size, list | tuple) and tuple(size) != x.shape[2:]
            if resizes and x.requires_grad and max(x.shape[2:]) <= _LONGEST_SIDE:
                return _Bilinear.apply(x, tuple(size), bool(kwargs.get("align_corners")))
        return func(*args, **kwargs)


class _Bilinear(torch.autograd.Function):
    """PyTorch's gradient is a loop over pixels, with one thread for each photo. It is two matrix products."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, size: tuple[int, int], align_corners: bool) -> Tensor:
        ctx.source, ctx.align_corners = x.shape[2:], align_corners
        x = x.contiguous() if x.shape[1] < _FEW_CHANNELS else x  # channels-last works on 8 channels at once
        return F.interpolate(x, size, mode="bilinear", align_corners=align_corners)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, None, None]:
        (grad,), (count, channels, height, width) = grads, grads[0].shape
        down, across = (
            _weights(source, target, ctx.align_corners).to(grad.dtype)
            for source, target in zip(ctx.source, (height, width), strict=True)
        )
        if grad.stride(1) != 1:
            return down @ (grad.contiguous() @ across.T), None, None
        rows = down @ grad.permute(0, 2, 3, 1).reshape(count, height, -1)
        return (across @ rows.view(count, -1, width, channels)).permute(0, 3, 1, 2), None, None


@lru_cache(64)
def _weights(source: int, target: int, align_corners: bool) -> Tensor:
    """Return the source × target matrix that resizes a row."""
    return F.interpolate(torch.eye(source)[None], target, mode="linear", align_corners=align_corners)[0]
