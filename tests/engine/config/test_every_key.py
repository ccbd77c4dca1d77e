"""Change each top-level, data set and `test_cfg` key in turn: the run changes, or is refused by name."""

import inspect
import logging
from itertools import islice
from pathlib import Path

import pytest
import torch
from mmengine.registry import DefaultScope
from mmseg.datasets import BaseSegDataset
from mmseg.registry import DATASETS

from mmseg_crops.core.errors import CropsError
from mmseg_crops.datasets import CropDataset
from mmseg_crops.engine import CropRunner
from mmseg_crops.engine.config.checks import RUNNER_KEYS
from mmseg_crops.engine.config.options import RunOptions
from mmseg_crops.engine.config.resolve import resolve
from mmseg_crops.upstream import distributed

STEPS = [dict(type=name) for name in ("LoadImageFromFile", "LoadAnnotations", "PackSegInputs")]
TOP_LEVEL = {
    "centre_head": dict(type="CentreHead", sigma=4),
    "activation_checkpointing": ["backbone"],
    "auto_scale_lr": dict(enable=True, base_batch_size=64),
    "compile": dict(backend="eager", disable=True),
    "custom_hooks": [dict(type="EMAHook")],
    "custom_imports": dict(imports=["mmseg_crops.plugin", "no_such_module"]),
    "data_root": "no_such_folder",
    "default_hooks": dict(checkpoint=dict(interval=1)),
    "default_scope": "mmengine",
    "device": "cuda:99",
    "efficient_conv_bn_eval": ["backbone"],
    "env_cfg": dict(cudnn_benchmark=True),
    "experiment_name": "mine",
    "launcher": "slurm",
    "load_from": "no_such.pth",
    "log_level": "ERROR",
    "log_processor": dict(window_size=3),
    "model": dict(decode_head=dict(dropout_ratio=0.5)),
    "optim_wrapper": dict(clip_grad=dict(max_norm=1e-9)),
    "overwrite": True,
    "param_scheduler": [dict(type="ConstantLR", by_epoch=False, factor=0.5)],
    "randomness": dict(seed=1),
    "resume": True,
    "runner_type": "FlexibleRunner",
    "short_runs": [dict(crop=512, from_steps=10_000), dict(crop=32)],
    "test_cfg": dict(precision="f16"),
    "test_dataloader": dict(dataset=dict(indices=1)),
    "test_evaluator": dict(prefix="mine"),
    "train_cfg": dict(val_interval=1),
    "train_dataloader": dict(batch_size=3),
    "tta_model": dict(type="NoSuchModel"),
    "tta_pipeline": [STEPS[0], dict(type="TestTimeAug", transforms=[[STEPS[1]], [STEPS[2]]])],
    "val_cfg": dict(precision="f16"),
    "val_dataloader": dict(dataset=dict(indices=1)),
    "val_evaluator": dict(prefix="mine"),
    "visualizer": dict(vis_backends=[]),
    "work_dir": "elsewhere",
    # Variables, a key of MMSegmentation 0.x, and a slip.
    "test_pipeline": STEPS,
    "crop_size": (32, 32),
    "lr_config": dict(policy="poly"),
    "trian_cfg": dict(max_iters=1),
}
#: These count only where there are several processes.
DISTRIBUTED = {
    "find_unused_parameters": True,
    "model_wrapper_cfg": dict(type="MMDistributedDataParallel"),
    "sync_bn": "torch",
}
DATA_SET = {
    "ann_file": "no_such.txt",
    "backend_args": dict(backend="local"),
    "cache_gb": 0,
    "data_prefix": dict(img_path="img_dir/test", seg_map_path="ann_dir/test"),
    "data_root": "no_such_folder",
    "filter_cfg": dict(min_size=32),
    "ignore_index": 0,
    "img_suffix": ".tif",
    "indices": 1,
    "lazy_init": True,
    "max_refetch": 5,
    "metainfo": dict(palette=[[9, 9, 9], [0, 200, 0], [200, 200, 0]]),
    "model_labelled": "no_such.json",
    "pipeline": [STEPS[0], dict(type="AdjustGamma", gamma=0.2), *STEPS[1:]],
    "reduce_zero_label": True,
    "repeats": 2,
    "with_plants": True,
    "seg_map_suffix": "_mask.png",
    "serialize_data": False,
    "split": "test",
    "squeeze": True,
    "test_mode": None,  # the opposite of what it is
    "working_size": (64, 48),
}
SLIDE = dict(mode="slide", crop_size=(64, 64), stride=(32, 32))
TEST_CFG = {"mode": "slide", "crop_size": (32, 32), "stride": (64, 64), "overlap": 0.5}
CHANGES = [({}, key, value) for key, value in TOP_LEVEL.items()]
CHANGES += [
    ({}, f"{split}_dataloader.dataset.{key}", split == "train" if value is None else value)
    for split in ("train", "val")
    for key, value in DATA_SET.items()
]
CHANGES += [
    (given, f"model.test_cfg.{key}", value) for given in ({}, SLIDE) for key, value in TEST_CFG.items()
]
CHANGES[CHANGES.index((SLIDE, "model.test_cfg.mode", "slide"))] = (SLIDE, "model.test_cfg.mode", "whole")


def test_no_key_is_left_out():
    arguments = {
        name for kind in (CropDataset, BaseSegDataset) for name in inspect.signature(kind).parameters
    }
    assert arguments - {"kwargs"} == set(DATA_SET)
    assert set(TOP_LEVEL | DISTRIBUTED) >= RUNNER_KEYS


