"""The one predictor, behind ``predict``, ``eval`` and ``load``."""

from collections.abc import Generator, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from mmseg_crops.core.console import log
from mmseg_crops.core.errors import UsageError
from mmseg_crops.core.parallel import prefetched
from mmseg_crops.imaging.centres import Centres
from mmseg_crops.imaging.photos import Shape
from mmseg_crops.inference.backends.protocol import Backend
from mmseg_crops.inference.card import ModelCard
from mmseg_crops.inference.decoding import Decoder
from mmseg_crops.inference.doubt.judging import Doubt
from mmseg_crops.inference.scale.choice import CAMERA_PIXELS, LIKE_TRAINING, ScaleChoice, known_scale
from mmseg_crops.inference.scale.search import ScaleSearch
from mmseg_crops.inference.tiler import blended_rows, round_up, tile_shape
from mmseg_crops.inference.views import ArrayView, RecentReads, View, resized_view

# A wide image is done in upright strips, so that a row of tiles holds at most this many logits.
_STRIP_LOGITS = 1 << 24
_STRIP_COLUMNS = 1 << 15
_STRIP_STEP = 256  # a GeoTIFF mask's blocks


@dataclass(frozen=True)
class Segmentation:
    """A mask, and how it came about."""

    mask: np.ndarray
    choice: ScaleChoice
    confidence: float
    doubt: Doubt
    #: From a model that counts: its plants, and the peaks that they were taken from.
    centres: Centres | None = None
    peaks: np.ndarray | None = None


