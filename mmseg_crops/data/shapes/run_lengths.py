"""COCO's run lengths, and polygons on the pixels that pycocotools gives them.

Runs are expanded here: pycocotools would fill a whole canvas for each object, and trusts the counts.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from pycocotools import mask as coco_mask

from mmseg_crops.core.errors import DataError
from mmseg_crops.data.shapes.regions import Footprint
from mmseg_crops.imaging.photos import Shape

# pycocotools walks along every edge, so its time and memory grow with the outline.
_LONGEST_OUTLINE = 2e7


def polygon_patch(polygons: Sequence[np.ndarray], where: str, shape: Shape) -> Footprint:
    """Fill the union of some N×2 polygons."""
    if sum(np.abs(points - np.roll(points, 1, 0)).sum() for points in polygons) > _LONGEST_OUTLINE:
        raise DataError(f"{where}: its outline runs far outside the photo. Draw it again.")
    merged = coco_mask.merge(coco_mask.frPyObjects([points.ravel().tolist() for points in polygons], *shape))
    return run_patch(parse_runs(merged["counts"].decode(), where), where, shape)


def parse_runs(counts: Any, where: str) -> np.ndarray:
    """Read ``counts``: a list, or text of five bits a letter, where each run builds on the last but one."""
    if isinstance(counts, str):
        text, counts = counts, []
        value = shift = 0
        for letter in text:
            code = ord(letter) - 48
            if not 0 <= code < 64 or shift > 35:
                break
            value |= (code & 31) << shift
            shift += 5
            if not code & 32:
                value -= (1 << shift) if code & 16 else 0
                counts.append(value + (counts[-2] if len(counts) > 2 else 0))
                value = shift = 0
    if not isinstance(counts, list) or not all(type(n) in (int, float) and 0 <= n < 2**31 for n in counts):
        raise DataError(f"{where}: its run lengths are damaged. Export the file again.")
    return np.array(counts, np.int32)


def run_patch(runs: np.ndarray, where: str, shape: Shape) -> Footprint:
    """Expand runs, which go down the columns and start with an empty one."""
    height, width = shape
    ends = np.cumsum(runs, dtype=np.int64)
    if not len(runs) or ends[-1] != height * width:
        raise DataError(f"{where}: its run lengths do not add up to {width}×{height}. Export the file again.")
    filled = np.arange(len(runs)) % 2 == 1
    used = np.flatnonzero(filled & (runs > 0))
    if not len(used):
        return 0, 0, np.zeros((0, 0), bool)
    left, right = int(ends[used[0] - 1] // height), int(-(-ends[used[-1]] // height))
    lengths = np.diff(ends.clip(left * height, right * height), prepend=left * height)
    columns = np.repeat(filled, lengths).reshape(-1, height)
    rows = np.flatnonzero(columns.any(0))
    return int(rows[0]), left, np.ascontiguousarray(columns[:, rows[0] : rows[-1] + 1].T)
