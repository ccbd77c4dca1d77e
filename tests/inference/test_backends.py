"""Loading models, and choosing and running backends."""

import copy
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
import torch

from mmseg_crops.api.load import load
from mmseg_crops.core.errors import DataError, UsageError
from mmseg_crops.deploy.checkpoint.model_file import load_model_file
from mmseg_crops.deploy.export import conversion
from mmseg_crops.deploy.torch_backend import TorchBackend
from mmseg_crops.inference import builtin, cache
from mmseg_crops.pipelines.model_loading import Model, Runtime


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("MMSEG_CROPS_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache/compiled"


def test_both_backends_compute_upstreams_logits(disc_model, disc_onnx, toy):
    model, _ = load_model_file(disc_model)
    rgb = toy.discs(seed=20)[0]
    bgr = torch.from_numpy(rgb[..., ::-1].copy()).permute(2, 0, 1)
    with torch.no_grad():
        expected = model.test_step({"inputs": [bgr]})[0].seg_logits.data.numpy()
    for predictor in (load(disc_model, backend="torch", precision="f32"), load(disc_onnx, precision="f32")):
        assert predictor.backend(rgb[None])[0] == pytest.approx(expected, abs=1e-3)


def test_the_default_precision_agrees_with_f32(disc_model, disc_onnx, toy):
    rgb = toy.discs(seed=21)[0]
    exact = load(disc_model, backend="torch", precision="f32").predict(rgb)
    for predictor in (load(disc_onnx), load(disc_model, backend="torch", precision="bf16")):
        assert (predictor.predict(rgb) == exact).mean() >= 0.999


def test_a_model_in_training_is_left_as_it_is(disc_model, toy):
    model = load_model_file(disc_model)[0].train()
    model.backbone.eval()
    before, modes = copy.deepcopy(model.state_dict()), [module.training for module in model.modules()]
    TorchBackend(model, precision="bf16")(toy.discs()[0][None])
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0, check_stride=True)
    assert [module.training for module in model.modules()] == modes


def test_threads_that_share_batches_get_their_own_logits(disc_model, toy):
    backend = TorchBackend(load_model_file(disc_model)[0], precision="f32")
    backend.lanes = backend._batch = 4  # as on a GPU
    tiles = [toy.discs((64, 64 if seed % 3 else 96), seed)[0][None] for seed in range(9)]
    with ThreadPoolExecutor(6) as pool:
        together = list(pool.map(backend, tiles))
    assert all(np.array_equal(logits, backend(tile)) for tile, logits in zip(tiles, together, strict=True))


def test_a_small_job_is_spared_the_conversion_and_a_large_one_keeps_it(
    disc_model, empty_cache, photos, tmp_path
):
    cpu = Runtime(device="cpu")
    assert Model(disc_model, cpu).predictor(tiles=1).backend.name.startswith("PyTorch")
    assert Model(disc_model, cpu).predictor(tiles=1e6).backend.name.startswith("OpenVINO")
    code = """if True:
        import sys
        from mmseg_crops.api.predict import predict
        predict(*sys.argv[1:], only="masks", device="cpu")
        assert not {"torch", "rasterio", "scipy", "matplotlib"} & set(sys.modules)
    """
    subprocess.run(
        [sys.executable, "-c", code, disc_model.parent, photos / "a.png", tmp_path / "out"], check=True
    )


def test_a_model_that_does_not_convert_runs_in_pytorch(disc_model, empty_cache, monkeypatch):
    attempts = []

    def refuse(*_):
        attempts.append(1)
        raise RuntimeError("Unsupported operator")

    monkeypatch.setattr(conversion, "trace", refuse)
    assert load(disc_model, device="cpu").backend.name.startswith("PyTorch")
    tried = len(attempts)
    load(disc_model, device="cpu")
    assert len(attempts) == tried
    with pytest.raises(DataError, match=r"Unsupported operator.*--backend torch"):
        load(disc_model, backend="openvino")


def test_a_damaged_or_unwritable_cache_changes_nothing(disc_model, disc_onnx, empty_cache, toy, monkeypatch):
    rgb = toy.discs()[0]
    expected = load(disc_onnx).predict(rgb)
    (blob,) = empty_cache.iterdir()
    whole = blob.read_bytes()
    assert np.array_equal(load(disc_onnx).predict(rgb), expected)
    blob.write_bytes(whole[: len(whole) // 2])
    assert np.array_equal(load(disc_onnx).predict(rgb), expected)
    monkeypatch.setenv("MMSEG_CROPS_CACHE", str(blob))  # a file, so nothing can be made below it
    assert np.array_equal(load(disc_model, backend="openvino").predict(rgb), expected)


def test_the_cache_drops_what_was_used_longest_ago(empty_cache, monkeypatch):
    monkeypatch.setattr(cache, "LIMIT_BYTES", 25)
    empty_cache.mkdir(parents=True)
    entries = [cache.cache_entry(".blob", key) for key in range(3)]
    for age, entry in enumerate(entries):
        entry.write_bytes(bytes(10))
        os.utime(entry, (age, age))
    cache.cache_entry(".blob", 0)
    cache.trim_cache(entries[2])
    assert [entry.exists() for entry in entries] == [True, False, True]


def test_wrong_model_files_get_a_clear_error_and_run_no_code(cli, disc_model, disc_onnx, photos, tmp_path):
    class Payload:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    foreign, renamed = onnx.load(disc_onnx), onnx.load(disc_onnx)
    del foreign.metadata_props[:]
    renamed.metadata_props[0].value = renamed.metadata_props[0].value.replace(', "bulb"', "")
    contents = {
        "cut.onnx": disc_onnx.read_bytes()[:3000],
        "empty.onnx": b"",
        "foreign.onnx": foreign.SerializeToString(),
        "renamed.onnx": renamed.SerializeToString(),
        "checkpoint.onnx": disc_model.read_bytes(),
        "cut.pth": disc_model.read_bytes()[:3000],
        "code.pth": pickle.dumps(Payload(), 2),
        "photo.jpg": (photos / "c.jpg").read_bytes(),
    }
    for name, content in contents.items():
        (tmp_path / name).write_bytes(content)
    for name in [*contents, "absent.pth", "photos"]:
        result = cli("predict", tmp_path / name, photos, "--out", tmp_path / "out")
        assert (result.code, name in result.text) == (1, True), result.text
    assert not (tmp_path / "ran").exists()
    assert not (tmp_path / "out").exists()


def test_impossible_wishes_are_refused(disc_model, disc_onnx):
    with pytest.raises(UsageError, match=r"give model\.pth"):
        load(disc_onnx, backend="torch")
    for device in ("cuda:99", "abacus"):
        with pytest.raises(UsageError, match=f"--device {device} cannot be used"):
            load(disc_model, device=device)


def test_built_in_names_are_the_files_that_ship(disc_model, monkeypatch):
    monkeypatch.setattr(builtin, "WEIGHTS", disc_model.parent)
    assert builtin.find_model("model") == disc_model
    with pytest.raises(UsageError, match=r"Built in: green, model\.$"):
        load("gren")
