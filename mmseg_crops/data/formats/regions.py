"""Outlines of any format, painted into one mask."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from mmseg_crops.core.console import log
from mmseg_crops.core.errors import UsageError
from mmseg_crops.data.labels import ClassList, fold, name_labels
from mmseg_crops.data.options import Options
from mmseg_crops.imaging.masks import IGNORE
from mmseg_crops.imaging.photos import Shape

#: Top, left, and which pixels from there on are covered. It lies inside the canvas.
Footprint = tuple[int, int, np.ndarray]


@dataclass(frozen=True)
class Region:
    """One labelled shape."""

    label: str
    #: How messages call it: "shape 3".
    name: str
    rasterise: Callable[[Shape], Footprint] = field(repr=False)


class Painter:
    """Knows the classes of a whole set, and which of two overlapping regions wins."""

    def __init__(
        self, found: Mapping[str, str], listed: Sequence[str], options: Options, earlier: Sequence[str]
    ) -> None:
        """``found`` gives a file for each label. Classes are in the order ``listed``, else alphabetical."""
        targets = name_labels(found, options.naming, [*listed, *earlier])
        place = {fold(label): index for index, label in enumerate(listed)}
        order = sorted(targets, key=lambda label: (place.get(fold(label), len(place)), targets[label]))
        self.classes = ClassList.of({label: targets[label] for label in order}, options.naming, earlier)
        ids = {fold(name): index for index, name in enumerate(self.classes.names)}
        self._rank = np.zeros(256, np.uint8)
        for rank, name in enumerate(reversed(options.priority), 1):
            if fold(name) not in ids:
                raise UsageError(
                    f"--priority {name}: no such class. There are {', '.join(self.classes.names)}."
                )
            self._rank[ids[fold(name)]] = rank

    def paint(self, file: Path, regions: Sequence[Region], shape: Shape) -> np.ndarray:
        """Paint in file order. A region that later ones would hide entirely is painted again on top."""
        mask = np.zeros(shape, np.uint8)
        drawn = []
        for region in regions:
            top, left, covered = region.rasterise(shape)
            value = self.classes.ids[region.label]
            view = mask[top : top + covered.shape[0], left : left + covered.shape[1]]
            area = np.count_nonzero(covered)
            if not area:
                log.warning(f"{file}: {region.name} ({region.label}) covers no pixel of the photo.")
            # A hole that has cut something did its job, even if it is filled again later.
            elif value or not view[covered].any():
                drawn.append((region, value, view, np.packbits(covered), (top, left, view.shape, area)))
            self._fill(view, covered, value)

        last_with_outline = {outline: region for region, *_, outline in drawn}
        for region, value, view, packed, outline in sorted(drawn, key=lambda entry: -entry[-1][-1]):
            covered = np.unpackbits(packed, count=view.size).reshape(view.shape).view(bool)
            # One outline that was labelled twice keeps its later label.
            if last_with_outline[outline] is region and not ((view == value) & covered).any():
                self._fill(view, covered, value)
                if ((view == value) & covered).any():
                    log.warning(
                        f"{file}: later shapes would hide {region.name} ({region.label}), "
                        "so it stays on top. --priority sets which class wins."
                    )
        return mask

    def _fill(self, view: np.ndarray, covered: np.ndarray, value: int) -> None:
        if self._rank.any() and value not in (0, IGNORE):
            covered = covered & (self._rank[view] <= self._rank[value])
        np.copyto(view, np.uint8(value), where=covered)


def clipped(top: int, left: int, covered: np.ndarray, shape: Shape) -> Footprint:
    """Cut off what lies outside the canvas."""
    rows = slice(max(-top, 0), max(shape[0] - top, 0))
    columns = slice(max(-left, 0), max(shape[1] - left, 0))
    return max(top, 0), max(left, 0), covered[rows, columns]
