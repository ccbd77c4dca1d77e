"""The plain black or white border that a program leaves around a picture, without tagging it as no data."""

import cv2
import numpy as np

#: The brightest values of floats, and of 8 to 16 bits.
_WHITES = (255, 1023, 4095, 16383, 65535)
#: How far JPEG moves a plain colour beside an edge.
JPEG_SLACK = 8
#: Without a map: the least share of the picture, and how much of the border may reach into the rest.
_LEAST_SHARE, _MOST_RAGGED = 0.01, 0.15
_NEAR_THE_FRAME = 0.02


def fill_among(corners: np.ndarray) -> float | None:
    """Return the value of a border, if one of these N×3 pixels has no colour and is black or white."""
    for red, green, blue in corners.tolist():
        if red == green == blue and (red <= 0 or red in _WHITES or (red == 1 and corners.dtype.kind == "f")):
            return red
    return None


def filled(pixels: np.ndarray, fill: float, slack: int) -> np.ndarray:
    """Tell which of H×W×3 pixels have a border's value."""
    near = (pixels >= fill - slack) & (pixels <= fill + slack) if slack else pixels == fill
    return near[..., 0] & near[..., 1] & near[..., 2]


def border_in(plain: np.ndarray, on_map: bool) -> np.ndarray | None:
    """Return the part of the ``plain`` pixels that is a border, if any. Shadows and glints inside are not."""
    _, parts = cv2.connectedComponents(np.pad(plain, 1, constant_values=True).view(np.uint8), connectivity=4)
    border = parts[1:-1, 1:-1] == parts[0, 0]
    return None if border.all() or not (on_map or _surrounds_a_picture(border)) else border


def _surrounds_a_picture(border: np.ndarray) -> bool:
    """Tell a border from a dark corner, which is ragged, and from the backdrop of a single plant."""
    if border.mean() < _LEAST_SHARE:
        return False
    outlines, _ = cv2.findContours((~border).view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    hull = cv2.convexHull(np.concatenate(outlines))
    inside = cv2.fillConvexPoly(np.zeros(border.shape, np.uint8), hull, 1).view(bool)
    if np.count_nonzero(border & inside) > _MOST_RAGGED * np.count_nonzero(border):
        return False
    margins = np.concatenate([hull.min((0, 1)), border.shape[::-1] - hull.max((0, 1))])
    sides = np.count_nonzero(margins <= _NEAR_THE_FRAME * max(border.shape))
    width, height = cv2.minAreaRect(hull)[1]
    return bool(sides >= 2 or np.count_nonzero(~border) > 0.95 * width * height)


def data_in(pixels: np.ndarray, slack: int = 0) -> np.ndarray | None:
    """Return where a whole H×W×3 photo is not border; None if it has none."""
    fill = fill_among(pixels[[0, 0, -1, -1], [0, -1, 0, -1]])
    border = None if fill is None else border_in(filled(pixels, fill, slack), on_map=False)
    return None if border is None else ~border
