from dataclasses import replace

import cv2
import numpy as np
import pytest

from mmseg_crops.core.errors import UsageError
from mmseg_crops.plants.classes import PlantClasses
from mmseg_crops.plants.detection import find_plants, typical_diameter
from mmseg_crops.plants.windowed_mask import WindowedMask

KALE = ("background", "leaf", "bulb")
ZOOMS = pytest.mark.parametrize("zoom", [0.5, 1, 4])


def blank(height=300, width=400, zoom=1):
    return np.zeros((int(height * zoom), int(width * zoom)), np.uint8)


@pytest.mark.parametrize(
    ("names", "plant", "head"),
    [
        (KALE, (1, 2), 2),
        (("soil", "crop", "Weeds"), (1,), None),
        (("background", "weed"), (1,), None),
        (("背景", "外叶", "叶球", "杂草"), (1, 2), 2),
        (("background", "seaweed", "potato", "broadleaf_weed"), (1, 2), None),
        (("background", "head"), (1,), None),
    ],
)
def test_default_classes(names, plant, head):
    assert PlantClasses.choose(names) == PlantClasses(names, plant, head)


def test_chosen_classes():
    assert PlantClasses.choose(KALE, "Leaf, bulb", "none") == PlantClasses(KALE, (1, 2), None)
    with pytest.raises(UsageError, match=r"no class 'stem'.*leaf, bulb"):
        PlantClasses.choose(KALE, "stem")


@ZOOMS
@pytest.mark.parametrize("gap", [4, 24])
def test_cotyledons_with_a_lost_stalk_are_one_plant_with_no_area_added(plants_of, zoom, gap):
    mask = blank(zoom=zoom)
    for side in (-1, 1):
        cv2.ellipse(
            mask, (((200 + side * (40 + gap / 2)) * zoom, 150 * zoom), (80 * zoom, 44 * zoom), 0), 1, -1
        )
    plants = plants_of(mask)
    assert (plants.count, plants.table["area_px"].tolist(), plants.table["fragments"].tolist()) == (
        1,
        [mask.sum()],
        [2],
    )


def test_a_field_of_cotyledons_is_counted_by_pairs(plants_of):
    mask, rng = blank(600, 800), np.random.default_rng(0)
    for y, x in np.ndindex(4, 5):
        angle = rng.uniform(0, np.pi)
        for side in (-19, 19):
            centre = 80 + 150 * x + side * np.cos(angle), 75 + 150 * y + side * np.sin(angle)
            cv2.ellipse(mask, (centre, (30, 16), np.degrees(angle)), 1, -1)
    assert plants_of(mask).count == 20


def test_a_leaf_that_lost_its_stalk_rejoins_its_own_plant(plants_of, draw):
    mask = draw.rosette(draw.rosette(blank(300, 600), 130, 150, 80), 450, 150, 80)
    cv2.ellipse(mask, ((252, 150), (64, 34), 0), 1, -1)
    table = plants_of(mask).table
    assert sorted(zip(table["area_px"], table["fragments"], strict=True)) == [
        (mask[:, 300:].sum(), 1),
        (mask[:, :300].sum(), 2),
    ]


def test_plants_in_a_tray_that_nearly_touch_stay_apart(plants_of, draw):
    mask = blank()
    for y, x in np.ndindex(4, 6):
        draw.disc(mask, 45 + 60 * x, 50 + 60 * y, 28)
    assert plants_of(mask).count == 24


def test_touching_plants_without_heads_or_centres_are_one_component(plants_of, draw):
    plants = plants_of(draw.disc(draw.disc(blank(), 145, 150, 60), 253, 150, 60))
    assert (plants.count, plants.method, plants.table["split"].tolist()) == (1, "components", [0])


@ZOOMS
@pytest.mark.parametrize("leaves", [2, 3, 4, 5, 8])
def test_one_rosette_is_not_cut_into_leaves(plants_of, draw, zoom, leaves):
    plants = plants_of(draw.rosette(blank(zoom=zoom), 200 * zoom, 150 * zoom, 90 * zoom, leaves, 0.4))
    assert (plants.count, plants.table["split"].tolist()) == (1, [0])


@ZOOMS
def test_specks_are_dropped_however_many(plants_of, draw, zoom):
    mask = draw.rosette(blank(zoom=zoom), 200 * zoom, 100 * zoom, 80 * zoom)
    area = mask.sum()
    for x in range(10, 390, 12):
        draw.disc(mask, x * zoom, 270 * zoom, 2.5 * zoom)
    assert plants_of(mask).table["area_px"].tolist() == [area]


def test_seedlings_beside_one_giant_are_no_specks(plants_of, draw):
    mask = draw.disc(blank(500, 800), 200, 250, 140)
    for y, x in np.ndindex(6, 4):
        draw.disc(mask, 480 + 80 * x, 50 + 80 * y, 14)
    assert plants_of(mask).count == 25


def test_heads_count_a_closed_row(plants_of, draw):
    mask = blank(200, 900)
    mask[50:150, 30:870] = 1
    for x in range(100, 900, 140):
        draw.disc(mask, x, 100, 22, 2)
    mask[:, 238:243] = np.minimum(mask[:, 238:243], 1)  # a leaf lies across one head
    table = (plants := plants_of(mask, KALE)).table
    assert (plants.method, plants_of(mask, KALE, split=False).method) == ("heads", "components")
    assert sorted(table["x"]) == pytest.approx(list(range(100, 900, 140)), abs=3)
    assert table["area_px"] == pytest.approx([14000] * 6, rel=0.03)
    assert table["area_px"].sum() == np.count_nonzero(mask)


