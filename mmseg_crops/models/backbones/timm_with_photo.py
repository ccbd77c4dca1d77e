"""A timm encoder that hands on the photo as well, so that a decoder can place outlines to the pixel."""

from typing import Any

from mmengine.model import BaseModule
from mmseg.registry import MODELS
from torch import Tensor, nn


class TIMMWrapper(BaseModule):
    """Holds mmpretrain's ``TIMMBackbone``, and takes its arguments."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__()
        # Built by name, not inherited: importing mmpretrain takes time that other models need not spend.
        self.encoder = MODELS.build(dict(kwargs, type="mmpretrain.TIMMBackbone"))

    @property
    def timm_model(self) -> nn.Module:
        """What ``HubWeights`` fills."""
        return self.encoder.timm_model


@MODELS.register_module()
class TIMMWithPhoto(TIMMWrapper):
    """mmpretrain's ``TIMMBackbone``, with its arguments. The input comes first, as a level of stride 1."""

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        return x, *self.encoder(x)
