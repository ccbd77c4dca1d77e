"""The size at which to train on a set of photos, from the size of their plants."""

import math

from mmseg_crops.imaging.photos import Shape
from mmseg_crops.inference.scale.choice import scaled

#: A plant of this diameter fits a training crop with some soil around it, and its leaves keep their outline.
PLANT_PIXELS = 128
#: Seedlings in a wide view are never shrunk below this, however large the photo then stays.
LEAST_PLANT_PIXELS = 32
#: Photos that are smaller cost little as they are. Larger ones soon outgrow the cache of decoded photos.
LEAST_AREA, LARGEST_AREA = 512 * 384, 2048 * 1536


def size_for_plants(photo: Shape, diameter: float | None) -> tuple[int, int]:
    """Return the width and height for photos whose typical plant is ``diameter`` pixels across."""
    least, largest = (math.sqrt(area / math.prod(photo)) for area in (LEAST_AREA, LARGEST_AREA))
    factor = least
    if diameter:
        factor = max(least, min(PLANT_PIXELS / diameter, largest), LEAST_PLANT_PIXELS / diameter)
    factor = min(factor, 1)
    height, width = scaled(photo, factor, factor)
    return width, height
