"""One step gives the whole config, says what it changed, and leaves the user's values alone."""

import logging
import shutil
import sys

import pytest
import torch
from mmengine.config import Config

import mmseg_crops
from mmseg_crops.core.errors import UsageError
from mmseg_crops.data.synthetic import make_sample
from mmseg_crops.engine import CropRunner
from mmseg_crops.engine.config.keys import differences, value_at
from mmseg_crops.engine.config.options import RunOptions
from mmseg_crops.engine.config.reading import CONFIGS, UPSTREAM_CONFIGS, read_config
from mmseg_crops.engine.config.resolve import resolve

WUCAI = f"_base_ = {str(CONFIGS / 'wucai/unet_mbc_ema.py')!r}\n"
FAST = f"_base_ = {str(CONFIGS / 'fast/fast.py')!r}\n"
CROP = "train_dataloader.dataset.pipeline.2.size"


@pytest.fixture
def notices(caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("mmseg_crops"), "propagate", True)
    caplog.set_level(logging.INFO, "mmseg_crops")
    return caplog


@pytest.mark.parametrize(
    ("text", "flags", "key", "value"),
    [
        ("", {}, "optim_wrapper.optimizer.lr", 3e-3),
        ("", {"optim_wrapper.optimizer.lr": 1e-3}, "optim_wrapper.optimizer.lr", 1e-3),
        ("optim_wrapper = dict(optimizer=dict(lr=1e-3))", {}, "optim_wrapper.optimizer.lr", 1e-3),
        ("train_dataloader = dict(batch_size=2)", {}, "train_dataloader.batch_size", 2),
        ("", {CROP: 512}, CROP, 512),  # though the photos are smaller
        ("_base_.train_dataloader.dataset.pipeline[2].size = 320", {}, CROP, 320),
        (
            "train_cfg = dict(schedule=dict(decay='constant'))",
            {},
            "train_cfg.schedule",
            {"decay": "constant"},
        ),
    ],
)
def test_a_written_value_stays_even_if_it_repeats_the_recipes(runs, text, flags, key, value):
    assert value_at(runs.resolve(text, WUCAI, iters=2, cfg_options=flags), key) == value


def test_a_value_in_a_base_of_the_users_stays_too(runs):
    (runs.folder / "lab.py").write_text(WUCAI + "optim_wrapper = dict(optimizer=dict(lr=1e-3))")
    assert runs.resolve("", "_base_ = 'lab.py'", iters=2).optim_wrapper.optimizer.lr == 1e-3


def test_a_flag_of_upstreams_script_stays_too(runs, monkeypatch):
    flags = {"optim_wrapper.optimizer.lr": 1e-3, "train_cfg.max_iters": 2, "data_root": str(runs.data)}
    monkeypatch.setattr(sys, "argv", ["train.py", "--cfg-options", *(f"{k}={v}" for k, v in flags.items())])
    cfg = Config.fromfile(runs.write(base=WUCAI))
    cfg.merge_from_dict(flags | {"work_dir": "run"})
    ran = CropRunner.from_cfg(cfg).cfg
    assert (ran.optim_wrapper.optimizer.lr, ran.train_dataloader.batch_size) == (1e-3, 4)


def test_a_written_budget_replaces_the_inherited_one(runs):
    assert set(runs.resolve("train_cfg = dict(max_iters=7)", FAST).train_cfg) == {
        "type",
        "max_iters",
        "schedule",
    }
    with pytest.raises(UsageError, match="one of minutes, max_iters"):
        runs.resolve("train_cfg = dict(max_iters=7, minutes=1)", FAST)


def test_every_change_is_printed_and_the_run_changes_nothing_more(runs, notices):
    cfg = runs.resolve(iters=3)
    changed = {key for key, *_ in differences(read_config(runs.config).to_dict(), cfg.to_dict())}
    printed = {line.split(":")[0].strip() for line in notices.text.splitlines() if "→" in line}
    assert printed == changed - {"work_dir", "launcher", "device", "overwrite", "short_runs", "centre_head"}
    assert {CROP, "model.decode_head.num_classes", "train_cfg.max_iters"} <= printed
    runner = CropRunner.from_resolved(cfg)
    runner.train()
    assert runner.cfg.to_dict() == cfg.to_dict()

    notices.clear()
    resolve(runs.run / "mine.py", RunOptions(work_dir="again"))
    assert "→" not in notices.text


