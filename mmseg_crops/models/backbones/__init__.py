"""Encoders."""

from mmseg_crops.models.backbones.cam_swin import CAMSwinBlock, CAMSwinTransformer
from mmseg_crops.models.backbones.mbc_encoder import MBCBlock, MBCEncoder
from mmseg_crops.models.backbones.segnet import SegNet
from mmseg_crops.models.backbones.timm_with_chroma import TIMMWithChroma
from mmseg_crops.models.backbones.timm_with_photo import TIMMWithPhoto

__all__ = [
    "CAMSwinBlock",
    "CAMSwinTransformer",
    "MBCBlock",
    "MBCEncoder",
    "SegNet",
    "TIMMWithChroma",
    "TIMMWithPhoto",
]
