"""Made-up scenes keep their labels right."""

import numpy as np
import pytest

from mmseg_crops.datasets import (
    RandomCamera,
    RandomCanopy,
    RandomGround,
    RandomLeafColour,
    RandomSeedlings,
    RandomShadow,
)


@pytest.fixture
def crops(toy):
    def crop(seed=0):
        rgb, mask = toy.discs((96, 96), seed)
        return {"img": rgb[..., ::-1].copy(), "gt_seg_map": mask, "other_photo": lambda: crop(1)}

    def changed(step):
        np.random.seed(0)
        return crop(), [step(prob=1)(crop()) for _ in range(30)]

    return changed


@pytest.mark.parametrize("step", [RandomLeafColour, RandomGround, RandomShadow, RandomCamera])
def test_a_change_of_colour_or_ground_keeps_every_label(step, crops):
    before, after = crops(step)
    assert all(np.array_equal(crop["gt_seg_map"], before["gt_seg_map"]) for crop in after)
    assert sum(not np.array_equal(crop["img"], before["img"]) for crop in after) > 25


@pytest.mark.parametrize(("step", "kept"), [(RandomLeafColour, 0), (RandomGround, 2)])
def test_leaves_and_ground_change_apart(step, kept, crops):
    before, after = crops(step)
    part = before["gt_seg_map"] == kept
    assert all(np.mean(crop["img"][part] == before["img"][part]) > 0.75 for crop in after)


@pytest.mark.parametrize("step", [RandomCanopy, RandomSeedlings])
def test_added_plants_are_labelled(step, crops):
    before, after = crops(step)
    photos, masks = (np.array([crop[key] for crop in after]) for key in ("img", "gt_seg_map"))
    assert (masks > 0).mean() > 1.3 * (before["gt_seg_map"] > 0).mean()
    assert (masks[photos[..., 1] > photos[..., 2]] > 0).mean() > 0.99
