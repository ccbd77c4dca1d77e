"""The plots on an orthomosaic: from a file, or as a grid between four corners."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pyproj
import shapely

from mmseg_crops.core.console import listed
from mmseg_crops.core.errors import DataError, UsageError
from mmseg_crops.geo.ground import LON_LAT, Ground
from mmseg_crops.geo.vector_files import MOST_PLOTS, read_shapes
from mmseg_crops.trials.design import Labels, attribute_heading, heading, is_place
from mmseg_crops.trials.options import MeasureOptions
from mmseg_crops.trials.spellings import fold


@dataclass(frozen=True)
class Layout:
    """Plot outlines in the user's coordinates."""

    source: str
    #: Each plot's ``plot``, and its treatment and block if the file has them.
    labels: list[Labels]
    outlines: np.ndarray
    crs: pyproj.CRS | None = None
    #: The field that names the plots.
    id_field: str = ""
    #: The file's other fields, with a value for each plot, and the type of each one that holds numbers.
    attributes: dict[str, list[str]] = field(default_factory=dict)
    numbers: dict[str, type[int] | type[float]] = field(default_factory=dict)

    @classmethod
    def of(cls, options: MeasureOptions) -> Layout | None:
        """Read whichever layout the options give."""
        if options.plots:
            return _read(Path(options.plots), options)
        return _grid(options.grid, options.corners) if options.grid and options.corners else None

    def on(self, ground: Ground, name: str) -> np.ndarray:
        """Return the outlines in a mosaic's pixels. With no CRS, they are in degrees or the mosaic's."""
        systems: list[Any] = [self.crs] if self.crs else [LON_LAT, None]
        for crs in systems if ground.on_earth else [None]:
            outlines = shapely.transform(self.outlines, lambda points, crs=crs: ground.pixels(points, crs))
            if shapely.intersects(outlines, shapely.box(0, 0, *ground.shape[::-1])).any():
                return outlines
        x, y = shapely.get_coordinates(self.outlines[0])[0]
        centre = np.array([ground.shape[::-1]]) / 2
        where = (
            ", which is around {:.6f},{:.6f}".format(*ground.lon_lat(centre)[0]) if ground.on_earth else ""
        )
        raise DataError(
            f"{self.source}: no plot lies on {name}{where}; the first is at {x:.10g},{y:.10g}. "
            "Give longitude before latitude, or coordinates in the mosaic's own CRS."
        )

    def trimmed(self, outlines: np.ndarray, ground: Ground, margin_cm: float, name: str) -> np.ndarray:
        """Return outlines in a mosaic's pixels without their margins."""
        if not margin_cm:
            return outlines
        if not ground.pixel_mm:
            raise DataError(f"{name}: its scale is unknown, which --plot-margin needs. Give --mm-per-px.")
        sides = np.divide(ground.pixel_mm, 10)
        inner = shapely.buffer(
            shapely.transform(outlines, lambda xy: xy * sides), -margin_cm, join_style="mitre"
        )
        if gone := [self.labels[plot]["plot"] for plot in np.flatnonzero(shapely.is_empty(inner))]:
            raise DataError(
                f"{self.source}: --plot-margin {margin_cm:g} cm leaves nothing of {listed(gone)}. Give less."
            )
        return shapely.transform(inner, lambda xy: xy / sides)


def _grid(grid: str, corners: str) -> Layout:
    size = re.fullmatch(r"\s*(\d{1,6})\s*[xX×*,]\s*(\d{1,6})\s*", grid)
    if not size or not 0 < int(size[1]) * int(size[2]) <= MOST_PLOTS:
        raise UsageError(
            f"--grid is ROWSxCOLUMNS, such as 4x6, with at most {MOST_PLOTS:,} plots; not '{grid}'."
        )
    numbers = re.findall(r"-?\d+(?:\.\d+)?", corners)
    points = np.array(numbers, float).reshape(-1, 2) if len(numbers) == 8 else None
    if points is None or not shapely.Polygon(points).is_valid:
        raise UsageError(
            '--corners takes four points in order around the field, as "x,y x,y x,y x,y": '
            "the start of row 1, its end, the end of the last row, its start."
        )
    rows, columns = int(size[1]), int(size[2])
    top = np.linspace(points[0], points[1], columns + 1)
    bottom = np.linspace(points[3], points[2], columns + 1)
    nodes = np.linspace(top, bottom, rows + 1)
    rings = np.stack([nodes[:-1, :-1], nodes[:-1, 1:], nodes[1:, 1:], nodes[1:, :-1]], axis=2)
    labels = [{"plot": f"R{row + 1}C{column + 1}"} for row in range(rows) for column in range(columns)]
    return Layout("--corners", labels, shapely.polygons(rings.reshape(-1, 4, 2)))


