"""One contract for every shipped config."""

import numpy as np
import pytest
import torch

from mmseg_crops.deploy.checkpoint.description import build_network, check_description, describe
from mmseg_crops.deploy.complexity import count_multiply_adds, count_parameters
from mmseg_crops.deploy.torch_backend import TorchBackend
from mmseg_crops.engine.config.reading import read_config, shipped_configs
from mmseg_crops.engine.speedups import apply_speedups
from mmseg_crops.imaging.masks import default_palette
from mmseg_crops.inference.card import ModelCard, Scale
from mmseg_crops.inference.predictor import Predictor


def test_both_papers_configs_are_shipped():
    folders = [name.split("/")[0] for name in shipped_configs()]
    assert (folders.count("wucai"), folders.count("kale")) == (7, 9)


@pytest.mark.parametrize("name", shipped_configs())
def test_config_trains_a_step_and_predicts_at_an_odd_size(name):
    from mmengine.optim import build_optim_wrapper
    from mmengine.registry import DefaultScope
    from mmengine.structures import PixelData
    from mmseg.structures import SegDataSample

    cfg = read_config(name)
    check_description(describe(cfg.to_dict()["model"]), name, {})
    model, classes = build_network(cfg.model), cfg.model.decode_head.num_classes
    apply_speedups(model)
    with DefaultScope.overwrite_default_scope("mmseg"):
        optimiser = build_optim_wrapper(model, cfg.optim_wrapper)
    learning = set()
    for key, parameter in model.named_parameters():
        parameter.register_hook(lambda grad, key=key: learning.add(key))

    truth = torch.randint(classes, (1, 64, 64)).index_fill(1, torch.tensor([0]), 255)
    samples = [SegDataSample(gt_sem_seg=PixelData(data=truth)) for _ in range(2)]
    batch = dict(inputs=list(torch.randint(256, (2, 3, 64, 64), dtype=torch.uint8)), data_samples=samples)
    before = model.decode_head.conv_seg.weight.clone()
    assert model.train_step(batch, optimiser)["loss"].isfinite()
    assert not torch.equal(before, model.decode_head.conv_seg.weight)
    assert learning == {
        key for key, _ in model.named_parameters()
    }  # an idle one would hang distributed training

    card = ModelCard(tuple("abc"[:classes]), default_palette(classes), Scale((45, 67), (45, 67)))
    mask = Predictor(TorchBackend(model.eval()), card).predict_at(np.zeros((45, 67, 3), np.uint8))
    assert (mask.shape, mask.dtype) == ((45, 67), np.uint8)
    with torch.no_grad():
        assert model.predict(torch.zeros(1, 3, 45, 67))[0].pred_sem_seg.shape == (45, 67)


@pytest.mark.parametrize(
    ("name", "paper"),
    [
        ("unet_mbc_ema", 2_465_394),
        ("unet", 8.03e6),
        ("segnet", 29.4e6),
        ("pspnet", 46.7e6),
        ("deeplabv3", 5.8e6),
    ],
)
def test_wucai_models_have_the_papers_sizes(name, paper):
    assert count_parameters(build_network(read_config(name).model)) == pytest.approx(paper, rel=0.05)


def test_the_wucai_model_needs_no_more_arithmetic_than_in_the_paper():
    model = build_network(read_config("wucai/unet_mbc_ema").model)
    stem = 512 * 512 * 9 * (3 * 32 + 32 * 32)
    assert stem < count_multiply_adds(model, (512, 512)) <= 14.6e9
