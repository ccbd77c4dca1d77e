"""Work on a mask by its runs of equal pixels, of which a large one has a hundred times fewer than pixels."""

import cv2
import numpy as np

# Pixels to count at a time. A run takes 16 bytes, and noise has one a pixel.
_CHUNK = 1 << 20


def runs(first: np.ndarray, *others: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the last index and the length of each stretch in which none of these flat arrays changes."""
    last = np.ones(first.size, bool)
    np.not_equal(first[1:], first[:-1], out=last[:-1])
    for other in others:
        last[:-1] |= other[1:] != other[:-1]
    ends = np.flatnonzero(last)
    return ends, np.diff(ends, prepend=-1)


def count_together(*masks: np.ndarray) -> np.ndarray:
    """Count the pixels with each combination of values in ``uint8`` masks: an axis of 256 for each mask."""
    flat, counts = [mask.ravel() for mask in masks], np.zeros((256,) * len(masks), np.int64)
    for start in range(0, masks[0].size, _CHUNK):
        parts = [values[start : start + _CHUNK] for values in flat]
        ends, lengths = runs(*parts)
        np.add.at(counts.ravel(), np.ravel_multi_index([part[ends] for part in parts], counts.shape), lengths)
    return counts


def components(pixels: np.ndarray, connectivity: int = 8) -> tuple[np.ndarray, np.ndarray]:
    """Label a 0/1 mask. Return the labels, and from label 1 on each one's left, top, width, height and area.

    OpenCV's own statistics visit every pixel, the soil's too, and take several times as long as its labels.
    """
    count, labels = cv2.connectedComponents(pixels, connectivity=connectivity)
    # With soil at both ends of each row, runs of soil and of plant take turns.
    ends, lengths = runs(cv2.copyMakeBorder(pixels, 0, 0, 1, 1, cv2.BORDER_CONSTANT).ravel())
    rows, stops = np.divmod(ends[1::2], pixels.shape[1] + 2)
    owners, lengths = labels[rows, stops - 1] - 1, lengths[1::2]
    (left, top), (right, bottom) = np.full((2, count - 1), pixels.size), np.zeros((2, count - 1), np.int64)
    np.minimum.at(left, owners, stops - lengths)
    np.minimum.at(top, owners, rows)
    np.maximum.at(right, owners, stops)
    np.maximum.at(bottom, owners, rows + 1)
    area = np.bincount(owners, lengths, count - 1).astype(np.int64)
    return labels, np.column_stack([left, top, right - left, bottom - top, area])
