"""The wucai paper's head: expectation-maximisation attention on the deepest map, then the U-Net decoder.

The attention (Li et al., "Expectation-Maximization Attention Networks", 2019) fits a few bases to a
photo's features and redraws the features from them, which removes what is not typical of the photo.
"""

from typing import Any

import torch
import torch.nn.functional as F
from mmcv.cnn import ConvModule
from mmseg.models.decode_heads.ema_head import EMAModule, reduce_mean
from mmseg.registry import MODELS
from torch import Tensor, nn

from mmseg_crops.models.decode_heads.dwsep_decoder import DWSepDecoder


class EMAttention(EMAModule):
    """Upstream's unit, made safe in mixed precision, and able to pass gradients to the layers before it."""

    bases: Tensor  # 1×C×K

    def __init__(
        self,
        channels: int,
        num_bases: int = 64,
        num_stages: int = 3,
        momentum: float = 0.1,
        pass_gradient: bool = True,
    ) -> None:
        super().__init__(channels, num_bases, num_stages, momentum)
        self.pass_gradient = pass_gradient

    def forward(self, feats: Tensor) -> Tensor:
        # In half precision, the share of a basis that no pixel chose is 0/0.
        with torch.autocast(feats.device.type, enabled=False):
            x = (feats if self.pass_gradient else feats.detach()).float().flatten(2)  # N×C×L
            bases = self.bases.float()
            for _ in range(self.num_stages):
                shares = (x.transpose(1, 2) @ bases).softmax(2)  # E step: N×L×K
                bases = F.normalize(x @ (shares / (shares.sum(1, True) + 1e-6)), dim=1, eps=1e-6)  # M step
            if self.training:
                self._remember(bases.detach())
            return (bases @ shares.transpose(1, 2)).reshape(feats.shape).to(feats.dtype)

    def _remember(self, bases: Tensor) -> None:
        mean = F.normalize(reduce_mean(bases.mean(0, keepdim=True)), dim=1)
        self.bases = torch.where(mean.isfinite().all(), self.bases.lerp(mean, self.momentum), self.bases)


@MODELS.register_module(name="CropEMAHead")  # "EMAHead" is upstream's EMANet head
class EMAHead(DWSepDecoder):
    """:class:`DWSepDecoder` with a residual EM attention unit of ``ema_channels`` on the deepest map."""

    def __init__(
        self,
        ema_channels: int = 256,
        num_bases: int = 64,
        num_stages: int = 3,
        momentum: float = 0.1,
        pass_gradient: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        width = self.in_channels[-1]
        # A conv that gets no gradient must be frozen, or distributed training waits for it.
        self.ema_in = nn.Conv2d(width, ema_channels, 1).requires_grad_(pass_gradient)
        self.ema = EMAttention(ema_channels, num_bases, num_stages, momentum, pass_gradient)
        self.ema_out = ConvModule(ema_channels, width, 1, norm_cfg=self.norm_cfg, act_cfg=None)

    def attend(self, deepest: Tensor) -> Tensor:
        return F.relu(deepest + self.ema_out(F.relu(self.ema(self.ema_in(deepest)))))
