"""Finding the scale for a model without masks: the one at which its peaks are most like whole plants."""

import math

import numpy as np

from mmseg_crops.imaging.photos import Shape
from mmseg_crops.inference.peaks import SHARE, PeakFinder
from mmseg_crops.inference.scale.choice import LIKE_TRAINING, ScaleChoice
from mmseg_crops.inference.scale.search import LIKE_PIXELS, ScaleSearch

#: Another scale than the expected one must fit better by this much.
_BETTER = 0.1
_FOUND = "where the model is surest of its plants"
_DOUBT = "No scale fits: the model is sure of few plants. Check the overlay, or give --scale."
_LEAST_FIT = 0.3


class CentreSearch(ScaleSearch):
    """Takes the network's planes of centres, where its parent takes logits."""

    def for_photo(self, guess: Shape, logits: np.ndarray) -> ScaleChoice:
        """Choose between a shot like the training photos and one with pixels of their size."""
        same_pixels = self._shape(1.0)
        if abs(math.log2(math.prod(guess) / math.prod(same_pixels))) < 0.7:
            return ScaleChoice(guess, LIKE_TRAINING)
        return self._best(ScaleChoice(guess, LIKE_TRAINING), self._fit([logits]), [same_pixels])

    def for_mosaic(self) -> ScaleChoice:
        """Expect the pixels of the training photos."""
        self._widen()
        others = [
            self._shape(zoom) for zoom in (0.25, 0.35, 0.5, 0.7, 1.4, 2, 2.8, 4) if self._is_feasible(zoom)
        ]
        expected = self._shape(1.0)
        return self._best(ScaleChoice(expected, LIKE_PIXELS), self._fit_at(expected), others)

    def _best(self, expected: ScaleChoice, fit: float, others: list[Shape]) -> ScaleChoice:
        fits = {expected: fit + _BETTER} | {
            ScaleChoice(shape, _FOUND): self._fit_at(shape) for shape in others
        }
        best = max(fits, key=fits.__getitem__)
        return best if fits[best] > _LEAST_FIT else ScaleChoice(expected.working, expected.reason, _DOUBT)

    def _fit_at(self, shape: Shape) -> float:
        return self._fit([self.look(*window, shape) for window in self._windows(shape)])

    def _fit(self, samples: list[np.ndarray]) -> float:
        """Return the share of the density that lies in peaks of about one plant."""
        assert self.card.counting
        finder, total = PeakFinder(self.card.counting), 2.0  # so that one lucky peak decides nothing
        for planes in samples:
            columns = range(planes.shape[2])
            (logits,) = finder.watch([planes], planes.shape[1], columns, columns)
            total += float(planes[len(logits) :, ::2, 1::2].sum())
        return float(np.count_nonzero(abs(finder.peaks[:, SHARE] - 1) < 0.25) / total)
