"""The scripts in tools/, run as a researcher runs them."""

import json
import os
import runpy
import socket
import subprocess
import sys

import numpy as np
import pytest
import torch
from PIL import Image

import mmseg_crops


@pytest.fixture
def tool(repo, monkeypatch, capsys, tmp_path):
    """Run a script in this process, which spares it ten seconds of imports."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")

    def run(script, *args):
        monkeypatch.setattr(sys, "argv", [script, *map(str, args)])
        runpy.run_path(str(repo / "tools" / script), run_name="__main__")
        return capsys.readouterr().out

    return run


def read(path):
    return json.loads(path.read_text(encoding="utf-8"))


def test_test_py_agrees_with_eval_and_feeds_the_confusion_matrix(
    tool, toy_config, toy_run, toy_data, tmp_path
):
    flags = ["--data", toy_data, "--work-dir", "scored", "--out", "masks", "--show-dir", "shown"]
    tool("test.py", toy_config, toy_run / "model.pth", *flags)
    scores = read(tmp_path / "scored/test_metrics.json")
    assert scores["mIoU"] == pytest.approx(mmseg_crops.evaluate(toy_run, toy_data)["mIoU"], abs=1e-3)
    assert len(list(tmp_path.glob("**/vis_image/*.png"))) == scores["images"]
    printed = tool("analysis_tools/confusion_matrix.py", toy_config, "masks", "plot", "--data", toy_data)
    assert str(np.array(scores["confusion"])) in printed
    drawn = np.asarray(Image.open(tmp_path / "plot/confusion_matrix.png").convert("RGB")).reshape(-1, 3)
    shares = 100 * np.divide(scores["confusion"], np.sum(scores["confusion"], 1)[:, None])
    shade = (shares[0, 0] - shares.min()) / np.ptp(shares)  # `winter` goes from blue to green
    cell = np.abs(drawn - 255 * np.array([0, shade, 1 - shade / 2])).max(1) < 3
    assert cell.sum() > 100**2

    tool("test.py", toy_config, toy_run / "model.pth", *flags[:4], "--tta")
    mirrored = read(tmp_path / "scored/test_metrics.json")
    assert mirrored["confusion"] != scores["confusion"]
    assert mirrored["mIoU"] == pytest.approx(scores["mIoU"], abs=0.1)


@pytest.mark.parametrize("script", ["test.py", "analysis_tools/benchmark.py"])
def test_a_wrong_checkpoint_is_refused(tool, script, toy_config, toy_run, toy_data, capsys):
    for config, checkpoint, message in [
        (toy_config, "typo.pth", "no such"),
        ("unet", toy_run / "model.pth", "not fit"),
    ]:
        with pytest.raises(SystemExit, match="1"):
            tool(script, config, checkpoint, "--data", toy_data)
        assert message in capsys.readouterr().err


def test_each_weights_rate_is_in_the_log_but_not_on_the_screen(tool, toy_config, toy_data, tmp_path):
    slower = "optim_wrapper.paramwise_cfg.custom_keys.backbone.lr_mult=0.5"
    flags = ["--data", toy_data, "--work-dir", "run", "--iters", 1, "--cfg-options", slower]
    screen = tool("train.py", toy_config, *flags)
    assert "Iter(val)" in screen
    assert "paramwise_options" not in screen
    assert "paramwise_options" in next(tmp_path.glob("run/*/*.log")).read_text(encoding="utf-8")


def test_benchmark_works_on_a_few_photos(tool, toy_config, toy_run, toy_data, tmp_path):
    tool(
        "analysis_tools/benchmark.py",
        toy_config,
        toy_run / "model.pth",
        "--data",
        toy_data,
        "--work-dir",
        ".",
    )
    figures = read(next(tmp_path.glob("fps_*.json")))
    assert figures["photos"] == len(list((toy_data / "img_dir/test").iterdir()))
    assert figures["average_fps"] > 0


def test_flops_of_a_network_counted_by_hand(tool):
    head = ["model.decode_head.in_channels=[32]", "model.backbone.widths=[32]"]
    printed = tool("analysis_tools/get_flops.py", "unet", "--shape", 100, 200, "--cfg-options", *head)
    weights = 9 * 3 * 32 + 9 * 32 * 32 + 32 * 2
    assert f"{weights * 100 * 200 / 1e9:.3f}G" in printed
    assert f"{weights + 4 * 32 + 2:,}" in printed


def test_logs_are_plotted_and_samples_drawn(tool, toy_run, toy_data, tmp_path):
    log = next(toy_run.glob("*/vis_data/scalars.json"))
    tool("analysis_tools/analyze_logs.py", log, "--keys", "loss", "mIoU", "--out", "curves.png")
    assert np.asarray(Image.open(tmp_path / "curves.png")).std() > 0
    tool(
        "analysis_tools/browse_dataset.py",
        toy_run / "toy.py",
        "--data",
        toy_data,
        "--not-show",
        "--output-dir",
        "seen",
    )
    assert len(list((tmp_path / "seen").iterdir())) == len(list((toy_data / "img_dir/train").iterdir()))


def test_spawned_workers_an_ascii_locale_and_chinese_names(python, repo, toy_config, toy_data, tmp_path):
    """As near to Windows as another system gets. Workers must not change the result."""
    mmseg_crops.prepare(toy_data.parent / "photos", tmp_path / "data", map=["leaf=外叶", "bulb=叶球"])
    options = ["train_dataloader.num_workers=1", "env_cfg.mp_cfg.mp_start_method=spawn"]
    locale = dict(
        LC_ALL="C", PYTHONUTF8="0", PYTHONCOERCECLOCALE="0", OMP_NUM_THREADS=str(torch.get_num_threads())
    )
    flags = ["--data", "data", "--iters", 4, "--amp", "--cfg-options", *options]
    assert "Traceback" not in python(repo / "tools/train.py", toy_config, *flags, cwd=tmp_path, **locale)
    spawned = read(tmp_path / "work_dirs/toy/metrics.json")
    assert "叶球" in spawned["classes"]
    assert "叶球" in next(tmp_path.glob("work_dirs/toy/*/*.log")).read_text(encoding="utf-8")
    plain = mmseg_crops.train(toy_config, tmp_path / "data", tmp_path / "plain", iters=4)
    ours, theirs = (torch.load(path)["state_dict"] for path in (plain, tmp_path / "work_dirs/toy/model.pth"))
    assert all(torch.equal(ours[key], theirs[key]) for key in ours)


@pytest.mark.skipif(os.name == "nt", reason="runs a shell script")
def test_two_processes_train_and_score_as_one_does(repo, toy_config, toy_data, tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        env = os.environ | {"PORT": str(probe.getsockname()[1]), "PYTHON": sys.executable}
    env |= {"GLOO_SOCKET_IFNAME": "lo"} if sys.platform == "linux" else {}
    command = [repo / "tools/dist_train.sh", toy_config, "2", "--data", toy_data, "--work-dir", tmp_path]
    result = subprocess.run([*command, "--iters", "45"], env=env, capture_output=True, text=True, timeout=900)
    assert result.returncode == 0, result.stderr[-4000:]
    together, alone = (
        read(tmp_path / "metrics.json"),
        mmseg_crops.evaluate(tmp_path, toy_data, split="val", backend="torch"),
    )
    assert together["images"] == alone["images"]
    assert together["mIoU"] == pytest.approx(alone["mIoU"], abs=1e-3)
    assert together["classes"]["leaf"]["IoU"] > 0.6
    assert torch.load(tmp_path / "last.pth")["training"]["loop"]["drawn"] == 45 * 2 * 2


@pytest.mark.skipif(os.name == "nt", reason="runs a shell script")
def test_slurm_script_passes_its_arguments_on(repo, tmp_path):
    (tmp_path / "srun").write_text('#!/bin/sh\nprintf "%s\\n" "$@"\n')
    (tmp_path / "srun").chmod(0o755)
    env = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}", "GPUS": "2"}
    command = [repo / "tools/slurm_train.sh", "gpu", "job", "my config.py", "--data", "my data"]
    words = subprocess.run(command, env=env, capture_output=True, text=True, check=True).stdout.splitlines()
    assert {"--partition=gpu", "--ntasks=2", "--gres=gpu:2"} <= set(words)
    assert words[-5:] == ["my config.py", "--launcher", "slurm", "--data", "my data"]
