"""Finding the scale by looking: the one at which the model is sure of plants of the size that it knows."""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property

import cv2
import numpy as np

from mmseg_crops.imaging.photos import Shape
from mmseg_crops.inference.backends.green import excess_green
from mmseg_crops.inference.card import ModelCard
from mmseg_crops.inference.scale.choice import LIKE_TRAINING, ScaleChoice, scaled
from mmseg_crops.inference.scale.probe import ScaleProbe
from mmseg_crops.inference.views import View

#: Gives the logits of some rows and columns of the image resized to a shape.
Look = Callable[[range, range, Shape], np.ndarray]

_FOUND = "where the model finds plants of its trained size"
LIKE_PIXELS = "by the factor of the training photos"
_REMEDY = "Check the mask, or give --scale."
# Plant sizes, over the trained one: those that start no search, that may be chosen, that get no note.
_USUAL, _FITTING, _TOLERABLE = (0.6, 2.0), (0.5, 2.5), (0.5, 3.0)
# At a zoom of 1 the camera is likely the same, and weeds that pass for crop drag the typical size down.
_SAME_CAMERA = (0.3, 2.5)
# On `val`, enlarged photos have a detail of 0.55 at most, a third of theirs at the working size. Mosaics have
# 1.2 or more, and over half.
_SOFT, _SOFT_SHARE = 0.7, 0.45
_GREEN_SHARE = 0.005
_MAX_ENLARGEMENT, _MIN_SIDE = 4, 48
_GRID, _PROBE = 8, 96


