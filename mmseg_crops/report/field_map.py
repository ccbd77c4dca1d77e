"""The field at the top of a report: each mosaic's picture, its plots' outlines, and their numbers."""

import math
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from mmseg_crops.core.errors import DataError
from mmseg_crops.imaging.photos import open_image
from mmseg_crops.report.comparison import Trait
from mmseg_crops.report.page import embedded
from mmseg_crops.trials.design import natural
from mmseg_crops.trials.plots import Plot
from mmseg_crops.trials.tables import Tables

#: The characters of all pictures together, and the plots on all dates that a page still shows smoothly.
_PICTURE_BYTES, MOST_PLOTS = 11_000_000, 50_000
_LONGEST = 3000


def field_map(tables: Tables, folder: Path, first: Sequence[Trait]) -> dict[str, Any] | None:
    """Return what ``field_map.js`` draws, if there are plots on mosaics. The list starts with ``first``."""
    plots = [plot for plot in tables.plots if plot.mapped]
    if not 0 < len(plots) <= MOST_PLOTS:
        return None
    values = [plot.traits() for plot in plots]
    known = dict.fromkeys(name for own in values for name, value in own.items() if not math.isnan(value))
    in_cm = any(name.endswith(("_cm", "_cm2")) for name in known)
    traits = [trait for trait in first if trait.column in known]
    traits += [
        Trait(name, name)
        for name in known
        if all(name != trait.column for trait in traits)
        and not (in_cm and "_px" in name)
        and "per_image" not in name
    ]
    by_image: dict[str, list[dict[str, Any]]] = {}
    for plot, own in zip(plots, values, strict=True):
        numbers = [_rounded(own.get(trait.column, math.nan) * trait.factor) for trait in traits]
        by_image.setdefault(plot.extra["image"], []).append(_entry(plot) | {"values": numbers})
    images = sorted(
        (row for row in tables.images if row["image"] in by_image),
        key=lambda row: natural(row.get("date", "")),
    )
    dates = [row.get("date") for row in images]
    mosaics = [
        {
            "title": row["date"] if all(dates) and dates.count(row["date"]) == 1 else row["image"],
            "size": [row["width_px"], row["height_px"]],
            "picture": _picture(folder, tables.overlays.get(row["image"]), _PICTURE_BYTES // len(images)),
            "plots": by_image[row["image"]],
        }
        for row in images
    ]
    return {"traits": [trait.title for trait in traits], "mosaics": mosaics}


def _entry(plot: Plot) -> dict[str, Any]:
    assert plot.mapped
    outline = shapely.from_wkt(plot.mapped.outline).simplify(0.5)
    rings = (shapely.get_coordinates(ring)[:-1] for ring in shapely.get_rings(shapely.get_parts(outline)))
    path = "".join("M" + " ".join(f"{x:.1f},{y:.1f}" for x, y in ring.tolist()) + "Z" for ring in rings)
    labels = [[name, text] for name, text in plot.labels.items() if name != "date"]
    return {"number": plot.mapped.number, "labels": labels, "note": plot.note, "path": path}


def _rounded(value: float) -> float | None:
    return float(f"{value:.4g}") if math.isfinite(value) else None


def _picture(folder: Path, overlay: str | None, most: int) -> str:
    """Return an overlay at the largest size that takes at most so many characters."""
    with suppress(DataError), open_image(folder / (overlay or "")) as image:  # it may have been deleted
        rgb, side = np.asarray(image), min(_LONGEST, max(image.size))
        while len(address := embedded(rgb, side)) > most and side > 100:
            side = int(0.95 * side * math.sqrt(most / len(address)))
        return address
    return ""
