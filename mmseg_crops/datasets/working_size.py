"""The size at which to train on a set of photos, from the size of their plants."""

import math
from collections.abc import Sequence

import numpy as np

from mmseg_crops.imaging.centres import has_sizes, typical_size
from mmseg_crops.imaging.photos import Shape
from mmseg_crops.inference.scale.choice import scaled

#: A plant of this diameter fits a training crop with some soil around it, and its leaves keep their outline.
PLANT_PIXELS = 128
#: Seedlings in a wide view are never shrunk below this, however large the photo then stays.
LEAST_PLANT_PIXELS = 32
#: To count a plant that has no mask, its box needs this many pixels. A point tells only the room to the next
#: plant, of which a seedling may fill a tenth.
BOX_PIXELS, ROOM_PIXELS = 28, 64
#: Photos that are smaller cost little as they are. Larger ones soon outgrow the cache of decoded photos.
LEAST_AREA, LARGEST_AREA = 512 * 384, 2048 * 1536


def size_for_plants(
    photo: Shape, diameter: float | None, plants: Sequence[np.ndarray] = ()
) -> tuple[int, int]:
    """Return the width and height for photos whose typical plant is ``diameter`` pixels across.

    ``plants`` are the tables of some of the photos, where plants are counted.
    """
    least, largest = (math.sqrt(area / math.prod(photo)) for area in (LEAST_AREA, LARGEST_AREA))
    factor = least
    if diameter:
        factor = max(least, min(PLANT_PIXELS / diameter, largest), LEAST_PLANT_PIXELS / diameter)
    if size := typical_size(plants):
        factor = max(factor, (BOX_PIXELS if has_sizes(plants) else ROOM_PIXELS) / size)
    factor = min(factor, 1)
    height, width = scaled(photo, factor, factor)
    return width, height
