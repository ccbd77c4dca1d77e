"""What was measured in one image, kept in a file of its own so that runs can be resumed and merged."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np


@dataclass(frozen=True)
class MappedPlot:
    """One plot of an orthomosaic."""

    labels: dict[str, str]
    #: Pixels by class.
    pixels: list[int]
    #: The share of the outline that the mosaic has data for.
    mapped_share: float
    #: The rows of the plants whose centres it holds.
    plants: list[int]
    countable: bool
    geometry: str | None


@dataclass(frozen=True)
class Measurement:
    """One image."""

    name: str
    #: Its own columns of ``images.csv``.
    facts: dict[str, Any]
    #: Pixels by class.
    pixels: list[int]
    pixel_m2: float
    #: The columns of ``plants.csv``; with ``longitude`` and ``latitude`` for an orthomosaic.
    plants: dict[str, np.ndarray]
    #: The path of its picture within the output folder.
    overlay: str | None = None
    plots: list[MappedPlot] = field(default_factory=list)
    #: The spray map's polygons as GeoJSON, each with its area in m².
    zones: list[tuple[str, float]] = field(default_factory=list)
