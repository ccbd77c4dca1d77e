"""Each of our loops, hooks, samplers and metrics works beside upstream's others, and the reverse."""

import numpy as np
import pytest
import torch
from mmengine.hooks import Hook
from mmseg.evaluation import IoUMetric

import mmseg_crops
from mmseg_crops.datasets import CropDataset
from mmseg_crops.engine import CropMetric, CropRunner

CHECKPOINTS = "by_epoch=False, interval=2, save_best='mIoU', max_keep_ckpts=1"
PARTS = {
    "hook": f"default_hooks = dict(checkpoint=dict(type='CheckpointHook', {CHECKPOINTS}))",
    "its arguments": f"default_hooks = dict(checkpoint=dict({CHECKPOINTS}))",
    "metric": "val_evaluator = dict(type='IoUMetric')",
    "metrics": (
        "val_evaluator = [dict(type='IoUMetric', prefix='their'), dict(type='CropMetric', "
        "iou_metrics=['mDice'])]"
    ),
    "loop": "train_cfg = dict(_delete_=True, type='IterBasedTrainLoop', max_iters=100, val_interval=2)",
    "epochs": (
        "train_cfg = dict(_delete_=True, type='EpochBasedTrainLoop', "
        "max_epochs=100)\ntrain_dataloader = dict(batch_size=8)"
    ),
    "val loop": "val_cfg = dict(type='ValLoop')",
    "sampler": "train_dataloader = dict(sampler=dict(type='InfiniteSampler'))",
    "finite sampler": "train_dataloader = dict(batch_size=4, sampler=dict(type='DefaultSampler'))",
    "wrapper": "optim_wrapper = dict(type='OptimWrapper')",
    "repeats": (
        "train_dataloader = dict(dataset=dict(_delete_=True, type='RepeatDataset', times=2, "
        "dataset=_base_.train_dataloader.dataset))"
    ),
}


class Stop(Hook):
    priority = "LOWEST"

    def __init__(self, step):
        self.step = step

    def before_train_iter(self, runner, batch_idx, data_batch=None):
        if runner.iter == self.step:
            raise KeyboardInterrupt


def stop_at(step, cfg):
    runner = CropRunner.from_resolved(cfg)
    runner.register_hook(Stop(step))
    with pytest.raises(KeyboardInterrupt):
        runner.train()


@pytest.mark.parametrize("part", PARTS)
def test_one_of_upstreams_parts_trains_resumes_and_leaves_a_model(runs, part):
    budget = "epochs" if part == "epochs" else "iters"
    text = PARTS[part] + "\ncustom_hooks = [dict(type='NoteSteps')]"
    runs.train(text, **{budget: 2})
    model = runs.train(text, resume=True, **{budget: 4})
    assert [note["step"] for note in runs.seen] == [0, 1, 2, 3]
    scored = mmseg_crops.evaluate(model, runs.data, split="val", backend="torch")
    assert scored["mIoU"] == pytest.approx(runs.metrics()["mIoU"], abs=0.01)
    if part in ("hook", "its arguments"):
        assert [path.name for path in runs.run.glob("iter_*")] == ["iter_4.pth"]
        (best,) = runs.run.glob("best_mIoU_*")
        assert mmseg_crops.load(best, backend="torch").classes == ("background", "leaf", "bulb")


def test_our_parts_work_in_upstreams_config(runs):
    text = """
        train_dataloader = dict(sampler=dict(type="SeekableSampler"))
        val_cfg = dict(type="CropValLoop")
        val_evaluator = dict(type="CropMetric")
        optim_wrapper = dict(type="CropOptimWrapper")
        default_hooks = dict(checkpoint=dict(type="CropCheckpointHook"))
    """
    runs.train(text, runs.segformer, iters=2)
    assert runs.metrics()["step"] == 2
    assert (runs.run / "iter_2.pth").exists()


def test_without_validation_the_finished_model_is_kept(runs):
    model = runs.train("val_cfg = val_dataloader = val_evaluator = None", iters=2)
    torch.testing.assert_close(
        torch.load(model)["state_dict"], torch.load(runs.run / "last.pth")["state_dict"]
    )


