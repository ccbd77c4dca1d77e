"""The plots on an orthomosaic: from a file, or as a grid between four corners."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyproj
import rasterio.features
import shapely
from rasterio import Affine

from mmseg_crops.core.console import listed
from mmseg_crops.core.errors import DataError, UsageError
from mmseg_crops.geo.ground import LON_LAT, Ground
from mmseg_crops.geo.vector_files import MOST_PLOTS, read_shapes
from mmseg_crops.imaging.masks import count_values
from mmseg_crops.plants.windowed_mask import Box
from mmseg_crops.trials.design import Labels, heading, is_place
from mmseg_crops.trials.options import MeasureOptions


@dataclass(frozen=True)
class Layout:
    """Plot outlines in the user's coordinates."""

    source: str
    #: Each plot's ``plot``, its ``treatment`` if the file has one, and its block if ids start again in each.
    labels: list[Labels]
    outlines: np.ndarray
    crs: pyproj.CRS | None = None

    @classmethod
    def of(cls, options: MeasureOptions) -> Layout | None:
        """Read whichever layout the options give."""
        if options.plots:
            return _read(Path(options.plots), options.plot_id, options.encoding)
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


class PlotCover:
    """Counts each plot's pixels by class, tile by tile. A pixel belongs to the plots that hold its centre."""

    def __init__(self, outlines: np.ndarray) -> None:
        self.outlines = outlines
        self.tree = shapely.STRtree(outlines)
        self.pixels = np.zeros((len(outlines), 256), np.int64)

    def __call__(self, box: Box, mask: np.ndarray) -> None:
        for plot in self.tree.query(shapely.box(box[1], box[0], box[3], box[2])):
            bounds = np.reshape(self.outlines[plot].bounds, (2, 2))
            left, top = np.maximum(np.floor(bounds[0]), box[1::-1]).astype(int).tolist()
            right, bottom = np.minimum(np.ceil(bounds[1]), box[:1:-1]).astype(int).tolist()
            if bottom > top and right > left:
                window = mask[top - box[0] : bottom - box[0], left - box[1] : right - box[1]]
                # The nudge gives a centre on the line between two plots to just one of them.
                origin = Affine.translation(left + 1e-4, top + 1.3e-4)
                inside = rasterio.features.geometry_mask(
                    [self.outlines[plot]], window.shape, origin, invert=True
                )
                self.pixels[plot] += count_values(window[inside])

    def members(self, centres: np.ndarray) -> np.ndarray:
        """Return pairs (2×N) of a plant and a plot that holds its centre."""
        return self.tree.query(shapely.points(centres + np.array([1e-4, 1.3e-4])), "intersects")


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


def _read(path: Path, id_field: str | None, encoding: str | None) -> Layout:
    shapes = read_shapes(path, encoding)
    fields = {name: values for name, values in shapes.fields.items() if any(values)}
    columns = {"plot": _names(path, fields, len(shapes.outlines), id_field)}
    if len(set(columns["plot"])) < len(shapes.outlines):
        columns |= {
            name: values
            for name, values in fields.items()
            if is_place(name) and values is not columns["plot"]
        }
    keys = list(zip(*columns.values(), strict=True))
    columns |= {heading(name): values for name, values in fields.items() if heading(name) == "treatment"}
    plots: dict[tuple[str, ...], tuple[Labels, list]] = {}
    for number, (key, outline) in enumerate(zip(keys, shapely.make_valid(shapes.outlines), strict=True)):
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
        parts.append(outline)
    merged = np.array([shapely.union_all(parts) for _, parts in plots.values()])
    return Layout(str(path), [labels for labels, _ in plots.values()], merged, shapes.crs)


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
