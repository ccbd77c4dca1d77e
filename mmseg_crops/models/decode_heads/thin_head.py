"""The decoder of the ``fast`` models: narrow and additive.

Each level is projected to a few channels and added to the upsampled level above it. The classifier runs
at the finest level's stride and predicts every pixel of its cell, which a pixel shuffle unfolds.
"""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from mmcv.cnn import ConvModule
from mmseg.models.decode_heads.decode_head import BaseDecodeHead
from mmseg.registry import MODELS
from torch import Tensor, nn

from mmseg_crops.models.convs import BN


@MODELS.register_module()
class ThinHead(BaseDecodeHead):
    """Decode levels of strides ``stride``, 2·``stride``, ... into logits at the input's size.

    Args:
        in_channels: Width of each encoder level, finest first.
        widths: The decoder's width at each level.
    """

    def __init__(
        self, in_channels: Sequence[int], widths: Sequence[int], stride: int = 2, **kwargs: Any
    ) -> None:
        defaults = dict(in_index=list(range(len(in_channels))), dropout_ratio=0, norm_cfg=BN, init_cfg=None)
        super().__init__(
            in_channels, widths[0], **defaults | kwargs | dict(input_transform="multiple_select")
        )
        self.stride = stride
        norm = dict(norm_cfg=self.norm_cfg)
        self.laterals = nn.ModuleList(
            ConvModule(a, b, 1, act_cfg=None, **norm) for a, b in zip(in_channels, widths, strict=True)
        )
        # A level's conv also narrows it to the width of the next finer level, before it is upsampled.
        self.convs = nn.ModuleList(
            ConvModule(a, b, 3, padding=1, act_cfg=self.act_cfg, **norm)
            for a, b in zip(widths, [widths[0], *widths[:-1]], strict=True)
        )
        self.conv_seg = nn.Conv2d(widths[0], self.out_channels * stride**2, 1)
        # From upstream's tiny weights, so few channels all learn soil against plant, and a rare class is
        # never predicted. The pixels of a cell start alike, or the mask would be chequered.
        start = torch.randn(self.out_channels, widths[0], 1, 1) / widths[0] ** 0.5
        self.conv_seg.weight.data.copy_(start.repeat_interleave(stride**2, 0))
        nn.init.zeros_(self.conv_seg.get_parameter("bias"))

    def forward(self, inputs: Sequence[Tensor]) -> Tensor:
        return F.pixel_shuffle(self.cls_seg(self.decode(inputs)), self.stride)

    def decode(self, inputs: Sequence[Tensor]) -> Tensor:
        """Return the features at the finest level's stride."""
        *finer, top = self._transform_inputs(inputs)
        x = self.convs[-1](F.relu(self.laterals[-1](top)))
        for level in reversed(range(len(finer))):
            skip = self.laterals[level](finer[level])
            x = self.convs[level](F.relu(skip + F.interpolate(x, skip.shape[2:], mode="bilinear")))
        return x
