import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mmseg_crops.core.errors import UsageError
from mmseg_crops.inference import predictor as predictor_module
from mmseg_crops.inference import views
from mmseg_crops.inference.confidence import Confidence
from mmseg_crops.inference.decoding import Decoder
from mmseg_crops.inference.predictor import Predictor
from mmseg_crops.inference.resample import best_class
from mmseg_crops.inference.tiler import spans
from mmseg_crops.inference.views import ArrayView


class Channels:
    """Its logits are the photo's own channels, so the right mask is known at any size."""

    name, fixed_shape, lanes = "channels", None, 1

    def __call__(self, tiles):
        return tiles.transpose(0, 3, 1, 2).astype(np.float32)


def clouds(shape, seed=0):
    coarse = np.random.default_rng(seed).integers(
        0, 256, (shape[0] // 16 + 2, shape[1] // 16 + 2, 3), np.uint8
    )
    return cv2.resize(coarse, shape[::-1], interpolation=cv2.INTER_CUBIC)


def clear_winners(planes):
    ordered = np.sort(planes.astype(np.float32), axis=2)
    return ordered[..., -1] - ordered[..., -2] > 1


@settings(deadline=None)
@given(st.integers(1, 3000), st.sampled_from([1, 7, 32, 96, 128, 320, 500]), st.sampled_from([1, 32]))
def test_weights_cover_every_pixel_once(length, tile, stride):
    total = np.zeros(length)
    for span in spans(length, tile, stride):
        assert 0 < len(span.pixels) <= tile
        total[span.pixels.start : span.pixels.stop] += span.weights
    assert total == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize("shape", [(1, 1), (8, 10_000), (10_000, 8), (64, 96), (65, 97), (300, 410)])
@pytest.mark.parametrize("fixed", [None, (48, 80)])
def test_tiles_give_the_whole_photos_mask(toy, shape, fixed):
    backend, rgb = Channels(), clouds(shape)
    backend.fixed_shape = fixed
    mask = Predictor(backend, toy.card(window=(64, 64))).predict(rgb, scale=1)
    assert mask.dtype == np.uint8
    assert (mask == rgb.argmax(2))[clear_winners(rgb)].all()


@pytest.mark.parametrize("shape", [(1, 1), (8, 10_000), (10_000, 8)])
def test_extreme_shapes_need_no_flag(toy, shape):
    mask = Predictor(toy.Backend(), toy.card(plant_diameter=24.0)).predict(
        np.full((*shape, 3), (60, 150, 50), np.uint8)
    )
    assert mask.shape == shape
    assert (mask == 1).all()


def test_a_tiles_rim_gives_way_to_its_neighbours_middle(toy):
    class WrongAtTheRim(Channels):
        def __call__(self, tiles):
            logits = np.zeros((len(tiles), 3, *tiles.shape[1:3]), np.float32)
            logits[:, 2] = 4  # so sure that an even average would follow it
            logits[:, :, 3:-3, 3:-3] = np.float32([1, 0, 0])[:, None, None]
            return logits

    mask = Predictor(WrongAtTheRim(), toy.card(window=(128, 128))).predict(clouds((512, 512)), scale=1)
    assert not mask[3:-3, 3:-3].any()


@pytest.mark.parametrize("full", [(700, 1300), (33, 50), (257, 60)])
def test_logits_are_resized_before_the_class_is_chosen(toy, full):
    rgb = clouds((150, 200))
    mask = Predictor(Channels(), toy.card(window=(64, 64))).predict_at(rgb, (150, 200), full)
    planes = cv2.resize(rgb.astype(np.float32), full[::-1], interpolation=cv2.INTER_LINEAR)
    assert (mask == planes.argmax(2))[clear_winners(planes)].all()


@pytest.mark.parametrize("scale", [1, 0.4, 1.7])
def test_strips_and_windows_leave_no_seam(toy, monkeypatch, scale):
    rgb, predictor = clouds((100, 2100)), Predictor(Channels(), toy.card(window=(32, 32)))
    whole = predictor.predict(rgb, scale)
    monkeypatch.setattr(predictor_module, "_STRIP_LOGITS", 1)
    monkeypatch.setattr(views, "_ENLARGED_WHOLE", 1)
    working = round(100 * scale), round(2100 * scale)
    decoder = Decoder(predictor.card, rgb.shape[:2], working)
    assert len({left for _, left, _ in predictor.stream(ArrayView(rgb), working, decoder)}) > 2
    assert (predictor.predict(rgb, scale) == whole).mean() > 0.995


def test_tiles_without_data_never_reach_the_network(toy):
    (rgb, truth), backend = toy.discs((256, 256)), toy.Backend()
    valid = np.zeros((256, 256), bool)
    valid[:40, :40] = True
    mask = Predictor(backend, toy.card(window=(64, 64))).segment(ArrayView(rgb, valid), scale=1).mask
    assert np.array_equal(mask, np.where(valid, truth, 255))
    assert len(backend.shapes) == 1


def test_best_class_is_argmax_ties_included():
    planes = np.random.default_rng(0).integers(0, 4, (7, 30, 30)).astype(np.float32)
    assert np.array_equal(best_class(planes), planes.argmax(0))


def test_confidence_ignores_bare_soil():
    confidence = Confidence()
    logits = np.zeros((2, 30, 300), np.float32)
    logits[1] = -9
    logits[1, :, :9], logits[1, :, 9:12] = 9, 0.2
    confidence.add(logits)
    assert confidence.value == 0.75


@pytest.mark.parametrize(
    "wrong", [np.zeros((8, 8)), np.zeros((8, 8, 3)), np.zeros((0, 8, 3), np.uint8), "a.jpg"]
)
def test_what_is_no_photo_is_refused(toy, wrong):
    with pytest.raises(UsageError, match="uint8 array of H×W×3"):
        Predictor(Channels(), toy.card()).predict(wrong)
