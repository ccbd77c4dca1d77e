"""The values in an annotation file, checked, with errors that a user can act on."""

from typing import Any

import numpy as np

from mmseg_crops.core.errors import DataError
from mmseg_crops.data.labels import fold

#: No photo reaches this far, and drawing time grows with the distance.
MAX_COORDINATE = 1e6


def as_label(value: Any, where: str) -> str:
    """Check a label from a file."""
    if isinstance(value, str | int) and not isinstance(value, bool):
        label = str(value)
        if fold(label) and not any("\ud800" <= letter <= "\udfff" for letter in label):
            return label
    raise DataError(f"{where}: {value!r:.60} is not a label. Give it a name.")


def as_side(value: Any, where: str) -> int:
    """Check a height or width from a file. Some converters write it as text or as a float."""
    try:
        if not isinstance(value, bool) and float(value).is_integer() and 0 < float(value) <= MAX_COORDINATE:
            return int(float(value))
    except TypeError, ValueError, OverflowError:
        pass
    raise DataError(f"{where}: {value!r:.60} is not a size in pixels. Save or export the file again.")


def as_points(value: Any, where: str) -> np.ndarray:
    """Check ``[[x, y], ...]`` or ``[x, y, ...]`` from a file, and return it as N×2."""
    try:
        points = np.array(value, np.float64)
        if (
            isinstance(value, list)
            and points.shape[1:] in ((), (2,))
            and (abs(points) <= MAX_COORDINATE).all()
        ):
            return points.reshape(-1, 2)
    except TypeError, ValueError, OverflowError:
        pass
    raise DataError(f"{where}: its points are not pairs of x and y in or near the photo. Draw it again.")
