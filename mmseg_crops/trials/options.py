"""How to measure: the options that ``measure`` and ``predict`` share."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from mmseg_crops.core.errors import UsageError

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

    def __post_init__(self) -> None:
        for name in ("plant_size", "mm_per_px", "marker"):
            value = getattr(self, name)
            if value is not None and not 0 < value < math.inf:
                raise UsageError(f"--{name.replace('_', '-')} must be a number above 0, not {value}.")
        if not 0 <= self.spray_buffer < math.inf:
            raise UsageError(f"--spray-buffer must be 0 or more, not {self.spray_buffer}.")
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
        return classes if self.split else replace(classes, counted=())

    @property
    def needs_map(self) -> bool:
        """Whether an option was given that only an orthomosaic can answer."""
        return bool(self.plots or self.grid or self.spray_map)
