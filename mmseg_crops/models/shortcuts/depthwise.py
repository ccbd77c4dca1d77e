"""Depthwise convs that train fast on a CPU.

For many shapes oneDNN has no kernel for the input's gradient, and takes 20 times as long as the conv itself.
That gradient is a depthwise conv too, with the mirrored kernel.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.grad import conv2d_weight

from mmseg_crops.models.shortcuts.dilation import dilated


class _Depthwise(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, stride: int) -> Tensor:
        ctx.save_for_backward(x, weight)
        ctx.stride = stride
        return F.conv2d(x, weight, None, stride, weight.shape[-1] // 2, groups=len(weight))

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, Tensor, None]:
        (x, weight), (grad,), stride = ctx.saved_tensors, grads, ctx.stride
        terms = dict(padding=weight.shape[-1] // 2, groups=len(weight))
        for_weight = conv2d_weight(x, weight.shape, grad, stride, **terms)
        if stride > 1:
            spread = torch.zeros_like(x)
            spread[..., ::stride, ::stride] = grad
            grad = spread
        return F.conv2d(grad, weight.flip(2, 3), **terms), for_weight, None


def is_plain_depthwise(conv: nn.Conv2d) -> bool:
    """Tell whether ``conv`` has one square, centred kernel for each channel."""
    (side, _), (stride, _), (rate, _) = conv.kernel_size, conv.stride, conv.dilation
    geometry = (conv.kernel_size, conv.stride, conv.dilation, conv.padding, conv.padding_mode)
    return (
        1 < conv.groups == conv.in_channels == conv.out_channels
        and side % 2 == 1
        and 1 in (stride, rate)
        and geometry == ((side,) * 2, (stride,) * 2, (rate,) * 2, (side // 2 * rate,) * 2, "zeros")
    )


class DepthwiseConv2d(nn.Conv2d):
    """Equal to its ``nn.Conv2d`` within rounding."""

    def forward(self, x: Tensor) -> Tensor:
        if not (self.training and x.is_cpu and x.requires_grad and x.ndim == 4):
            return super().forward(x)
        dtype = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else x.dtype
        weight = self.weight.to(dtype)
        y = dilated(
            lambda part: _Depthwise.apply(part, weight, self.stride[0]), x.to(dtype), self.dilation[0]
        )
        return y if self.bias is None else y + self.bias.to(dtype)[:, None, None]