class ScaleSearch:
    """The trials on one image. A zoom of 1 resizes its pixels as those of the training photos were."""

    def __init__(self, card: ModelCard, view: View, look: Look, pixel_aspect: float = 1) -> None:
        self.card, self.view, self.look = card, view, look
        down, across = card.scale.factors
        self.factors = down * math.sqrt(pixel_aspect), across / math.sqrt(pixel_aspect)
        self.trials: dict[float, ScaleProbe] = {}
        self._probed_side, self._samples = _GRID * _PROBE, 3

    def for_photo(self, guess: Shape, logits: np.ndarray) -> ScaleChoice:
        """Keep the ``guess`` that a photo is a shot like the training photos, unless it is clearly wrong."""
        seen, keep = ScaleProbe.of(self.card, [logits]), ScaleChoice(guess, LIKE_TRAINING)
        # One smallish plant is a young one. Many of them may be a wider view.
        if seen.within(0.8 if seen.plants > 4 else _USUAL[0], _USUAL[1]):
            return keep
        green = self._green_share(guess) if seen.size is None else 1.0
        if green < _GREEN_SHARE:
            return keep  # bare soil
        start = math.sqrt(math.prod(guess) / math.prod(self.view.shape) / math.prod(self.factors))
        self.trials[start] = seen

        zooms = [1.0] + ([start / seen.size] if seen.size else [start * 2, start * 4, start / 2])
        # Enlarged enough, any small weed passes for a crop plant. So a wider view must show it: by holding
        # detail at the finer scale, and by giving several plants or a very sure one.
        possible = (zoom for zoom in zooms if zoom < start or not self._is_soft(self._shape(zoom), guess))
        for zoom in self._tried(possible):
            other = self.trials[zoom]
            needed = 0.75 if other.plants > 2 and zoom * max(self.factors) <= 1.01 else 0.85
            surer = other.confidence > needed and (seen.size is None or other.confidence > seen.confidence)
            if surer and self._fits(zoom):
                return ScaleChoice(self._shape(self._refined(zoom)), _FOUND)
        if seen.within(*_TOLERABLE):
            return keep
        # Weeds give no size to go by, but a model is surer of them at the scale that it knows.
        native = self.trials.get(1.0)
        if native and max(native.plants, seen.plants) < 0.1 and native.confidence > seen.confidence + 0.1:
            return ScaleChoice(self._shape(1.0), LIKE_PIXELS, _doubt(native))
        only_weeds = seen.size is None and seen.cover > green / 5
        return keep if only_weeds else ScaleChoice(guess, LIKE_TRAINING, _doubt(seen))

    def for_mosaic(self) -> ScaleChoice:
        """Choose among a wide range of scales, with nothing to go by but the image."""
        self._widen()
        for zoom in self._tried([1.0]):
            seen = self.trials[zoom]
            if self._fits(zoom) and seen.whole and seen.confidence > 0.7:
                return ScaleChoice(self._shape(zoom), _FOUND)
        list(self._tried([2.0**power for power in (-1, 1, -2, 2, -3, 3, -4, 4)]))
        if found := [zoom for zoom, seen in self.trials.items() if seen.size]:
            best = self._refined(min(found, key=self._misfit))
            if self._fits(best):
                return ScaleChoice(self._shape(best), _FOUND)
        seen = self.trials.get(1.0, ScaleProbe(None, 0, False, 1))
        return ScaleChoice(self._shape(1.0), LIKE_PIXELS, _doubt(seen))

    def _widen(self) -> None:
        """Read a sixteenth of a mosaic for its green spots. A field is worth more samples than a photo."""
        self._probed_side, self._samples = 4 * _GRID * _PROBE, 8

    def _is_feasible(self, zoom: float) -> bool:
        return zoom == 1 or (
            zoom * max(self.factors) <= _MAX_ENLARGEMENT and min(self._shape(zoom)) >= _MIN_SIDE
        )

    def _fits(self, zoom: float) -> bool:
        return self.trials[zoom].within(*(_SAME_CAMERA if zoom == 1 else _FITTING))

    def _misfit(self, zoom: float) -> float:
        seen = self.trials[zoom]
        if seen.size is None:
            return math.inf
        return (
            abs(math.log2(seen.size))
            + 4 * (1 - seen.confidence)
            + 2 * (not seen.whole)  # parts at a border can be of any size, the right one too
            + 0.3 * abs(math.log2(zoom))
        )

    def _refined(self, zoom: float) -> float:
        """Correct a zoom by the plant size seen there. A zoom of 1 that fits is the same camera: it stays."""
        seen = self.trials[zoom]
        if seen.size is None or seen.within(*(_SAME_CAMERA if zoom == 1 else (0.75, 1.4))):
            return zoom
        return min([zoom, *self._tried([zoom / seen.size])], key=self._misfit)

    def _shape(self, zoom: float) -> Shape:
        return scaled(self.view.shape, zoom * self.factors[0], zoom * self.factors[1])

    def _tried(self, zooms: Iterable[float]) -> Iterator[float]:
        """Run and yield each zoom that is feasible, and not much the same as one tried before."""
        for zoom in zooms:
            shape = self._shape(zoom)
            if self._is_feasible(zoom) and all(abs(math.log2(zoom / other)) > 0.25 for other in self.trials):
                self.trials[zoom] = ScaleProbe.of(
                    self.card, [self.look(*w, shape) for w in self._windows(shape)]
                )
                yield zoom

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

    def _is_soft(self, shape: Shape, guess: Shape) -> bool:
        """Tell whether a photo at ``shape``, or its own size if less, lacks its detail at ``guess``."""
        shape = min(shape, self.view.shape, key=math.prod)
        fine, coarse = (_detail(self.view.read(*self._windows(size)[0], size)[0]) for size in (shape, guess))
        return fine < min(_SOFT, _SOFT_SHARE * coarse)

    def _green_share(self, shape: Shape) -> float:
        rgb, valid = self.view.read(range(shape[0]), range(shape[1]), shape)
        return float(np.mean((excess_green(rgb) > 0) & (True if valid is None else valid)))


def _around(share: float, length: int, size: int) -> range:
    start = max(0, min(round(share * length - size / 2), length - size))
    return range(start, min(start + size, length))


def _detail(rgb: np.ndarray) -> float:
    """Return the contrast of the finest features over that of features four times as large."""
    grey = rgb.mean(2, dtype=np.float32)
    one, two, four = (cv2.GaussianBlur(grey, (0, 0), sigma) for sigma in (1, 2, 4))
    return float((grey - one).std() / ((two - four).std() + 0.1))


def _doubt(seen: ScaleProbe) -> str:
    if seen.size is None:
        return f"No scale fits: the model is sure of no plant. {_REMEDY}"
    return f"No scale fits: plants come out at {seen.size:.2g} times the trained size. {_REMEDY}"
