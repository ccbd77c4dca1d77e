"""The labels of a whole mosaic, as LabelMe's shapes in its pixels."""

from pathlib import Path
from typing import Any

import shapely

from mmseg_crops.core.errors import DataError
from mmseg_crops.core.text import read_json
from mmseg_crops.data.shapes.labelme_shapes import labelme_shape, parse_shapes
from mmseg_crops.data.shapes.point_rows import read_point_rows
from mmseg_crops.geo.ground import LON_LAT, Ground
from mmseg_crops.geo.vector_files import read_shapes
from mmseg_crops.imaging.rasters import Raster

_CLASS_FIELDS = ("class", "label", "category")
_UNNAMED = "plant"


def labels_beside(mosaic: Path) -> Path | None:
    """Return the LabelMe file or the table of points that is named like a mosaic, if there is one."""
    table, shapes = mosaic.with_suffix(".csv"), mosaic.with_suffix(".json")
    if shapes.is_file() and isinstance(content := read_json(shapes, None), dict) and "shapes" in content:
        return shapes
    return table if table.is_file() and read_point_rows(table, None, _UNNAMED) is not None else None


def read_mosaic_labels(path: Path, mosaic: Path) -> list[dict[str, Any]]:
    """Read a LabelMe file, a table of x and y in pixels, or a layer of points or polygons from a GIS."""
    if not path.is_file():
        raise DataError(f"{path}: no such file. Check --labels.")
    if path.suffix.lower() in (".csv", ".tsv"):
        if (rows := read_point_rows(path, None, _UNNAMED)) is None:
            raise DataError(f"{path}: has no columns x and y. Name its columns in a first line, such as: x,y")
        points = [(r.label, r.points) for photo, r in rows if r and photo in ("", mosaic.name, mosaic.stem)]
        return [labelme_shape(label, "point", place.tolist()) for label, place in points if place is not None]
    with Raster(mosaic) as raster:
        ground = Ground(raster)
    content = read_json(path, None) if path.suffix.lower() == ".json" else None
    if not (isinstance(content, dict) and "shapes" in content):
        return _from_map(path, ground)
    parse_shapes(path, content["shapes"])
    if (size := (content.get("imageHeight"), content.get("imageWidth"))) not in ((None, None), ground.shape):
        raise DataError(
            f"{path}: was drawn on {size[1]}×{size[0]} pixels, which is not the size of {mosaic}."
        )
    return [shape for shape in content["shapes"] if shape["points"]]


def _from_map(path: Path, ground: Ground) -> list[dict[str, Any]]:
    layer = read_shapes(path, None, points=True)
    field = next((values for name, values in layer.fields.items() if name.casefold() in _CLASS_FIELDS), None)
    degrees = abs(shapely.get_coordinates(layer.outlines)).max() <= 180
    crs = (layer.crs or (LON_LAT if degrees else None)) if ground.on_earth else None
    shapes = []
    for number, drawn in enumerate(
        shapely.transform(layer.outlines, lambda at: ground.pixels(at, crs) - 0.5)
    ):
        label, parts = (field and field[number]) or _UNNAMED, shapely.get_parts(drawn)
        for part in parts:
            if isinstance(part, shapely.Point):
                shapes.append(labelme_shape(label, "point", [[part.x, part.y]]))
            elif isinstance(part, shapely.Polygon):
                outline = labelme_shape(
                    label, "polygon", shapely.get_coordinates(part.exterior)[:-1].tolist()
                )
                shapes.append(outline | {"group_id": number if len(parts) > 1 else None})
            else:
                raise DataError(f"{path}: shape {number + 1} is a {part.geom_type}. Draw points or polygons.")
    return shapes
