"""The choice of scale, with a stand-in that, like a network, knows plants of one size only."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from PIL import Image

from mmseg_crops.core.errors import DataError
from mmseg_crops.inference.predictor import Predictor
from mmseg_crops.inference.views import ArrayView, PhotoView

SHAPE = (96, 128)


@pytest.fixture(params=[True, False], ids=["with a record of its photos", "without"])
def predictor(toy, request):
    class SizeBound(toy.Backend):
        def __call__(self, tiles):
            logits = super().__call__(tiles)
            for planes in logits:
                _, patches, boxes, _ = cv2.connectedComponentsWithStats((planes.argmax(0) > 0).view(np.uint8))
                side = boxes[:, 2:4].max(1)
                planes[0, ((side < 12) | (side > 55))[patches] & (patches > 0)] = 100
            return logits

    card = toy.card(SHAPE, plant_diameter=24.0)
    return Predictor(SizeBound(), replace(card, seen=toy.seen(SHAPE)) if request.param else card)


def accuracy(mask, truth):
    return ((mask > 0) & (truth > 0)).sum() / ((mask > 0) | (truth > 0)).sum()


def test_what_is_known_decides_in_order(toy):
    backend = toy.Backend()
    predictor = Predictor(backend, toy.card((400, 600), (200, 300), mm_per_px=2.0))
    view, upright = ArrayView(toy.discs((400, 600))[0]), ArrayView(toy.discs((600, 400))[0])
    assert predictor.choose(view, 0.25, (3, 3)).working == (100, 150)
    assert predictor.choose(view, None, (3, 3)).working == (300, 450)
    assert not backend.shapes
    assert predictor.choose(view, None, None).working == (200, 300)
    assert predictor.choose(upright, None, None).working == (300, 200)
    with pytest.raises(DataError, match="too coarse"):
        predictor.choose(view, None, (10_000, 10_000))


def test_a_model_trained_on_squeezed_photos_gets_them_squeezed(toy):
    predictor = Predictor(toy.Backend(), toy.card((300, 400), (200, 200), squeeze=True, mm_per_px=1.0))
    view = ArrayView(toy.discs((300, 400))[0])
    assert predictor.choose(view, None, None).working == (200, 200)
    assert predictor.choose(view, None, (2, 2)).working == (400, 400)


def test_a_larger_shot_of_the_same_kind_costs_one_run(predictor, toy, tmp_path):
    rgb, truth = (cv2.resize(part, (1024, 768), interpolation=cv2.INTER_NEAREST) for part in toy.discs(SHAPE))
    Image.fromarray(rgb).save(tmp_path / "a.jpg", quality=95)
    found = predictor.segment(PhotoView(tmp_path / "a.jpg"))
    assert (predictor.backend.shapes, found.doubt.note) == ([SHAPE], "")
    assert accuracy(found.mask, truth) > 0.95


def test_a_mosaic_of_shots_keeps_its_own_scale(predictor, toy):
    rgb, truth = toy.discs((288, 384))
    assert not predictor.predict_at(rgb).any()
    found = predictor.segment(ArrayView(rgb))
    assert found.choice.working == (288, 384)
    assert accuracy(found.mask, truth) > 0.95


def test_a_close_up_is_shrunk_or_doubtful(predictor, toy):
    rgb, truth = toy.discs((400, 500), radius=200)
    cv2.circle(truth, (250, 200), 200, 1, -1)
    rgb[truth == 1] = (60, 150, 50)
    found = predictor.segment(ArrayView(rgb))
    assert accuracy(found.mask, truth) > 0.9 or found.doubt.note


def test_small_weeds_are_not_blown_up_into_plants(predictor, toy):
    rgb = toy.discs(SHAPE, radius=3)[0]
    assert predictor.predict(rgb, scale=4).any()
    assert not predictor.predict(rgb).any()


@pytest.mark.parametrize("radius", [4, 12, 70])
def test_an_orthomosaic_is_tried_at_several_scales_on_samples(predictor, toy, radius):
    rgb = np.full((1500, 2000, 3), (125, 100, 80), np.uint8)
    rgb[900:, 1200:] = toy.discs((600, 800), radius=radius)[0]  # plants in one corner only
    choice = predictor.choose(ArrayView(rgb), None, None, mosaic=True)
    assert choice.factor(rgb.shape[:2]) == pytest.approx(12 / radius, rel=0.35)
    work, predictor.backend.shapes = sum(h * w for h, w in predictor.backend.shapes), []
    predictor.choose(ArrayView(np.tile(rgb, (3, 3, 1))), None, None, mosaic=True)
    assert sum(h * w for h, w in predictor.backend.shapes) < 2 * work  # for nine times the area


def test_a_green_photo_that_no_scale_fits_is_flagged_and_bare_soil_is_not(predictor, toy):
    grass, soil = np.full((300, 400, 3), (60, 150, 50), np.uint8), toy.discs((300, 400), radius=999)[0]
    assert predictor.segment(ArrayView(soil)).doubt.note == ""
    assert len(predictor.backend.shapes) == 1
    assert predictor.doubt(grass)


def test_a_model_that_stores_no_plant_size_still_finds_its_scale(predictor, toy):
    predictor.card = replace(predictor.card, scale=replace(predictor.card.scale, plant_diameter=None))
    rgb, truth = toy.discs((288, 384))
    assert accuracy(predictor.predict(rgb), truth) > 0.95
