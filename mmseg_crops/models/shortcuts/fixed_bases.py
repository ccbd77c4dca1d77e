"""SegNeXt's matrix decomposition, from the same random start for every photo.

Upstream draws a new start at each call, so a photo never gets the same mask twice and no export agrees.
"""

import numpy as np
import torch
from mmseg.models.decode_heads.ham_head import NMF2D
from torch import Tensor
from torch.nn import functional as F


class RepeatableNMF2D(NMF2D):
    """Trains as ``NMF2D`` does. It predicts as that would with one particular draw."""

    def _build_bases(self, B: int, S: int, D: int, R: int, device: torch.device | None = None) -> Tensor:
        if self.training:
            return super()._build_bases(B, S, D, R, device)
        start = np.random.default_rng(0).random((int(S), int(D), int(R)), np.float32)
        return F.normalize(torch.from_numpy(start).to(device), dim=1).repeat(B, 1, 1)
