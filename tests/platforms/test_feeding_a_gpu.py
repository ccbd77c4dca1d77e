"""What keeps a GPU from waiting: the pace, the loader and the optimiser's groups."""

import copy
import pickle
from types import SimpleNamespace

import pytest
import torch
from mmengine.dataset import pseudo_collate
from mmengine.optim import DefaultOptimWrapperConstructor, OptimWrapper

from mmseg_crops.datasets import CropDataset
from mmseg_crops.deploy.checkpoint.description import build_network, describe
from mmseg_crops.engine import CropOptimWrapper
from mmseg_crops.engine.config import short_runs
from mmseg_crops.engine.config.reading import read_config
from mmseg_crops.engine.loops import batches


@pytest.mark.parametrize(("seconds", "pace", "steps"), [([9, 0.5, 0.02], 0.02, 3), ([9, 8, 8], 8, 2)])
def test_a_slow_first_step_is_not_the_pace(monkeypatch, seconds, pace, steps):
    model, done = torch.nn.Conv2d(3, 2, 1), []
    model.register_forward_hook(lambda *_: done.append(seconds[len(done)]))
    monkeypatch.setattr(short_runs, "time", SimpleNamespace(perf_counter=lambda: sum(done)))
    assert short_runs._seconds_a_step(model, torch.zeros(2, 3, 8, 8)) == pytest.approx(pace)
    assert len(done) == steps


@pytest.mark.parametrize(
    ("device", "cores", "processes", "workers"),
    [("cuda", 2, 1, 1), ("cuda", 64, 1, 8), ("cuda", 16, 4, 3), ("cuda", 2, 4, 0), ("cpu", 64, 1, 0)],
)
def test_workers_follow_the_cores(monkeypatch, device, cores, processes, workers):
    monkeypatch.setattr("os.process_cpu_count", lambda: cores)
    monkeypatch.setenv("LOCAL_WORLD_SIZE", str(processes))
    settings = batches.loader_defaults(torch.device(device))
    assert (settings["num_workers"], settings["pin_memory"]) == (workers, device == "cuda")


@pytest.mark.parametrize("oddity", [None, "size", "id"])
def test_masks_travel_as_bytes_and_arrive_as_upstream_sends_them(toy_data, oddity):
    dataset = CropDataset(toy_data, pipeline=[dict(type="mmseg.PackSegInputs")])
    samples = [dataset[index] for index in range(4)]
    if oddity == "size":
        samples[0]["inputs"] = samples[0]["inputs"][:, :64]
    if oddity == "id":
        samples[0]["data_samples"].gt_sem_seg.data[0, 0, 0] = -100
    expected, sent = pseudo_collate(copy.deepcopy(samples)), batches.stack_samples(samples)
    if oddity is None:
        assert len(pickle.dumps(sent)) < 1.05 * 4 * 96 * 128 * (3 + 1)
    arrived = batches.to_device(sent, torch.device("cpu"))
    assert arrived.keys() == expected.keys()
    torch.testing.assert_close(arrived["inputs"], expected["inputs"])
    for ours, theirs in zip(arrived["data_samples"], expected["data_samples"], strict=True):
        torch.testing.assert_close(ours.gt_sem_seg.data, theirs.gt_sem_seg.data)
        assert ours.img_path == theirs.img_path


def wrapped(model, kind, paramwise):
    settings = dict(type=kind, optimizer=dict(type="AdamW", lr=1e-3, weight_decay=0.1, fused=True))
    return DefaultOptimWrapperConstructor(settings, paramwise)(model)


def rates(wrapper):
    return {id(p): group["lr"] for group in wrapper.optimizer.param_groups for p in group["params"]}


def test_the_kale_model_has_three_groups_and_each_weight_keeps_its_rate():
    cfg = read_config("kale/upernet_swin_cam_arm")
    model = build_network(describe(cfg.model))
    ours, theirs = (
        wrapped(model, k, cfg.optim_wrapper.paramwise_cfg) for k in (CropOptimWrapper, OptimWrapper)
    )
    assert (len(ours.optimizer.param_groups), len(theirs.optimizer.param_groups)) == (3, 287)
    assert rates(ours) == rates(theirs)


def test_merged_groups_update_and_store_as_upstreams_do():
    def step(model, wrapper):
        wrapper.update_params(model(torch.ones(1, 4)).square().sum())

    first = torch.nn.Sequential(*(torch.nn.Linear(4, 4) for _ in range(3)))
    paramwise = dict(custom_keys={"1.": dict(lr_mult=0.1)}, bias_decay_mult=0)
    models = [copy.deepcopy(first) for _ in range(2)]
    ours, theirs = (
        wrapped(models[0], CropOptimWrapper, paramwise),
        wrapped(models[1], OptimWrapper, paramwise),
    )
    for _ in range(2):
        for model, wrapper in zip(models, (ours, theirs), strict=True):
            step(model, wrapper)
        mine, other = copy.deepcopy((ours.state_dict(), theirs.state_dict()))
        assert mine["param_groups"] == other["param_groups"]
        torch.testing.assert_close(mine["state"], other["state"], rtol=0, atol=0)
        ours = wrapped(models[0], CropOptimWrapper, paramwise)
        ours.load_state_dict(other)
    assert len(ours.optimizer.param_groups) == 3
    torch.testing.assert_close(models[0].state_dict(), models[1].state_dict(), rtol=0, atol=0)
