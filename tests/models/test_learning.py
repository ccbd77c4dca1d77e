"""The papers' models at their full size, trained as a user trains them."""

import pytest
from mmengine.hooks import Hook

import mmseg_crops
from mmseg_crops.engine import CropRunner
from mmseg_crops.engine.config.options import RunOptions
from mmseg_crops.engine.config.resolve import resolve

KALE = "kale/upernet_swin_cam_arm"
SMALL_CROPS = {"train_dataloader.dataset.pipeline.2.size": 64}


@pytest.mark.parametrize(("config", "steps"), [("wucai/unet_mbc_ema", 120), (KALE, 40)])
def test_a_papers_model_learns_a_small_set(config, steps, disc_data, tmp_path):
    model = mmseg_crops.train(
        config, disc_data, tmp_path, iters=steps, batch=2, pretrained="none", cfg_options=SMALL_CROPS
    )
    scores = mmseg_crops.evaluate(model, disc_data, backend="torch")
    assert min(own["IoU"] for own in scores["classes"].values()) > 0.6


class Movement(Hook):
    """Notes the largest change of each weight in the first step."""

    def before_train_iter(self, runner, **_):
        self.before = {name: weight.detach().clone() for name, weight in runner.model.named_parameters()}

    def after_train_iter(self, runner, **_):
        weights = runner.model.named_parameters()
        self.moved = {name: (weight - self.before[name]).abs().max().item() for name, weight in weights}
        raise StopIteration


def test_rate_multipliers_reach_their_weights(disc_data, tmp_path):
    changes = {"model.init_cfg": None, "train_cfg.schedule": dict(_delete_=True, decay="constant")}
    cfg = resolve(KALE, RunOptions(disc_data, tmp_path, iters=1, batch=2, cfg_options=SMALL_CROPS | changes))
    runner = CropRunner.from_resolved(cfg, quiet=True)
    runner.register_hook(movement := Movement())
    with pytest.raises(StopIteration):
        runner.train()

    # Adam's first step moves a weight by its rate, whatever its gradient.
    largest = {}
    for name, moved in movement.moved.items():
        part = "gates" if ".cam.excite." in name else name.partition(".")[0]
        largest[part] = max(largest.get(part, 0), moved)
    assert largest == pytest.approx(dict(backbone=1.5e-4, gates=1e-3, neck=1e-3, decode_head=1e-3), rel=0.02)
