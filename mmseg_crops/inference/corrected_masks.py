"""A predicted mask that a person has corrected. Editors keep its colours, but seldom its ids."""

from pathlib import Path

import numpy as np

from mmseg_crops.core.errors import DataError
from mmseg_crops.data.masks.decoding import as_colour, decode_mask, value_name
from mmseg_crops.imaging.masks import IGNORE, Colour
from mmseg_crops.imaging.photos import Shape
from mmseg_crops.inference.card import ModelCard

_WHITE = (255, 255, 255)


def read_corrected_mask(path: Path, card: ModelCard, shape: Shape) -> np.ndarray:
    """Return the class ids of a mask that is painted in the model's colours or ids."""
    codes, found = decode_mask(path)
    if codes.shape != tuple(shape):
        raise DataError(
            f"{path}: is {codes.shape[1]}×{codes.shape[0]}, but its photo is {shape[1]}×{shape[0]}. Save it "
            "at that size, or delete it to have it made again."
        )
    ids: dict[Colour, int] = {as_colour(index): index for index in range(len(card.classes))}
    ids |= {_WHITE: IGNORE} | {colour: index for index, colour in reversed(list(enumerate(card.palette)))}
    colours = {
        code: as_colour(255 * code if found.one_bit else value) for code, value in found.by_code.items()
    }
    colours = found.palette or colours
    if not found.palette and set(colours.values()) <= {(0, 0, 0), _WHITE} and len(colours) == 2:
        if len(card.classes) > 2:
            raise DataError(f"{path}: is black and white, so its class is unclear. {_remedy(card)}")
        ids[_WHITE] = 1
    table = np.zeros(256, np.uint8)
    for code, colour in colours.items():
        if found.classes == card.classes and code < len(card.classes) and card.palette[code] == colour:
            table[code] = code  # two classes may share a colour
        elif colour in ids:
            table[code] = ids[colour]
        else:
            raise DataError(
                f"{path}: {value_name(colour)} ({found.pixels[code]} pixels) is no class. {_remedy(card)}"
            )
    return table[codes]


def _remedy(card: ModelCard) -> str:
    pairs = zip(card.classes, card.palette, strict=True)
    return (
        f"Paint with a hard brush in: {', '.join(f'{name} {value_name(colour)}' for name, colour in pairs)}."
    )
