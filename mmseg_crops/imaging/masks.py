"""Our own masks: palette PNGs that carry their class names."""

import json
from collections.abc import Sequence
from io import BytesIO
from pathlib import Path

import numpy as np
from PIL import Image, PngImagePlugin

from mmseg_crops.core.errors import DataError
from mmseg_crops.imaging.photos import open_image
from mmseg_crops.imaging.runs import count_together

IGNORE = 255
MAX_CLASSES = 254

Colour = tuple[int, int, int]

_CLASSES_KEY = "mmseg_crops.classes"


def default_palette(count: int) -> tuple[Colour, ...]:
    """Return Pascal VOC's colours, which LabelMe uses too: black, red, green, ..."""

    def channel(index: int, offset: int) -> int:
        return sum((index >> (3 * bit + offset) & 1) << (7 - bit) for bit in range(3))

    return tuple((channel(i, 0), channel(i, 1), channel(i, 2)) for i in range(count))


def read_mask(path: Path) -> np.ndarray:
    """Return the class ids of a data set's or a prediction's mask, as ``uint8`` H×W."""
    with open_image(path) as image:
        if image.mode not in ("P", "L"):
            raise DataError(
                f"{path}: a mask in mode {image.mode}, not one of class ids. "
                "Convert it with mmseg-crops prepare."
            )
        image.load()
        return np.asarray(image)


def mask_classes(path: Path) -> tuple[str, ...] | None:
    """Return the class names that a mask of ours carries; None for a mask of any other origin."""
    with open_image(path) as image:
        return carried_classes(image)


def carried_classes(image: Image.Image) -> tuple[str, ...] | None:
    """Like :func:`mask_classes`, for an open image."""
    # An editor may keep the names but turn the ids into colours.
    if _CLASSES_KEY not in image.info or image.mode not in ("P", "L"):
        return None
    names = json.loads(image.info[_CLASSES_KEY])
    if not isinstance(names, list) or not names or not all(isinstance(name, str) for name in names):
        raise ValueError("its list of classes is damaged")
    return tuple(names)


def count_values(mask: np.ndarray) -> np.ndarray:
    """Count the pixels of each of the 256 values, exactly and without ``bincount``'s eightfold copy."""
    return count_together(mask)


def write_mask(draft: Path, mask: np.ndarray, classes: Sequence[str], palette: Sequence[Colour]) -> None:
    """Write class ids as a palette PNG."""
    draft.parent.mkdir(parents=True, exist_ok=True)
    draft.write_bytes(encode_mask(mask, classes, palette))


def encode_mask(mask: np.ndarray, classes: Sequence[str], palette: Sequence[Colour]) -> bytes:
    """Return the bytes of the PNG that :func:`write_mask` writes."""
    if mask.dtype != np.uint8 or mask.ndim != 2:
        raise ValueError(f"a mask is uint8 H×W, not {mask.dtype} {mask.shape}")
    colours = np.zeros((256, 3), np.uint8)
    colours[: len(palette)] = palette
    colours[IGNORE] = 255
    image = Image.fromarray(mask)
    image.putpalette(colours.tobytes())
    text = PngImagePlugin.PngInfo()
    text.add_itxt(_CLASSES_KEY, json.dumps(list(classes)))
    buffer = BytesIO()
    image.save(buffer, "PNG", pnginfo=text, compress_level=1)
    return buffer.getvalue()
