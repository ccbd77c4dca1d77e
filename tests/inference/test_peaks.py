from dataclasses import replace

import cv2
import numpy as np
import pytest

from mmseg_crops.imaging.masks import default_palette
from mmseg_crops.inference import predictor as predictor_module
from mmseg_crops.inference.card import Counting, ModelCard, Scale
from mmseg_crops.inference.count_scores import CountedPhoto, calibrated, score_counts
from mmseg_crops.inference.predictor import Predictor
from mmseg_crops.inference.views import ArrayView

SIGMA = 3
COUNTING = Counting((1,), (1,), size=24, sigma=SIGMA, sizes=True, thresholds=((0.5, 1.5),))
CARD = ModelCard(("soil", "maize"), default_palette(2), Scale((96, 128), (96, 128)), counting=COUNTING)


def photo_of(places, shape, shares=1.0):
    """Paint heat in red and density in green, so that a backend needs no neighbours to get them right."""
    rows, columns = np.indices(shape)[..., None]
    squares = (columns - np.array(places)[:, 0]) ** 2 + (rows - np.array(places)[:, 1]) ** 2
    maps = [(shares * np.exp(squares / (-2 * sigma**2))).sum(2) for sigma in (SIGMA, 2 * SIGMA)]
    return np.rint(100 * np.dstack([*maps, 0 * maps[0]])).astype(np.uint8)


class Painted:
    name, fixed_shape, lanes = "painted", None, 2

    def __call__(self, tiles):
        planes = np.zeros((len(tiles), 3, *tiles.shape[1:3]), np.float32)
        for tile, (*_, plane) in zip(tiles, planes, strict=True):
            cells = cv2.resize(np.float32(tile) / 100, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
            plane[::2, ::2], plane[::2, 1::2] = cells[..., 0], cells[..., 1] / (2 * np.pi * SIGMA**2)
            plane[1::2, ::2] = np.log(0.5)
        return planes


def test_peaks_give_places_to_a_fraction_of_a_pixel_and_sizes():
    places = [(30.3, 20.7), (44, 21), (100.5, 70)]
    plants = Predictor(Painted(), CARD).locate(photo_of(places, (96, 128)))
    assert plants[np.argsort(plants[:, 1])] == pytest.approx(
        np.array([(1, *p, 12, 24) for p in places]), abs=0.25
    )


def test_density_tells_a_double_from_one_plant_and_a_weak_peak_from_none():
    rgb = photo_of([(30, 30), (34, 30), (90, 30), (60, 70)], (96, 128), np.array([1, 1, 1, 0.35]))
    plants = Predictor(Painted(), CARD).locate(rgb)
    assert sorted(plants[:, 1]) == pytest.approx([30, 34, 90], abs=0.5) and np.ptp(plants[:, 2]) < 0.5


@pytest.mark.parametrize("scale", [1, 0.7, 1.3])
@pytest.mark.parametrize("window", [(64, 64), (96, 160)])
def test_tiles_and_strips_give_the_same_plants_as_the_whole(monkeypatch, window, scale):
    rng = np.random.default_rng(0)
    seams = [
        (x, 20 + 25 * n) for edge in (512, 768, 1024) for n, x in enumerate(edge + np.arange(-2, 2, 0.75))
    ]
    rgb = photo_of([*rng.uniform(0, (1501, 187), (120, 2)), *seams], (187, 1501), 0.8 / scale**2)
    whole = Predictor(Painted(), replace(CARD, window=(512, 2048))).locate(rgb, scale)
    monkeypatch.setattr(predictor_module, "_STRIP_LOGITS", 1)
    tiled = Predictor(Painted(), replace(CARD, window=window)).locate(rgb, scale)
    assert len(whole) > 15 and tiled.shape == whole.shape
    assert np.linalg.norm(tiled[:, None, 1:3] - whole[:, 1:3], axis=2).min(0).max() < 0.05


def test_the_threshold_follows_the_labels_and_ignored_ground_counts_for_nothing():
    places = [(20 + 30 * n, 30) for n in range(4)]
    predictor, mask = Predictor(Painted(), CARD), np.zeros((96, 128), np.uint8)
    true = predictor.segment(ArrayView(photo_of(places, mask.shape))).centres
    found = predictor.segment(ArrayView(photo_of([*places, (60, 75)], mask.shape, np.array([0.4] * 4 + [1]))))
    mask[60:] = 255
    photos = [CountedPhoto.of(true, mask, found, CARD)]
    assert score_counts(CARD, photos)["maize"]["counted"] == [0]
    tuned = calibrated(CARD, photos)
    assert tuned.counting.thresholds[0][0] <= 0.35 and score_counts(tuned, photos)["maize"]["F1"] == 1


def test_sizes_are_calibrated_to_the_way_that_boxes_were_drawn():
    predictor, mask = Predictor(Painted(), CARD), np.zeros((96, 128), np.uint8)
    found = predictor.segment(ArrayView(photo_of([(30, 30), (90, 60)], mask.shape)))
    true = replace(found.centres, plants=found.centres.plants * (1, 1, 1, 1.1, 0.95))
    photo = CountedPhoto.of(true, mask, found, CARD)
    assert calibrated(CARD, [photo]).counting.size_factors == (1, 1)  # too few to tell
    scores = score_counts(calibrated(CARD, [photo] * 10), [photo])["maize"]
    assert scores["width_error"] < 0.002 and scores["height_error"] < 0.002


def test_a_plant_in_the_corner_counts_though_its_peak_is_cut():
    assert len(Predictor(Painted(), CARD).locate(photo_of([(1, 1), (126, 40)], (96, 128), 0.8))) == 2


def test_faint_doubles_are_counted_without_taking_in_weeds():
    predictor, mask = Predictor(Painted(), CARD), np.zeros((96, 128), np.uint8)
    true = predictor.segment(ArrayView(photo_of([(30, 30), (34, 30)], mask.shape))).centres
    rgb = photo_of([(30, 30), (34, 30), (90, 60)], mask.shape, np.array([0.7, 0.7, 0.4]))
    photos = [CountedPhoto.of(true, mask, predictor.segment(ArrayView(rgb)), CARD)]
    assert score_counts(CARD, photos, 5)["maize"]["counted"] == [1]
    assert score_counts(calibrated(CARD, photos), photos, 5)["maize"]["F1"] == 1
