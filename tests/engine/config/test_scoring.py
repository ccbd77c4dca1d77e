"""Validation, testing, `predict`, `eval` and `export` follow the config's pipeline and `test_cfg`."""

import json

import numpy as np
import pytest
import torch
from mmengine.config import Config
from mmengine.runner import Runner

import mmseg_crops
from mmseg_crops.core.errors import DataError, UsageError
from mmseg_crops.engine.config.reading import read_config
from mmseg_crops.engine.hooks import tile_trial
from mmseg_crops.engine.loops import large_masks
from mmseg_crops.imaging.photos import read_photo
from mmseg_crops.upstream.scripts import TOOLS

PIPELINE = """
steps = [dict(type="LoadImageFromFile"), {}, dict(type="LoadAnnotations"), dict(type="PackSegInputs")]
val_dataloader = test_dataloader = dict(dataset=dict(pipeline=steps))
"""
SLIDE = "model = dict(test_cfg=dict(mode='slide', crop_size=(32, 64), stride=(32, 64)))\n"


def upstreams_mask(model, photo):
    from mmseg.apis import MMSegInferencer

    return MMSegInferencer(weights=str(model), device="cpu")(str(photo))["predictions"]


@pytest.mark.parametrize(
    "text",
    [
        PIPELINE.format("dict(type='Resize', scale=(50, 50), keep_ratio=True)"),
        PIPELINE.format("dict(type='Resize', scale=(70, 150), keep_ratio=False, interpolation='nearest')"),
        PIPELINE.format(
            "dict(type='Resize', scale_factor=0.4), dict(type='ResizeToMultiple', size_divisor=32)"
        ),
        SLIDE,
    ],
)
def test_every_way_of_predicting_follows_the_config(runs, toy_run, text):
    model = runs.train(text, iters=1, init=toy_run, cfg_options={"optim_wrapper.optimizer.lr": 0})
    photo = min((runs.data / "img_dir/test").iterdir())
    theirs, exported = upstreams_mask(model, photo), mmseg_crops.export(model, "model.onnx").path
    for file, backend in ((model, "torch"), (exported, "openvino")):
        mask = mmseg_crops.load(file, backend=backend, precision="f32").predict(read_photo(photo))
        assert np.mean(mask == theirs) > 0.999
    assert np.mean(upstreams_mask(toy_run / "model.pth", photo) == theirs) < 0.999  # so the config matters

    for split, scores in (("val", runs.metrics()), ("test", runs.test(model))):
        found = mmseg_crops.evaluate(model, runs.data, split=split, backend="torch")
        assert found["mIoU"] == pytest.approx(scores["mIoU"], abs=0.005)
    assert runs.test(model, runs.write())["confusion"] == scores["confusion"]  # a config that says nothing


def test_a_step_that_predict_cannot_run_is_run_by_test_and_refused_by_name(runs, toy_run):
    model = runs.train(PIPELINE.format("dict(type='AdjustGamma', gamma=0.3)"), iters=1, init=toy_run)
    assert (
        runs.test(toy_run / "model.pth")["confusion"]
        != runs.test(toy_run / "model.pth", toy_run / "toy.py")["confusion"]
    )
    for call in (mmseg_crops.load, lambda file: mmseg_crops.export(file, "model.onnx")):
        with pytest.raises(DataError, match="AdjustGamma"):
            call(model)
    with pytest.raises(UsageError, match="AdjustGamma"):
        runs.test(model, runs.write())


def test_a_pipeline_that_resizes_the_truth_is_refused_before_training(runs):
    text = PIPELINE.format("dict(type='Resize', scale=(50, 50))") + "steps[1:3] = steps[2], steps[1]"
    with pytest.raises(UsageError, match="LoadAnnotations after Resize"):
        runs.resolve(text)


@pytest.mark.parametrize(
    ("gain", "text", "tiles"),
    [(-1, "", True), (1, "", False), (-1, "model = dict(test_cfg=dict(mode='whole'))", False)],
)
def test_tiles_are_tried_after_training_unless_the_user_wrote_a_test_cfg(
    runs, monkeypatch, gain, text, tiles
):
    monkeypatch.setattr(tile_trial, "TILES_MUST_GAIN", gain)
    model = runs.train(text, iters=20)
    expected = dict(mode="slide", crop_size=(64, 64), stride=(48, 48)) if tiles else dict(mode="whole")
    dumped = read_config(runs.run / "mine.py")
    assert dumped.model.test_cfg == torch.load(model)["meta"]["model"]["test_cfg"] == expected
    assert "try_tiles" not in dumped.val_cfg
    assert mmseg_crops.load(model, backend="torch").card.window == expected.get("crop_size")
    on_val = {"test_dataloader.dataset.split": "val"}
    assert (
        runs.test(model, runs.run / "mine.py", cfg_options=on_val)["confusion"] == runs.metrics()["confusion"]
    )


