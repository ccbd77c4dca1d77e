"""A run that is stopped at any moment goes on as if it had not been."""

import json
import re
import shutil

import pytest
import torch

import mmseg_crops
from mmseg_crops.core.errors import DataError
from mmseg_crops.datasets import CropDataset

#: Dies without any clean-up, halfway through writing the nth checkpoint.
KILLED = """
import os, sys, torch, mmseg_crops
save, calls = torch.save, []
def dying(content, file):
    calls.append(1)
    if len(calls) == 3:
        file.write(b"PK half a checkpoint"); file.flush(); os._exit(9)
    save(content, file)
torch.save = dying
every_7 = {"default_hooks.checkpoint": dict(interval=7, save_begin=99, save_last=False)}
mmseg_crops.train(*sys.argv[1:], iters=60, cfg_options=every_7)
"""


def assert_same_weights(*paths):
    ours, theirs = (torch.load(path)["state_dict"] for path in paths)
    assert all(torch.equal(ours[key], theirs[key]) for key in theirs)


def test_killed_in_mid_checkpoint_a_run_ends_with_the_same_weights(
    python, toy_config, toy_data, toy_run, tmp_path, monkeypatch
):
    python("-c", KILLED, toy_config, toy_data, tmp_path, code=9, OMP_NUM_THREADS=str(torch.get_num_threads()))
    assert list(tmp_path.glob(".draft-*"))
    assert torch.load(tmp_path / "last.pth")["training"]["loop"]["clock"]["step"] == 14

    reads, prepare = [], CropDataset.prepare_data
    monkeypatch.setattr(
        CropDataset, "prepare_data", lambda self, index: reads.append(self.split) or prepare(self, index)
    )
    mmseg_crops.train(toy_config, toy_data, tmp_path, resume=True, init=toy_run)  # --resume wins over --init
    assert reads.count("train") == (60 - 14) * 2
    assert_same_weights(tmp_path / "last.pth", toy_run / "last.pth")
    assert_same_weights(tmp_path / "model.pth", toy_run / "model.pth")
    assert not list(tmp_path.glob(".draft-*"))


def test_resume_without_a_checkpoint_starts_the_run(toy_config, toy_data, tmp_path):
    assert mmseg_crops.train(toy_config, toy_data, tmp_path, iters=1, resume=True).exists()


def test_a_finished_run_can_be_moved_and_extended(toy_config, toy_data, toy_run, tmp_path):
    run, data = shutil.copytree(toy_run, tmp_path / "run"), shutil.copytree(toy_data, tmp_path / "moved")
    mmseg_crops.train(toy_config, data, run, resume=True)
    assert_same_weights(run / "last.pth", toy_run / "last.pth")
    resumed, unbroken = (
        re.findall(
            r'<img[^>]*src="[^"]*"|<polyline[^>]*points="[^"]*"', (folder / "report.html").read_text("utf-8")
        )
        for folder in (run, toy_run)
    )
    assert {tag[:4] for tag in unbroken} == {"<img", "<pol"}
    assert resumed == unbroken
    mmseg_crops.train(toy_config, data, run, resume=True, iters=63)
    assert torch.load(run / "last.pth")["training"]["loop"]["clock"]["step"] == 63


@pytest.mark.parametrize("change", ["classes", "data", "model"])
def test_resume_refuses_a_changed_run(toy_config, toy_data, toy_run, tmp_path, change):
    run, data = shutil.copytree(toy_run, tmp_path / "run"), shutil.copytree(toy_data, tmp_path / "data")
    options = {"model.decode_head.num_stages": 2} if change == "model" else {}
    if change == "classes":
        data = mmseg_crops.prepare(toy_data.parent / "photos", tmp_path / "other", map=["bulb=head"]).root
    if change == "data":
        first, second = sorted((data / "ann_dir/train").iterdir())[:2]
        shutil.copy(first, second)
    with pytest.raises(DataError, match=f"the {change} changed"):
        mmseg_crops.train(toy_config, data, run, resume=True, cfg_options=options)
    assert json.loads((run / "metrics.json").read_text()) == json.loads(
        (toy_run / "metrics.json").read_text()
    )
