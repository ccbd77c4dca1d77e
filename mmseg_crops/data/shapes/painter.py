"""The shapes of a whole set: their classes, which of those are counted, and each photo's mask."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from mmseg_crops.core.console import log
from mmseg_crops.core.errors import DataError, UsageError
from mmseg_crops.data.labels import ClassList, fold, name_labels
from mmseg_crops.data.options import Options
from mmseg_crops.data.shapes.plants import plants_among
from mmseg_crops.data.shapes.regions import Footprint, Region, clipped
from mmseg_crops.imaging.centres import as_plants, inside
from mmseg_crops.imaging.masks import IGNORE
from mmseg_crops.imaging.photos import Shape


class Painter:
    """Knows the classes of a whole set, and which of two overlapping regions wins."""

    def __init__(
        self,
        files: Iterable[tuple[Path, Sequence[Region]]],
        listed: Sequence[str],
        options: Options,
        earlier: Sequence[str],
    ) -> None:
        """``files`` have the shapes of each photo. Classes are in the order ``listed``, else alphabetical."""
        shapes = [(str(file), region) for file, regions in files for region in regions]
        found = {region.label: file for file, region in reversed(shapes)}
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
        kinds = {
            (self.classes.ids[region.label], region.is_outline, region.mask_only) for _, region in shapes
        }
        marked = {index for index, is_outline, _ in kinds if not is_outline} - {0, IGNORE}
        # Pre-labels have a point for each plant beside outlines that are none.
        unasked = {
            index for index in marked if (index, True, False) not in kinds or (index, True, True) in kinds
        }
        #: The ids of the classes whose shapes are plants, and those of them that have no outline.
        self.counted = options.counted_among(self.classes.names, unasked)
        for index in sorted(marked - set(self.counted)) if not options.count else ():
            name = self.classes.names[index]
            log.warning(
                f"{name} has outlines beside points or boxes. To count its plants, add --count {name}."
            )
        outlined = {index for index, is_outline, _ in kinds if is_outline}
        self.unmasked = tuple(index for index in self.counted if index not in outlined)

    def plants(self, file: Path, regions: Sequence[Region], shape: Shape) -> np.ndarray:
        """Return the table of a photo's plants."""
        rows = [
            (index, *plant)
            for index in self.counted
            for plant in plants_among([r for r in regions if self.classes.ids[r.label] == index], shape)
        ]
        kept = inside(as_plants(rows), shape, margin=1)
        if len(kept) < len(rows):
            cause = f"{file}: {len(rows) - len(kept)} of its {len(rows)} plants lie outside the photo"
            if not len(kept):
                raise DataError(f"{cause}. Give x and y in the photo's pixels, from its top left corner.")
            log.warning(f"{cause}, and are left out.")
        return kept

    def paint(self, file: Path, regions: Sequence[Region], shape: Shape) -> np.ndarray:
        """Paint in file order. A region that later ones would hide entirely is painted again on top."""
        mask = np.zeros(shape, np.uint8)
        drawn = []
        for region in regions:
            value = self.classes.ids[region.label]
            if not region.is_outline and (value in self.counted or not (value or region.rasterise)):
                continue
            top, left, covered = _footprint(file, region, value, shape)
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


def _footprint(file: Path, region: Region, value: int, shape: Shape) -> Footprint:
    if region.rasterise:
        return region.rasterise(shape)
    if value == IGNORE and region.box is not None:
        corners = np.sort(region.in_pixels(region.box, shape), 0).clip(0, shape[::-1])
        (left, top), (right, bottom) = np.rint(corners).astype(int).tolist()
        return clipped(top, left, np.ones((bottom - top + 1, right - left + 1), bool), shape)
    raise DataError(
        f"{file}: {region.name} has no outline, at most a box. Outline it, or add --count {region.label} "
        "if each shape of that class is one plant."
    )
