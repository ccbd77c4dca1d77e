"""A head that learns where each plant is, from one point a plant.

It predicts maps at half the input's size. A heat map has a narrow peak at each plant. A density map has a
wider one, and sums to the number of plants, as in TasselNetV3 and IntegrateNet; so it tells a double from a
single plant, and a weak peak from none. Two more maps give width and height.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from mmseg.registry import MODELS
from torch import Tensor, nn

from mmseg_crops.imaging.centres import CLASS, PLACE, SIZE
from mmseg_crops.inference.peaks import CELL, MAPS
from mmseg_crops.models.convs import BN, RELU
from mmseg_crops.models.decode_heads.thin_head import ThinHead

#: Counts are compared in squares of this many ``sigma``.
_SQUARE = 10


@MODELS.register_module()
class CentreHead(ThinHead):
    """An ``auxiliary_head`` beside any segmentation head, or the ``decode_head`` where there are no masks.

    A run sets every argument from its backbone and its labels, unless the config does.

    Args:
        in_channels, in_index: The levels that it reads, finest first. The first is best at stride 4.
        widths: Its width at each level.
        counted: The ids of the classes to count.
        size: A typical plant's size in the network's pixels.
        sigma: The standard deviation of a peak in those pixels.
        sizes: Whether to learn each plant's width and height.
    """

    def __init__(
        self,
        in_channels: Sequence[int],
        in_index: Sequence[int],
        widths: Sequence[int],
        num_classes: int,
        counted: Sequence[int] = (1,),
        size: float = 24,
        sigma: float = 3,
        sizes: bool = False,
        loss_weight: float = 1,
        norm_cfg: dict[str, Any] = BN,
        act_cfg: dict[str, Any] = RELU,
    ) -> None:
        layers: dict[str, Any] = dict(norm_cfg=norm_cfg, act_cfg=act_cfg)
        super().__init__(in_channels, widths, in_index=list(in_index), num_classes=num_classes, **layers)
        if not (size > 0 and sigma > 0 and counted and all(0 < index < num_classes for index in counted)):
            raise ValueError("size and sigma must be above 0, and counted must list class ids from 1")
        self.counted, self.size, self.sigma = tuple(counted), size, sigma
        self.sizes, self.loss_weight = sizes, loss_weight
        del self.conv_seg
        self.conv_centres = nn.Conv2d(widths[0], len(counted) * MAPS * 4, 1)
        start = 0.05 * torch.randn(len(counted) * MAPS, widths[0], 1, 1)
        self.conv_centres.weight.data.copy_(start.repeat_interleave(4, 0))
        self.conv_centres.get_parameter("bias").data.view(-1, MAPS, 4)[:] = torch.tensor([-4, -4, 0, 0])[
            :, None
        ]

    @property
    def _peak_sum(self) -> float:
        return 2 * math.pi * (self.sigma / CELL) ** 2

    def forward(self, inputs: Sequence[Tensor]) -> Tensor:
        return F.pixel_shuffle(self.conv_centres(self.decode(inputs)), 2)

    def _maps(self, inputs: Sequence[Tensor], shape: Sequence[int]) -> tuple[Tensor, Tensor]:
        """Return heat and density, then the logarithms of the two sizes, each as N×classes×2×H/2×W/2."""
        maps, cells = self(inputs).float(), [side // CELL for side in shape]
        if maps.shape[2] != cells[0] or maps.shape[3] != cells[1]:
            maps = F.interpolate(maps, cells, mode="bilinear")
        maps = maps.reshape(maps.shape[0], -1, MAPS, *cells)
        return F.softplus(maps[:, :, :2]), maps[:, :, 2:]

    def planes(self, inputs: Sequence[Tensor], shape: Sequence[int]) -> Tensor:
        """Return one plane of the input's ``shape`` for each class, as ``inference.peaks`` reads it."""
        peaks, sizes = self._maps(inputs, shape)
        maps = torch.cat([peaks[:, :, :1], peaks[:, :, 1:] / self._peak_sum, sizes], 2)
        return F.pixel_shuffle(maps.flatten(1, 2), CELL)

    def predict(self, inputs: Sequence[Tensor], batch_img_metas: list[dict], test_cfg: Any) -> Tensor:
        """As the ``decode_head``, call every pixel background."""
        shape = batch_img_metas[0]["img_shape"]
        shape = shape if isinstance(shape, torch.Size) else batch_img_metas[0].get("pad_shape", shape)
        return inputs[0].new_zeros(len(inputs[0]), self.num_classes, *shape[:2])

    def loss(
        self, inputs: Sequence[Tensor], batch_data_samples: list[Any], train_cfg: Any
    ) -> dict[str, Tensor]:
        """Return the losses for one plant. Pixels that the mask ignores count for nothing."""
        if "plants" not in batch_data_samples[0]:
            raise ValueError("CentreHead needs a CropDataset that has plants")
        masks = self._stack_batch_gt(batch_data_samples)
        peaks, sizes = self._maps(inputs, masks.shape[2:])
        with torch.autocast(masks.device.type, enabled=False):
            known = (
                masks[:, :, None, ::CELL, ::CELL][..., : peaks.shape[3], : peaks.shape[4]]
                != self.ignore_index
            )
            for area, sample in zip(known, batch_data_samples, strict=True):
                if sample.lacks_outlines:
                    area[..., : sample.img_shape[0] // CELL, : sample.img_shape[1] // CELL] = True
            wanted = (
                torch.stack([self._targets(sample.plants, peaks) for sample in batch_data_samples]) * known
            )
            true, sized, true_sizes = wanted.split([2, 1, 2], 2)
            peaks, plants = peaks * known, (true[:, :, 0].sum() / self._peak_sum).clamp(len(peaks))
            # Poisson's deviance, whose best prediction is the mean: so the maps' sums are unbiased counts.
            deviance = peaks - true + true * ((true + 1e-6) / (peaks + 1e-6)).log()
            side = min(2 * round(_SQUARE * self.sigma / CELL / 2), *peaks.shape[3:])
            miscount = F.avg_pool2d(
                peaks[:, :, 1] - true[:, :, 1], side, max(1, side // 2), divisor_override=1
            )
            losses = {
                "loss_centres": deviance.sum() / self._peak_sum,
                "loss_counts": (miscount / self._peak_sum).square().sum() / 2,
            }
            if self.sizes:
                losses["loss_sizes"] = (sized * sizes - true_sizes).abs().sum() / self._peak_sum
        return {name: self.loss_weight * loss / plants for name, loss in losses.items()}

    def _targets(self, plants: np.ndarray, like: Tensor) -> Tensor:
        """Return for each class: heat, density, the heat of plants with a size, and that times each size."""
        targets = []
        for class_id in self.counted:
            own = like.new_tensor(plants[plants[:, CLASS] == class_id])
            offsets = [
                CELL * torch.arange(length, device=like.device)[:, None] + (CELL - 1) / 2 - places
                for length, places in zip(like.shape[:2:-1], own[:, PLACE].T, strict=True)
            ]
            # Cut off, since the tiniest floats are slow to multiply.
            across, down = (F.threshold(((at / self.sigma) ** 2 / -8).exp(), 1e-3, 0) for at in offsets)
            logs = (own[:, SIZE] / self.size).log()
            sized = logs.isfinite().all(1, keepdim=True)
            weights = torch.cat([torch.ones_like(sized), sized, logs.where(sized, 0)], 1).T[:, None]
            narrow = (down**4 * weights) @ (across**4).T
            targets.append(torch.cat([narrow[:1], (down @ across.T)[None] / 4, narrow[1:]]))
        return torch.stack(targets)


def centre_head_of(model: nn.Module) -> CentreHead | None:
    """Return a segmentor's head that counts, if it has one."""
    return next((module for module in model.modules() if isinstance(module, CentreHead)), None)
