"""Cheaper ways to compute the same function with the same weights."""

from mmseg.models.decode_heads import UPerHead
from mmseg.models.decode_heads.ham_head import NMF2D
from torch import nn

from mmseg_crops.models.shortcuts.depthwise import DepthwiseConv2d, is_plain_depthwise
from mmseg_crops.models.shortcuts.fixed_bases import RepeatableNMF2D
from mmseg_crops.models.shortcuts.uper_fusion import ShortcutUPerHead
from mmseg_crops.models.shortcuts.winograd import WinogradConv2d, suits_winograd


def take_shortcuts(model: nn.Module) -> None:
    """Switch one model's layers to their faster equals, in place.

    Only the classes of these instances change. The state dict stays upstream's, so a checkpoint loads with
    or without the shortcuts, and other models in the process are untouched.
    """
    for module in model.modules():
        if type(module) is UPerHead and module.conv_cfg is None:
            module.__class__ = ShortcutUPerHead
        elif type(module) is nn.Conv2d and suits_winograd(module):
            module.__class__ = WinogradConv2d
        elif type(module) is nn.Conv2d and is_plain_depthwise(module):
            module.__class__ = DepthwiseConv2d
        elif type(module) is NMF2D:
            module.__class__ = RepeatableNMF2D


def restore_convs(model: nn.Module) -> None:
    """Give the convs PyTorch's own class again, for code that traces a model and knows no other."""
    for module in model.modules():
        if type(module) in (WinogradConv2d, DepthwiseConv2d):
            module.__class__ = nn.Conv2d