def test_one_head_makes_one_plant_whatever_the_shape(plants_of, draw):
    mask = draw.disc(draw.disc(draw.disc(blank(), 145, 150, 60), 253, 150, 60), 145, 150, 20, 2)
    assert plants_of(mask, KALE).count == 1


@pytest.mark.parametrize("kind", ["band", "dense rosettes", "dense discs", "canopy"])
def test_a_closed_row_has_no_count(plants_of, draw, kind):
    mask, rng = blank(400, 900), np.random.default_rng(1)
    for x in range(80, 820, 30):
        if kind == "dense rosettes":
            draw.rosette(mask, x, rng.normal(200, 6), 55, turn=rng.uniform(0, 6))
        elif kind == "dense discs":
            draw.disc(mask, x, rng.normal(200, 4), 36)
    mask[160:240] |= kind == "band"
    mask[30:] |= kind == "canopy"
    plants = plants_of(mask)
    assert (plants.count, plants.table["uncountable"].tolist(), plants.pixels[1]) == (None, [1], mask.sum())


def test_grains_lying_anyhow_are_no_rows(plants_of):
    mask = blank(600, 800)
    for index, (y, x) in enumerate(np.ndindex(4, 5)):
        cv2.ellipse(mask, ((80 + 150 * x, 75 + 150 * y), (80, 18), 37 * index), 1, -1)
    assert plants_of(mask).count == 20


def test_the_border_and_no_data_both_cut_plants(plants_of):
    mask = blank()
    mask[:60, 20:80], mask[1:61, 150:210], mask[100:160, 300:360], mask[160:, 250:] = 1, 1, 1, 255
    assert plants_of(mask).table["touches_border"].tolist() == [1, 0, 1]


def test_plant_size_tells_a_small_plant_from_a_speck(plants_of, draw):
    mask = draw.disc(draw.disc(blank(), 120, 150, 90), 330, 150, 8)
    assert (plants_of(mask).count, plants_of(mask, plant_size=30).count) == (1, 2)


@pytest.mark.parametrize("tile", [(64, 64), (97, 211), (31, 1000)])
def test_tiles_give_the_same_plants_as_the_whole(draw, tile):
    mask, rng = blank(600, 700), np.random.default_rng(2)
    for x, y in rng.uniform(0, 700, (70, 2)):
        draw.rosette(mask, x, y, rng.uniform(18, 34), rng.integers(3, 7), rng.uniform(0, 6))
        if x < 300:
            draw.disc(mask, x, y, 6, 2)
    mask[rng.random(mask.shape) < 0.02] = 0
    mask[:, 400:402] = 0
    mask[np.arange(40, 90), np.arange(40, 90)] = 1  # crosses a tile's corner diagonally
    mask[500:, 560:] = 255
    sheet = WindowedMask.of(mask, rng.integers(0, 256, (600, 700, 3), np.uint8), 3)
    whole, tiled = (find_plants(s, PlantClasses.choose(KALE)) for s in (sheet, replace(sheet, tile=tile)))
    assert whole.table["split"].any() and (whole.table["fragments"] > 1).any()
    np.testing.assert_equal(tiled.table, whole.table)
    np.testing.assert_equal(tiled.pixels, np.bincount(mask.ravel()))


def test_a_canopy_too_large_to_load_keeps_its_area():
    mask = blank(900, 900)
    mask[50:850, 50:850] = 1
    plants = find_plants(
        replace(WindowedMask.of(mask), tile=(256, 256), largest_blob=1e5), PlantClasses.choose(KALE)
    )
    assert (plants.count, plants.table["area_px"].tolist()) == (None, [640000])


def test_typical_diameter(draw):
    masks = [draw.disc(blank(), 200, 150, radius) for radius in (30, 40, 70)]
    assert typical_diameter([*masks, blank()], KALE) == pytest.approx(80, rel=0.01)
    assert typical_diameter([blank()], KALE) is None


def test_a_real_seedling_is_one_plant(plants_of, public_data, repo, monkeypatch):
    monkeypatch.syspath_prepend(repo / "benchmarks")
    from fields import real_plants

    real = real_plants(public_data / "cwf788" / "val" / "masks")
    assert np.mean([plants_of(np.pad(plant, 80).astype(np.uint8)).count == 1 for plant in real]) >= 0.97


@pytest.mark.parametrize("seed", range(12))
def test_no_pixel_is_counted_twice_or_invented_in_a_ragged_mask(plants_of, seed):
    rng = np.random.default_rng(seed)
    noise = [
        cv2.resize(rng.random(rng.integers(3, 60, 2)), (230, 170), interpolation=cv2.INTER_CUBIC)
        for _ in "ab"
    ]
    mask = (
        (noise[0] > rng.uniform(0.4, 0.8))
        * np.uint8(1)
        * (1 + (noise[1] > 0.9 + 0.3 * (seed % 2))).astype(np.uint8)
    )
    mask[rng.random(mask.shape) < 0.01 * (seed % 3)] = 1
    table = plants_of(mask, KALE).table
    assert 0.8 * np.count_nonzero(mask) < table["area_px"].sum() <= np.count_nonzero(mask)
    assert (table["area_px_leaf"] + table["area_px_bulb"] == table["area_px"]).all()
    assert ((table["solidity"] > 0) & (table["solidity"] <= 1)).all()
