"""Small configs of a user's own, over ours and over upstream's."""

import json
import textwrap
from pathlib import Path

import pytest
import torch
from mmengine.hooks import Hook
from mmseg.registry import HOOKS, TRANSFORMS

import mmseg_crops.plugin
from mmseg_crops.engine import CropRunner
from mmseg_crops.engine.config.options import RunOptions
from mmseg_crops.engine.config.resolve import resolve

SEEN = []

#: SegFormer with a fraction of its layers, on crops that suit the toy photos.
SEGFORMER = """
_base_ = "mmseg::segformer/segformer_mit-b0_8xb2-160k_ade20k-512x512.py"
model = dict(
    data_preprocessor=dict(size=(64, 64)),
    backbone=dict(init_cfg=None, embed_dims=4, num_layers=(1, 1, 1, 1)),
    decode_head=dict(in_channels=(4, 8, 20, 32), channels=8),
)
_base_.train_dataloader.dataset.pipeline[2].scale = (128, 96)
_base_.train_dataloader.dataset.pipeline[3].crop_size = (64, 64)
_base_.train_dataloader.update(num_workers=0, persistent_workers=False)
for loader in (_base_.val_dataloader, _base_.test_dataloader):
    loader.dataset.pipeline[1].scale = (96, 72)
    loader.update(num_workers=0, persistent_workers=False)
del loader
"""


@TRANSFORMS.register_module(force=True)
class Note:
    def __init__(self, tag):
        self.tag = tag

    def __call__(self, sample):
        SEEN.append((self.tag, Path(sample["img_path"]).stem))
        return sample


@HOOKS.register_module(force=True)
class NoteSteps(Hook):
    def before_train_iter(self, runner, batch_idx, data_batch=None):
        momenta = {m.momentum for m in runner.model.modules() if isinstance(m, torch.nn.BatchNorm2d)}
        SEEN.append(dict(step=runner.iter, lr=runner.optim_wrapper.param_groups[0]["lr"], momenta=momenta))


class Runs:
    """Writes configs into a folder, and runs them on the toy data."""

    segformer = SEGFORMER

    def __init__(self, folder, toy_config, data):
        self.folder, self.data, self.seen = folder, data, SEEN
        self.toy = f"_base_ = {str(toy_config)!r}\n"
        self.config, self.run = folder / "mine.py", folder / "run"

    def write(self, text="", base=None):
        self.config.write_text((self.toy if base is None else base) + textwrap.dedent(text))
        return self.config

    def resolve(self, text="", base=None, **options):
        return resolve(
            self.write(text, base), RunOptions(**dict(data=self.data, work_dir=self.run) | options)
        )

    def train(self, text="", base=None, **options):
        return mmseg_crops.train(self.write(text, base), **dict(data=self.data, work_dir=self.run) | options)

    def test(self, checkpoint, config=None, **options):
        """Return the scores of `tools/test.py`."""
        options = RunOptions(
            **dict(data=self.data, work_dir=self.folder / "scored", init=checkpoint) | options
        )
        runner = CropRunner.from_resolved(resolve(config or self.config, options, training=False))
        runner.test()
        return next(hook.tested for hook in runner.hooks if hasattr(hook, "tested"))

    def metrics(self):
        return json.loads((self.run / "metrics.json").read_text(encoding="utf-8"))

    def stems(self, split):
        return sorted(path.stem for path in (self.data / "img_dir" / split).iterdir())


@pytest.fixture
def runs(tmp_path, toy_config, toy_data, monkeypatch):
    monkeypatch.chdir(tmp_path)
    SEEN.clear()
    return Runs(tmp_path, toy_config, toy_data)
