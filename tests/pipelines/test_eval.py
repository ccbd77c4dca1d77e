import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import jaccard_score

from mmseg_crops.api.eval import evaluate
from mmseg_crops.api.predict import predict
from mmseg_crops.core.errors import DataError, UsageError
from mmseg_crops.data.dataset import DataSet
from mmseg_crops.imaging.masks import read_mask, write_mask


@pytest.fixture
def data(disc_data, tmp_path):
    return DataSet.open(shutil.copytree(disc_data, tmp_path / "data"))


def test_the_scores_are_those_of_predicts_masks(cli, disc_onnx, data, tmp_path):
    flags = "--scale", 0.4, "--json", tmp_path / "scores.json", "--report", tmp_path / "report.html"
    result = cli("eval", disc_onnx, "--data", data.root, *flags)
    assert result.code == 0, result.text
    masks = predict(disc_onnx, data.root / "img_dir/test", tmp_path / "out", scale=0.4, only="masks").masks
    pairs = [
        (read_mask(s.mask).ravel(), read_mask(masks[s.photo.name]).ravel()) for s in data.samples("test")
    ]
    expected = jaccard_score(*np.concatenate(pairs, axis=1), average=None)
    scores = json.loads((tmp_path / "scores.json").read_text())
    assert expected.min() < 0.99
    assert [entry["IoU"] for entry in scores["classes"].values()] == pytest.approx(expected)
    assert (scores["mIoU"], scores["split"], scores["images"]) == (pytest.approx(expected.mean()), "test", 3)
    assert f"mIoU {expected.mean():.4f}" in result.text
    assert "10.png" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_classes_are_matched_by_name_not_by_id(disc_onnx, data):
    expected = evaluate(disc_onnx, data.root)
    swapped = replace(data, classes=("soil", "Bulb", "leaf"))
    swapped.save(swapped.root)
    for sample in data.samples("test"):
        write_mask(sample.mask, np.uint8([0, 2, 1])[read_mask(sample.mask)], swapped.classes, data.palette)
    assert evaluate(disc_onnx, data.root) == expected
    replace(data, classes=("soil", "curd", "leaf")).save(data.root)
    with pytest.raises(DataError, match=r"no class for curd.*--map curd="):
        evaluate(disc_onnx, data.root)
    assert evaluate(disc_onnx, data.root, mapping=["curd=bulb"]) == expected


def test_green_is_scored_on_all_vegetation(data):
    everything = evaluate("green", data.root)["classes"]["vegetation"]
    leaves = evaluate("green", data.root, mapping=["bulb=background"])["classes"]["vegetation"]
    assert everything["recall"] == pytest.approx(0.75, abs=0.05)  # a bulb is a quarter of a disc, and purple
    assert leaves["recall"] > 0.95


def test_a_broken_sample_gives_no_score(data):
    first, second, third = data.samples("test")
    first.mask.unlink()
    write_mask(second.mask, np.zeros((5, 5), np.uint8), data.classes, data.palette)
    write_mask(third.mask, np.full((64, 96), 38, np.uint8), data.classes, data.palette)
    with pytest.raises(DataError, match=r"(?s)3 of 3.*no such file.*not a mask of the size.*an id beyond"):
        evaluate("green", data.root)


def test_scores_never_replace_other_files(disc_onnx, data):
    for precious in (disc_onnx, data.root / "dataset.json"):
        with pytest.raises(UsageError, match="never replaced"):
            evaluate("green", data.root, json=precious)
