"""A large photo's mask without its logits at full size, which cost several times the rest of its scoring."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from mmengine.model import is_model_wrapper
from mmengine.structures import PixelData
from mmseg.models import BaseSegmentor
from torch import Tensor

from mmseg_crops.inference.resample import Axis, mask_rows

#: Below this many pixels there is little to save.
LARGE = 1 << 21


@contextmanager
def quick_large_masks(model: Any) -> Iterator[None]:
    """For a while, have a segmentor give large photos the same ``pred_sem_seg``, but no ``seg_logits``."""
    model = model.module if is_model_wrapper(model) else model
    if (
        getattr(type(model), "postprocess_result", None) is not BaseSegmentor.postprocess_result
        or model.align_corners
    ):
        yield
        return

    def postprocess(logits: Tensor, samples: list[Any]) -> list[Any]:
        if logits.shape[1] == 1 or any(
            sample.get("flip") or math.prod(sample.ori_shape) < max(LARGE, logits[0, 0].numel())
            for sample in samples
        ):
            return BaseSegmentor.postprocess_result(model, logits, samples)
        for planes, sample in zip(logits, samples, strict=True):
            left, right, top, bottom = sample.get("img_padding_size", sample.get("padding_size", [0] * 4))
            planes = planes[:, top : planes.shape[1] - bottom, left : planes.shape[2] - right]
            down, across = (Axis(*pair) for pair in zip(planes.shape[1:], sample.ori_shape, strict=True))
            rows = mask_rows([planes.float().contiguous().numpy()], down, across, range(across.target))
            sample.pred_sem_seg = PixelData(data=torch.from_numpy(np.concatenate(list(rows))).long()[None])
        return samples

    model.postprocess_result = postprocess
    try:
        yield
    finally:
        del model.postprocess_result
