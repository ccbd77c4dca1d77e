import shutil
from itertools import islice

import cv2
import numpy as np
import pytest
from PIL import Image

from mmseg_crops.data.dataset import DataSet
from mmseg_crops.datasets import (
    CropDataset,
    GaussianNoise,
    RandomGain,
    RandomPaste,
    RandomView,
    SeekableSampler,
    photo_cache,
)
from mmseg_crops.datasets.labelled_photos import LabelledPhotos
from mmseg_crops.datasets.working_size import size_for_plants
from mmseg_crops.engine.config.options import RunOptions
from mmseg_crops.engine.config.resolve import resolve
from mmseg_crops.imaging.masks import default_palette


def sample(mask):
    return dict(img=np.dstack([mask * 100] * 3), gt_seg_map=mask)


def drawn(sampler, count):
    return [(int(index), index.seed) for index in islice(sampler, count)]


def test_labels_move_with_the_photo():
    np.random.seed(0)
    mask = np.kron(np.random.randint(3, size=(6, 8)), np.ones((16, 16))).astype(np.uint8)
    for _ in range(20):
        view = RandomView(64, degrees=180, zoom=(0.7, 1.4), focus=0.5)(sample(mask))
        assert view["img"].shape == (64, 64, 3)
        assert np.mean(np.round(view["img"][..., 0] / 100) == view["gt_seg_map"]) > 0.94


def test_a_crop_of_the_photos_own_size_is_the_photo():
    mask = np.random.default_rng(0).integers(3, size=(32, 32), dtype=np.uint8)
    np.testing.assert_array_equal(RandomView(32, flip=False)(sample(mask))["img"], sample(mask)["img"])


def test_focus_finds_a_rare_class():
    np.random.seed(0)
    mask = np.zeros((400, 400), np.uint8)
    mask[:200], mask[380:388, 380:388] = 1, 2
    found = [
        np.mean([(RandomView(64, focus=focus)(sample(mask))["gt_seg_map"] == 2).any() for _ in range(200)])
        for focus in (0, 1)
    ]
    assert found[0] < 0.05
    assert found[1] == pytest.approx(0.5, abs=0.1)


def test_gain_and_noise_have_the_stated_size_and_do_not_wrap():
    np.random.seed(0)
    grey, white = (np.full((50, 50, 3), level, np.uint8) for level in (100, 255))
    levels = [RandomGain(0.3)(dict(img=grey))["img"].mean() for _ in range(200)]
    assert (min(levels), max(levels)) == pytest.approx((70, 130), abs=3)
    assert max(GaussianNoise(10, prob=1)(dict(img=grey))["img"].std() for _ in range(50)) == pytest.approx(
        10, abs=1
    )
    assert GaussianNoise(10, prob=1)(dict(img=white))["img"].min() > 200


def test_the_sampler_starts_anywhere_and_shows_each_photo_once_an_epoch():
    sampler = SeekableSampler(range(7), seed=3)
    stream = drawn(sampler, 21)
    sampler.start = 10
    assert drawn(sampler, 11) == stream[10:]
    assert sorted(index for index, _ in stream[7:14]) == list(range(7))
    assert len({seed for _, seed in stream}) == 21


@pytest.mark.parametrize(("kept", "reads"), [(4, 4), (1, 1 + 3 * 3), (0, 12)])
def test_photos_are_decoded_once_within_the_memory_budget(toy_data, monkeypatch, kept, reads):
    calls, load = [], photo_cache.load_at
    monkeypatch.setattr(photo_cache, "load_at", lambda *args: calls.append(args) or load(*args))
    dataset = CropDataset(toy_data, working_size=(64, 48), cache_gb=kept * 64 * 48 * 4 / 2**30, indices=4)
    items = [dataset[index] for index in list(range(4)) * 3]
    assert len(calls) == reads
    assert items[-1]["img"].shape == (48, 64, 3)
    expected = np.asarray(Image.open(items[-1]["img_path"]).resize((64, 48), Image.Resampling.BOX))
    assert np.abs(items[-1]["img"][..., ::-1] - expected.astype(int)).mean() < 4


