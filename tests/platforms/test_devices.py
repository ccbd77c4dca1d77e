"""A device or precision that cannot do the job gives way to one that can, and says so."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.nn import functional as F

import mmseg_crops
from mmseg_crops.core.errors import UsageError
from mmseg_crops.deploy import torch_backend
from mmseg_crops.deploy.checkpoint.description import build_network, describe
from mmseg_crops.deploy.checkpoint.model_file import load_model_file
from mmseg_crops.deploy.device import choose_device
from mmseg_crops.deploy.precision import fastest_precision
from mmseg_crops.deploy.torch_backend import TorchBackend
from mmseg_crops.engine import speedups
from mmseg_crops.engine.config.options import RunOptions
from mmseg_crops.engine.config.reading import read_config
from mmseg_crops.engine.config.resolve import resolve

TILES = np.random.default_rng(0).integers(0, 256, (8, 32, 48, 3), np.uint8)


def weights(path):
    return {
        name: value for name, value in torch.load(path)["state_dict"].items() if value.is_floating_point()
    }


def spoil_conv(monkeypatch, when, spoil):
    conv = F.conv2d
    monkeypatch.setattr(F, "conv2d", lambda *a, **k: spoil(y) if when(y := conv(*a, **k)) else y)


def no_kernel_image(result):
    raise RuntimeError("CUDA error: no kernel image is available for execution on the device\nSearch for...")


def test_a_working_gpu_is_taken_unasked(gpu, notices):
    assert [choose_device(wish) for wish in (None, "auto", "cuda:0", "cpu")] == [
        "cuda",
        "cuda",
        "cuda:0",
        "cpu",
    ]
    assert not notices
    with pytest.raises(UsageError, match="--device cuda:1 cannot be used"):
        choose_device("cuda:1")


@pytest.mark.parametrize(
    ("spoil", "cause"), [(no_kernel_image, "no kernel image"), (torch.zeros_like, "results are wrong")]
)
def test_a_card_without_working_kernels_gives_way_to_the_cpu(
    gpu, notices, monkeypatch, toy_config, toy_data, tmp_path, spoil, cause
):
    spoil_conv(monkeypatch, lambda _: gpu.last == "cuda", spoil)
    model = mmseg_crops.train(toy_config, toy_data, tmp_path, iters=2)
    assert mmseg_crops.load(model, backend="torch").backend.name.startswith("PyTorch on cpu")
    assert torch.cuda.is_available()  # it is hidden during the run only
    assert len(notices) == 2
    assert all(cause in line and "the CPU is used" in line and "\n" not in line for line in notices)


def test_apples_gpu_is_not_taken_unasked(python, toy_config, toy_data, tmp_path):
    """Neither by our runner nor by upstream's. This machine could not move a tensor there."""
    code = """if True:
        import sys, torch, torchvision
        torch.cuda.is_available = lambda: False
        torch.backends.mps.is_available = torch.mps.is_available = lambda: True
        from mmengine.device import get_device
        assert get_device() == "mps"
        import mmseg_crops.plugin
        assert get_device() == "cpu"
        mmseg_crops.train(*sys.argv[1:], iters=1, quiet=False)
    """
    assert ", on cpu. Classes" in python("-c", code, toy_config, toy_data, tmp_path)


def test_on_apples_gpu_only_a_model_with_uneven_pooling_gives_way(gpu, notices, monkeypatch, toy_config):
    pool = F.adaptive_avg_pool2d

    def even_only(x, size):
        if gpu.last == "mps" and any(side % np.ravel(size)[0] for side in x.shape[2:]):
            raise RuntimeError("Adaptive pool MPS: input sizes must be divisible by output sizes.")
        return pool(x, size)

    def chosen(model):
        return choose_device("mps", lambda: build_network(describe(model)), training=True)

    monkeypatch.setattr(F, "adaptive_avg_pool2d", even_only)
    model = read_config(toy_config).model
    assert (chosen(model), notices) == ("mps", [])
    model.decode_head = dict(type="PSPHead", in_channels=16, channels=8, num_classes=2)
    assert chosen(model) == "cpu"
    assert "must be divisible" in notices[0]


@pytest.mark.parametrize(("device", "channels_last"), [("cpu", True), ("cuda", True), ("mps", False)])
def test_apples_gpu_gets_no_channels_last(gpu, monkeypatch, toy_run, device, channels_last):
    conv, seen = torch.nn.Conv2d(3, 4, 3), []
    monkeypatch.setattr(speedups, "device_of", lambda _: torch.device(device))
    speedups.apply_speedups(conv)
    assert conv.weight.is_contiguous() != channels_last
    model = load_model_file(toy_run / "model.pth")[0]
    model.backbone.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0].is_contiguous()))
    TorchBackend(model, device, "f32")(TILES[:1])
    assert seen == [not channels_last]


@pytest.mark.parametrize(("capability", "precision"), [((6, 1), "f32"), ((7, 5), "f16"), ((9, 0), "bf16")])
def test_each_generation_of_card_gets_its_precision(monkeypatch, capability, precision):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: capability)
    assert fastest_precision(torch.device("cuda")) == precision


@pytest.mark.parametrize("caught_by", ["the check", "the first step"])
def test_nan_in_f16_trains_as_f32_does(notices, monkeypatch, toy_config, toy_data, tmp_path, caught_by):
    def trained(precision):
        options = {"optim_wrapper.precision": precision, "model.decode_head.dropout_ratio": 0}
        run = tmp_path / precision
        return weights(mmseg_crops.train(toy_config, toy_data, run, iters=3, cfg_options=options))

    widths = (8, 32) if caught_by == "the check" else (8,)  # the check's conv has 32 channels
    spoil_conv(monkeypatch, lambda y: y.dtype == torch.float16 and y.shape[1] in widths, lambda y: y * np.nan)
    torch.testing.assert_close(trained("f16"), trained("f32"), rtol=0, atol=0)
    (line,) = notices
    assert "NaN" in line
    assert "f32" in line
    assert ("goes on" in line) == (caught_by == "the first step")


