"""The shortcuts compute what upstream's layers compute."""

import copy

import pytest
import torch
import torch.nn.functional as F
from mmseg.models.decode_heads import decode_head
from mmseg.models.losses import accuracy

from mmseg_crops.deploy.checkpoint.description import build_network
from mmseg_crops.models.shortcuts import take_shortcuts
from mmseg_crops.models.shortcuts.training_step import quick_training_step
from mmseg_crops.models.shortcuts.winograd import conv3x3


def assert_near(actual, expected, share=1e-4):
    assert (actual - expected).abs().max() <= share * expected.abs().max()


@pytest.mark.parametrize("align_corners", [False, True])
@pytest.mark.parametrize("sizes", [[(16, 24), (8, 12), (4, 6), (2, 3)], [(13, 9), (7, 5), (4, 3), (1, 2)]])
def test_fusion_shortcut_equals_upstreams_head(sizes, align_corners):
    torch.manual_seed(0)
    widths = (4, 6, 8, 10)
    head = dict(type="UPerHead", in_channels=widths, in_index=(0, 1, 2, 3), channels=8, num_classes=3)
    stock = build_network(dict(head, dropout_ratio=0, norm_cfg=dict(type="BN"), align_corners=align_corners))
    quick = copy.deepcopy(stock)
    take_shortcuts(quick)
    assert type(quick) is not type(stock)
    assert list(quick.state_dict()) == list(stock.state_dict())

    maps = [torch.randn(3, width, *size) for width, size in zip(widths, sizes, strict=True)]
    outputs = [model(maps) for model in (quick, stock)]
    assert_near(*outputs, share=1e-5)
    for output in outputs:
        output.square().sum().backward()
    for ours, theirs in zip(quick.parameters(), stock.parameters(), strict=True):
        assert_near(ours.grad, theirs.grad, share=2e-3)


@pytest.mark.parametrize("shape", [(1, 40, 40), (3, 23, 26)])
def test_winograd_equals_the_plain_conv_in_values_and_gradients(shape):
    torch.manual_seed(0)
    x = torch.randn(shape[0], 256, *shape[1:], requires_grad=True)
    weight, bias = torch.randn(264, 256, 3, 3, requires_grad=True), torch.randn(264, requires_grad=True)
    assert "Winograd" in conv3x3(x, weight, None).grad_fn.name()
    quick, plain = conv3x3(x, weight, bias), F.conv2d(x, weight, bias, padding=1)
    assert_near(quick, plain)
    upstream = torch.randn_like(plain)
    gradients = [torch.autograd.grad(y, (x, weight, bias), upstream) for y in (quick, plain)]
    for ours, theirs in zip(*gradients, strict=True):
        assert_near(ours, theirs)


def test_winograd_stays_out_of_half_precision():
    with torch.autocast("cpu", torch.bfloat16):
        y = conv3x3(torch.ones(1, 256, 40, 40), torch.ones(256, 256, 3, 3, requires_grad=True), None)
    assert "Convolution" in y.grad_fn.name()


def assert_same_function(quick, plain, inputs):
    assert quick.grad_fn.name() != plain.grad_fn.name()
    assert_near(quick, plain)
    for layout in (torch.contiguous_format, torch.channels_last):
        upstream = torch.randn_like(plain, memory_format=layout)
        gradients = [torch.autograd.grad(y, inputs, upstream, retain_graph=True) for y in (quick, plain)]
        for ours, theirs in zip(*gradients, strict=True):
            assert_near(ours, theirs)


@pytest.mark.parametrize(
    ("channels", "groups", "side", "stride", "rate"),
    [
        (6, 6, 3, 1, 1),
        (6, 6, 5, 2, 1),
        (6, 6, 3, 1, 12),
        (6, 6, 3, 1, 36),
        (256, 1, 3, 1, 2),
        (256, 1, 3, 1, 4),
    ],
)
def test_depthwise_and_dilated_convs_equal_pytorchs(channels, groups, side, stride, rate):
    torch.manual_seed(0)
    conv = torch.nn.Conv2d(channels, channels, side, stride, side // 2 * rate, rate, groups)
    x = torch.randn(2, channels, 31, 26, requires_grad=True)
    plain = conv(x)
    take_shortcuts(conv)
    assert_same_function(conv(x), plain, (x, *conv.parameters()))


@pytest.mark.parametrize("align_corners", [False, True])
@pytest.mark.parametrize(("channels", "size"), [(2, (40, 56)), (16, (13, 30)), (16, (3, 4))])
def test_upsampling_equals_pytorchs(channels, size, align_corners):
    x = torch.randn(2, channels, 5, 7, requires_grad=True)
    with quick_training_step(on_cpu=True):
        quick = F.interpolate(x, size, None, "bilinear", align_corners)
    assert_same_function(quick, F.interpolate(x, size, None, "bilinear", align_corners), (x,))


@pytest.mark.parametrize("ignored", [0, 5, 9])
def test_the_logged_accuracy_is_upstreams_and_upstreams_function_is_put_back(ignored):
    logits, target = torch.randn(2, 3, 9, 7), torch.randint(3, (2, 9, 7))
    target[:, :ignored] = 255
    with quick_training_step(on_cpu=False):
        assert decode_head.accuracy is not accuracy
        quick = decode_head.accuracy(logits, target, ignore_index=255)
    torch.testing.assert_close(quick, decode_head.accuracy(logits, target, ignore_index=255))
    assert decode_head.accuracy is accuracy
