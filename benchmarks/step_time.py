"""The time of a training step, data loading included, on our path or with upstream's default settings."""

import statistics
import time
from contextlib import suppress
from itertools import pairwise

from mmengine.hooks import Hook
from mmengine.runner import Runner

from mmseg_crops.data.dataset import DataSet
from mmseg_crops.engine import CropRunner
from mmseg_crops.engine.config.options import RunOptions
from mmseg_crops.engine.config.resolve import resolve
from mmseg_crops.upstream.default_device import running_on


class Stopwatch(Hook):
    """Notes when each step ends, and stops the run after `steps` of them."""

    def __init__(self, steps):
        self.steps, self.ends, self.shapes = steps, [], set()

    def after_train_iter(self, runner, batch_idx, data_batch=None, outputs=None):
        outputs["loss"].item()  # waits for a GPU
        self.ends.append(time.perf_counter())
        self.shapes.add((len(data_batch["inputs"]), *data_batch["inputs"][0].shape[1:]))
        if len(self.ends) == self.steps:
            raise StopIteration


def as_upstream(cfg, batch, crop):
    """Put upstream's defaults in the place of everything but the network, its loss and its optimiser."""
    root = cfg.train_dataloader.dataset.data_root
    pipeline = [
        dict(type="LoadImageFromFile"),
        dict(type="LoadAnnotations"),
        dict(type="RandomCrop", crop_size=(crop, crop), cat_max_ratio=0.75),
        dict(type="RandomFlip", prob=0.5),
        dict(type="PhotoMetricDistortion"),
        dict(type="PackSegInputs"),
    ]
    classes = DataSet.open(root).classes
    dataset = dict(type="BaseSegDataset", data_root=root, pipeline=pipeline, metainfo=dict(classes=classes))
    dataset["data_prefix"] = dict(img_path="img_dir/train", seg_map_path="ann_dir/train")
    cfg.train_dataloader = dict(
        batch_size=batch, num_workers=2, sampler=dict(type="InfiniteSampler"), dataset=dataset
    )
    cfg.model.decode_head.num_classes = len(classes)
    cfg.train_cfg = dict(type="IterBasedTrainLoop", max_iters=cfg.train_cfg.max_iters)
    cfg.val_cfg = cfg.val_dataloader = cfg.val_evaluator = cfg.default_hooks.checkpoint = None
    cfg.env_cfg.cudnn_benchmark = True
    cfg.optim_wrapper.type = "OptimWrapper"
    del cfg.optim_wrapper["precision"]


def seconds_a_step(side, config, data, folder, *, batch, crop, steps, device="cpu", finish=False):
    """Return the median of `steps` steps after one of warm-up. With `finish`, the run leaves its model."""
    options = {"train_dataloader.dataset.pipeline.2.size": crop, "log_level": "ERROR"}
    options["visualizer.name"] = config
    terms = dict(iters=steps + 1 if finish else 1000, batch=batch, device=device, pretrained="none")
    cfg = resolve(config, RunOptions(data, folder, cfg_options=options, **terms))
    if side == "upstream":
        as_upstream(cfg, batch, crop)
    with running_on(device), suppress(StopIteration):
        runner = (Runner.from_cfg if side == "upstream" else CropRunner.from_resolved)(cfg)
        runner.register_hook(stopwatch := Stopwatch(None if finish else steps + 1))
        runner.train()
    if stopwatch.shapes != {(batch, crop, crop)}:
        raise RuntimeError(
            f"{side} trained {config} on batches of {stopwatch.shapes}, so times do not compare."
        )
    return statistics.median(after - before for before, after in pairwise(stopwatch.ends))