def observe(config, options, folder):
    """Train two steps and test, and return all that the run shows of itself, its config aside."""
    options = {"work_dir": str(folder), "train_cfg.max_iters": 2} | options
    if key := next((key for key in ("resume", "overwrite") if key in options), None):
        observe(
            config,
            {name: value for name, value in options.items() if name != key} | {"train_cfg.max_iters": 1},
            folder,
        )
        with pytest.raises(CropsError, match=f"--{key}"):
            observe_run(config, options | {key: False})
        return observe_run(config, options) | {"elsewhere": "in a folder that is refused without the key"}
    return observe_run(config, options)


def observe_run(config, options):
    torch.backends.cudnn.benchmark = False  # upstream only ever switches it on
    runner = CropRunner.from_resolved(resolve(config, RunOptions(cfg_options=options)))
    runner.train()
    folder = Path(runner.work_dir)
    seen = dict(
        weights=[float(value.double().sum()) for value in runner.model.state_dict().values()],
        val=(folder / "metrics.json").read_text(),
        files=sorted(path.name for path in folder.rglob("*") if path.suffix in (".pth", ".py")),
        scalars={name: len(values.data[0]) for name, values in runner.message_hub.log_scalars.items()},
        meta=torch.load(folder / "model.pth")["meta"]["dataset_meta"],
        lazy=[
            not DATASETS.build(runner.cfg[f"{s}_dataloader"].dataset)._fully_initialized
            for s in ("train", "val")
        ],
        backends=list(runner.visualizer._vis_backends),
        order=list(islice(runner.train_dataloader.sampler, 20)),
        elsewhere=folder.name == "elsewhere",
        named=runner.experiment_name.split("_")[0],
        logging=(logging.getLevelName(runner.logger.handlers[0].level), runner.log_processor.window_size),
        machine=(torch.backends.cudnn.benchmark, runner.val_loop.precision),
        compiled="train_step" in vars(runner.model),
        replaced=[
            name for name, part in runner.model.named_modules() if {"forward", "train_step"} & set(vars(part))
        ],
        data=[
            (d.serialize_data, d.max_refetch, d.metainfo["palette"], d.scale.squeeze, len(d.cache.filled))
            for d in (runner.train_dataloader.dataset, runner.val_dataloader.dataset)
        ],
    )
    if any(key.startswith(("test_", "tta_")) for key in options) or "baseline" in folder.name:
        for tta in (False, True):
            scoring = RunOptions(init=folder, tta=tta, cfg_options=options)
            runner = CropRunner.from_resolved(resolve(config, scoring, training=False))
            seen[f"test {tta}"] = (runner.test(), runner.test_loop.precision)
    return seen


@pytest.fixture(scope="module")
def config(toy_config, toy_data, toy_run, tmp_path_factory):
    path = tmp_path_factory.mktemp("keys") / "toy.py"
    lines = [
        f"_base_ = {str(toy_config)!r}",
        f"data_root = {str(toy_data)!r}",
        f"load_from = {str(toy_run / 'model.pth')!r}",
    ]
    path.write_text("\n".join(lines))
    return path


@pytest.fixture(scope="module")
def baselines(config, tmp_path_factory):
    found = [
        observe(config, {"model.test_cfg": given} if given else {}, tmp_path_factory.mktemp("baseline"))
        for given in ({}, SLIDE)
    ]
    assert (
        observe(config, {}, tmp_path_factory.mktemp("baseline")) == found[0]
    )  # so a difference is the key's
    return found


@pytest.mark.parametrize(
    ("given", "key", "value"), CHANGES, ids=[f"{key}{'-slide' * bool(g)}" for g, key, _ in CHANGES]
)
def test_a_key_changes_the_run_or_is_refused(config, baselines, tmp_path, monkeypatch, given, key, value):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(torch.backends.cudnn, "benchmark", torch.backends.cudnn.benchmark)
    name, baseline = key.rpartition(".")[2], baselines[bool(given)]
    try:
        with DefaultScope.overwrite_default_scope("mmseg"):
            seen = observe(
                config, {f"model.test_cfg.{k}": v for k, v in given.items()} | {key: value}, tmp_path / "run"
            )
    except CropsError as error:
        # A file or a value that does not exist is named in the key's place.
        assert (
            name in str(error)
            or str(value) in str(error)
            or (key.startswith("model.test_cfg.mode") and "model.test_cfg" in str(error))
        )
    else:
        assert any(seen[part] != baseline[part] for part in seen)


@pytest.mark.parametrize("key", DISTRIBUTED)
def test_a_key_for_several_processes_reaches_the_wrapper_or_is_refused(config, tmp_path, monkeypatch, key):
    def wrap(model, find_unused_parameters):
        raise CropsError(f"wrapped with find_unused_parameters={find_unused_parameters}")

    monkeypatch.setattr(distributed, "join_cpu_group", lambda launcher: None)
    monkeypatch.setattr("mmengine.runner.runner.init_dist", lambda *args, **kwargs: None)
    monkeypatch.setattr(distributed, "wrap_on_cpu", wrap)
    options = RunOptions(
        work_dir=tmp_path, iters=1, device="cpu", launcher="pytorch", cfg_options={key: DISTRIBUTED[key]}
    )
    with pytest.raises(CropsError, match=f"{key}(=True|.* need GPUs)"):
        CropRunner.from_resolved(resolve(config, options))
