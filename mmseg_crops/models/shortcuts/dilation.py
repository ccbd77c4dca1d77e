"""A dilated conv as a plain one on interleaved parts of the map, for which CPUs have far faster kernels."""

from collections.abc import Callable

import torch.nn.functional as F
from torch import Tensor


def dilated(conv: Callable[[Tensor], Tensor], x: Tensor, rate: int) -> Tensor:
    """Return what ``conv``, which keeps a map's size, would give if it were dilated by ``rate``."""
    if rate == 1:
        return conv(x)
    count, channels, height, width = x.shape
    down, across = -(-height // rate), -(-width // rate)
    x = x.permute(0, 2, 3, 1)
    if height % rate or width % rate:
        x = F.pad(x, (0, 0, 0, -width % rate, 0, -height % rate))
    parts = x.reshape(count, down, rate, across, rate, channels).permute(0, 2, 4, 1, 3, 5)
    y = conv(parts.reshape(-1, down, across, channels).permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
    y = y.reshape(count, rate, rate, down, across, -1).permute(0, 3, 1, 4, 2, 5)
    return (
        y.reshape(count, down * rate, across * rate, -1)[:, :height, :width].contiguous().permute(0, 3, 1, 2)
    )
