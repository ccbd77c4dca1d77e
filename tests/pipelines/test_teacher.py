import json
import shutil

import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps

import mmseg_crops
from mmseg_crops.core.errors import DataError, UsageError
from mmseg_crops.data.dataset import DataSet
from mmseg_crops.data.synthetic import make_sample
from mmseg_crops.datasets import CropDataset
from mmseg_crops.datasets.labelled_photos import LabelledPhotos
from mmseg_crops.imaging.photos import read_photo


def test_the_student_gets_the_teachers_masks_but_no_scene_of_val_or_test(
    toy_config, toy_data, toy_run, tmp_path
):
    make_sample(tmp_path / "new", 2, (96, 128), seed=7)
    pool, data = tmp_path / "new/images", DataSet.open(toy_data)
    fresh = sorted(pool.iterdir())
    shutil.copy(data.samples("val")[0].photo, pool / "copy.jpg")
    ImageOps.mirror(Image.open(data.samples("test")[0].photo)).save(pool / "mirrored.png")

    flags = dict(teacher=toy_run, unlabelled=pool)
    mmseg_crops.train(toy_config, toy_data, tmp_path / "run", iters=2, **flags)
    listed = tmp_path / "run/teacher/model_labelled.json"
    assert str(listed) in (tmp_path / "run/toy.py").read_text(encoding="utf-8")
    dataset, own = CropDataset(toy_data, model_labelled=listed), [s.photo for s in data.samples("train")]
    assert sorted(sample.photo for sample in dataset.samples) == sorted(own * 2 + fresh)
    place = [sample.photo for sample in dataset.samples].index(fresh[0])
    expected = mmseg_crops.load(toy_run, backend="torch").predict(read_photo(fresh[0]))
    assert expected.any()
    assert np.mean(dataset[place]["gt_seg_map"] == expected) > 0.99

    mmseg_crops.train(toy_config, toy_data, tmp_path / "run", iters=4, resume=True, **flags)
    assert json.loads((tmp_path / "run/metrics.json").read_text(encoding="utf-8"))["step"] in (2, 4)


def test_the_scale_comes_from_peoples_labels_alone(toy_data, tmp_path):
    scraps = np.zeros((300, 400), np.uint8)
    scraps[10::20, 10::20] = 1
    Image.fromarray(cv2.dilate(scraps, np.ones((5, 5)))).save(tmp_path / "mask.png")
    Image.new("RGB", (400, 300)).save(tmp_path / "photo.jpg")
    pairs = [[str(tmp_path / "photo.jpg"), str(tmp_path / "mask.png")]] * 100
    (tmp_path / "listed.json").write_text(json.dumps({"pairs": pairs}))
    alone, taught = (CropDataset(toy_data, model_labelled=file) for file in (None, tmp_path / "listed.json"))
    assert len(taught) == len(alone) + 100
    facts = [
        (LabelledPhotos.of(dataset).with_diameter(dataset.scale), LabelledPhotos.of(dataset).class_weights())
        for dataset in (alone, taught)
    ]
    assert facts[0] == facts[1]


def test_a_teacher_of_other_classes_and_photos_without_a_teacher_are_refused(toy_config, toy_data, tmp_path):
    with pytest.raises(DataError, match="Train the teacher on this data set"):
        mmseg_crops.train(toy_config, toy_data, tmp_path, iters=1, teacher="green")
    with pytest.raises(UsageError, match="--teacher"):
        mmseg_crops.train(toy_config, toy_data, tmp_path, iters=1, unlabelled=tmp_path)