def test_nan_in_f16_predicts_as_f32_does(notices, monkeypatch, toy_run):
    model = load_model_file(toy_run / "model.pth")[0]
    spoil_conv(monkeypatch, lambda y: y.dtype == torch.float16 and y.shape[1] == 8, lambda y: y * np.nan)
    backend = TorchBackend(model, precision="f16")
    assert np.array_equal(backend(TILES), TorchBackend(model, precision="f32")(TILES))
    assert (backend.name, len(notices)) == ("PyTorch on cpu, f32", 1)


@pytest.fixture
def batches(gpu, monkeypatch):
    """The size of each batch that the network runs. The GPU has room for `gpu.room` tiles."""
    sizes, run, gpu.room = [], torch_backend.pixel_logits, 8

    def pixel_logits(model, photos):
        if gpu.last == "cuda" and len(photos) > gpu.room:
            raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")
        sizes.append(len(photos))
        return run(model, photos)

    monkeypatch.setattr(torch_backend, "pixel_logits", pixel_logits)
    return sizes


def test_one_photo_is_a_batch_of_one_on_a_gpu(batches, toy_run, toy_data, tmp_path):
    photo = next((toy_data / "img_dir/test").iterdir())
    mmseg_crops.predict(toy_run, photo, tmp_path, scale=1, precision="f32", only="masks")
    backend = mmseg_crops.load(toy_run, precision="f32").backend
    backend(TILES[:1])
    backend(TILES[:5])
    assert (backend.name, batches) == ("PyTorch on cuda, f32", [1, 1, 5])


@pytest.mark.parametrize(("room", "sizes", "device"), [(3, [2] * 4, "cuda"), (0, [1] * 8, "cpu")])
def test_out_of_gpu_memory_gives_smaller_batches_then_the_cpu(
    gpu, batches, notices, toy_run, room, sizes, device
):
    gpu.room, backend = room, mmseg_crops.load(toy_run, precision="f32").backend
    logits = backend(TILES)
    assert (batches, backend.name) == (sizes, f"PyTorch on {device}, f32")
    assert "memory" in notices[-1]
    expected = mmseg_crops.load(toy_run, backend="torch", device="cpu", precision="f32").backend(TILES)
    assert logits == pytest.approx(expected, abs=1e-4)


def test_out_of_all_memory_is_no_traceback(cli, monkeypatch, toy_run, toy_data, tmp_path):
    monkeypatch.setattr(torch_backend, "pixel_logits", lambda *_: torch.empty(2**60, dtype=torch.uint8))
    result = cli("predict", toy_run, toy_data / "img_dir/test", "--out", tmp_path, "--backend", "torch")
    assert result.code == 1
    assert "Error: Out of memory" in result.text


def test_beside_a_gpu_the_built_in_model_starts_without_pytorch(python, toy_data, tmp_path):
    code = """if True:
        import sys, mmseg_crops
        from mmseg_crops.deploy import device
        device._has_gpu_driver = lambda: True
        mmseg_crops.predict("seedling", *sys.argv[1:], only="masks")
        print(mmseg_crops.load("seedling").backend.name, "torch" in sys.modules)
        device.choose_device("auto")
        print("torch" in sys.modules)
    """
    backend, after = python("-c", code, toy_data / "img_dir/test", tmp_path).splitlines()[:2]
    assert backend.startswith("OpenVINO")
    assert (backend.split()[-1], after) == ("False", "True")


def test_the_built_in_model_runs_on_a_gpu_that_is_asked_for(gpu):
    assert mmseg_crops.load("seedling", device="cuda", precision="f32").backend.name == "PyTorch on cuda, f32"


def test_a_launcher_refuses_a_device_that_it_would_ignore(gpu, toy_config, toy_data, tmp_path):
    options = RunOptions(toy_data, tmp_path, device="mps", launcher="pytorch")
    with pytest.raises(UsageError, match="a launcher gives each process its device"):
        resolve(toy_config, options)


def test_the_gpu_benchmark_runs_small_on_a_cpu(python, repo):
    recorded = sorted(Path(repo, "benchmarks/results").iterdir())
    printed = python(repo / "benchmarks/gpu.py", "--device", "cpu")
    figures, _ = json.JSONDecoder().raw_decode(printed[re.search(r"^\{", printed, re.M).start() :])
    assert list(figures) == ["wucai/unet_mbc_ema", "kale/upernet_swin_cam_arm", "fast"]
    for found in figures.values():
        assert found["masks"]["auto"]["agreement"] >= 0.99 > found["masks"]["commonest_class"]
        assert all(
            found[unit][side] > 0 for unit in ("ms_a_step", "ms_a_photo") for side in ("ours", "upstream")
        )
    assert sorted(Path(repo, "benchmarks/results").iterdir()) == recorded


def test_the_gpu_benchmark_fails_on_other_masks(repo, monkeypatch):
    monkeypatch.syspath_prepend(repo / "benchmarks")
    from gpu import faults_in

    good = {"backend": "PyTorch on cuda, f16", "agreement": 1}
    masks = {"commonest_class": 0.8, "f32": good, "auto": good}
    assert not list(faults_in(masks, "cuda"))
    for change in (
        {"commonest_class": 1},
        {"f32": good | {"agreement": 0.995}},
        {"auto": good | {"backend": "on cpu"}},
    ):
        assert len(list(faults_in(masks | change, "cuda"))) == 1
