import numpy as np
import pytest
from skimage.measure import regionprops

KALE = ("background", "leaf", "bulb")


def grid(angle):
    """Coordinates along and across a direction, from a centre that is no pixel's."""
    rows, columns = np.mgrid[:400, :400]
    turned = (columns - 200.3 + 1j * (rows - 199.6)) * np.exp(-1j * np.radians(angle))
    return turned.real, turned.imag


@pytest.mark.parametrize("angle", [0, 10, 22.5, 45, 70])
@pytest.mark.parametrize("size", [(52, 52), (120, 60), (300, 110)])
def test_lengths_of_rectangles_are_within_two_percent(plants_of, size, angle):
    along, across = grid(angle)
    mask = ((abs(along) < size[0] / 2) & (abs(across) < size[1] / 2)).astype(np.uint8)
    table = plants_of(mask).table
    assert table["area_px"].tolist() == [mask.sum()]
    assert table["perimeter_px"] == pytest.approx([2 * sum(size)], rel=0.02)
    assert table["longest_diameter_px"] == pytest.approx([np.hypot(*size)], rel=0.02)


@pytest.mark.parametrize("angle", [0, 30])
@pytest.mark.parametrize("axes", [(25.5, 25.5), (40, 40), (60, 30), (170, 120)])
def test_lengths_of_ellipses_are_within_two_percent(plants_of, axes, angle):
    (along, across), (a, b) = grid(angle), axes
    mask = ((along / a) ** 2 + (across / b) ** 2 <= 1).astype(np.uint8)
    table = plants_of(mask).table
    ramanujan = np.pi * (3 * (a + b) - np.sqrt((3 * a + b) * (a + 3 * b)))
    assert table["perimeter_px"] == pytest.approx([ramanujan], rel=0.02)
    assert table["longest_diameter_px"] == pytest.approx([2 * a], rel=0.02)
    assert table["width_px"] == pytest.approx(
        [2 * np.hypot(a * np.cos(np.radians(angle)), b * np.sin(np.radians(angle)))], rel=0.02
    )
    assert table["convex_hull_area_px"].tolist() == [mask.sum()]


def test_shared_traits_agree_with_scikit_image(plants_of, draw):
    mask = draw.rosette(np.zeros((300, 320), np.uint8), 170, 140, 120, leaves=6, turn=0.3)
    rgb = np.random.default_rng(0).integers(0, 256, (300, 320, 3), np.uint8)
    ours = {name: column.item() for name, column in plants_of(mask, rgb=rgb).table.items()}
    (theirs,) = regionprops(mask, rgb)
    top, left, bottom, right = theirs.bbox
    assert (ours["area_px"], ours["width_px"], ours["height_px"]) == (theirs.area, right - left, bottom - top)
    assert (ours["y"], ours["x"]) == pytest.approx(theirs.centroid)
    assert [ours[f"mean_{c}"] for c in ("red", "green", "blue")] == pytest.approx(theirs.intensity_mean)
    assert ours["convex_hull_area_px"] == pytest.approx(theirs.area_convex, rel=0.01)
    assert ours["solidity"] == pytest.approx(theirs.solidity, rel=0.01)
    assert ours["longest_diameter_px"] == pytest.approx(theirs.feret_diameter_max, rel=0.01)
    assert ours["perimeter_px"] == pytest.approx(theirs.perimeter_crofton, rel=0.02)


def test_head_traits_and_real_units(plants_of, draw):
    mask = np.zeros((200, 500), np.uint8)
    mask[40:160, 40:160], mask[70:130, 60:140], mask[45, 45] = 1, 2, 2
    mask[60:160, 340:440] = 1
    table = plants_of(mask, KALE, mm_per_px=2).table
    assert table["area_px_bulb"].tolist() == [4801, 0]
    assert table["area_cm2_leaf"] == pytest.approx([9599 * 0.04, 400])
    assert table["head_leaf_ratio"][0] == pytest.approx(4801 / 9599)
    assert table["head_diameter_cm"][0] == pytest.approx(0.2 * np.sqrt(4 * 4801 / np.pi))
    assert table["head_longest_diameter_px"][0] == pytest.approx(100, rel=0.01), (
        "the stray pixel is no part of it"
    )
    assert np.isnan(
        [table[name][1] for name in ("head_diameter_px", "head_longest_diameter_cm", "head_leaf_ratio")]
    ).all()
    assert table["nearest_plant_cm"] == pytest.approx([0.2 * np.hypot(290, 10)] * 2)


def test_columns_stay_empty_without_scale_photo_or_neighbour(plants_of, draw):
    table = plants_of(draw.disc(np.zeros((99, 99), np.uint8), 50, 50, 30)).table
    assert np.isnan(
        [table[name] for name in ("area_cm2", "perimeter_cm", "greenness", "nearest_plant_px")]
    ).all()


def test_colour_comes_from_a_smaller_copy_of_the_photo(plants_of):
    mask, rgb = np.zeros((400, 400), np.uint8), np.full((100, 100, 3), 200, np.uint8)
    mask[40:120, 240:360], rgb[10:30, 60:90] = 1, (50, 120, 30)
    table = plants_of(mask, rgb=rgb).table
    assert (table["mean_green"].item(), table["greenness"].item()) == pytest.approx((120, 160 / 200))


@pytest.mark.parametrize("parts", [2, 11])
def test_class_areas_leave_out_a_neighbour_in_the_same_box(plants_of, draw, parts):
    plant = draw.disc(draw.disc(np.zeros((400, 400), np.uint8), 200, 200, 190), 32, 32, 30)
    mask = plant * (1 + np.arange(400) % parts).astype(np.uint8)
    names = ["background", *(f"part{n}" for n in range(parts))]
    table = plants_of(mask, names, plant_size=60, split=False).table
    assert len(table["x"]) == 2
    areas = np.array([table[f"area_px_{name}"] for name in names[1:]])
    assert areas.sum(0).tolist() == table["area_px"].tolist()
    assert areas.sum(1).tolist() == np.bincount(mask.ravel())[1:].tolist()
