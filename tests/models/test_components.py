"""Each component against an independent reference."""

import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from mmseg_crops.models import (
    ARMNeck,
    CAMSwinTransformer,
    EMAHead,
    EMAttention,
    MBCBlock,
    MIoUDiceLoss,
    SegNet,
)
from mmseg_crops.models.backbones.cam_swin import ChannelAttention

SMALL_SWIN = dict(embed_dims=8, depths=(2, 2), num_heads=(1, 2), strides=(4, 2), out_indices=(0, 1))


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def test_em_attention_follows_the_papers_equations():
    unit, feats = EMAttention(6, num_bases=4, num_stages=3, momentum=0.1).train(), torch.randn(2, 6, 5, 7)
    start, redrawn, fitted = unit.bases[0].numpy().T.astype(float), [], []
    for photo in feats.numpy():
        x, mu = photo.reshape(6, -1).T, start
        for _ in range(3):
            z = np.exp(x @ mu.T)
            z /= z.sum(1, keepdims=True)  # equation 1
            mu = z.T @ x / z.sum(0)[:, None]  # equation 2
            mu /= np.linalg.norm(mu, axis=1, keepdims=True)
        redrawn.append((z @ mu).T.reshape(photo.shape))  # equation 3
        fitted.append(mu)
    mean = np.mean(fitted, 0)
    np.testing.assert_allclose(unit(feats), redrawn, atol=1e-5)
    expected = 0.9 * start + 0.1 * mean / np.linalg.norm(mean, axis=1, keepdims=True)
    np.testing.assert_allclose(unit.bases[0].T, expected, atol=1e-5)


def test_em_bases_stay_as_they_are_in_evaluation_and_after_a_spoilt_batch():
    unit = EMAttention(6, 4)
    before = unit.bases.clone()
    unit.eval()(torch.randn(1, 6, 4, 4))
    unit.train()(torch.full((1, 6, 4, 4), math.inf))
    assert torch.equal(unit.bases, before)


@pytest.mark.parametrize("level", [0, 300])
def test_em_attention_is_finite_on_flat_features_in_half_precision(level):
    unit = EMAttention(16, 8).train()
    with torch.autocast("cpu", torch.float16):
        result = unit(torch.full((2, 16, 4, 4), level, dtype=torch.float16))
    assert result.dtype == torch.float16
    assert result.isfinite().all()
    assert unit.bases.isfinite().all()


@pytest.mark.parametrize("passes", [True, False])
def test_the_conv_before_the_attention_learns_only_if_gradients_pass(passes):
    head = EMAHead(4, 4, pass_gradient=passes, in_channels=(4, 8), channels=4, num_classes=2)
    head([torch.randn(2, 4, 8, 8), torch.randn(2, 8, 4, 4)]).square().sum().backward()
    assert (head.ema_in.weight.grad is not None) == passes
    assert all(p.grad is not None for p in head.parameters() if p.requires_grad)


def test_mbc_branches_see_1_3_5_and_7_pixels():
    block = MBCBlock(3, 16, act_cfg=None).eval()
    x = torch.randn(1, 3, 15, 15, requires_grad=True)
    quarters = block(x)[0, :, 7, 7].chunk(4)
    seen = [
        torch.autograd.grad(part.sum(), x, retain_graph=True)[0][0, 0].count_nonzero() for part in quarters
    ]
    assert seen == [1, 9, 25, 49]


def test_segnet_puts_each_maximum_back_where_it_was():
    net = SegNet(in_channels=1, widths=(1,), depths=(1,))
    net.encoder[0] = torch.nn.Identity()
    (result,) = net(torch.tensor([[[[1.0, 2, 9], [4, 3, 5]]]]))
    assert result.tolist() == [[[[0, 0, 9], [4, 0, 0]]]]