class Predictor:
    """Turns photos into masks. Several threads may use one at once."""

    def __init__(self, backend: Backend, card: ModelCard) -> None:
        self.backend = backend
        self.card = card
        self._warned = False

    @property
    def classes(self) -> tuple[str, ...]:
        """The name of each id in a mask."""
        return self.card.classes

    def predict(
        self, rgb: np.ndarray, scale: float | None = None, mm_per_px: float | None = None
    ) -> np.ndarray:
        """Return the ``uint8`` H×W class ids of an RGB ``uint8`` H×W×3 photo.

        The photo is resized for the network by ``scale`` if given; else by ``mm_per_px`` if the model knows
        its own; else as another shot like the training photos, unless that leaves a doubt which another scale
        does not. The first doubtful result is logged; :meth:`doubt` tells of each.
        """
        if not self.card.has_masks:
            raise UsageError("This model has learnt no masks. Its locate(rgb) gives the plants.")
        return self._checked(rgb, scale, mm_per_px).mask

    def locate(
        self, rgb: np.ndarray, scale: float | None = None, mm_per_px: float | None = None
    ) -> np.ndarray:
        """Return a row for each plant in a photo: class id, x, y, width and height (NaN if not learnt)."""
        if not self.card.counting:
            raise UsageError("This model has not learnt to count. Train one on points or boxes.")
        centres = self._checked(rgb, scale, mm_per_px).centres
        assert centres
        return centres.plants

    def doubt(self, rgb: np.ndarray, scale: float | None = None, mm_per_px: float | None = None) -> str:
        """Return why the result for a photo cannot be trusted, or an empty text if it can."""
        return self.segment(_view_of(rgb), scale, mm_per_px).doubt.note

    def _checked(self, rgb: np.ndarray, scale: float | None, mm_per_px: float | None) -> Segmentation:
        found = self.segment(_view_of(rgb), scale, mm_per_px)
        if found.doubt.note and not self._warned:
            self._warned = True
            log.warning(
                "This result is doubtful. %s To check other photos, call doubt(rgb).", found.doubt.note
            )
        return found

    def predict_at(
        self, rgb: np.ndarray, working_shape: Shape | None = None, full_shape: Shape | None = None
    ) -> np.ndarray:
        """Return a photo's mask from ``working_shape``, by default the working size. No other is tried.

        If ``rgb`` is a reduced copy, ``full_shape`` is the size of the photo itself, and so of the mask.
        """
        view = ArrayView(rgb, shape=full_shape)
        height, width = working_shape or self.card.scale.working_shape_of(view.shape)
        return self.segment_at(view, ScaleChoice((height, width), "as given")).mask

    def segment(self, view: View, scale: float | None = None, mm_per_px: float | None = None) -> Segmentation:
        """Choose a photo's scale and segment it."""
        choice, found = self._choose(view, scale, (mm_per_px, mm_per_px) if mm_per_px else None)
        return found or self.segment_at(view, choice)

    def segment_at(self, view: View, choice: ScaleChoice) -> Segmentation:
        """Segment a photo at a given scale."""
        decoder, resize = Decoder(self.card, view.shape, choice.working), self.card.scale.resize
        if resize and choice.working == resize.shape_of(view.shape) != view.shape:
            view = resized_view(view, resize)
        mask = np.empty(view.shape, np.uint8)
        for top, left, ids in self._pieces(view, choice.working, decoder):
            mask[top : top + ids.shape[0], left : left + ids.shape[1]] = ids
        return Segmentation(
            mask, choice, decoder.confidence, decoder.doubt()[0], decoder.centres(), decoder.peaks
        )

    def choose(
        self, view: View, scale: float | None, pixel_mm: tuple[float, float] | None, mosaic: bool = False
    ) -> ScaleChoice:
        """Return the scale for an image. A ``mosaic`` is never taken for a shot like the training photos."""
        return self._choose(view, scale, pixel_mm, mosaic)[0]

    def stream(self, view: View, working: Shape, decoder: Decoder) -> Generator[tuple[int, int, np.ndarray]]:
        """Yield the mask of an image of any size in pieces, each with its top and left, in bounded memory."""
        return prefetched(self._pieces(view, working, decoder))

    def _choose(
        self, view: View, scale: float | None, pixel_mm: tuple[float, float] | None, mosaic: bool = False
    ) -> tuple[ScaleChoice, Segmentation | None]:
        if choice := known_scale(self.card, view.shape, scale, pixel_mm, mosaic):
            return choice, None
        mosaic = mosaic or view.shape[0] * view.shape[1] > CAMERA_PIXELS
        aspect = pixel_mm[0] / pixel_mm[1] if pixel_mm else 1
        search = ScaleSearch(self.card, view, partial(self._look, view), mosaic, aspect)
        if mosaic:
            return search.for_mosaic(), None
        found = self.segment_at(
            view, ScaleChoice(self.card.scale.working_shape_of(view.shape), LIKE_TRAINING)
        )
        choice = search.for_photo(found.choice.working, found.doubt, found.confidence)
        return choice, found if choice == found.choice else None

    def _look(self, view: View, rows: range, columns: range, working: Shape) -> tuple[Doubt, float]:
        """Judge one window, taken as a photo of its own."""
        part = ArrayView(*view.read(rows, columns, working))
        found = self.segment_at(part, ScaleChoice(part.shape, ""))
        return found.doubt, found.confidence

    def _logits(self, view: View, working: Shape, columns: range) -> Iterator[np.ndarray]:
        def read(rows: range, columns: range) -> tuple[np.ndarray, np.ndarray | None]:
            return view.read(rows, columns, working)

        tile = self.backend.fixed_shape or tile_shape(self.card, working)
        return blended_rows(self.backend, read, working, tile, self.card, columns)

    def _pieces(self, view: View, working: Shape, decoder: Decoder) -> Iterator[tuple[int, int, np.ndarray]]:
        width, view = view.shape[1], RecentReads(view)
        tile = self.backend.fixed_shape or tile_shape(self.card, working)
        # The tiles under a strip's edge are run for both strips, so a strip is never just a few tiles wide.
        widest = max(_STRIP_LOGITS // (self.card.planes * tile[0]), 6 * tile[1])
        strips = max(-(-working[1] // widest), -(-width // _STRIP_COLUMNS))
        step = round_up(-(-width // strips), _STRIP_STEP)
        for left in range(0, width, step):
            columns = range(left, min(left + step, width))
            yield from decoder.mask_pieces(view, columns, partial(self._logits, view, working))


def _view_of(rgb: np.ndarray) -> ArrayView:
    rgb = np.asarray(rgb)
    if rgb.ndim != 3 or rgb.shape[2] != 3 or rgb.dtype != np.uint8 or not rgb.size:
        raise UsageError(
            f"A photo is a uint8 array of H×W×3 RGB, not {rgb.dtype} of shape {rgb.shape}. "
            "mmseg_crops.imaging.photos.read_photo(path) gives one."
        )
    return ArrayView(np.ascontiguousarray(rgb))
