"""Components that `choices.py` tries out, and that no shipped config uses."""

import torch.nn.functional as F
from mmpretrain.models import TIMMBackbone
from mmseg.registry import MODELS
from torch import nn

import mmseg_crops.plugin  # noqa: F401
from mmseg_crops.models.losses import MIoUDiceLoss


@MODELS.register_module()
class FrozenNorms(TIMMBackbone):
    """Keeps ImageNet's batch statistics, which a batch of six crops cannot disturb."""

    def train(self, mode=True):
        super().train(mode)
        for module in self.modules():
            if isinstance(module, nn.BatchNorm2d):
                module.eval()
        return self


@MODELS.register_module()
class OutlineWeightedLoss(MIoUDiceLoss):
    """Counts the pixels within two of an outline four times."""

    def forward(self, logits, target, weight=None, **kwargs):
        ids = target.float()
        outline = F.max_pool2d(ids, 5, 1, 2) != -F.max_pool2d(-ids, 5, 1, 2)
        return super().forward(logits, target, 1 + 3 * outline.float(), **kwargs)
