"""A model file is data: it opens anywhere, and opening it runs nothing."""

import os
import pickle

import pytest
import torch

from mmseg_crops.core.errors import DataError
from mmseg_crops.deploy.checkpoint.model_file import load_model_file


def altered(toy_run, tmp_path, change):
    content = torch.load(toy_run / "model.pth")
    change(content)
    torch.save(content, tmp_path / "altered.pth")
    return tmp_path / "altered.pth"


def test_it_opens_with_torch_alone(python, toy_run):
    code = "import sys, torch; print(torch.load(sys.argv[1], weights_only=True)['meta']['dataset_meta'])"
    assert "('background', 'leaf', 'bulb')" in python("-c", code, toy_run / "model.pth")


def test_the_card_has_the_training_scale(toy_run):
    scale = load_model_file(toy_run / "model.pth")[1].scale
    assert scale.photo_shape == scale.working_shape == (96, 128)
    assert 20 < scale.plant_diameter < 55  # rosettes are drawn with a radius of 16 to 25 pixels


@pytest.mark.parametrize(
    "part",
    [
        lambda path: dict(type="os.mkdir", path=path),
        lambda path: dict(type="MBCEncoder", act_cfg=dict(type="os.mkdir", path=path)),
        lambda path: dict(type="mmpretrain.TIMMBackbone", model_name="resnet18", norm_layer="os.mkdir"),
        lambda path: dict(type="mmpretrain.TIMMBackbone", model_name=f"local-dir:{path}"),
        lambda path: dict(type="CrossEntropyLoss", class_weight="weights.pkl"),
        lambda path: dict(type="MBCEncoder", _scope_="elsewhere"),
    ],
)
def test_a_description_can_name_no_function_and_no_file(toy_run, tmp_path, part):
    mark = tmp_path / "mark"
    path = altered(
        toy_run, tmp_path, lambda content: content["meta"]["model"].update(backbone=part(str(mark)))
    )
    with pytest.raises(DataError, match=r"not registered|holds only numbers"):
        load_model_file(path)
    assert not mark.exists()


def test_a_pickled_call_is_refused(tmp_path):
    class Call:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "mark"),)

    torch.save({"meta": Call()}, tmp_path / "zipped.pth")
    (tmp_path / "bare.pth").write_bytes(pickle.dumps(Call(), protocol=2))
    for name in ("zipped.pth", "bare.pth"):
        with pytest.raises(DataError, match="not safe to load"):
            load_model_file(tmp_path / name)
    assert not (tmp_path / "mark").exists()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            lambda c: c["state_dict"].update({"decode_head.conv_seg.bias": torch.zeros(5)}),
            r"is \(5,\), not \(3,\)",
        ),
        (lambda c: c["state_dict"].popitem(), "is missing"),
        (lambda c: c["meta"].update(format=2), "Upgrade"),
        (lambda c: c["meta"].pop("card"), "damaged"),
        (lambda c: c["meta"]["model"]["backbone"].update(widths=3), "damaged"),
        (lambda c: c.pop("meta"), "tools/test.py"),
    ],
)
def test_a_file_that_does_not_add_up_is_refused(toy_run, tmp_path, change, message):
    with pytest.raises(DataError, match=message):
        load_model_file(altered(toy_run, tmp_path, change))
