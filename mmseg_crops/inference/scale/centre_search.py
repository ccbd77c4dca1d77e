"""Finding the scale for a model without masks: the one at which its peaks are highest."""

import math

import numpy as np

from mmseg_crops.imaging.photos import Shape
from mmseg_crops.inference.peaks import CELL
from mmseg_crops.inference.scale.choice import LIKE_TRAINING, ScaleChoice
from mmseg_crops.inference.scale.search import LIKE_PIXELS, ScaleSearch

#: Another scale than the expected one must fit so many times as well. A mosaic tries more, and closer ones.
_BETTER_FOR_PHOTO, _BETTER_FOR_MOSAIC = 1.1, 1.2
_FOUND = "where the model is surest of its plants"


class CentreSearch(ScaleSearch):
    """Takes the network's planes of centres, where its parent takes logits."""

    def for_photo(self, guess: Shape, logits: np.ndarray) -> ScaleChoice:
        """Choose between a shot like the training photos and one with pixels of their size."""
        same_pixels = self._shape(1.0)
        if abs(math.log2(math.prod(guess) / math.prod(same_pixels))) < 0.7:
            return ScaleChoice(guess, LIKE_TRAINING)
        return self._best(
            ScaleChoice(guess, LIKE_TRAINING), _BETTER_FOR_PHOTO * self._fit([logits]), [same_pixels]
        )

    def for_mosaic(self) -> ScaleChoice:
        """Expect the pixels of the training photos."""
        self._widen()
        others = [
            self._shape(zoom) for zoom in (0.25, 0.35, 0.5, 0.7, 1.4, 2, 2.8, 4) if self._is_feasible(zoom)
        ]
        expected = self._shape(1.0)
        return self._best(
            ScaleChoice(expected, LIKE_PIXELS), _BETTER_FOR_MOSAIC * self._fit_at(expected), others
        )

    def _best(self, expected: ScaleChoice, fit: float, others: list[Shape]) -> ScaleChoice:
        fits = {expected: fit} | {ScaleChoice(shape, _FOUND): self._fit_at(shape) for shape in others}
        return max(fits, key=fits.__getitem__)

    def _fit_at(self, shape: Shape) -> float:
        return self._fit([self.look(*window, shape) for window in self._windows(shape)])

    def _fit(self, samples: list[np.ndarray]) -> float:
        """Return the mean heat, weighed by itself. At a wrong scale it is low and spread out."""
        assert self.card.counting
        heats = [planes[len(self.card.classes) :, ::CELL, ::CELL] for planes in samples]
        two_plants = (
            4 * math.pi * (self.card.counting.sigma / CELL) ** 2
        )  # so that one lucky peak decides nothing
        return float(sum(np.square(heat).sum() for heat in heats) / (two_plants + sum(map(np.sum, heats))))
