"""What every format gives ``prepare``."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

import numpy as np

from mmseg_crops.data.formats.source_folder import SourceFolder
from mmseg_crops.data.options import Options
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


@dataclass
class Reading:
    """A whole source."""

    classes: tuple[str, ...]
    annotations: list[Annotation]
    #: One message for each file that cannot be used.
    problems: list[str] = field(default_factory=list)
    #: Images that are not unlabelled photos: masks, previews, and the photos of broken annotations.
    accounted: set[Path] = field(default_factory=set)


class Format(Protocol):
    """A reader."""

    TITLE: str

    def recognises(self, source: SourceFolder) -> bool:
        """Tell, cheaply, whether the source holds such annotations."""

    def read(self, source: SourceFolder, options: Options, earlier: Sequence[str]) -> Reading:
        """Read the annotations, but draw nothing yet. ``earlier`` classes keep their ids."""
