"""What a release stored still opens. `format_1/` was written by one under Python 3.11, from generated photos.

Never write those files again: they stand for the ones that users have.
"""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from mmengine.hooks import Hook

import mmseg_crops
from mmseg_crops.engine import CropRunner
from mmseg_crops.engine.config.options import RunOptions
from mmseg_crops.engine.config.resolve import resolve
from mmseg_crops.imaging.masks import read_mask
from mmseg_crops.imaging.photos import read_photo


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).parent / "format_1", tmp_path / "stored"))


def rows(path):
    with Path(path).open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def test_the_data_set_scores_as_it_did(cli):
    assert cli("check", "data").code == 0
    scores = mmseg_crops.evaluate("run", "data", split="val", backend="torch", precision="f32")
    then = json.loads(Path("run/metrics.json").read_text())
    assert (scores["images"], list(scores["classes"])) == (2, ["background", "leaf", "bulb"])
    assert scores["mIoU"] == pytest.approx(then["mIoU"], abs=0.005)  # it was validated in bf16


@pytest.mark.parametrize(("model", "backend"), [("run", "torch"), ("model.onnx", "openvino")])
def test_the_models_predict_the_stored_masks(model, backend):
    predictor = mmseg_crops.load(model, backend=backend, precision="f32")
    for stem in ("kale_002", "kale_004"):
        mask = predictor.predict(read_photo(Path(f"data/img_dir/test/{stem}.jpg")))
        assert np.mean(mask == read_mask(Path(f"results/masks/{stem}.png"))) > 0.999


def test_the_results_are_kept_and_added_to():
    before, terms = rows("results/plants.csv"), dict(precision="f32", mm_per_px=2)
    assert mmseg_crops.predict("model.onnx", "data/img_dir/test", "results", **terms).segmented == 0
    for new, old in zip(rows("results/plants.csv"), before, strict=True):
        assert new.pop("image") == old.pop("image") and list(new) == list(old)
        numbers = [[float(text or -1) for text in row.values()] for row in (new, old)]
        assert numbers[0] == pytest.approx(numbers[1], rel=1e-6)
    photos = [
        *Path("data/img_dir/test").iterdir(),
        Path(shutil.copy("data/img_dir/val/kale_001.jpg", "data/img_dir/test")),
    ]
    assert mmseg_crops.predict("model.onnx", photos[0].parent, "results", **terms).segmented == 1
    assert len(rows("results/images.csv")) == 3


def test_the_run_resumes_with_each_weights_moments_and_rate():
    then, seen = torch.load("run/last.pth")["training"]["optimizer"], {}

    class Look(Hook):
        def before_train_epoch(self, runner):
            state = runner.optim_wrapper.optimizer.state
            seen.update(
                step=runner.iter, moments=[state[p]["exp_avg"].clone() for p in runner.model.parameters()]
            )

    runner = CropRunner.from_resolved(
        resolve("run/tiny.py", RunOptions(work_dir="run", iters=130, resume=True))
    )
    runner.register_hook(Look())
    runner.train()
    assert (seen["step"], runner.iter) == (120, 130)
    torch.testing.assert_close(
        seen["moments"], [state["exp_avg"] for state in then["state"].values()], rtol=0, atol=0
    )
    # The config's cosine falls over 200 steps to a tenth. The backbone has half the rate.
    share = 0.1 + 0.9 * (1 + np.cos(np.pi * 130 / 200)) / 2
    assert runner.optim_wrapper.get_lr()["lr"] == pytest.approx([0.015 * share, 0.03 * share])
