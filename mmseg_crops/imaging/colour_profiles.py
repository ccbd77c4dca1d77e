"""Colours as sRGB, which is what the models and the measures of greenness are made for."""

from functools import lru_cache
from io import BytesIO
from itertools import product

import numpy as np
from PIL import Image, ImageCms

#: From linear Adobe RGB and Display P3 to linear sRGB, for files that name their space but hold no profile.
ADOBE_RGB = ((1.39836, -0.39836, 0), (0, 1, 0), (0, -0.04293, 1.04293))
DISPLAY_P3 = ((1.22494, -0.22494, 0), (-0.04206, 1.04206, 0), (-0.01964, -0.07864, 1.09827))

Space = tuple[tuple[float, float, float], ...]


def to_srgb(rgb: np.ndarray, profile: bytes | None) -> np.ndarray:
    """Convert ``uint8`` H×W×3 by its ICC profile, if it has one that makes a difference."""
    transform = profile and _transform(profile, "RGB")
    return np.asarray(transform.apply(Image.fromarray(np.ascontiguousarray(rgb)))) if transform else rgb


def from_inks(image: Image.Image, profile: bytes | None) -> Image.Image:
    """Convert a CMYK image."""
    transform = profile and _transform(profile, "CMYK")
    return transform.apply(image) if transform else image.convert("RGB")


@lru_cache(16)
def _transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    try:
        transform = ImageCms.buildTransform(BytesIO(profile), ImageCms.createProfile("sRGB"), mode, "RGB")
    except ImageCms.PyCMSError:  # viewers disregard a profile that is damaged, or for other channels
        return None
    if mode == "RGB":
        colours = np.array([list(product(range(15, 256, 40), repeat=3))], np.uint8)
        if np.abs(np.asarray(transform.apply(Image.fromarray(colours)), int) - colours).max() <= 2:
            return None  # one of the many copies of sRGB itself
    return transform


def from_space(rgb: np.ndarray, space: Space) -> np.ndarray:
    """Convert ``uint8`` H×W×3 from :data:`ADOBE_RGB` or :data:`DISPLAY_P3`."""
    import cv2

    levels = np.linspace(0, 1, 256)
    srgb = np.where(levels <= 0.04045, levels / 12.92, ((levels + 0.055) / 1.055) ** 2.4)
    linear = np.rint(65535 * (levels ** (563 / 256) if space == ADOBE_RGB else srgb)).astype(np.uint16)
    encoded = np.rint(np.interp(np.linspace(0, 1, 65536), srgb, np.arange(256))).astype(np.uint8)
    return np.take(encoded, np.asarray(cv2.transform(cv2.LUT(rgb, linear), np.array(space)), np.uint16))
