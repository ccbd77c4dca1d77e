"""Rows and dates on generated places, and rows on real ones."""

import json

import numpy as np
import pytest

from mmseg_crops.trials.analysis.rows import find_rows
from mmseg_crops.trials.analysis.tracks import Tracker


def turned(places, degrees):
    angle = np.radians(degrees)
    return places @ np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])


def stand(rows, length, spacing, distance, jitter, random):
    grid = np.indices((rows, length)).reshape(2, -1).T
    return grid * (distance, spacing) + random.normal(0, jitter, grid.shape), grid


@pytest.mark.parametrize(
    ("rows", "length", "spacing", "distance", "degrees", "missing"),
    [
        (2, 30, 20, 75, 0, 0.1),
        (4, 12, 40, 50, 33, 0.1),
        (1, 40, 15, 0, 91, 0.15),
        (6, 150, 4, 30, 178, 0.1),
        (3, 40, 25, 60, 120, 0.4),
        (80, 400, 18, 75, 61.3, 0.05),
    ],
)
def test_rows_give_their_direction_spacing_and_gaps(rows, length, spacing, distance, degrees, missing):
    random = np.random.default_rng(rows)
    places, grid = stand(rows, length, spacing, distance, 0.08 * spacing, random)
    kept = random.random(len(grid)) > missing
    found, grid = find_rows(turned(places[kept], degrees)), grid[kept]
    assert len(found.lines) == rows and found.spacing == pytest.approx(spacing, rel=0.04)
    assert all(abs((line["direction_deg"] - degrees + 90) % 180 - 90) < 1 for line in found.lines)
    steps = np.diff(grid[:, 1])[np.diff(grid[:, 0]) == 0]
    assert sum(line["gaps"] for line in found.lines) == pytest.approx((steps > 1).sum(), rel=0.02)
    assert np.nansum(found.plants["missing_after"]) == pytest.approx((steps - 1).sum(), rel=0.03)


def test_a_double_is_told_and_a_weed_between_the_rows_is_left_out():
    places, _ = stand(2, 20, 20, 75, 1, np.random.default_rng(0))
    found = find_rows(np.vstack([places, places[5] + (1, 4), (37, 110)]))
    assert [(line["plants"], line["doubles"], line["gaps"]) for line in found.lines] == [
        (21, 1, 0),
        (20, 0, 0),
    ]
    assert np.flatnonzero(found.plants["double"] == 1).tolist() == [40]
    assert np.isnan(found.plants["plant_row"][41])


@pytest.mark.parametrize("count", [5, 30, 100, 2000])
def test_scattered_plants_have_no_rows(count):
    found = [find_rows(np.random.default_rng(seed).random((count, 2))) for seed in range(20)]
    assert found.count(None) >= 19


def test_real_maize_plots_have_their_two_rows(public_data):
    plots = [json.loads(path.read_bytes()) for path in sorted(public_data.glob("maize-plots/*/*.json"))]
    found = [find_rows(np.array([shape["points"][0] for shape in plot["shapes"]])) for plot in plots]
    assert [rows and len(rows.lines) for rows in found] == [2] * 109
    assert all(abs(line["direction_deg"] - 90) < 3 for rows in found for line in rows.lines)


@pytest.mark.parametrize(("spacing", "jitter"), [(0.25, 0.02), (0.12, 0.015), (0.5, 0.0)])
def test_plants_keep_their_ids_across_shifts_and_a_missed_date(spacing, jitter):
    random, tracker = np.random.default_rng(0), Tracker()
    places, _ = stand(20, 60, spacing, 0.5, jitter, random)
    ids = np.zeros((4, len(places)), int)
    for seen in ids:
        shown = random.permutation(len(places))[: int(0.9 * len(places))]
        flown = turned(places, random.normal(0, 0.1)) + random.normal(0, 0.04, 2)
        seen[shown], lined_up = tracker.follow(flown[shown] + random.normal(0, 0.008, (len(shown), 2)))
        assert lined_up
    kept = [len(set(own) - {0}) == 1 for own in ids.T.tolist() if any(own)]
    assert np.mean(kept) > 0.99 and ids.max() < 1.01 * len(places)


def test_another_field_gets_new_ids_and_flights_that_do_not_line_up_say_so():
    random, tracker = np.random.default_rng(0), Tracker()
    first, _ = tracker.follow(10 * random.random((2000, 2)))
    beside, lined_up = tracker.follow(10 * random.random((2000, 2)) + 50)
    assert lined_up and beside.min() > first.max()
    other, lined_up = tracker.follow(10 * random.random((2000, 2)))
    assert not lined_up and other.min() > beside.max()
