import json

import cv2
import numpy as np
from PIL import Image

from mmseg_crops.api.predict import predict
from mmseg_crops.api.prepare import prepare
from mmseg_crops.core.output_folder import OutputFolder
from mmseg_crops.data.dataset import DataSet
from mmseg_crops.data.synthetic import make_photo
from mmseg_crops.imaging.masks import read_mask
from mmseg_crops.pipelines.prelabels import polygons, write_prelabel


def test_prepare_reads_prelabels_back_and_keeps_them_out_of_val_and_test(tmp_path, toy):
    masks = {}
    for seed in range(6):
        rgb, mask = make_photo((192, 256), np.random.default_rng(seed))
        if seed == 0:  # a ring with a plant in its hole, and a corner without data
            cv2.circle(mask, (128, 96), 70, 0, -1)
            cv2.circle(mask, (128, 96), 60, 1, 15)
            cv2.circle(mask, (128, 96), 20, 2, -1)
            mask[:30, :30] = 255
        Image.fromarray(rgb).save(tmp_path / f"{seed}.jpg")
        with OutputFolder(tmp_path) as out:
            write_prelabel(
                out, tmp_path / f"labelme/{seed}.json", tmp_path / f"{seed}.jpg", mask, toy.classes
            )
        masks[str(seed)] = mask
    prepare(tmp_path / "labelme", tmp_path / "data", classes=toy.classes)
    samples = DataSet.open(tmp_path / "data").samples("train")
    assert len(samples) == 6
    for sample in samples:
        read, mask = read_mask(sample.mask), masks[sample.mask.stem]
        for value in np.unique(mask):
            assert ((read == value) & (mask == value)).sum() / (
                (read == value) | (mask == value)
            ).sum() >= 0.97


def test_polygons_are_few_and_have_few_points():
    mask = np.zeros((1000, 1000), np.uint8)
    cv2.circle(mask, (500, 500), 300, 1, -1)
    mask[10:200:10, 10] = 1  # specks
    mask[500, 400:600:10] = 0  # pinholes
    ((class_id, points),) = polygons(mask, 2)
    assert class_id == 1
    assert len(points) <= 40


def test_a_persons_work_is_never_written_over(cli, photos, toy, tmp_path):
    out = tmp_path / "out"
    predict("green", photos, out, only="masks", labelme=True)
    edited = json.loads((out / "labelme/a.json").read_text())
    assert edited["flags"] == {"model_labelled": True}
    edited["shapes"].pop()
    (out / "labelme/a.json").write_text(json.dumps(edited))
    untouched = (out / "labelme/b.json").read_bytes()
    result = cli(
        "predict",
        "green",
        photos,
        "--out",
        out,
        "--only",
        "masks",
        "--labelme",
        "--overwrite",
        "--scale",
        0.3,
    )
    assert "a.json may have been edited" in result.text
    assert json.loads((out / "labelme/a.json").read_text()) == edited
    assert (out / "labelme/a.png").read_bytes() == (photos / "a.png").read_bytes()
    assert (out / "labelme/b.json").read_bytes() != untouched


def test_the_least_sure_photo_comes_first(photos, tmp_path):
    Image.new("RGB", (96, 64), (100, 119, 100)).save(photos / "day2/faint.png")
    predict("green", photos, tmp_path / "out", only="masks")
    assert predict("green", photos, tmp_path / "out", only="masks", labelme=True).segmented == 0
    lines = (tmp_path / "out/labelme/least_sure.txt").read_text(encoding="utf-8").splitlines()
    assert len(lines) == 6
    assert lines[0].endswith("day2/faint.json")