def test_upstreams_test_py_takes_data_root_and_tta(python, runs, toy_config, toy_run):
    other = mmseg_crops.prepare(runs.data.parent / "photos", "other", split="30,20,50").root
    printed = python(
        TOOLS / "test.py",
        toy_run / "toy.py",
        toy_run / "model.pth",
        "--tta",
        "--cfg-options",
        f"data_root={other}",
    )
    ours, plain = (runs.test(toy_run / "model.pth", toy_config, data=other, tta=tta) for tta in (True, False))
    assert f"[{ours['images']}/{ours['images']}]" in printed
    assert ours["images"] > len(runs.stems("test"))
    assert f"mIoU: {ours['mIoU']:.4f}" in printed
    assert ours["confusion"] != plain["confusion"]


@pytest.fixture
def stock(runs):
    """A checkpoint that upstream's own runner, data set and hook have written."""
    cfg = Config.fromfile(runs.write(base=runs.segformer))
    for split in ("train", "val"):
        dataset = cfg[f"{split}_dataloader"].dataset
        dataset.update(
            type="BaseSegDataset", data_root=str(runs.data), metainfo=dict(classes=("soil", "leaf", "bulb"))
        )
        dataset.data_prefix = dict(img_path=f"img_dir/{split}", seg_map_path=f"ann_dir/{split}")
        for step in dataset.pipeline:
            step.pop("reduce_zero_label", None)
    changes = {"train_cfg.max_iters": 40, "param_scheduler": None, "optim_wrapper.optimizer.lr": 3e-3}
    cfg.merge_from_dict(
        changes | {"work_dir": "stock", "model.decode_head.num_classes": 3, "randomness.seed": 0}
    )
    cfg.default_hooks.logger.interval, cfg.visualizer.name = 1, runs.folder.name
    Runner.from_cfg(cfg).train()
    return runs.folder / "stock/iter_40.pth"


def test_a_seed_gives_the_losses_of_upstreams_own_runner(runs, stock):
    def losses(folder):
        lines = next(folder.glob("*/vis_data/scalars.json")).read_text().splitlines()
        return [entry["loss"] for entry in map(json.loads, lines) if "loss" in entry][:5]

    mmseg_crops.train(stock.with_name("mine.py"), work_dir=runs.run, iters=5)
    assert losses(runs.run) == pytest.approx(losses(stock.parent), rel=1e-3)


def test_a_stock_checkpoint_predicts_and_exports_as_upstream_predicts(runs, stock):
    photo = min((runs.data / "img_dir/test").iterdir())
    theirs = upstreams_mask(stock, photo)
    assert 0.02 < np.mean(theirs > 0) < 0.98
    for file in (stock, mmseg_crops.export(stock, "model.onnx").path):
        predictor = mmseg_crops.load(file, precision="f32")
        assert predictor.classes == ("soil", "leaf", "bulb")
        assert np.mean(predictor.predict(read_photo(photo)) == theirs) > 0.999

    content, mark = torch.load(stock), runs.folder / "mark"
    text, call = content["meta"]["cfg"], f"__import__('os').mkdir({str(mark)!r})"
    for changed in (
        f"{text}\n{call}",
        text.replace("'EncoderDecoder'", call),
        text.replace("type='MixVisionTransformer'", f"type='os.mkdir', path={str(mark)!r}"),
        text.replace("type='Resize'", "type='os.mkdir'"),
    ):
        torch.save(content | {"meta": content["meta"] | {"cfg": changed}}, "changed.pth")
        with pytest.raises(DataError, match=r"more than plain data|not registered|holds only|cannot run"):
            mmseg_crops.load("changed.pth")
    assert not mark.exists()


def test_a_large_photos_mask_is_the_one_that_upstream_draws(runs, toy_run, monkeypatch):
    runs.write(PIPELINE.format("dict(type='Resize', scale=(60, 45))") + "test_cfg = dict(precision='f32')")
    theirs = np.array(runs.test(toy_run / "model.pth")["confusion"])
    monkeypatch.setattr(large_masks, "LARGE", 0)
    monkeypatch.setattr("mmseg.models.segmentors.base.resize", None)  # so upstream's way would fail
    assert np.abs(runs.test(toy_run / "model.pth")["confusion"] - theirs).sum() < 0.001 * theirs.sum()
