"""Tell the plants of one blob apart: by their heads where they have them, and by shape otherwise."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import cv2
import numpy as np

from mmseg_crops.plants.blobs import diameter
from mmseg_crops.plants.cut_candidates import find_necks, sides_of

#: An outline is cut when the log odds that it holds several plants exceed a bar, set on validation masks.
#: It is higher with no other plants to compare with, and higher still if the border hides part of it.
BAR_IN_FIELD, BAR_ALONE, BAR_ALONE_AT_BORDER = -1.0, 1.8, 4.5
# With more heads than this, the blob is a row, whose outline says little about who owns which leaf.
_MOST_HEADS_BY_SHAPE = 6
_LEAST_HEAD = 0.06


@dataclass(frozen=True)
class Part:
    """A stretch of a blob that holds one plant, as far as shape can tell."""

    outline: np.ndarray
    #: The widths of the cuts that freed it, relative to plant diameter.
    necks: tuple[float, ...] = ()


@cache
def _layers() -> list[tuple[np.ndarray, np.ndarray]]:
    """The small network that scores a cut. ``benchmarks/fit_cuts.py`` fits it."""
    layers = json.loads(Path(__file__).with_name("cut_weights.json").read_text(encoding="utf-8"))
    return [(np.array(weights), np.array(bias)) for weights, bias in layers]


def _scores(features: np.ndarray) -> np.ndarray:
    *hidden, (last, offset) = _layers()
    for weights, bias in hidden:
        features = np.maximum(features @ weights + bias, 0)
    return (features @ last + offset)[..., 0]


@dataclass(frozen=True)
class Clump:
    """The outline of a blob's largest piece, and what else is known about the blob."""

    outline: np.ndarray
    #: N×2, x and y.
    heads: np.ndarray
    at_border: bool


def cut_by_shape(
    clumps: Sequence[Clump], typical_area: float | None, least_area: float, pixel: np.ndarray
) -> list[list[Part]]:
    """Cut each clump until its parts look like one plant each, or have under ``least_area``.

    Where there are heads, a cut must leave one on each side.
    """
    done: list[list[Part]] = [[] for _ in clumps]
    waiting = [(index, Part(clump.outline)) for index, clump in enumerate(clumps)]
    while waiting:
        open_ = [
            row
            for row, (index, part) in enumerate(waiting)
            if _may_hold_more(part, clumps[index], least_area)
        ]
        halves: dict[int, list[Part]] = {}
        for found in find_necks([waiting[row][1].outline for row in open_], typical_area, pixel):
            # Rounded, so that the choice between mirror-image cuts does not depend on the batch.
            scores = np.where(found.exists, _scores(found.features).round(6), -1e3)
            odds, best = np.logaddexp.reduce(scores, axis=1), scores.argmax(1)
            for place in np.flatnonzero(odds > BAR_IN_FIELD):
                index, part = waiting[row := open_[found.outlines[place]]]
                clump = clumps[index]
                if not typical_area and odds[place] <= (
                    BAR_ALONE_AT_BORDER if clump.at_border else BAR_ALONE
                ):
                    continue
                sides = sides_of(part.outline, found.ends[place, best[place]])
                headed = not len(clump.heads) or all(len(heads_within(side, clump.heads)) for side in sides)
                if headed and min(map(len, sides)) > 8:
                    halves[row] = [
                        Part(side, (*part.necks, found.width[place, best[place]])) for side in sides
                    ]
        for row, (index, part) in enumerate(waiting):
            if row not in halves:
                done[index].append(part)
        waiting = [(waiting[row][0], part) for row in sorted(halves) for part in halves[row]]
    return done


def _may_hold_more(part: Part, clump: Clump, least_area: float) -> bool:
    if len(clump.heads):
        return len(clump.heads) <= _MOST_HEADS_BY_SHAPE and len(heads_within(part.outline, clump.heads)) > 1
    return cv2.contourArea(part.outline) >= least_area


def heads_within(outline: np.ndarray, heads: np.ndarray) -> np.ndarray:
    """Return the heads that lie inside an outline."""
    return heads[[cv2.pointPolygonTest(outline, tuple(head), False) >= 0 for head in heads.tolist()]]


def find_heads(head: np.ndarray) -> np.ndarray:
    """Return the centres (N×2, x and y) of the heads in a 0/1 mask. One that a leaf crosses counts once."""
    _, _, stats, centres = cv2.connectedComponentsWithStats(head)
    area, centres = stats[1:, cv2.CC_STAT_AREA], centres[1:]
    order = np.argsort(-area, kind="stable")
    order = order[area[order] >= max(4, _LEAST_HEAD * area.max(initial=0))]
    radius = diameter(area) / 2
    kept: list[int] = []
    for index in order:
        near = np.linalg.norm(centres[kept] - centres[index], axis=1) <= 1.5 * radius[kept] + radius[index]
        if near.any():
            both = [kept[near.argmax()], index]
            centres[both[0]], area[both[0]] = np.average(centres[both], 0, area[both]), area[both].sum()
        else:
            kept.append(index)
    return centres[kept]


def separate(blob: np.ndarray, parts: list[Part], heads: np.ndarray) -> Iterator[tuple[int, int, np.ndarray]]:
    """Share out the pixels of a 0/1 blob, losing none and adding none.

    Yield each plant's pixels in a frame of one pixel, after the frame's top and left.
    """
    labels = np.zeros(blob.shape, np.int32)
    count = 0
    for part in parts:
        own = heads if len(parts) == 1 or not len(heads) else heads_within(part.outline, heads)
        if len(own) > 1:
            seeds = np.zeros_like(labels)
            columns, rows = np.rint(own).astype(int).T
            seeds[rows, columns] = count + 1 + np.arange(len(own))
            inside = blob if len(parts) == 1 else cv2.fillPoly(np.zeros_like(blob), [part.outline], (1,))
            np.copyto(labels, _nearest(seeds), where=inside > 0)
        else:
            cv2.fillPoly(labels, [part.outline], (count + 1,))
        count += max(1, len(own))
    labels *= blob
    if np.count_nonzero(labels) < np.count_nonzero(blob):  # joined fragments lie outside every outline
        labels = _nearest(labels) * blob
    for label, (left, top, width, height) in enumerate(_boxes(labels, count), 1):
        if width > 0:
            window = labels[top - 1 : top + height + 1, left - 1 : left + width + 1]
            yield top - 1, left - 1, (window == label).view(np.uint8)


def _boxes(labels: np.ndarray, count: int) -> Sequence[Sequence[int]]:
    """Return left, top, width and height of the labels from 1 to ``count``."""
    if count <= 20:
        return [cv2.boundingRect((labels == label).view(np.uint8)) for label in range(1, count + 1)]
    from scipy.ndimage import find_objects  # one pass however many there are, but slow to import

    windows = [window or (slice(0, 0), slice(0, 0)) for window in find_objects(labels, count)]
    return [(x.start, y.start, x.stop - x.start, y.stop - y.start) for y, x in windows]


def _nearest(seeds: np.ndarray) -> np.ndarray:
    """Give every pixel the value of the nearest pixel that is not 0."""
    _, nearest = cv2.distanceTransformWithLabels(
        (seeds == 0).view(np.uint8), cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL
    )
    values = np.zeros(nearest.max() + 1, np.int32)
    values[nearest[seeds > 0]] = seeds[seeds > 0]
    return values[nearest]
