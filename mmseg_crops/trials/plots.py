"""One plot on one date: what its images or its part of a mosaic add up to."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from math import isnan, nan
from typing import Any

import numpy as np

from mmseg_crops.plants.classes import PlantClasses
from mmseg_crops.plants.columns import HEIGHTS
from mmseg_crops.plants.traits import TRAITS
from mmseg_crops.trials.design import Labels
from mmseg_crops.trials.measurement import MappedPlot


def size_traits(classes: PlantClasses) -> list[str]:
    """Return the columns of ``plants.csv`` that are averaged over a plot's whole plants."""
    parts = [f"_{classes.names[i]}" for i in classes.plant] if len(classes.plant) > 1 else []
    traits = [f"area_{unit}{part}" for part in ("", *parts) for unit in ("px", "cm2")]
    lengths = ["longest_diameter"] if classes.head is None else ["longest_diameter", "head_diameter"]
    lengths += ["width", "height"] * bool(classes.unmasked)
    traits += [f"{name}_{unit}" for name in lengths for unit in ("px", "cm")]
    traits += [] if classes.head is None else ["head_leaf_ratio"]
    return traits + [name for trait in TRAITS for name in trait.AVERAGED]


def whole(plants: Mapping[str, np.ndarray]) -> np.ndarray:
    """Tell which rows are single plants that the border does not cut."""
    return (plants["uncountable"] == 0) & (plants["touches_border"] == 0)


def covers(classes: PlantClasses, pixels: Sequence[float] | np.ndarray) -> dict[str, float]:
    """Return each class's share of the pixels that hold data. A class without masks has none."""
    total = float(np.sum(pixels)) or nan
    unknown = classes.unmasked if classes.masked else (0, *classes.unmasked)
    shares = {
        f"cover_{name}": nan if index in unknown else count / total
        for index, (name, count) in enumerate(zip(classes.names, pixels, strict=True))
    }
    return {"plant_cover": nan if 0 in unknown else sum(pixels[i] for i in classes.plant) / total} | shares


@dataclass
class Plot:
    """Running totals of one plot on one date."""

    classes: PlantClasses
    labels: Labels
    #: The same on every date and mosaic.
    identity: tuple[str, ...]
    images: int = 0
    count: float = 0
    area_m2: float = 0
    whole_plants: int = 0
    #: Of all plant pixels, also those of plants that the border cuts.
    total_px: int = 0
    total_cm2: float = 0
    #: Summed over the images, so that each weighs the same whatever its camera.
    shares: list[np.ndarray] = field(default_factory=list)
    sums: dict[str, np.ndarray] = field(default_factory=dict)
    extra: dict[str, Any] = field(default_factory=dict)
    #: For a plot on a mosaic.
    mapped: MappedPlot | None = None
    #: Why its masks are doubtful, if all are, and the images that are left out for doubt if only some are.
    note: str = ""
    left_out: int = 0
    #: The traits that owe nothing to a mask, and so are never in doubt.
    without_mask: Collection[str] = ()
    #: What its rows give: a value for each image.
    stand: dict[str, list[float]] = field(default_factory=dict)

    def add(
        self, pixels: Sequence[int], pixel_m2: float, plants: Mapping[str, np.ndarray], countable: bool
    ) -> None:
        """Add an image, or the part of an orthomosaic that is this plot."""
        if not sum(pixels):
            return
        self.images += 1
        self.count += int(np.count_nonzero(plants["uncountable"] == 0)) if countable else nan
        self.area_m2 += sum(pixels) * pixel_m2
        on_plants = sum(pixels[i] for i in self.classes.plant)
        self.total_px += on_plants
        self.total_cm2 += on_plants * pixel_m2 * 1e4
        self.shares.append(np.divide(pixels, sum(pixels)))
        kept = whole(plants)
        self.whole_plants += int(kept.sum())
        for trait in size_traits(self.classes) + [name for name in HEIGHTS if name in plants]:
            values = plants[trait][kept & ~np.isnan(plants[trait])]
            self.sums[trait] = self.sums.get(trait, 0) + np.array([values.sum(), len(values)])

    def traits(self) -> dict[str, float]:
        """Return the numbers that treatments are compared by."""
        count = self.count if self.images else nan
        shares = np.sum(self.shares, 0) if self.shares else np.zeros(len(self.classes.names))
        row = {"plant_count": count, "plants_per_image": count / (self.images or nan)}
        row |= {"plants_per_m2": count / (self.area_m2 or nan)} | covers(self.classes, shares)
        for trait in dict.fromkeys([*size_traits(self.classes), *self.sums]):
            total, plants = self.sums.get(trait, (0, 0))
            row[f"mean_{trait}"] = total / plants if plants else nan
        for unit, area in (("px", self.total_px), ("cm2", self.total_cm2)):
            area = area if self.images and self.classes.masked else nan
            row[f"total_area_{unit}"] = area
            row[f"total_area_{unit}_per_image"] = area / (self.images or nan)
        for name, values in self.stand.items():
            row[name] = sum(values) / (len(values) if name.endswith(("_cm", "_px")) else 1)
        return row | (self.mapped.values if self.mapped else {})

    def trusts(self, trait: str) -> bool:
        """Tell whether a trait goes into the means of treatments."""
        return not self.note or trait in self.without_mask

    def row(self) -> dict[str, Any]:
        """Return its line of ``plots.csv``."""
        counts = {
            "area_m2": self.area_m2,
            "uncountable": int(isnan(self.count)),
            "whole_plants": self.whole_plants,
        }
        counts = {"images": self.images} | (counts if self.images else dict.fromkeys(counts, nan))
        doubt = {"doubtful": int(bool(self.note)), "left_out": self.left_out, "note": self.note}
        return self.labels | self.extra | counts | self.traits() | doubt