def test_repeated_photos_take_turns_and_are_decoded_once_without_a_cache(toy_data, monkeypatch):
    calls, load = [], photo_cache.load_at
    monkeypatch.setattr(photo_cache, "load_at", lambda *args: calls.append(args) or load(*args))
    dataset = CropDataset(toy_data, working_size=(64, 48), cache_gb=0, repeats=3, indices=[0, 1] * 50)
    sampler = SeekableSampler(dataset, seed=1)
    stream = drawn(sampler, 300)
    for index, _ in stream:
        dataset[index]
    assert len(calls) == 100
    assert len(dataset.cache.latest) == 64
    assert sorted(index for index, _ in stream) == sorted(list(range(100)) * 3)
    assert len({index for index, _ in stream[:32]}) == 32
    assert len(set(stream)) == 300
    sampler.start = 290
    assert drawn(sampler, 10) == stream[290:]


def test_transparent_pixels_are_not_learnt_from(toy_data, tmp_path):
    root = shutil.copytree(toy_data, tmp_path / "data")
    first = CropDataset(root).samples[0].photo
    photo = Image.open(first).convert("RGBA")
    photo.paste((0, 0, 0, 0), (0, 0, 128, 10))
    photo.save(first.with_suffix(".png"))
    first.unlink()
    mask = CropDataset(root)[0]["gt_seg_map"]
    assert (mask[:10] == 255).all()
    assert (mask[10:] < 3).all()


def test_class_weights_favour_rare_classes(toy_data):
    dataset = CropDataset(toy_data)
    share = np.bincount(np.ravel([Image.open(s.mask) for s in dataset.samples])) / (len(dataset) * 96 * 128)
    weights = np.array(LabelledPhotos.of(dataset).class_weights())
    assert weights @ share == pytest.approx(1, abs=0.01)
    assert weights[2] / weights[0] == pytest.approx(np.sqrt(share[0] / share[2]), rel=0.01)


@pytest.mark.parametrize("shares", [dict(plants=1, mosaic=0), dict(plants=0, mosaic=1)])
def test_pasted_pixels_bring_their_labels(shares):
    np.random.seed(0)
    other = np.zeros((128, 128), np.uint8)
    other[32:96, 32:96] = 2
    for _ in range(10):
        own = sample(np.ones((64, 64), np.uint8)) | {"other_photo": lambda: sample(other)}
        mixed = RandomPaste(**shares, degrees=0)(own)
        assert np.array_equal(mixed["img"][..., 0], 100 * mixed["gt_seg_map"])
        assert (mixed["gt_seg_map"] != 1).any()
        assert shares["mosaic"] or mixed["gt_seg_map"].all()  # plants come without their soil


def test_saturation_leaves_grey_alone():
    np.random.seed(0)
    photo = np.array([[[100, 100, 100], [80, 140, 80]]], np.uint8)
    found = np.array([RandomGain(0, saturation=0.5)(dict(img=photo))["img"][0] for _ in range(200)])
    assert (found[:, 0] == 100).all()
    assert (found[:, 1, 1].min(), found[:, 1, 1].max()) == pytest.approx((120, 160), abs=2)


@pytest.mark.parametrize(
    ("photo", "diameter", "size"),
    [
        ((384, 512), 300, (512, 384)),  # small photos stay
        ((3000, 4000), 2000, (512, 384)),  # a close-up
        ((3000, 4000), 512, (1000, 750)),
        ((3000, 4000), 100, (2048, 1536)),
        ((3000, 4000), 40, (3200, 2400)),  # seedlings from afar
        ((3000, 4000), 10, (4000, 3000)),  # never enlarged
        ((3000, 4000), None, (512, 384)),
    ],
)
def test_the_working_size_follows_the_plants(photo, diameter, size):
    assert size_for_plants(photo, diameter) == size


def test_small_plants_in_large_photos_keep_their_pixels_and_run_in_tiles(tmp_path):
    mask = np.zeros((1500, 2000), np.uint8)
    for x in range(200, 2000, 400):
        cv2.circle(mask, (x, 700), 20, 1, -1)
    for folder, pixels in (("img_dir", sample(mask)["img"]), ("ann_dir", mask)):
        for split in ("train", "val"):
            (tmp_path / folder / split).mkdir(parents=True)
            Image.fromarray(pixels).save(tmp_path / folder / split / f"{split}.png")
    DataSet(tmp_path, ("background", "plant"), default_palette(2)).save(tmp_path)
    cfg = resolve("fast", RunOptions(tmp_path, tmp_path / "run", iters=1))
    assert (cfg.train_dataloader.dataset.working_size, cfg.model.test_cfg.crop_size) == (
        (2000, 1500),
        (1024, 1024),
    )
