"""Augmentation moves the centres with the pixels."""

import cv2
import numpy as np
import pytest
from mmengine.registry import DefaultScope
from mmseg.structures import SegDataSample

import mmseg_crops
from mmseg_crops.core.errors import UsageError
from mmseg_crops.datasets import CropDataset
from mmseg_crops.datasets.plants import run_with_plants
from mmseg_crops.imaging.centres import as_plants, inside

VIEW = dict(type="RandomView", size=160, degrees=180, zoom=(0.6, 1.5), focus=0.5)
PIPELINES = {
    "ours": [VIEW, dict(type="RandomGain")],
    "pasted": [VIEW, dict(type="RandomPaste", plants=0, mosaic=1)],
    "upstream's": [
        dict(type="RandomResize", scale=(160, 120), ratio_range=(0.8, 1.6), keep_ratio=True),
        dict(type="RandomCrop", crop_size=(96, 96)),
        dict(type="RandomFlip", prob=0.5),
        dict(type="RandomRotate", prob=0.5, degree=40),
        dict(type="PhotoMetricDistortion"),
        dict(type="Pad", size=(128, 128)),
    ],
}


@pytest.fixture(scope="module")
def data(tmp_path_factory, dots):
    root = tmp_path_factory.mktemp("dots")
    dots.write(root / "source", "outline", 4)
    return mmseg_crops.prepare(root / "source", root / "data", count="seedling", scenes=False).root


def dataset(data, steps, **options):
    with DefaultScope.overwrite_default_scope("mmseg"):
        return CropDataset(
            str(data), pipeline=[*steps, dict(type="PackSegInputs")], with_plants=True, **options
        )


@pytest.mark.parametrize("working_size", [None, (128, 96)])
@pytest.mark.parametrize("name", PIPELINES)
def test_every_whole_plant_has_one_centre_in_its_middle(data, name, working_size):
    photos, checked = dataset(data, PIPELINES[name], working_size=working_size), 0
    for seed in range(12):
        np.random.seed(seed)
        sample = photos[0]["data_samples"]
        mask = sample.gt_sem_seg.data[0].numpy().astype(np.uint8)
        plants = inside(sample.plants, mask.shape, margin=-6)  # those that the edge cuts have moved
        assert all(mask[round(y), round(x)] == 1 for _, x, y, *_ in plants) or name == "upstream's"
        _, _, stats, middles = cv2.connectedComponentsWithStats((mask == 1).astype(np.uint8))
        for (*_, width, height, area), middle in zip(stats[1:], middles[1:], strict=True):
            if area >= 0.95 * np.median(stats[1:, 4]) and abs(width - height) <= 1 and name != "pasted":
                distances = np.hypot(*(sample.plants[:, 1:3] - middle).T)
                assert distances.min() < 1.3 and sample.plants[distances.argmin(), 3] == pytest.approx(
                    width, abs=2.5
                )
                checked += 1
    assert checked > 20 or name == "pasted"


def test_a_step_that_centres_cannot_follow_is_refused_by_name(data):
    def shuffled(results):
        order = np.random.permutation(len(results["img"]))
        return results | {key: results[key][order] for key in ("img", *results["seg_fields"])}

    with pytest.raises(UsageError, match="function moves pixels"):
        dataset(data, [shuffled])[0]


def test_a_box_that_a_crop_cuts_is_labelled_by_what_is_seen():
    plants = as_plants([(1, -2.5, 50, 20, 10), (1, 3.5, 20, 20, 10), (1, -9.5, 80, 20, 10)])
    results = dict(plants=plants, lacks_outlines=False, gt_seg_map=np.zeros((99, 99)), seg_fields=[])
    packed = run_with_plants([lambda _: {"data_samples": SegDataSample()}], results)["data_samples"]
    assert packed.plants.tolist() == [[1, 3.5, 50, 8, 10], [1, 3.5, 20, 14, 10], [1, -9.5, 80, 20, 10]]
