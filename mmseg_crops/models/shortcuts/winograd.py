"""Wide 3×3 convolutions with a quarter of the multiplications, for CPUs that compute in f32.

This is Winograd's F(4×4, 3×3) (Lavin and Gray, "Fast Algorithms for Convolutional Neural Networks", 2016):
each 6×6 patch is moved to a basis where the conv is 36 independent matrix products. GPUs have it built in,
and it loses too many digits in bf16, so anything but f32 on a CPU takes the ordinary conv.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmseg_crops.models.shortcuts.dilation import dilated

# Below these sizes, changing the basis costs more than it saves.
MIN_CHANNELS = 256
MIN_PIXELS = 1500
# With a larger dilation, the parts of a map would be mostly padding.
_RATES = (1, 2, 4)


def _both_axes(*rows: list[float]) -> Tensor:
    matrix = torch.tensor(rows, dtype=torch.float32)
    return torch.kron(matrix, matrix)


_FROM_PATCH = _both_axes(
    [4, 0, -5, 0, 1, 0],
    [0, -4, -4, 1, 1, 0],
    [0, 4, -4, -1, 1, 0],
    [0, -2, -1, 2, 1, 0],
    [0, 2, -1, -2, 1, 0],
    [0, 4, 0, -5, 0, 1],
)
_FROM_KERNEL = _both_axes(
    [1 / 4, 0, 0],
    [-1 / 6, -1 / 6, -1 / 6],
    [-1 / 6, 1 / 6, -1 / 6],
    [1 / 24, 1 / 12, 1 / 6],
    [1 / 24, -1 / 12, 1 / 6],
    [0, 0, 1],
)
_TO_OUTPUT = _both_axes([1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1])


def _patches(x: Tensor, side: int, basis: Tensor) -> Tensor:
    """Cut N×C×H×W into ``side``×``side`` patches at stride 4, and return them as 36×patches×C."""
    rim, (height, width) = (side - 4) // 2, x.shape[2:]
    x = F.pad(x.permute(0, 2, 3, 1), (0, 0, rim, rim + -width % 4, rim, rim + -height % 4))
    patches = x.unfold(1, side, 4).unfold(2, side, 4).permute(4, 5, 0, 1, 2, 3)
    return (basis @ patches.reshape(side * side, -1)).view(36, -1, x.shape[-1])


def _convolve(x: Tensor, weight: Tensor) -> Tensor:
    (count, _, height, width), (out, channels) = x.shape, weight.shape[:2]
    kernels = (_FROM_KERNEL @ weight.permute(2, 3, 0, 1).reshape(9, -1)).view(36, out, channels)
    products = _patches(x, 6, _FROM_PATCH) @ kernels.transpose(1, 2)
    down, across = -(-height // 4), -(-width // 4)
    y = (_TO_OUTPUT @ products.view(36, -1)).view(4, 4, count, down, across, out)
    y = y.permute(2, 3, 0, 4, 1, 5).reshape(count, down * 4, across * 4, out)
    layout = torch.contiguous_format if weight.is_contiguous() and x.is_contiguous() else torch.channels_last
    return y[:, :height, :width].permute(0, 3, 1, 2).clone(memory_format=layout)


class _Winograd(torch.autograd.Function):
    """Both gradients are convolutions too. Written out, they keep only the input alive, as a conv does."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor) -> Tensor:
        ctx.save_for_backward(x, weight)
        return _convolve(x, weight)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, Tensor]:
        (x, weight), (grad,) = ctx.saved_tensors, grads
        kernels = _patches(grad, 4, _TO_OUTPUT.T).transpose(1, 2) @ _patches(x, 6, _FROM_PATCH)  # 36×K×C
        for_weight = (_FROM_KERNEL.T @ kernels.view(36, -1)).view(3, 3, *weight.shape[:2]).permute(2, 3, 0, 1)
        return _convolve(grad, weight.flip(2, 3).transpose(0, 1)), for_weight


def conv3x3(x: Tensor, weight: Tensor, bias: Tensor | None, rate: int = 1) -> Tensor:
    """Return ``conv2d(x, weight, bias, padding=rate, dilation=rate)``, by the faster way."""
    eager = not (torch.jit.is_tracing() or torch.compiler.is_compiling())
    f32_on_cpu = x.is_cpu and x.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
    if not (eager and f32_on_cpu and min(weight.shape[:2]) >= MIN_CHANNELS and x[:, 0].numel() >= MIN_PIXELS):
        return F.conv2d(x, weight, bias, padding=rate, dilation=rate)
    y = dilated(lambda part: _Winograd.apply(part, weight), x, rate)
    return y if bias is None else y + bias[:, None, None]


def suits_winograd(conv: nn.Conv2d) -> bool:
    """Tell whether ``conv`` is a wide 3×3 conv that keeps the map's size."""
    geometry = (conv.kernel_size, conv.stride, conv.padding, conv.dilation, conv.groups, conv.padding_mode)
    wide = min(conv.in_channels, conv.out_channels) >= MIN_CHANNELS
    return wide and any(geometry == ((3, 3), (1, 1), (rate,) * 2, (rate,) * 2, 1, "zeros") for rate in _RATES)


class WinogradConv2d(nn.Conv2d):
    """Equal to its ``nn.Conv2d`` within rounding."""

    def forward(self, x: Tensor) -> Tensor:
        return conv3x3(x, self.weight, self.bias, self.dilation[0])
