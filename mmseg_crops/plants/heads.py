"""Telling the plants of one blob apart by their heads."""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from mmseg_crops.plants.blobs import diameter

_LEAST_HEAD = 0.06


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


def separate(blob: np.ndarray, heads: np.ndarray) -> Iterator[tuple[int, int, np.ndarray]]:
    """Give each pixel of a 0/1 blob to the nearest head.

    Yield each plant's pixels in a frame of one pixel, after the frame's top and left.
    """
    seeds, count = np.zeros(blob.shape, np.int32), len(heads)
    columns, rows = np.rint(heads).astype(int).T
    seeds[rows, columns] = 1 + np.arange(count)
    labels = _nearest(seeds) * blob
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
