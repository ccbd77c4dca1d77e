"""What every format gives ``prepare``."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, Protocol, Self

import numpy as np

from mmseg_crops.data.formats.source_folder import SourceFolder
from mmseg_crops.data.options import Options
from mmseg_crops.data.shapes.painter import Painter
from mmseg_crops.data.shapes.regions import Region
from mmseg_crops.imaging.centres import Centres, as_plants
from mmseg_crops.imaging.masks import IGNORE
from mmseg_crops.imaging.photos import Shape


@dataclass(frozen=True)
class Annotation:
    """The labels of one photo."""

    file: Path
    #: The photo, or for one that is embedded, the path that it would have.
    photo: Path
    #: Returns the class ids on a canvas of the given shape.
    draw: Callable[[Shape], np.ndarray]
    #: The size of the picture that was labelled, if the annotation says.
    shape: Shape | None = None
    embedded: Callable[[], bytes] | None = None
    split: str | None = None
    model_labelled: bool = False
    #: Returns the table of plants on such a canvas, as ``imaging.centres`` describes it.
    plants: Callable[[Shape], np.ndarray] = lambda _: as_plants()

    @classmethod
    def of(cls, painter: Painter, file: Path, photo: Path, regions: Sequence[Region], **more: Any) -> Self:
        """Return the annotation that some shapes make."""
        draw, plants = (partial(job, file, regions) for job in (painter.paint, painter.plants))
        return cls(file, photo, draw, plants=plants, **more)

    def with_centres(self, centres: Centres | None) -> Self:
        """Add the centres that lie beside one of our own masks."""
        if centres is None:
            return self

        def draw(shape: Shape) -> np.ndarray:
            mask = self.draw(shape)
            return mask * (mask != IGNORE) if centres.lacks_outlines else mask

        return replace(self, draw=draw, plants=lambda _: centres.plants)


@dataclass
class Reading:
    """A whole source."""

    classes: tuple[str, ...]
    annotations: list[Annotation]
    #: One message for each file that cannot be used.
    problems: list[str] = field(default_factory=list)
    #: Images that are not unlabelled photos: masks, previews, and the photos of broken annotations.
    accounted: set[Path] = field(default_factory=set)
    #: The ids of the classes whose plants are listed, and those of them that have no masks.
    counted: tuple[int, ...] = ()
    unmasked: tuple[int, ...] = ()

    @classmethod
    def of(
        cls, painter: Painter, annotations: list[Annotation], problems: list[str], accounted: set[Path]
    ) -> Self:
        """Return the reading of a format of shapes."""
        return cls(painter.classes.names, annotations, problems, accounted, painter.counted, painter.unmasked)


class Format(Protocol):
    """A reader."""

    TITLE: str

    def recognises(self, source: SourceFolder) -> bool:
        """Tell, cheaply, whether the source holds such annotations."""

    def read(self, source: SourceFolder, options: Options, earlier: Sequence[str]) -> Reading:
        """Read the annotations, but draw nothing yet. ``earlier`` classes keep their ids."""
