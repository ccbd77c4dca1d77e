"""Finding the scale by looking: of a fixed list, the one that leaves the least doubt."""

import math
from collections.abc import Callable, Iterable
from functools import cached_property
from statistics import fmean, median

import numpy as np

from mmseg_crops.imaging.photos import Shape
from mmseg_crops.inference.backends.green import excess_green
from mmseg_crops.inference.card import ModelCard
from mmseg_crops.inference.doubt.judging import Doubt
from mmseg_crops.inference.scale.choice import LIKE_TRAINING, ScaleChoice, scaled
from mmseg_crops.inference.views import View

#: Gives the doubt and the confidence in some rows and columns of the image resized to a shape.
Look = Callable[[range, range, Shape], tuple[Doubt, float]]

#: For a photo, on the working size. For a mosaic, on the factor that the training photos were resized by.
PHOTO_ZOOMS = (0.5, 2, 3, 4, 6)
MOSAIC_ZOOMS = (0.125, 0.18, 0.25, 0.35, 0.5, 0.7, 1.4, 2, 2.8, 4)
_FOUND, _LIKE_PIXELS = "which leaves the least doubt", "by the factor of the training photos"
#: The same camera is likelier than another, so the scales that it would need start with this lead.
_LEAD = 0.15
#: Plants within this misfit of the trained size start no search.
_USUAL = 1
_GRID, _PROBE = 8, 96


class ScaleSearch:
    """The trials on one image."""

    def __init__(
        self, card: ModelCard, view: View, look: Look, mosaic: bool, pixel_aspect: float = 1
    ) -> None:
        self.card, self.view, self.look = card, view, look
        down, across = card.scale.factors
        self._factors = down * math.sqrt(pixel_aspect), across / math.sqrt(pixel_aspect)
        # A field is worth more samples than a photo.
        self._probed_side, self._samples = (4 * _GRID * _PROBE, 8) if mosaic else (_GRID * _PROBE, 2)

    def for_photo(self, guess: Shape, doubt: Doubt, confidence: float) -> ScaleChoice:
        """Return another scale than the ``guess`` that left this doubt, if there is a better one.

        No photo is enlarged, as any weed would then pass for a crop plant. None is shrunk to less than half
        the guess, as any blur would then pass for sharp; only centres tell a size well enough for that.
        """
        shapes = [scaled(guess, zoom, zoom) for zoom in PHOTO_ZOOMS] if doubt.note else []
        # A crop that is far too small passes for weeds, or gives no peak.
        unusual = _misfit([(doubt, confidence)]) > _USUAL and not (doubt.bare and self.card.has_masks)
        # It may also be a larger or smaller cut of the imagery that was trained on.
        shapes = [self._shape(1), *shapes] if (doubt.note or unusual) and not doubt.of_colours else []
        least, most = 0 if self.card.counting else math.prod(guess) / 4.2, 1.02 * math.prod(self.view.shape)
        possible = (shape for shape in shapes if least <= math.prod(shape) <= most)
        return self._best(ScaleChoice(guess, LIKE_TRAINING), [(doubt, confidence)], possible, 1)

    def for_mosaic(self) -> ScaleChoice:
        """Expect the pixels of the training photos."""
        expected = ScaleChoice(self._shape(1), _LIKE_PIXELS)
        seen = self._tried(expected.working)
        fits = fmean(doubt.score for doubt, _ in seen) <= 1 and _misfit(seen) < _USUAL
        if fits or all(doubt.of_colours for doubt, _ in seen):
            return expected
        shapes = (self._shape(zoom) for zoom in MOSAIC_ZOOMS)
        return self._best(expected, seen, (shape for shape in shapes if min(shape) >= _PROBE), math.inf)

    def _best(
        self, expected: ScaleChoice, seen: list[tuple[Doubt, float]], shapes: Iterable[Shape], limit: float
    ) -> ScaleChoice:
        """Another scale counts only if plants are found there, with a doubt within the ``limit``."""
        costs, tried = {expected: _cost(seen) - _LEAD}, [expected.working]
        for shape in shapes:
            if all(abs(math.log2(math.prod(shape) / math.prod(other))) > 0.5 for other in tried):
                tried.append(shape)
                seen = self._tried(shape)
                if fmean(doubt.score for doubt, _ in seen) <= limit and any(
                    d.misfit is not None for d, _ in seen
                ):
                    costs[ScaleChoice(shape, _FOUND)] = _cost(seen) - _LEAD * (shape == self._shape(1))
        return min(costs, key=costs.__getitem__)

    def _shape(self, zoom: float) -> Shape:
        return scaled(self.view.shape, zoom * self._factors[0], zoom * self._factors[1])

    def _tried(self, shape: Shape) -> list[tuple[Doubt, float]]:
        return [self.look(*window, shape) for window in self._windows(shape)]

    def _windows(self, shape: Shape) -> list[tuple[range, range]]:
        """Return a few parts of a training photo's size, around green spots and mostly apart."""
        size = self.card.scale.working_shape
        if math.prod(shape) <= self._samples * math.prod(size):
            return [(range(shape[0]), range(shape[1]))]
        windows: list[tuple[range, range]] = []
        for spot in self._spots:
            rows, columns = map(_around, spot, shape, size, strict=True)
            apart = (
                abs(rows[0] - r[0]) > 0.7 * len(r) or abs(columns[0] - c[0]) > 0.7 * len(c)
                for r, c in windows
            )
            if len(windows) < self._samples and all(apart):
                windows.append((rows, columns))
        return windows

    @cached_property
    def _spots(self) -> list[tuple[float, float]]:
        """Places on a grid, as shares of the height and width, the best for a sample first."""
        factor = min(1, self._probed_side / max(self.view.shape))
        shape, green = scaled(self.view.shape, factor, factor), {}
        for row, column in np.ndindex(_GRID, _GRID):
            spot = (row + 0.5) / _GRID, (column + 0.5) / _GRID
            rows, columns = map(_around, spot, shape, (_PROBE, _PROBE), strict=True)
            rgb, valid = self.view.read(rows, columns, shape)
            # Where nothing is green, a spot with data still beats one without.
            green[spot] = np.mean(((excess_green(rgb) > 0) + 0.01) * (1 if valid is None else valid))
        spots = sorted(green, key=lambda spot: -green[spot])
        # The very greenest hold the largest plants, so every third of the green ones goes first.
        leafy = [spot for spot in spots if green[spot] > green[spots[0]] / 5]
        return list(dict.fromkeys((leafy[::3] if self._samples > 3 else []) + spots))


def _misfit(seen: list[tuple[Doubt, float]]) -> float:
    """A scale at which no plant is found fits as badly as one that is far off."""
    return median([doubt.misfit for doubt, _ in seen if doubt.misfit is not None] or [2])


def _cost(seen: list[tuple[Doubt, float]]) -> float:
    return fmean(doubt.score + 1 - confidence for doubt, confidence in seen) + _misfit(seen) / 2


def _around(share: float, length: int, size: int) -> range:
    start = max(0, min(round(share * length - size / 2), length - size))
    return range(start, min(start + size, length))
