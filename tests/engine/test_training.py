"""Training as a user runs it: results, budgets and refusals."""

import json
import shutil

import pytest
import torch

import mmseg_crops
from mmseg_crops.core.errors import CropsError, DataError, UsageError
from mmseg_crops.datasets import CropDataset
from mmseg_crops.engine import CropRunner, model_checks
from mmseg_crops.engine.config import short_runs
from mmseg_crops.engine.config.options import RunOptions
from mmseg_crops.engine.config.reading import read_config
from mmseg_crops.engine.config.resolve import resolve
from mmseg_crops.engine.hooks.split_scores import SplitScores


def weights(path):
    return torch.load(path, weights_only=True)["state_dict"]


def test_a_run_learns_and_leaves_its_results(toy_run, toy_data):
    metrics = json.loads((toy_run / "metrics.json").read_text())
    assert list(metrics["classes"]) == ["background", "leaf", "bulb"]
    assert metrics["classes"]["leaf"]["IoU"] > 0.6
    assert (metrics["split"], metrics["images"]) == ("val", len(list((toy_data / "img_dir/val").iterdir())))
    scored = mmseg_crops.evaluate(toy_run, toy_data, split="val", backend="torch")
    assert scored["mIoU"] == pytest.approx(metrics["mIoU"], abs=1e-3)
    assert "leaf" in (toy_run / "report.html").read_text(encoding="utf-8")


def test_the_model_kept_is_the_best_on_val_and_the_last_step_is_validated(toy_run):
    curves = torch.load(toy_run / "last.pth")["training"]["curves"]
    scores = {point["step"]: point["mIoU"] for point in curves if "mIoU" in point}
    assert len(scores) > 1
    assert max(scores) == 60
    assert json.loads((toy_run / "metrics.json").read_text())["mIoU"] == max(scores.values())


@pytest.mark.parametrize(("photos", "last", "step"), [(19, 0.7, 2), (19, 0.5, 1), (20, 0.7, 1)])
def test_on_few_val_photos_only_a_collapse_lets_an_earlier_model_win(
    toy_config, toy_data, tmp_path, monkeypatch, photos, last, step
):
    values, summary = iter([0.8, last]), SplitScores.summary
    monkeypatch.setattr(
        SplitScores, "summary", lambda self: summary(self) | {"mIoU": next(values), "images": photos}
    )
    mmseg_crops.train(toy_config, toy_data, tmp_path, iters=2, cfg_options={"train_cfg.val_interval": 1})
    assert json.loads((tmp_path / "metrics.json").read_text())["step"] == step


def test_a_seed_repeats_a_run(toy_config, toy_data, tmp_path):
    first, again, other = (
        weights(mmseg_crops.train(toy_config, toy_data, tmp_path / name, iters=4, seed=seed))
        for name, seed in (("a", 1), ("b", 1), ("c", 2))
    )
    assert all(torch.equal(first[key], again[key]) for key in first)
    assert not torch.equal(first["decode_head.conv_seg.weight"], other["decode_head.conv_seg.weight"])


def test_the_command_fits_a_budget_in_minutes_and_says_what_it_changed(cli, toy_config, toy_data, tmp_path):
    result = cli("train", toy_config, "--data", toy_data, "--work-dir", tmp_path, "--minutes", 0.03)
    assert result.code == 0
    assert "train_dataloader.dataset.pipeline.2.size: 512 → 64" in result.text
    assert "left" in result.text or "mIoU" in result.text
    assert "mmengine" not in result.text
    assert torch.load(tmp_path / "last.pth")["training"]["loop"]["clock"]["seconds"] == pytest.approx(1.8)


def test_epochs_count_passes_over_the_photos(toy_config, toy_data, tmp_path):
    mmseg_crops.train(toy_config, toy_data, tmp_path, epochs=3, batch=3)
    assert torch.load(tmp_path / "last.pth")["training"]["loop"]["drawn"] == 3 * len(
        list((toy_data / "img_dir/train").iterdir())
    )


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, (2, 1e-3, True)),
        (dict(iters=50), (4, 3e-3, False)),
        (dict(iters=50, batch=2, cfg_options={"optim_wrapper.optimizer.lr": 0.5}), (2, 0.5, False)),
        (dict(cfg_options={"train_cfg.max_iters": 50}), (4, 3e-3, False)),
    ],
)
def test_only_a_short_budget_changes_the_recipe_and_never_a_users_setting(
    toy_data, tmp_path, options, expected
):
    cfg = resolve("wucai/unet_mbc_ema", RunOptions(data=toy_data, work_dir=tmp_path, **options))
    loader = cfg.train_dataloader
    assert (loader.batch_size, cfg.optim_wrapper.optimizer.lr, loader.dataset.squeeze) == expected


@pytest.mark.parametrize(
    ("budget", "seconds", "kept", "repeats"),
    [
        (dict(minutes=10), 0.2, 1000, 1),  # all are decoded once, in a moment
        (dict(minutes=10), 0.2, 0, 4),
        (dict(minutes=10), 100, 1000, 64),
        (dict(iters=50), 100, 0, 1),  # a seed must repeat it, so no timing counts
    ],
)
def test_photos_that_are_slow_to_decode_give_several_crops(
    toy_config, toy_data, tmp_path, monkeypatch, budget, seconds, kept, repeats
):
    monkeypatch.setattr(CropDataset, "decoding", lambda self: (seconds, min(kept, len(self))))
    monkeypatch.setattr(short_runs, "_seconds_a_step", lambda *args: 0.25)
    cfg = resolve(toy_config, RunOptions(data=toy_data, work_dir=tmp_path, batch=2, **budget))
    assert CropRunner.from_resolved(cfg).train_dataloader.sampler.repeats == repeats


