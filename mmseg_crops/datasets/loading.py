"""Pipeline steps that read and resize a photo as training and ``predict`` do."""

from pathlib import Path
from typing import Any

import cv2
import numpy as np
from mmcv.transforms import BaseTransform
from mmseg.registry import TRANSFORMS

from mmseg_crops.imaging.masks import IGNORE, read_mask
from mmseg_crops.imaging.photos import Shape, read_photo_with_alpha
from mmseg_crops.inference.card import Scale
from mmseg_crops.inference.resample import resize_photo
from mmseg_crops.inference.scale.choice import training_shape


def load_photo(results: dict[str, Any]) -> dict[str, Any]:
    """Do as ``LoadImageFromFile`` does, also for deep and transparent photos, which that misreads."""
    rgb, valid = read_photo_with_alpha(Path(results["img_path"]))
    bgr = cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR)
    return results | dict(img=bgr, img_shape=rgb.shape[:2], ori_shape=rgb.shape[:2], has_data=valid)


def load_mask(results: dict[str, Any]) -> dict[str, Any]:
    """Do as ``LoadAnnotations`` does, and ignore the pixels that the photo has no data for."""
    mask, valid = read_mask(Path(results["seg_map_path"])), results.pop("has_data", None)
    mask = mask.copy() if valid is None else np.where(valid, mask, np.uint8(IGNORE))
    return results | dict(gt_seg_map=mask, seg_fields=[*results["seg_fields"], "gt_seg_map"])


@TRANSFORMS.register_module()
class ResizeLikeTraining(BaseTransform):
    """Resize a photo as a ``CropDataset`` does, where its photos differ so that no one ``Resize`` can.

    Args:
        photo_shape, working_shape: Height and width of the typical photo, before and after.
        squeeze, mm_per_px: The data set's.
    """

    def __init__(
        self, photo_shape: Shape, working_shape: Shape, squeeze: bool = False, mm_per_px: float | None = None
    ) -> None:
        self.scale = Scale(photo_shape, working_shape, squeeze, mm_per_px=mm_per_px)

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        height, width = results["img"].shape[:2]
        shape = training_shape(self.scale, (height, width))
        resized = dict(img=resize_photo(results["img"], shape), img_shape=shape)
        return results | resized | dict(scale_factor=(shape[1] / width, shape[0] / height))
