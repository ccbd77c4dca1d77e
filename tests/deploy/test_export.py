import json
import re

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from PIL import Image

from mmseg_crops.api.export import export
from mmseg_crops.api.load import load
from mmseg_crops.core.errors import DataError
from mmseg_crops.core.output_folder import output_file
from mmseg_crops.deploy.checkpoint.model_file import load_model_file
from mmseg_crops.deploy.export import conversion, int8, replacements, tracing
from mmseg_crops.deploy.network import pixel_logits
from mmseg_crops.deploy.torch_backend import TorchBackend
from mmseg_crops.inference.backends.onnx_file import OnnxFile
from mmseg_crops.inference.backends.openvino_backend import OpenVinoBackend
from mmseg_crops.inference.predictor import Predictor
from mmseg_crops.models.shortcuts import take_shortcuts

BN = dict(type="BN")
# What is hard to export: shifted windows and pyramid pooling, EM attention, and unpooling.
FAMILIES = {
    "kale": dict(
        backbone=dict(
            type="CAMSwinTransformer",
            embed_dims=8,
            depths=(2, 1),
            num_heads=(1, 2),
            strides=(4, 2),
            out_indices=(0, 1),
        ),
        neck=dict(type="ARMNeck", in_channels=(8, 16)),
        decode_head=dict(
            type="UPerHead", in_channels=(8, 16), in_index=(0, 1), channels=8, num_classes=3, norm_cfg=BN
        ),
    ),
    "wucai": dict(
        backbone=dict(type="MBCEncoder", widths=(4, 8)),
        decode_head=dict(
            type="CropEMAHead", in_channels=(4, 8), channels=4, ema_channels=8, num_bases=4, num_classes=3
        ),
    ),
    "segnet": dict(
        backbone=dict(type="SegNet", widths=(4, 8), depths=(1, 1)),
        decode_head=dict(
            type="FCNHead", in_channels=4, channels=4, num_convs=0, concat_input=False, num_classes=3
        ),
    ),
}


def settled(model, toy):
    """Give batch norm real statistics, so that random weights vary over a photo."""
    take_shortcuts(model)
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1.0
    with torch.no_grad():
        pixel_logits(
            model, torch.from_numpy(np.stack([toy.discs(seed=s)[0] for s in range(4)])).permute(0, 3, 1, 2)
        )
    return model.eval()


@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_exports_for_any_size_and_batch(build, toy, tmp_path, family):
    torch.manual_seed(0)
    model = settled(build(**FAMILIES[family])[0], toy)
    conversion.convert(model, toy.card()).save(tmp_path / "model.onnx")
    photos = np.stack(
        [toy.discs((224, 192), seed)[0] for seed in range(3)]
    )  # none of the sizes that it checks
    with torch.no_grad():
        expected = pixel_logits(model, torch.from_numpy(photos).permute(0, 3, 1, 2)).argmax(1).numpy()
    assert len(np.unique(expected)) > 1
    mask, _ = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, {"photo": photos})
    assert (mask == expected).mean() >= 0.999
    logits = OpenVinoBackend(OnnxFile.read(tmp_path / "model.onnx"), "f32")(photos)
    assert (logits.argmax(1) == expected).mean() >= 0.999


@pytest.mark.parametrize(("shape", "bins"), [((16, 12), 6), ((7, 5), 3), ((2, 3), 6), ((9, 9), (2, None))])
def test_pooling_has_pytorchs_own_bins(shape, bins):
    x = torch.rand(2, 3, *shape)
    torch.testing.assert_close(
        replacements._adaptive_average(x, bins), torch.nn.functional.adaptive_avg_pool2d(x, bins)
    )


def test_the_file_is_one_and_describes_itself(disc_onnx):
    assert list(disc_onnx.parent.glob("[!.]*")) == [disc_onnx]
    onnx.checker.check_model(disc_onnx, full_check=True)
    session = onnxruntime.InferenceSession(disc_onnx)
    assert [(v.name, v.type, v.shape) for v in session.get_inputs() + session.get_outputs()] == [
        ("photo", "tensor(uint8)", ["batch", "height", "width", 3]),
        ("mask", "tensor(uint8)", ["batch", "height", "width"]),
        ("logits", "tensor(float)", ["batch", 3, "height", "width"]),
    ]
    metadata = {key: json.loads(value) for key, value in session.get_modelmeta().custom_metadata_map.items()}
    assert (metadata["classes"], metadata["working_shape"]) == (["background", "leaf", "bulb"], [64, 96])
    assert metadata["accepted_sizes"] == {"batch": "any", "height": "any", "width": "any"}