@pytest.mark.parametrize(
    "name",
    [
        "pidnet/pidnet-s_2xb6-120k_1024x1024-cityscapes",
        "ddrnet/ddrnet_23-slim_in1k-pre_2xb6-120k_cityscapes-1024x1024",
        "bisenetv2/bisenetv2_fcn_4xb4-160k_cityscapes-1024x1024",
        "stdc/stdc1_4xb12-80k_cityscapes-512x1024",
        "poolformer/fpn_poolformer_s12_8xb4-40k_ade20k-512x512",
    ],
)
def test_data_changes_only_what_belongs_to_the_data(runs, name):
    own = "randomness = dict(seed=123)\ncustom_hooks = [dict(type='NoteSteps')]\nload_from = 'start.pth'"
    cfg = runs.resolve(own, f"_base_ = 'mmseg::{name}.py'\n")
    allowed = ("num_classes", "class_weight", "reduce_zero_label", "data_root", "default_hooks.model_file")
    allowed += (
        "work_dir",
        "launcher",
        "device",
        "overwrite",
        "custom_imports",
        "runner_type",
        "test_pipeline",
    )
    allowed += ("data_preprocessor.test_cfg",)  # padding, where the photos' sizes need it
    for key, old, _ in differences(read_config(runs.config).to_dict(), cfg.to_dict()):
        of_dataset = ".dataset." in key and "pipeline" not in key
        mixed_precision = (
            name.startswith("poolformer") and key.startswith("optim_wrapper.") and "optimizer" not in key
        )
        assert (
            of_dataset
            or mixed_precision
            or key.endswith(allowed)
            or key.startswith(("test_pipeline", "custom_imports"))
        ), (
            key,
            old,
        )
    assert cfg.model.decode_head.num_classes == 3
    if name.startswith("ddrnet"):
        soil, leaf, bulb = cfg.model.decode_head.loss_decode[0].class_weight
        assert soil < leaf < bulb
    if name.startswith("stdc"):
        assert [head.num_classes for head in cfg.model.auxiliary_head] == [3, 3, 2]  # the last finds edges


def test_pidnet_trains_with_its_edges_and_class_weights(runs):
    text = """
        _base_ = "mmseg::pidnet/pidnet-s_2xb6-120k_1024x1024-cityscapes.py"
        model = dict(data_preprocessor=dict(size=(128, 128)))
        _base_.train_dataloader.dataset.pipeline[2].scale = (256, 192)
        _base_.train_dataloader.dataset.pipeline[3].crop_size = (128, 128)
        _base_.val_dataloader.dataset.pipeline[1].scale = (133, 100)  # needs padding
    """
    runs.train(text, "", iters=2, batch=2, pretrained="none")
    assert list(runs.metrics()["classes"]) == ["background", "leaf", "bulb"]


@pytest.mark.parametrize("copied", [False, True])
def test_iters_stretch_upstreams_schedule(runs, copied):
    config = UPSTREAM_CONFIGS / "segformer/segformer_mit-b0_8xb2-160k_ade20k-512x512.py"
    if copied:  # as in a clone of MMSegmentation
        for name in ("_base_", "segformer"):
            shutil.copytree(UPSTREAM_CONFIGS / name, runs.folder / name)
        config = runs.folder / "segformer" / config.name
    cfg = resolve(config, RunOptions(runs.data, runs.run, iters=1600))
    assert [(part.type, part.begin, part.end) for part in cfg.param_scheduler] == [
        ("LinearLR", 0, 15),
        ("PolyLR", 15, 1600),
    ]
    assert (cfg.train_cfg.type, cfg.train_cfg.val_interval) == ("IterBasedTrainLoop", 160)


def test_a_users_own_schedule_is_not_stretched(runs, notices):
    cfg = runs.resolve(
        "param_scheduler = [dict(type='PolyLR', by_epoch=False, end=500)]", runs.segformer, iters=50
    )
    assert cfg.param_scheduler[0].end == 500
    assert "stays as you wrote it" in notices.text


