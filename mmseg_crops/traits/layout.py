"""The plots on an orthomosaic: from a GeoJSON file, or as a grid between four corners."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyproj
import rasterio.features
import shapely
from rasterio import Affine

from mmseg_crops.errors import DataError, UsageError
from mmseg_crops.imaging.masks import count_values
from mmseg_crops.traits.design import Labels, heading, listed
from mmseg_crops.traits.ground import LON_LAT, Ground
from mmseg_crops.traits.options import MeasureOptions
from mmseg_crops.traits.sheet import Box

_MOST_PLOTS = 100_000
_LARGEST_FILE = 200 << 20


@dataclass(frozen=True)
class Layout:
    """Plot outlines in the user's coordinates."""

    source: str
    #: Each plot's ``plot``, and its ``treatment`` if the file has one.
    labels: list[Labels]
    outlines: np.ndarray
    crs: pyproj.CRS | None = None

    @classmethod
    def of(cls, options: MeasureOptions) -> Layout | None:
        """Read whichever layout the options give."""
        if options.plots:
            return _read(Path(options.plots), options.plot_id)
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
    if not size or not 0 < int(size[1]) * int(size[2]) <= _MOST_PLOTS:
        raise UsageError(
            f"--grid is ROWSxCOLUMNS, such as 4x6, with at most {_MOST_PLOTS:,} plots; not '{grid}'."
        )
    numbers = re.findall(r"-?\d+(?:\.\d+)?", corners)
    points = np.array(numbers, float).reshape(-1, 2) if len(numbers) == 8 else None
    if points is None or not shapely.Polygon(points).is_valid:
        raise UsageError(
            '--corners takes four points in order around the field, as "x,y x,y x,y x,y": '
            "the start of row 1, its end, the end of the last row, its start."
        )
    rows, columns = int(size[1]), int(size[2])
    top, bottom = (
        np.linspace(points[0], points[1], columns + 1),
        np.linspace(points[3], points[2], columns + 1),
    )
    nodes = np.linspace(top, bottom, rows + 1)
    rings = np.stack([nodes[:-1, :-1], nodes[:-1, 1:], nodes[1:, 1:], nodes[1:, :-1]], axis=2)
    labels = [{"plot": f"R{row + 1}C{column + 1}"} for row in range(rows) for column in range(columns)]
    return Layout("--corners", labels, shapely.polygons(rings.reshape(-1, 4, 2)))


def _read(path: Path, id_field: str | None) -> Layout:
    if path.stat().st_size > _LARGEST_FILE:
        raise DataError(
            f"{path}: over {_LARGEST_FILE >> 20} MB, too large for plots. Check that it is the right file."
        )
    try:
        content = json.loads(path.read_bytes())
        features = [content] if content["type"] == "Feature" else content["features"]
        features = [
            feature for feature in features if feature["geometry"]
        ]  # a GIS leaves deleted shapes as null
        fields = [{"id": feature.get("id")} | (feature.get("properties") or {}) for feature in features]
        outlines = [shapely.geometry.shape(feature["geometry"]) for feature in features]
        if not np.isfinite(shapely.get_coordinates(outlines)).all():
            raise ValueError("a coordinate is not finite")
        named = (content.get("crs") or {}).get("properties") or {}
        crs = named.get("name") or named.get("code")
        crs = pyproj.CRS.from_user_input(crs) if crs else None
    except (
        ValueError,
        KeyError,
        TypeError,
        AttributeError,
        IndexError,
        RuntimeError,
        shapely.errors.ShapelyError,
    ) as error:
        cause = f"no {error}" if isinstance(error, KeyError) else error
        raise DataError(
            f"{path}: not GeoJSON plots ({cause}). Export the plots' layer as GeoJSON."
        ) from error
    if not 0 < len(outlines) <= _MOST_PLOTS:
        raise DataError(
            f"{path}: holds {len(outlines):,} shapes. Give 1 to {_MOST_PLOTS:,} polygons, one a plot."
        )
    plots: dict[str, tuple[Labels, list]] = {}
    for name, own, outline in zip(_names(path, fields, id_field), fields, outlines, strict=True):
        if not outline.area > 0 and not shapely.make_valid(outline).area > 0:
            raise DataError(
                f"{path}: plot '{name}' is a {outline.geom_type} with no area. Draw plots as polygons."
            )
        labels = {heading(key): _text(value) for key, value in own.items() if heading(key) == "treatment"}
        plots.setdefault(name, ({"plot": name} | labels, []))[1].append(
            shapely.make_valid(shapely.force_2d(outline))
        )
    merged = np.array([shapely.union_all(parts) for _, parts in plots.values()])
    return Layout(str(path), [labels for labels, _ in plots.values()], merged, crs)


def _text(value: Any) -> str:
    whole = isinstance(value, float) and value.is_integer()
    return "" if value is None else str(int(value) if whole else value).strip()


def _names(path: Path, fields: list[dict[str, Any]], id_field: str | None) -> list[str]:
    """Name the plots by the chosen field, or by the one that plainly does."""
    keys = dict.fromkeys(key for own in fields for key in own)
    columns = {key: [_text(own.get(key)) for own in fields] for key in keys}
    columns = {key: values for key, values in columns.items() if any(values)}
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
            return [str(number) for number in range(1, len(fields) + 1)]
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
