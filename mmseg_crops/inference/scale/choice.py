"""The size at which an image goes to the network. A model works only on plants of about the size it saw."""

import math
from dataclasses import dataclass

from mmseg_crops.core.errors import DataError, UsageError
from mmseg_crops.imaging.photos import Shape
from mmseg_crops.inference.card import ModelCard, Scale

#: Beyond this there is nothing left to see, and the work grows with its square.
MAX_ENLARGEMENT = 16
#: More pixels than an ordinary camera's: a stitched mosaic or a scan.
CAMERA_PIXELS = 110_000_000
LIKE_TRAINING = "like the training photos"


@dataclass(frozen=True)
class ScaleChoice:
    """The size that an image is resized to, and why."""

    working: Shape
    reason: str

    def factor(self, shape: Shape) -> float:
        """Return the mean factor on the sides of an image of ``shape``."""
        return math.sqrt(self.working[0] * self.working[1] / (shape[0] * shape[1]))


def scaled(shape: Shape, down: float, across: float) -> Shape:
    """Return ``shape`` multiplied, and never empty."""
    return max(1, round(shape[0] * down)), max(1, round(shape[1] * across))


def training_shape(scale: Scale, shape: Shape) -> Shape:
    """Return the size at which a data set's photo is shown to the network."""
    # Pieces of a mosaic share one ground scale, whatever their size.
    return scaled(shape, *scale.factors) if scale.mm_per_px else scale.working_shape_of(shape)


def scored_shape(scale: Scale, shape: Shape) -> Shape:
    """Return the size at which a data set's photo is scored: its test pipeline's, else as in training."""
    return scale.resize.shape_of(shape) if scale.resize else training_shape(scale, shape)


def check_scale(scale: float | None) -> None:
    """Refuse a ``--scale`` that cannot be meant."""
    if scale is not None and not 0 < scale <= MAX_ENLARGEMENT:
        raise UsageError(f"--scale must be above 0 and {MAX_ENLARGEMENT} at most, not {scale}.")


def known_scale(
    card: ModelCard, shape: Shape, scale: float | None, pixel_mm: tuple[float, float] | None, mosaic: bool
) -> ScaleChoice | None:
    """Return the size if it follows from what is known, or None if the image must be looked at."""
    check_scale(scale)
    trained = card.scale
    if scale is not None:
        return ScaleChoice(scaled(shape, scale, scale), "as --scale says")
    if card.any_scale:
        return ScaleChoice(shape, "since this model needs no resizing")
    if pixel_mm and trained.mm_per_px:
        down, across = (mm / trained.mm_per_px * f for mm, f in zip(pixel_mm, trained.factors, strict=True))
        if max(down, across) > MAX_ENLARGEMENT:
            raise DataError(
                f"a pixel of {max(pixel_mm):.3g} mm is too coarse for a model trained at "
                f"{trained.mm_per_px:.3g} mm. Train on imagery like this, or give --scale."
            )
        return ScaleChoice(
            scaled(shape, down, across), f"to match the model's {trained.mm_per_px:.3g} mm a pixel"
        )
    if trained.resize and not mosaic and math.prod(shape) <= CAMERA_PIXELS:
        return ScaleChoice(trained.working_shape_of(shape), "as the model's test pipeline says")
    return None
