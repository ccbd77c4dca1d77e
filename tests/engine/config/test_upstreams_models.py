"""Upstream's layers that needed a stand-in to train in our layout, or to export."""

import numpy as np
import pytest
import torch
from torch.nn import functional as F

import mmseg_crops
from mmseg_crops.core.errors import DataError
from mmseg_crops.deploy.export.replacements import ExactEquals
from mmseg_crops.imaging.photos import read_photo

HEAD = """
model = dict(decode_head=dict(_delete_=True, num_classes=3, channels=8, norm_cfg=dict(type="BN"), {}))
"""
DINO = """
model = dict(
    backbone=dict(
        _delete_=True, type="mmpretrain.TIMMBackbone", model_name="vit_small_patch14_dinov2",
        features_only=True, out_indices=(0,), depth=1, embed_dim=12, num_heads=2,
        dynamic_img_size=True, dynamic_img_pad=True,
    ),
    decode_head=dict(_delete_=True, type="FCNHead", in_channels=12, channels=8, num_classes=3),
)
"""
MODELS = {
    "SegNeXt": HEAD.format(
        "type='LightHamHead', in_channels=[8, 16], in_index=[1, 2], ham_channels=8, ham_kwargs=dict(MD_R=4)"
    ),
    "CCNet": HEAD.format("type='CCHead', in_channels=16, recurrence=1").replace("channels=8", "channels=16"),
    "DINOv2": DINO,
}


@pytest.mark.parametrize("name", MODELS)
def test_it_trains_and_exports_with_the_same_mask_at_each_call(runs, name):
    model = runs.train(MODELS[name], iters=60)
    file = mmseg_crops.export(model, "model.onnx", data=runs.data)
    photo = read_photo(min((runs.data / "img_dir/test").iterdir()))
    predictor = mmseg_crops.load(model, backend="torch", precision="f32")
    first, again = predictor.predict(photo), predictor.predict(photo)
    assert first.any()
    assert np.array_equal(first, again)
    assert np.mean(mmseg_crops.load(file.path, precision="f32").predict(photo) == first) > 0.999


def test_a_network_that_needs_the_plain_layout_trains_and_is_refused_only_for_export(runs):
    model = runs.train(HEAD.format("type='DMHead', in_channels=16, filter_sizes=(1, 3)"), iters=2)
    assert mmseg_crops.evaluate(model, runs.data, backend="torch")["images"] == len(runs.stems("test"))
    with pytest.raises(DataError, match=r"does not export to ONNX \(.{,90}\), so"):
        mmseg_crops.export(model, "model.onnx")


@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
@pytest.mark.parametrize("size", [(5, 9), (40, 23)])
def test_the_antialiased_resize_is_pytorchs(mode, size):
    x = torch.randn(2, 3, 16, 16)
    with ExactEquals():
        ours = F.interpolate(x, size, mode=mode, antialias=True)
    torch.testing.assert_close(ours, F.interpolate(x, size, mode=mode, antialias=True), atol=1e-5, rtol=0)


def test_the_attention_is_pytorchs():
    layer, query, key = (
        torch.nn.MultiheadAttention(12, 3).eval(),
        torch.randn(7, 2, 12),
        torch.randn(5, 2, 12),
    )
    torch.nn.init.normal_(layer.in_proj_bias)
    with ExactEquals():
        ours = layer(query, key, 2 * key)
    torch.testing.assert_close(ours, layer(query, key, 2 * key))
