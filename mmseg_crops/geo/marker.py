"""A printed ArUco marker as the scale of a hand-held photo."""

from dataclasses import dataclass

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from mmseg_crops.core.errors import UsageError
from mmseg_crops.imaging.overlay import shrunk

# The sheet's own family first, then those that other tools print.
_FAMILIES = ("DICT_4X4_50", "DICT_5X5_250", "DICT_6X6_250", "DICT_APRILTAG_36h11", "DICT_ARUCO_ORIGINAL")
_LEAST_SIDE = 24
#: In mm. This much fits on both A4 and Letter.
_PAGE = (210, 279)
SIDES = (20, 150)


@dataclass(frozen=True)
class Marker:
    """A marker in a photo."""

    #: Side of a square of its area, in pixels.
    side: float
    #: Its narrowest over its widest direction: 1 from straight above.
    evenness: float


def find_marker(rgb: np.ndarray) -> Marker | None:
    """Find the largest marker."""
    grey = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)
    settings = cv2.aruco.DetectorParameters()
    settings.errorCorrectionRate = 0  # soil and leaves offer thousands of near misses
    # Searching a small copy is many times faster; the corners are then placed in the photo itself.
    for longest in (1280, 4096):
        small = cv2.cvtColor(shrunk(rgb, longest), cv2.COLOR_RGB2GRAY)
        factor = np.array(grey.shape[::-1]) / small.shape[::-1]
        settings.minMarkerPerimeterRate = 4 * _LEAST_SIDE / max(small.shape)
        for family in _FAMILIES:
            dictionary = cv2.aruco.getPredefinedDictionary(getattr(cv2.aruco, family))
            if found := cv2.aruco.ArucoDetector(dictionary, settings).detectMarkers(small)[0]:
                corners = (max(found, key=cv2.contourArea).reshape(4, 2) + 0.5) * factor - 0.5
                return _refined(grey, corners.astype(np.float32))
        if small.shape == grey.shape:
            break
    return None


def _refined(grey: np.ndarray, corners: np.ndarray) -> Marker:
    reach = max(2, round(cv2.contourArea(corners) ** 0.5 / 14))  # within the black frame
    stop = cv2.TERM_CRITERIA_EPS | cv2.TERM_CRITERIA_COUNT, 40, 0.01
    a, b, c, d = corners = cv2.cornerSubPix(grey, corners, (reach, reach), (-1, -1), stop).reshape(4, 2)
    widest, narrowest = np.linalg.svd([b - a + c - d, d - a + c - b], compute_uv=False)
    return Marker(cv2.contourArea(corners) ** 0.5, float(narrowest / widest))


def marker_sheet(side_mm: float) -> tuple[Image.Image, float]:
    """Draw the page to print, and return it with its dots per inch."""
    if not SIDES[0] <= side_mm <= SIDES[1]:
        raise UsageError(f"--size must be from {SIDES[0]} to {SIDES[1]} mm to fit a page, not {side_mm:g}.")
    side = 6 * round(side_mm * 2)  # about 300 dpi, with a whole number of dots in each of the six cells
    dots = side / side_mm
    page = Image.new("L", (round(_PAGE[0] * dots), round(_PAGE[1] * dots)), 255)
    family = cv2.aruco.getPredefinedDictionary(getattr(cv2.aruco, _FAMILIES[0]))
    marker = Image.fromarray(cv2.aruco.generateImageMarker(family, 0, side))
    page.paste(marker, ((page.width - side) // 2, round(35 * dots)))
    draw = ImageDraw.Draw(page)
    for mm in range(0, 101, 10):
        draw.line([((55 + mm) * dots, 212 * dots), ((55 + mm) * dots, 216 * dots)], 0, 3)
    draw.line([(55 * dots, 216 * dots), (155 * dots, 216 * dots)], 0, 3)
    lines = [
        f"Print at 100%. The black square is {side_mm:g} mm wide, and this ruler is 100 mm long.",
        "Keep a white margin. Lay it flat at the height of the leaves, and shoot straight down.",
        f"Then measure with  --marker {side_mm:g}",
    ]
    font = ImageFont.load_default(round(4 * dots))
    for number, line in enumerate(lines):
        draw.text((page.width / 2, (226 + 8 * number) * dots), line, 0, font, "mm")
    return page.convert("1", dither=Image.Dither.NONE), dots * 25.4