def _read(path: Path, options: MeasureOptions) -> Layout:
    shapes, id_field = read_shapes(path, options.encoding), options.plot_id
    fields = {name: values for name, values in shapes.fields.items() if any(values)}
    columns = {"plot": _names(path, fields, len(shapes.outlines), id_field)}
    naming = next((name for name, values in fields.items() if values is columns["plot"]), "")
    places = {name: values for name, values in fields.items() if is_place(name) and name != naming}
    recurring = len(set(columns["plot"])) < len(shapes.outlines)
    keys = list(zip(columns["plot"], *(places.values() if recurring else ()), strict=True))
    compared = {"treatment", *(fold(heading(name)) for name in options.factors)} - {"plot", "date", "image"}
    columns |= places | {
        heading(name): own for name, own in fields.items() if fold(heading(name)) in compared
    }
    plots: dict[tuple[str, ...], tuple[Labels, list[int]]] = {}
    outlines = shapely.make_valid(shapes.outlines)
    for number, (key, outline) in enumerate(zip(keys, outlines, strict=True)):
        if not outline.area > 0:
            kind = shapes.outlines[number].geom_type
            raise DataError(f"{path}: plot '{key[0]}' is a {kind} with no area. Draw plots as polygons.")
        labels = {name: values[number] for name, values in columns.items()}
        first, parts = plots.setdefault(key, (labels, []))
        if parts and (first != labels or not id_field):
            joining = "" if first != labels else ", or name this field with it if they are parts of one plot"
            raise DataError(
                f"{path}: several shapes are called '{key[0]}'. Pick a field that names each plot once with "
                f"--plot-id{joining}. Its fields: {', '.join(fields)}."
            )
        parts.append(number)
    labels_of, parts_of = zip(*plots.values(), strict=True)
    # Of a plot in several parts, an attribute holds only if all parts agree on it.
    attributes = {
        attribute_heading(name): [
            values[parts[0]] if len({values[part] for part in parts}) == 1 else "" for parts in parts_of
        ]
        for name, values in shapes.fields.items()
        if columns.get(name) is not values
        and columns.get(heading(name) if name != naming else "") is not values
    }
    numbers = {attribute_heading(name): kind for name, kind in shapes.numbers.items()}
    merged = np.array([shapely.union_all(outlines[parts]) for parts in parts_of])
    return Layout(str(path), list(labels_of), merged, shapes.crs, naming, attributes, numbers)


def _names(path: Path, columns: dict[str, list[str]], count: int, id_field: str | None) -> list[str]:
    """Name the plots by the chosen field, or by the one that plainly does."""
    if id_field:
        chosen = [key for key in columns if key.casefold() == id_field.casefold()]
        if not chosen:
            raise UsageError(f"--plot-id: {path} has no field '{id_field}'. It has: {', '.join(columns)}.")
    else:
        unique = [
            key
            for key, values in columns.items()
            if len(set(values)) == len(values) and heading(key) != "treatment"
        ]
        chosen = (
            [key for key in columns if heading(key) == "plot"]
            or [key for key in unique if re.search(r"plot|name|label", key.casefold())]
            or [key for key in unique if key.casefold() not in ("fid", "objectid", "id")]
            or unique[:1]
        )
        if not chosen:
            return [str(number) for number in range(1, count + 1)]
        if len(chosen) > 1:
            raise UsageError(
                f"{path}: several fields could name the plots ({listed(chosen)}). Pick one with --plot-id."
            )
    names = columns[id_field if id_field in columns else chosen[0]]
    if not all(names):
        raise DataError(
            f"{path}: shape {names.index('') + 1} has no '{chosen[0]}'. Fill it in, or pick --plot-id."
        )
    return names
