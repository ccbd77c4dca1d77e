"""How to measure: the options that ``measure`` and ``predict`` share."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from mmseg_crops.core.errors import UsageError
from mmseg_crops.core.folders import as_paths
from mmseg_crops.imaging.bands import parse_bands

if TYPE_CHECKING:
    from mmseg_crops.plants.classes import PlantClasses


@dataclass(frozen=True)
class MeasureOptions:
    """Each field is the flag of the same name. Wrong values are refused here, before any work."""

    #: The classes that make up a plant, as names or one comma-separated text.
    plant_classes: Sequence[str] | str | None = None
    #: The class that each plant has one of, or "none".
    head_class: str | None = None
    #: A typical plant's equivalent diameter in pixels. By default each image's own plants give it.
    plant_size: float | None = None
    #: Whether touching plants are told apart.
    split: bool = True
    mm_per_px: float | None = None
    #: Side of the printed marker's black square, in mm.
    marker: float | None = None
    design: str | Path | None = None
    name_pattern: str | None = None
    #: A strptime format, for dates whose order of day and month is unclear.
    date_format: str | None = None
    #: ``same`` or ``different``, for labels such as ``AA`` and ``aa``.
    similar_labels: str | None = None
    #: Text encoding of the design file.
    encoding: str | None = None
    plots: str | Path | None = None
    plot_id: str | None = None
    #: ROWSxCOLUMNS of plots between the four ``corners``.
    grid: str | None = None
    corners: str | None = None
    spray_map: str | None = None
    #: Margin around what is sprayed, in cm.
    spray_buffer: float = 10.0
    #: What is trimmed off every side of a plot, in cm.
    plot_margin: float = 0.0
    #: The mosaic's bands in order, as names or one comma-separated text.
    bands: Sequence[str] | str | None = None
    #: A surface model for each mosaic, and one terrain model for all.
    dsm: Sequence[str | Path] | str | Path | None = None
    dtm: str | Path | None = None
    #: The seeds that were sown in each plot.
    sown: float | None = None
    #: The columns of the design or the plots that are compared.
    treatment: Sequence[str] | str | None = None
    keep_doubtful: bool = False

    def __post_init__(self) -> None:
        for name in ("plant_size", "mm_per_px", "marker", "sown"):
            value = getattr(self, name)
            if value is not None and not 0 < value < math.inf:
                raise UsageError(f"--{name.replace('_', '-')} must be a number above 0, not {value}.")
        for name in ("spray_buffer", "plot_margin"):
            if not 0 <= (value := getattr(self, name)) < math.inf:
                raise UsageError(f"--{name.replace('_', '-')} must be 0 or more, not {value}.")
        if 0 < self.plot_margin < 1:
            raise UsageError(
                f"--plot-margin is in cm. For {self.plot_margin:g} m, give {100 * self.plot_margin:g}."
            )
        if self.plot_margin and not (self.plots or self.grid):
            raise UsageError("--plot-margin trims the plots of --plots or --grid. Give one of them too.")
        if self.dtm and not self.dsm:
            raise UsageError("--dtm is the ground under a surface model. Give --dsm too.")
        parse_bands(self.bands)
        if self.similar_labels not in (None, "same", "different"):
            raise UsageError(f"--similar-labels takes same or different, not '{self.similar_labels}'.")
        if self.mm_per_px and self.marker:
            raise UsageError("--mm-per-px and --marker both give the scale. Use one of them.")
        if self.plots and self.grid:
            raise UsageError("--plots and --grid both give the plots. Use one of them.")
        if self.plot_id and not self.plots:
            raise UsageError("--plot-id names a field of the --plots file. Give that file too.")
        if bool(self.grid) != bool(self.corners):
            raise UsageError('A grid needs both flags: --grid 4x6 --corners "x,y x,y x,y x,y".')
        if self.name_pattern is not None:
            try:
                groups = re.compile(self.name_pattern).groupindex
            except re.error as error:
                raise UsageError(f"--name-pattern is not a regular expression: {error}.") from error
            if not groups:
                raise UsageError(
                    "--name-pattern needs named groups, such as '(?P<plot>[^_/]+)_(?P<date>\\d{8})'."
                )

    def classes_among(
        self, names: Sequence[str], counted: tuple[int, ...], unmasked: tuple[int, ...]
    ) -> PlantClasses:
        """Choose the plant's classes. Refuse flags that need masks of a class that has only centres."""
        from mmseg_crops.plants.classes import PlantClasses, class_id  # --help must not wait for OpenCV

        classes = PlantClasses.choose(names, self.plant_classes, self.head_class, counted, unmasked)
        if self.spray_map and class_id(names, self.spray_map, "--spray-map") in unmasked:
            raise UsageError(f"--spray-map {self.spray_map}: that class has no masks. Train on its outlines.")
        if not classes.masked and (self.plant_size or not self.split):
            raise UsageError(
                "--plant-size and --no-split are for masks, and there are only centres. Leave them out."
            )
        if self.dsm and not (self.dtm or classes.masked):
            raise UsageError("--dsm: there are no masks to show the ground. Give a terrain model with --dtm.")
        return classes if self.split else replace(classes, counted=())

    @property
    def band_names(self) -> tuple[str, ...]:
        """Those of ``bands``, in our spelling."""
        return parse_bands(self.bands)

    @property
    def height_files(self) -> list[Path]:
        """The surface models, and then the terrain model."""
        return as_paths(self.dsm or []) + as_paths(self.dtm or [])

    @property
    def factors(self) -> list[str]:
        """The columns that ``treatment`` names."""
        names = self.treatment.split(",") if isinstance(self.treatment, str) else self.treatment or ()
        return [name.strip() for name in names if name.strip()]

    @property
    def needs_map(self) -> bool:
        """Whether an option was given that only an orthomosaic can answer."""
        return bool(self.plots or self.grid or self.spray_map or self.dsm or self.bands)
