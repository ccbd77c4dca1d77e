from dataclasses import replace

import numpy as np
import pytest

from mmseg_crops.imaging.centres import Centres, as_plants
from mmseg_crops.plants.classes import PlantClasses
from mmseg_crops.plants.detection import find_plants
from mmseg_crops.plants.windowed_mask import WindowedMask

NAMES = ("background", "crop", "weed")
NO_SIZE = (np.nan, np.nan)


def plants_at(mask, places, size=40, unmasked=(), **window):
    rows = [(1, *place, *NO_SIZE)[:5] for place in places]
    windowed = replace(WindowedMask.of(mask, np.dstack([mask] * 3), 5), **window)
    classes = PlantClasses.choose(NAMES, counted=(1,), unmasked=unmasked)
    return find_plants(windowed, classes, centres=Centres(as_plants(rows), (1,), unmasked, size))


def test_a_closed_row_is_shared_out_among_its_centres():
    mask = np.zeros((100, 440), np.uint8)
    mask[30:70, 20:420] = 1
    plants = plants_at(mask, [(39.5 + 40 * n, 50) for n in range(10)])
    assert (plants.count, plants.method) == (10, "centres")
    assert plants.table["area_px"].tolist() == [1600] * 10 and plants.table["split"].all()
    assert plants.table["area_cm2"].tolist() == [400] * 10 and plants.table["nearest_plant_cm"][0] == 20


def test_a_large_plant_keeps_the_leaves_that_reach_towards_a_small_one(draw):
    large, small = (draw.disc(np.zeros((200, 300), np.uint8), x, 100, r) for x, r in ((100, 70), (185, 8)))
    large[98:103, 98:103] = 0  # its stem shows soil
    table = plants_at(large | small, [(100, 100), (185, 100)]).table
    assert table["area_px"].tolist() == [large.sum(), small.sum()] and not table["split"].any()


def test_there_is_a_row_for_each_centre_and_no_other(draw):
    mask = np.zeros((200, 400), np.uint8)
    for x, radius, value in ((50, 10, 1), (68, 4, 1), (200, 20, 1), (50, 3, 2)):
        draw.disc(mask, x, 100, radius, value)
    mask[:, 380:] = 255
    table = plants_at(mask, [(50, 100), (300, 100), (390, 100)]).table
    assert table["x"].tolist() == [50, 300] and table["fragments"][0] == 2
    assert table["area_px"][0] == (mask[:, :100] == 1).sum() and np.isnan(table["area_px"][1])


def test_boxes_give_sizes_but_no_area():
    table = plants_at(np.zeros((99, 99), np.uint8), [(50, 30, 20, 10), (8, 70, 18, 18)], unmasked=(1,)).table
    assert [table[name].tolist() for name in ("width_cm", "height_px", "touches_border")] == [
        [10, 9],
        [10, 18],
        [0, 1],
    ]
    assert np.isnan([table["area_px"], table["area_px_crop"], table["greenness"]]).all()


@pytest.mark.parametrize("tile", [(64, 64), (97, 211), (31, 1000)])
def test_tiles_give_the_same_plants_as_the_whole_and_each_pixel_goes_to_its_nearest(draw, tile):
    mask, rng = np.zeros((400, 500), np.uint8), np.random.default_rng(2)
    places = np.concatenate([rng.uniform(0, (499, 399), (150, 2)), [(63.5, 63.5), (64, 128), (210.6, 96.5)]])
    for x, y in places:
        draw.rosette(mask, x, y, rng.uniform(12, 24), rng.integers(3, 7), rng.uniform(0, 6))
    whole, tiled = plants_at(mask, places, 30), plants_at(mask, places, 30, tile=tile)
    assert whole.count == len(places) and whole.table["split"].any()
    assert whole.table["area_px"].sum() == mask.sum()
    np.testing.assert_equal(tiled.table, whole.table)
    np.testing.assert_equal(tiled.pixels, whole.pixels)

    canopy = plants_at(np.ones_like(mask), places, 60, tile=tile).table
    rows, columns = np.indices(mask.shape)[..., None]
    nearest = np.hypot(columns - canopy["x"], rows - canopy["y"]).argmin(2)
    assert canopy["area_px"] == pytest.approx(np.bincount(nearest.ravel()), abs=1)


def test_a_counted_weed_or_head_does_not_count_the_crop_twice():
    assert PlantClasses.choose(NAMES, counted=(1, 2)).centred == (1,)
    assert PlantClasses.choose(NAMES, counted=(2,)).centred == ()
    assert PlantClasses.choose(("soil", "leaf", "head"), counted=(1, 2)).centred == (1,)
    assert PlantClasses.choose(("soil", "leaf", "head"), counted=(2,)).centred == (2,)
