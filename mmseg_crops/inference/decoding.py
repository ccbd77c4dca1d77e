"""From the network's outputs for one image to its mask, its plants and the doubt in them."""

import math
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from mmseg_crops.imaging.centres import PLACE, Centres, resized
from mmseg_crops.imaging.masks import IGNORE
from mmseg_crops.imaging.photos import Shape
from mmseg_crops.inference.card import Counting, ModelCard
from mmseg_crops.inference.confidence import Confidence
from mmseg_crops.inference.doubt.judging import Doubt, DoubtMap, Judge
from mmseg_crops.inference.peaks import PeakFinder, plants_at, sure_share
from mmseg_crops.inference.resample import Axis, mask_rows
from mmseg_crops.inference.views import RecentReads


class Decoder:
    """Serves an image of ``shape`` that the network sees at the size ``working``."""

    def __init__(self, card: ModelCard, shape: Shape, working: Shape) -> None:
        self._shape, self._working = shape, working
        self._confidence, self._judge = Confidence(), Judge(card, shape, working)
        self._finder = PeakFinder(card.counting) if card.counting else None

    def mask_pieces(
        self, view: RecentReads, columns: range, outputs: Callable[[range], Iterable[np.ndarray]]
    ) -> Iterator[tuple[int, int, np.ndarray]]:
        """Yield the mask of some columns, each piece after its top and left.

        ``outputs`` gives bands of the network's planes for some of its own columns.
        """
        down, across = map(Axis, self._working, self._shape, strict=True)
        needed = across.needed(columns)
        if finder := self._finder:
            given = finder.around(needed, across.source)
            owned = range(*(edge * across.source // across.target for edge in (columns.start, columns.stop)))
            wide = finder.watch(outputs(given), down.source, given, owned)
            bands: Iterable[np.ndarray] = (
                band[:, :, needed.start - given.start : needed.stop - given.start] for band in wide
            )
        else:
            bands = outputs(needed)
        bands = self._judge.watch(bands, needed, lambda rows, across: view.again(rows, across, self._working))
        top, bands = 0, map(self._confidence.add, bands)
        for ids in mask_rows(bands, down, across, columns):
            valid = view.valid(range(top, top + len(ids)), columns)
            yield top, columns.start, ids if valid is None else np.where(valid, ids, np.uint8(IGNORE))
            top += len(ids)
        for _ in bands:  # the last rows may hold peaks, and no pixel of a smaller mask
            pass

    @property
    def peaks(self) -> np.ndarray | None:
        """The peaks so far, in the network's pixels."""
        return self._finder.peaks if self._finder else None

    @property
    def confidence(self) -> float:
        """From 0 to 1: of the mask or of the peaks, whichever is lower."""
        if self._finder is None:
            return self._confidence.value
        return min(self._confidence.value, sure_share(self._finder.peaks, self._finder.counting))

    def doubt(self) -> tuple[Doubt, DoubtMap]:
        """Judge the image and each of its cells, once all pieces have been taken."""
        plants = plants_at(self._finder.peaks, self._finder.counting) if self._finder else None
        return self._judge.verdict(self.confidence, plants)

    def centres(self) -> Centres | None:
        """Return the plants in the image's own pixels, once all pieces have been taken."""
        if self._finder is None:
            return None
        return centres_at(self._finder.peaks, self._finder.counting, self._working, self._shape)


def centres_at(peaks: np.ndarray, counting: Counting, working: Shape, shape: Shape) -> Centres:
    """Turn the peaks of an image of ``shape``, seen at the size ``working``, into its plants."""
    plants = resized(plants_at(peaks, counting), working, shape)
    plants[:, PLACE] = plants[:, PLACE].clip(0, np.subtract(shape[::-1], 1))
    size = counting.size * math.sqrt(math.prod(shape) / math.prod(working))
    # Rounded as its file will be, so that measuring that file again gives the same tables.
    return Centres(plants.round(2), counting.counted, counting.unmasked, round(size, 2))
