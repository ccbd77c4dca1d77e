"""Converted weights give timm's features, and weights that do not fit are an error."""

import os
import socket
import subprocess
import sys

import pytest
import timm
import torch
from safetensors.torch import save_file

from mmseg_crops.core.errors import DataError
from mmseg_crops.deploy.checkpoint.description import build_network
from mmseg_crops.engine.config.reading import read_config
from mmseg_crops.models.pretrained import download

SWIN = "swin_tiny_patch4_window7_224"


def initialised(config, file=None):
    model = read_config(config).model
    model.init_cfg.file = file and str(file)
    network = build_network(model)
    network.init_weights()
    return network.eval().backbone


def hub_or_skip(name):
    try:
        download(f"timm/{name}")
    except DataError:
        pytest.skip("the Hugging Face hub cannot be reached")
    return download(f"timm/{name}")


def scrambled(name, tmp_path):
    """A timm classifier whose norms and biases are not at their defaults, so that each one matters."""
    torch.manual_seed(0)
    weights = timm.create_model(name).state_dict()
    for value in weights.values():
        if value.ndim == 1:
            value += 0.05 * torch.rand_like(value)
    save_file(weights, tmp_path / "weights.safetensors")
    return tmp_path / "weights.safetensors"


def from_timm(name, file, **options):
    overlay = dict(file=str(file))
    return timm.create_model(name, True, features_only=True, pretrained_cfg_overlay=overlay, **options).eval()


@pytest.mark.parametrize(("config", "real"), [("upernet_swin", False), ("upernet_swin_cam", True)])
@torch.no_grad()
def test_swin_features_equal_timms(config, real, tmp_path):
    file = hub_or_skip(f"{SWIN}.ms_in1k") if real else scrambled(SWIN, tmp_path)
    ours = initialised(config, None if real else file)
    for level in range(4):
        setattr(ours, f"norm{level}", torch.nn.Identity())
    x = torch.randn(1, 3, 448, 448, generator=torch.Generator().manual_seed(0))
    for mine, theirs in zip(ours(x), from_timm(SWIN, file, img_size=448)(x), strict=True):
        assert (mine - theirs.permute(0, 3, 1, 2)).abs().max() <= 1e-4 * theirs.abs().max().clamp(min=1)


@pytest.mark.parametrize(
    ("config", "name", "levels"),
    [("upernet_r50", "resnet50", (1, 2, 3, 4)), ("fast", "mobilenetv4_conv_small", (0, 1, 2, 3))],
)
@torch.no_grad()
def test_conv_features_equal_timms(config, name, levels, tmp_path):
    file, x = scrambled(name, tmp_path), torch.randn(1, 3, 64, 64)
    expected = from_timm(name, file, out_indices=levels)(x)
    for mine, theirs in zip(initialised(config, file)(x), expected, strict=True):
        torch.testing.assert_close(mine, theirs, atol=1e-4, rtol=1e-4)


@torch.no_grad()
def test_fast_large_gets_the_photo_before_timms_features(tmp_path):
    file, x = scrambled("mobilenetv2_100", tmp_path), torch.randn(1, 3, 64, 64)
    expected = [x, *from_timm("mobilenetv2_100", file)(x)]
    torch.testing.assert_close(list(initialised("fast-large", file)(x)), expected, atol=1e-4, rtol=1e-4)


def test_weights_of_another_network_are_an_error(tmp_path):
    with pytest.raises(
        DataError, match=r"weights\.safetensors: these weights do not fit MobileNet|TIMMBackbone"
    ):
        initialised("fast", scrambled("resnet18", tmp_path))


def test_offline_the_error_says_what_to_do(tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        mirror = f"http://127.0.0.1:{closed.getsockname()[1]}"
        code = "import mmseg_crops.models.pretrained as p; p.download('timm/resnet50.a1_in1k')"
        env = os.environ | {"HF_ENDPOINT": mirror, "HF_HUB_CACHE": str(tmp_path)}
        result = subprocess.run(
            [sys.executable, "-c", code], env=env, capture_output=True, text=True, timeout=200
        )
    assert f"from {mirror}" in result.stderr
    assert "--pretrained FILE" in result.stderr
    assert "Retrying" not in result.stderr
