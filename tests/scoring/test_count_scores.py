import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

from mmseg_crops.imaging.centres import as_plants
from mmseg_crops.scoring.counts import match, summarise_counts


def at(*xs, width=np.nan):
    return as_plants([(1, x, 0, width, 10) for x in xs])


def test_matching_is_one_to_one_and_never_greedy():
    assert [rows.tolist() for rows in match(at(0, 9), at(8, 17), 10)] == [[0, 1], [0, 1]]
    assert [rows.tolist() for rows in match(at(0), at(3, 0, 30), 10)] == [[0], [1]]
    assert len(match(at(0), at(10), 10)[0]) == 1 and not len(match(at(0), at(10.1), 10)[0])


@pytest.mark.parametrize("seed", range(5))
def test_matching_makes_as_many_pairs_as_can_be(seed):
    true, found = np.random.default_rng(seed).uniform(0, 100, (2, 60, 5))
    far = np.linalg.norm(true[:, None, 1:3] - found[:50, 1:3], axis=2) > 12
    assert len(match(true, found[:50], 12)[0]) == (~far[linear_sum_assignment(far)]).sum()


def test_the_figures_by_hand():
    photos = [(at(0, 50, width=10), at(1, 51, 99, width=11)), (at(0, 50, 100, 150), at(0, 70)), (at(), at())]
    entry = summarise_counts(photos, 5, ["a", "b", "b"])
    expected = dict(MAE=1, RMSE=(5 / 3) ** 0.5, bias=-1 / 3, R2=3 / 8, precision=0.6, recall=0.5, F1=6 / 11)
    assert {name: entry[name] for name in expected} == pytest.approx(expected)
    assert (entry["true"], entry["counted"], entry["match_px"]) == ([2, 4, 0], [3, 2, 0], 5)
    assert entry["width_error"] == pytest.approx(0.1)
    assert entry["intervals"]["bias"] == (-1, 1)  # the two scenes, each drawn twice


def test_no_plants_give_no_scores_and_wrong_ones_give_zero():
    assert summarise_counts([(at(), at())], 5)["F1"] is None
    entry = summarise_counts([(at(0), at())], 5, ["a"])
    assert (entry["F1"], entry["precision"], entry["R2"]) == (0, 0, None) and "intervals" not in entry