def test_minutes_spread_upstreams_schedule_over_the_clock(runs):
    runs.train("custom_hooks = [dict(type='NoteSteps')]", runs.segformer, minutes=0.1)
    rates = [note["lr"] for note in runs.seen]
    assert rates[0] < 1e-9  # its warm-up
    assert max(rates) > 3e-5
    assert rates[-1] < max(rates) / 3
    assert [path.name for path in runs.run.glob("iter_*")] == [f"iter_{len(rates)}.pth"]


@pytest.mark.parametrize(
    ("schedule", "changes"), [("decay='cosine'", False), ("decay='cosine', norm_momentum=True", True)]
)
def test_batch_norms_momentum_changes_only_where_the_config_says_so(runs, schedule, changes):
    runs.train(
        f"custom_hooks = [dict(type='NoteSteps')]\ntrain_cfg = dict(schedule=dict({schedule}))", iters=54
    )
    assert runs.seen[-1]["momenta"] == {0.1 * 0.2 if changes else 0.1}
    for name in ("wucai/unet_mbc_ema", "kale/upernet_swin_cam_arm"):
        assert "norm_momentum" not in read_config(name).train_cfg.schedule


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("train_dataloder = dict(batch_size=3)", "train_dataloder. Set train_dataloader"),
        ("optimizer = dict(type='SGD', lr=1)", "optimizer. Set optim_wrapper.optimizer"),
        ("train_pipeline = [dict(type='LoadImageFromFile')]", "train_pipeline. Set train_dataloader.dataset"),
        ("test_cfg = dict(mode='slide')", "test_cfg.mode .* Use model.test_cfg.mode"),
        ("val_evaluator = dict(iou_metric=['mDice'])", "val_evaluator.iou_metric .* Use iou_metrics"),
        ("model = dict(data_preprocessor=dict(size=(64, 64)))", "model.data_preprocessor needs either"),
        ("train_cfg = dict(type='NoSuchLoop')", "train_cfg.type"),
        ("val_dataloader = dict(dataset=dict(working_size=(64, 64)))", "val_dataloader.dataset.working_size"),
    ],
)
def test_a_key_without_effect_is_refused_by_name(runs, text, message):
    with pytest.raises(UsageError, match=message):
        runs.resolve(text, iters=1)
    assert not runs.run.exists()


def test_a_config_that_imports_its_classes_trains(runs):
    lazy = read_config(runs.write(base=runs.segformer)).pretty_text
    lazy = "from mmseg.models import EncoderDecoder\nfrom torch.optim import AdamW\n" + lazy
    for name in ("EncoderDecoder", "AdamW"):
        lazy = lazy.replace(f"'{name}'", name)
    model = runs.train(lazy, "", iters=2)
    assert torch.load(model)["meta"]["model"]["type"] == "EncoderDecoder"


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("mask2former/mask2former_swin-t_8xb2-160k_ade20k-512x512", "mmdet"),
        ("vpd/vpd_sd_4xb8-25k_nyu-512x512", "depth"),
    ],
)
def test_a_family_that_cannot_run_is_refused_in_a_few_lines(cli, runs, name, message):
    result = cli("train", f"mmseg::{name}", "--data", runs.data)
    assert result.code == 2
    assert message in result.text
    assert len(result.text.splitlines()) <= 3


def test_a_resumed_run_keeps_its_flags_budget_until_the_config_gives_another(runs):
    runs.train("train_cfg = dict(max_iters=50)", iters=2)
    assert runs.resolve("train_cfg = dict(max_iters=50)", resume=True).train_cfg.max_iters == 2
    assert runs.resolve("train_cfg = dict(max_iters=4)", resume=True).train_cfg.max_iters == 4


def test_a_dumped_config_takes_the_scale_of_new_data(runs, toy_run):
    make_sample(runs.folder / "photos", 10, (64, 64))
    other = mmseg_crops.prepare("photos", "other", split="60,20,20").root
    cfg = resolve(toy_run / "toy.py", RunOptions(other, runs.run))
    assert cfg.val_dataloader.dataset.pipeline[1].scale == cfg.test_pipeline[1].scale == (64, 64)