@torch.no_grad()
def test_arm_gates_the_fine_map_in_space_and_the_coarse_one_by_channel():
    neck, fine, coarse = ARMNeck((2, 3)).eval(), torch.randn(1, 2, 8, 8), torch.randn(1, 3, 4, 4)
    block, f, c = neck.blocks[0], fine[0].numpy(), coarse[0].numpy()
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(f.mean(0), 3), (7, 7))
    where = sigmoid(
        (windows * block.spatial_gate.weight[0, 0].numpy()).sum((2, 3)) + block.spatial_gate.bias.item()
    )
    what = sigmoid(
        block.channel_gate.weight[..., 0, 0].numpy() @ c.max((1, 2)) + block.channel_gate.bias.numpy()
    )
    narrowed = np.einsum("oc,chw->ohw", block.narrow.weight[..., 0, 0].numpy(), c * what[:, None, None])
    fused = torch.tensor(f * where) + F.interpolate(torch.tensor(narrowed)[None], (8, 8), mode="bilinear")
    refined, top = neck((fine, coarse))
    torch.testing.assert_close(refined, block.fuse(fused))
    assert top is coarse


@torch.no_grad()
def test_squeeze_and_excitation_by_hand():
    gate, tokens = ChannelAttention(8), torch.randn(2, 5, 8)
    torch.nn.init.normal_(gate.excite[2].weight)
    w1, b1, w2, b2 = (p.numpy() for p in gate.parameters())
    weights = 2 * sigmoid(np.maximum(tokens.numpy().mean(1) @ w1.T + b1, 0) @ w2.T + b2)
    np.testing.assert_allclose(gate(tokens), tokens.numpy() * weights[:, None], atol=1e-6)


@pytest.mark.parametrize("cam", ["se", "eca"])
def test_cam_starts_as_plain_swin_and_then_learns(cam):
    from mmseg.models.backbones import SwinTransformer

    gated, plain = CAMSwinTransformer(cam=cam, **SMALL_SWIN), SwinTransformer(**SMALL_SWIN)
    gated.init_weights()
    assert not plain.load_state_dict(gated.state_dict(), strict=False).missing_keys
    gated.eval(), plain.eval()
    x = torch.randn(1, 3, 40, 52)
    assert all(map(torch.equal, gated(x), plain(x), strict=True))
    (gated(x)[-1] * torch.randn(1, 16, 5, 7)).sum().backward()
    gates = [module for module in gated.modules() if isinstance(module, ChannelAttention)]
    assert len(gates) == 4
    assert all(any(p.grad.any() for p in gate.parameters()) for gate in gates)


def test_loss_by_hand():
    plant = torch.tensor([0.8, 0.4, 0.3, 0.99])
    logits, target = torch.stack([1 - plant, plant]).log().view(1, 2, 1, 4), torch.tensor([[[1, 1, 0, 255]]])
    iou = (1.2 / (1.5 + 2 - 1.2) + 0.7 / (1.5 + 1 - 0.7)) / 2
    dice = (2 * 1.2 / 3.5 + 2 * 0.7 / 2.5) / 2
    entropy = -math.log(0.8 * 0.4 * 0.7) / 3
    assert MIoUDiceLoss(smooth=0)(logits, target).item() == pytest.approx(2 - iou - dice)
    printed = MIoUDiceLoss(dice_weight=0, ce_weight=1, smooth=0)
    assert printed(logits, target).item() == pytest.approx(1 - iou + entropy)


def test_all_soil_at_one_percent_cover_is_costly():
    target = (torch.arange(10_000) < 100).long().view(1, 100, 100)
    soil = torch.tensor([20.0, -20]).view(1, 2, 1, 1).expand(1, 2, 100, 100)
    assert MIoUDiceLoss(iou_weight=0)(soil, target) == pytest.approx(0.5, abs=0.01)


def test_a_wholly_ignored_batch_costs_nothing():
    logits = torch.randn(1, 3, 4, 4, requires_grad=True)
    loss = MIoUDiceLoss(ce_weight=1)(logits, torch.full((1, 4, 4), 255))
    loss.backward()
    assert loss == 0
    assert not logits.grad.any()


def test_the_thin_head_starts_with_distinct_classes_and_even_cells():
    from mmseg_crops.models.decode_heads import ThinHead

    torch.manual_seed(0)
    head = ThinHead(in_channels=(8, 8), widths=(16, 16), num_classes=3)
    head.init_weights()
    with torch.no_grad():
        logits = head([torch.randn(2, 8, 16, 16), torch.randn(2, 8, 8, 8)])
    torch.testing.assert_close(logits[..., ::2, ::2], logits[..., 1::2, 1::2])
    assert (logits[:, 1] - logits[:, 2]).std() > 0.3  # from upstream's start it is about 0.03
