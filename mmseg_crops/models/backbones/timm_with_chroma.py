"""A timm encoder that sees a photo with its colours made strong, and as strong in shade as in sun."""

from collections.abc import Sequence
from typing import Any

import torch
from mmseg.registry import MODELS
from torch import Tensor
from torch.nn import functional as F

from mmseg_crops.models.backbones.timm_with_photo import TIMMWrapper


@MODELS.register_module()
class TIMMWithChroma(TIMMWrapper):
    """mmpretrain's ``TIMMBackbone``, with its arguments.

    A pixel's distance from grey is divided by its brightness, as in a vegetation index, and multiplied by
    ``gain``. The result is still a picture, so pretrained weights suit it.

    Args:
        mean, std: Those of the data preprocessor, which must give RGB.
    """

    def __init__(self, mean: Sequence[float], std: Sequence[float], gain: float = 10, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        to_pixels = torch.column_stack([torch.diag(torch.tensor(std)), torch.tensor(mean)])
        grey = to_pixels.mean(0, keepdim=True)
        # The 30 keeps the noise of deep shadows from counting as colour.
        rows = torch.cat(
            [gain * (to_pixels - grey), grey + torch.tensor([0, 0, 0, 30]), torch.tensor([[1, 1, 1, 0]]) / 3]
        )
        self.mixing: Tensor
        self.register_buffer("mixing", rows, persistent=False)

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        colour, brightness, grey = F.conv2d(x, self.mixing[:, :3, None, None], self.mixing[:, 3]).split(
            [3, 1, 1], 1
        )
        return self.encoder(grey + colour / brightness)