def test_class_weights_come_from_the_data(toy_config, toy_data, tmp_path):
    loss = dict(_delete_=True, type="CrossEntropyLoss", class_weight="auto")
    mmseg_crops.train(
        toy_config, toy_data, tmp_path, iters=2, cfg_options={"model.decode_head.loss_decode": loss}
    )
    soil, leaf, bulb = read_config(tmp_path / "toy.py").model.decode_head.loss_decode.class_weight
    assert soil < leaf < bulb


@pytest.mark.parametrize("precision", ["bf16", "f16"])
def test_mixed_precision_trains_on_a_cpu(toy_config, toy_data, tmp_path, precision):
    options = RunOptions(toy_data, tmp_path, iters=2, cfg_options={"optim_wrapper.precision": precision})
    runner, seen = CropRunner.from_resolved(resolve(toy_config, options)), []
    runner.model.decode_head.conv_seg.register_forward_hook(lambda layer, x, y: seen.append(y.dtype))
    runner.train()
    assert seen[0] == {"bf16": torch.bfloat16, "f16": torch.float16}[precision]
    assert runner.optim_wrapper.scaler.is_enabled() == (precision == "f16")
    assert all(group["fused"] for group in runner.optim_wrapper.optimizer.param_groups)
    assert all(value.isfinite().all() for value in weights(tmp_path / "model.pth").values())


def test_init_keeps_known_classes_and_starts_new_ones(toy_config, toy_run, toy_data, tmp_path):
    root = tmp_path / "data"
    source = mmseg_crops.prepare(toy_data.parent / "photos", root, map=["bulb=head"])
    frozen = {"optim_wrapper.optimizer.lr": 0}
    tuned = mmseg_crops.train(toy_config, root, tmp_path / "run", iters=1, init=toy_run, cfg_options=frozen)
    old, new = (weights(path)["decode_head.conv_seg.weight"] for path in (toy_run / "model.pth", tuned))
    assert torch.equal(new[source.classes.index("leaf")], old[1])
    assert not torch.equal(new[source.classes.index("head")], old[2])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"train_dataloader.dataset.reduce_zero_label": True}, "drop the background"),
        ({"train_dataloader.dataset.pipeline.1.reduce_zero_label": True}, "drop the background"),
        ({"model.decode_head.out_channels": 1}, "one output channel"),
        ({"train_cfg.schedule.decay": "poly"}, "cosine"),
    ],
)
def test_settings_that_would_spoil_training_are_refused(toy_config, toy_data, tmp_path, options, message):
    with pytest.raises(UsageError, match=message):
        mmseg_crops.train(toy_config, toy_data, tmp_path, iters=1, cfg_options=options)


def test_pyramid_pooling_refuses_a_batch_of_one(toy_config, toy_data, tmp_path):
    head = dict(
        _delete_=True, type="PSPHead", in_channels=16, channels=8, num_classes=2, norm_cfg=dict(type="BN")
    )
    with pytest.raises(UsageError, match="--batch 2"):
        mmseg_crops.train(
            toy_config, toy_data, tmp_path, iters=1, batch=1, cfg_options={"model.decode_head": head}
        )
    assert not list(tmp_path.glob("*.pth"))


def test_missing_data_gives_commands_to_paste(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = cli("train", "kale/upernet_swin_cam_arm")
    assert result.code == 1
    assert "mmseg-crops fetch peanut data/kale" in result.text
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["no_such"], "kale/upernet_swin_cam_arm"),
        (["fast", "--minutes", "1", "--iters", "1"], "only one"),
        (["fast", "--minutes", "nan"], "above 0"),
        (["fast", "--device", "cuda:99"], "no such device"),
    ],
)
def test_a_wrong_call_exits_with_2(cli, args, message):
    result = cli("train", *args)
    assert result.code == 2
    assert message in result.text


def test_earlier_results_are_replaced_only_on_request(toy_config, toy_run, toy_data, tmp_path):
    folder = shutil.copytree(toy_run, tmp_path / "run")
    with pytest.raises(UsageError, match="--overwrite"):
        mmseg_crops.train(toy_config, toy_data, folder, iters=1)
    with pytest.raises(DataError, match="no such file"):
        mmseg_crops.train(toy_config, toy_data, folder, iters=1, overwrite=True, pretrained="typo.pth")
    for name in ("model.pth", "toy.py"):
        assert (folder / name).read_bytes() == (toy_run / name).read_bytes()
    mmseg_crops.train(toy_config, toy_data, folder, iters=1, overwrite=True)
    assert json.loads((folder / "metrics.json").read_text())["step"] == 1


def test_a_diverged_run_stops_and_saves_no_model(toy_config, toy_data, tmp_path):
    with pytest.raises(CropsError, match="diverged"):
        mmseg_crops.train(
            toy_config, toy_data, tmp_path, iters=19, cfg_options={"optim_wrapper.optimizer.lr": 1e30}
        )
    assert not (tmp_path / "model.pth").exists()


def test_running_out_of_memory_gives_a_remedy(toy_config, toy_data, tmp_path):
    with pytest.raises(CropsError, match=r"needs about .* GB.*--batch"):
        mmseg_crops.train(toy_config, toy_data, tmp_path, iters=1, batch=10**7)
    with pytest.raises(CropsError, match="--batch"), model_checks.explained_step_failures():
        torch.empty(2**60, dtype=torch.uint8)
