"""The networks, registered in MMSegmentation's ``MODELS``."""

from mmseg_crops import upstream  # noqa: F401  (must come before mmseg is imported)
from mmseg_crops.models.backbones import (
    CAMSwinBlock,
    CAMSwinTransformer,
    MBCBlock,
    MBCEncoder,
    SegNet,
    TIMMWithChroma,
    TIMMWithPhoto,
)
from mmseg_crops.models.decode_heads import CentreHead, DWSepDecoder, EMAHead, EMAttention, ThinHead
from mmseg_crops.models.losses import MIoUDiceLoss
from mmseg_crops.models.necks import ARMNeck
from mmseg_crops.models.pretrained import HubWeights

__all__ = [
    "ARMNeck",
    "CAMSwinBlock",
    "CAMSwinTransformer",
    "CentreHead",
    "DWSepDecoder",
    "EMAHead",
    "EMAttention",
    "HubWeights",
    "MBCBlock",
    "MBCEncoder",
    "MIoUDiceLoss",
    "SegNet",
    "TIMMWithChroma",
    "TIMMWithPhoto",
    "ThinHead",
]