def test_upstreams_loop_resumes_at_its_rate_without_reading_past_batches(runs, monkeypatch):
    text = (
        "custom_hooks = [dict(type='NoteSteps')]\ndefault_hooks = "
        "dict(model_file=dict(type='CropCheckpointHook', interval=5))"
    )
    runs.train(text, runs.segformer, iters=8, work_dir="whole")
    whole = runs.seen.copy()
    stop_at(6, runs.resolve(text, runs.segformer, iters=8))
    runs.seen.clear()
    reads, prepare = [], CropDataset.prepare_data
    monkeypatch.setattr(
        CropDataset, "prepare_data", lambda self, at: reads.append(self.split) or prepare(self, at)
    )
    runs.train(text, runs.segformer, resume=True)
    assert runs.seen == whole[5:]
    assert reads.count("train") == 3 * 2

    runs.seen.clear()
    runs.train(text, runs.segformer, resume=True, iters=17)  # PolyLR with a power of 1, now over 16 steps
    assert runs.seen[0]["lr"] == pytest.approx(6e-5 * (1 - 8 / 16))


def test_a_folder_with_only_upstreams_checkpoints_resumes(runs):
    text = "custom_hooks = [dict(type='NoteSteps')]"
    runs.train(text, runs.segformer, iters=2)
    for name in ("model.pth", "last.pth", "metrics.json", "report.html"):
        (runs.run / name).unlink()
    runs.train(text, runs.segformer, iters=4, resume=True)
    assert [note["step"] for note in runs.seen] == [0, 1, 2, 3]


def test_the_saved_weights_are_the_averaged_ones_that_were_scored(runs):
    text = (
        "custom_hooks = [dict(type='EMAHook', momentum=0.01)]\ndefault_hooks = "
        "dict(checkpoint=dict(interval=10))"
    )
    model = runs.train(text, iters=30, work_dir="whole")
    raw = torch.load("whole/last.pth")["ema_state_dict"]["module.decode_head.conv_seg.weight"]
    assert not torch.allclose(torch.load(model)["state_dict"]["decode_head.conv_seg.weight"], raw, atol=0.01)

    stop_at(15, runs.resolve(text, iters=30))
    again = runs.train(text, resume=True)
    torch.testing.assert_close(
        torch.load(again)["state_dict"], torch.load(model)["state_dict"], rtol=0, atol=0
    )
    for split, scores in (("val", runs.metrics()), ("test", runs.test(again))):
        found = mmseg_crops.evaluate(again, runs.data, split=split, backend="torch")
        assert found["mIoU"] == pytest.approx(scores["mIoU"], abs=0.002)


@pytest.mark.parametrize("options", [{}, {"ignore_index": 0, "beta": 2}])
def test_our_metric_gives_upstreams_figures_as_fractions(options):
    truth, mask = torch.from_numpy(np.random.default_rng(0).integers(3, size=(2, 1, 40, 50)))
    figures = []
    for kind in (CropMetric, IoUMetric):
        metric = kind(iou_metrics=["mIoU", "mDice", "mFscore"], **options)
        metric.dataset_meta = dict(classes=("a", "b", "c"))
        metric.process({}, [dict(gt_sem_seg=dict(data=truth), pred_sem_seg=dict(data=mask))])
        figures.append(metric.compute_metrics(metric.results))
    ours, theirs = figures
    # A class that is only ever predicted scores 0 here, where upstream leaves it out of some means.
    for name in ("aAcc", "mIoU", "mDice", "mPrecision") if options else theirs:
        assert 100 * ours[name] == pytest.approx(theirs[name], abs=0.006), name


@pytest.mark.parametrize(
    ("text", "amp"),
    [("", True), ("optim_wrapper = dict(type='AmpOptimWrapper', loss_scale='dynamic')", False)],
)
def test_mixed_precision_on_a_cpu_keeps_upstreams_optimiser(runs, text, amp):
    wrapper = runs.resolve(text, runs.segformer, amp=amp).optim_wrapper
    assert (wrapper.type, wrapper.precision, wrapper.optimizer.type) == ("CropOptimWrapper", "auto", "AdamW")
    assert "loss_scale" not in wrapper