def test_the_five_lines_of_the_docs_give_pytorchs_mask(
    repo, disc_model, disc_onnx, toy, tmp_path, monkeypatch
):
    code = re.search(
        r"```python\n(import .*?)```", (repo / "docs/export.md").read_text(encoding="utf-8"), re.S
    )[1]
    assert len(code.splitlines()) == 5
    rgb = toy.discs(seed=30)[0]
    Image.fromarray(rgb).save(tmp_path / "photo.jpg", "PNG")
    (tmp_path / "model.onnx").write_bytes(disc_onnx.read_bytes())
    monkeypatch.chdir(tmp_path)
    exec(code, names := {})
    assert (names["mask"] == load(disc_model, backend="torch", precision="f32").predict(rgb)).mean() >= 0.999


def test_a_network_that_freezes_its_size_is_exported_for_that_size_alone(disc_model, toy, tmp_path):
    model, card = load_model_file(disc_model)
    model.decode_head.register_forward_hook(lambda _, __, logits: logits * int(logits.shape[3]) / 96)
    conversion.convert(model, card).save(tmp_path / "model.onnx")
    assert onnxruntime.InferenceSession(tmp_path / "model.onnx").get_inputs()[0].shape == ["batch", 64, 96, 3]
    rgb, truth = toy.discs((150, 70))
    file = OnnxFile.read(tmp_path / "model.onnx")
    assert (Predictor(OpenVinoBackend(file), file.card).predict(rgb, scale=1) == truth).mean() > 0.99


def test_a_file_that_disagrees_is_not_kept(disc_model, tmp_path, monkeypatch):
    def trace_with_a_fault(model, *rest):
        with model.decode_head.register_forward_hook(lambda _, __, logits: logits * 1.02):  # the same mask
            return tracing.trace(model, *rest)

    monkeypatch.setattr(conversion, "trace", trace_with_a_fault)
    with output_file(tmp_path / "model.onnx", "model") as draft:
        draft.write_bytes(b"earlier")
    with pytest.raises(DataError, match="logits differ"):
        export(disc_model, tmp_path / "model.onnx", overwrite=True)
    assert [path.read_bytes() for path in tmp_path.glob("*.onnx")] == [b"earlier"]


def test_int8_runs_in_both_runtimes(cli, disc_model, disc_data, toy, tmp_path):
    result = cli("export", disc_model, tmp_path / "int8.onnx", "--int8", "--data", disc_data)
    assert (result.code, "IoU points lost on val" in result.text) == (0, True), result.text
    assert any(node.op_type == "QuantizeLinear" for node in onnx.load(tmp_path / "int8.onnx").graph.node)
    rgb, truth = toy.discs((100, 130), seed=31)
    assert (
        onnxruntime.InferenceSession(tmp_path / "int8.onnx").run(None, {"photo": rgb[None]})[0] == truth
    ).mean() > 0.99
    assert (load(tmp_path / "int8.onnx").predict(rgb, scale=1) == truth).mean() > 0.99


@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_runs_in_int8(build, toy, tmp_path, family):
    torch.manual_seed(0)
    model = toy.learn(build(**FAMILIES[family])[0], rate=0.01, steps=80)
    photo, truth = toy.discs(seed=5)
    expected = TorchBackend(model.eval(), precision="f32")(photo[None]).argmax(1)
    assert (expected == truth).mean() > 0.9
    int8.quantise(conversion.convert(model, toy.card()), [toy.discs()[0]]).save(
        tmp_path / "int8.onnx", int8=True
    )
    mask, _ = onnxruntime.InferenceSession(tmp_path / "int8.onnx").run(None, {"photo": photo[None]})
    logits = OpenVinoBackend(OnnxFile.read(tmp_path / "int8.onnx"))(photo[None])
    assert min((mask == expected).mean(), (logits.argmax(1) == expected).mean()) > 0.98


def test_int8_that_loses_too_much_is_refused_unless_allowed(disc_model, disc_data, tmp_path, monkeypatch):
    soil = np.full((64, 96, 3), (125, 100, 80), np.uint8)  # ranges from this alone clip every plant
    monkeypatch.setattr(int8, "calibration_tiles", lambda *_: [soil])
    with pytest.raises(DataError, match=r"IoU points on val.*--max-loss"):
        export(disc_model, tmp_path / "int8.onnx", int8=True, data=disc_data)
    assert not list(tmp_path.iterdir())
    assert (
        max(export(disc_model, tmp_path / "int8.onnx", int8=True, data=disc_data, max_loss=100).loss.values())
        > 0.5
    )


def test_wrong_calls(cli, disc_model, disc_onnx, tmp_path):
    for arguments, remedy in [
        ((disc_model, disc_onnx), "--overwrite"),
        ((disc_model, disc_model), "must end in .onnx"),
        ((disc_model, tmp_path / "a.onnx", "--int8"), "needs --data"),
        ((disc_onnx, tmp_path / "a.onnx"), "no PyTorch weights"),
        (("green", tmp_path / "a.onnx"), "no PyTorch weights"),
    ]:
        result = cli("export", *arguments)
        assert (result.code, remedy in result.text) == (2, True), result.text
