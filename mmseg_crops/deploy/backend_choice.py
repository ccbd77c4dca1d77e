"""Whether converting a model for OpenVINO costs less time than it saves on a job."""

import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from mmseg_crops.core.parallel import usable_cores
from mmseg_crops.deploy.network import pixel_logits
from mmseg_crops.inference.card import ModelCard
from mmseg_crops.inference.tiler import tile_shape

# Seconds of one core, fitted to the shipped models. A faster CPU shortens both sides alike. Arithmetic is
# counted rather than timed, so that the same job gets the same backend every time.
_TO_CONVERT, _TO_CONVERT_A_WEIGHT = 4.0, 5e-7
_SAVED_ON_A_PIXEL, _SAVED_ON_AN_OPERATION = 3e-7, 1e-11


def conversion_pays(model: nn.Module, card: ModelCard, tiles: float) -> bool:
    """Tell whether ``tiles`` tiles are done sooner in OpenVINO, conversion included."""
    converting = _TO_CONVERT + _TO_CONVERT_A_WEIGHT * sum(weights.numel() for weights in model.parameters())
    height, width = tile_shape(card, card.scale.working_shape)
    pixels = tiles * height * width / usable_cores()
    if pixels * _SAVED_ON_A_PIXEL > converting or tiles <= 2:
        return tiles > 2
    side = 4 * max(card.stride, 32)
    try:
        with torch.no_grad(), FlopCounterMode(display=False) as counter:
            pixel_logits(model, torch.zeros(1, 3, side, side))
    except RuntimeError, AssertionError:  # a network that takes one size only
        return False
    return (
        pixels * (_SAVED_ON_A_PIXEL + _SAVED_ON_AN_OPERATION * counter.get_total_flops() / side**2)
        > converting
    )
