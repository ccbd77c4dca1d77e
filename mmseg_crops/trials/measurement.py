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
    #: Its place in the plots file or the grid.
    number: int = 0
    #: As WKT, in the mosaic's pixels.
    outline: str = ""
    #: Its indices and heights, as columns of ``plots.csv``.
    values: dict[str, float] = field(default_factory=dict)
    #: As ``plants``, with its margin.
    stand: list[int] = field(default_factory=list)
    #: Why its mask is doubtful, if it is.
    note: str = ""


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
    #: For a mosaic: the two rows of the matrix from its pixels to its CRS, and that CRS as WKT.
    to_map: list[list[float]] | None = None
    crs: str | None = None
    #: A mosaic's pixels' width and height, which may differ.
    pixel_mm: list[float] | None = None

    @property
    def places(self) -> np.ndarray:
        """Each plant's x and y in pixels, from the image's outer corner."""
        return np.column_stack([self.plants["x"], self.plants["y"]]) + 0.5

    def on_map(self, pixels: np.ndarray) -> np.ndarray:
        """Convert N×2 pixel positions of a mosaic to its CRS."""
        matrix = np.array(self.to_map)
        return pixels @ matrix[:, :2].T + matrix[:, 2]

    def on_ground(self) -> tuple[np.ndarray, str]:
        """Return the plants' places east and north, or right and up in a photo, and their unit."""
        sides = np.array(self.pixel_mm or [self.facts["mm_per_px"]] * 2, float) / 10
        axes = np.array(self.to_map)[:, :2] if self.to_map else np.diag([1.0, -1])
        axes, scaled = axes / np.linalg.norm(axes, axis=0), bool(np.isfinite(sides).all())
        return self.places * (sides if scaled else 1) @ axes.T, "cm" if scaled else "px"
