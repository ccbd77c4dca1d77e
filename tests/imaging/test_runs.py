import cv2
import numpy as np
import pytest

from mmseg_crops.imaging import masks, runs
from mmseg_crops.inference.resample import resize_photo


@pytest.mark.parametrize("connectivity", [4, 8])
@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (9, 1), (40, 57)])
@pytest.mark.parametrize("cover", [0, 0.3, 0.6, 1])
def test_components_are_opencvs(shape, cover, connectivity):
    pixels = (np.random.default_rng(0).random(shape) < cover).astype(np.uint8)
    _, expected, stats, _ = cv2.connectedComponentsWithStats(pixels, connectivity=connectivity)
    labels, boxes = runs.components(pixels, connectivity)
    assert np.array_equal(labels, expected)
    assert np.array_equal(boxes, stats[1:])


def test_values_are_counted_across_chunks(monkeypatch):
    monkeypatch.setattr(runs, "_CHUNK", 7)
    mask = np.random.default_rng(0).choice(np.uint8([0, 3, 255]), (9, 4)).repeat(5, 1)
    assert np.array_equal(masks.count_values(mask), np.bincount(mask.ravel(), minlength=256))
    assert not masks.count_values(mask[:0]).any()


@pytest.mark.parametrize("size", [(1000, 760), (1001, 760), (1002, 762), (400, 304)])
def test_a_photo_that_is_halved_first_does_not_shift(size):
    coarse = np.random.default_rng(0).integers(256, size=(19, 25, 3), dtype=np.uint8)
    photo = cv2.resize(coarse, size, interpolation=cv2.INTER_CUBIC)
    direct = cv2.resize(photo, (100, 76), interpolation=cv2.INTER_AREA)
    assert np.abs(resize_photo(photo, (76, 100)) - direct.astype(int)).mean() < 1.5
