"""Decoders."""

from mmseg_crops.models.decode_heads.centre_head import CentreHead
from mmseg_crops.models.decode_heads.dwsep_decoder import DWSepDecoder
from mmseg_crops.models.decode_heads.ema_head import EMAHead, EMAttention
from mmseg_crops.models.decode_heads.thin_head import ThinHead

__all__ = ["CentreHead", "DWSepDecoder", "EMAHead", "EMAttention", "ThinHead"]
