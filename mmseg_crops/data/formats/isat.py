"""ISAT's JSON: one file a photo, with polygons in layers."""

from collections.abc import Sequence
from pathlib import Path, PureWindowsPath

from mmseg_crops.core.errors import DataError
from mmseg_crops.core.text import read_json
from mmseg_crops.data.formats.annotation import Reading
from mmseg_crops.data.formats.shape_files import ShapeFile, read_shape_files
from mmseg_crops.data.formats.source_folder import PhotoIndex, SourceFolder
from mmseg_crops.data.options import Options
from mmseg_crops.data.shapes.fields import as_side
from mmseg_crops.data.shapes.labelme_shapes import parse_shape

TITLE = "ISAT JSON"


def recognises(source: SourceFolder) -> bool:
    """Look for a JSON file that names the tool, and has its objects."""
    return source.has_json_with("ISAT", "objects")


def read(source: SourceFolder, options: Options, earlier: Sequence[str]) -> Reading:
    """Read every JSON file."""
    return read_shape_files(_read, source.with_suffix(".json"), source, options, earlier)


def _read(index: PhotoIndex, encoding: str | None, path: Path) -> ShapeFile | None:
    content, photo = read_json(path, encoding), index.find(path, [path.stem])
    info, objects = (content.get(name) if isinstance(content, dict) else None for name in ("info", "objects"))
    if not (
        isinstance(info, dict) and isinstance(objects, list) and all(isinstance(o, dict) for o in objects)
    ):
        if photo:
            raise DataError(
                f"{path}: named like a photo, but not an ISAT file. Save it again, or move it away."
            )
        return None
    name = PureWindowsPath(str(info.get("name", ""))).name
    if not (photo := photo or index.find(path, [name])):
        raise DataError(f"{path}: its photo {name!r:.200} was not found. Put it beside this file.")
    sides = info.get("height"), info.get("width")
    shape = (as_side(sides[0], str(path)), as_side(sides[1], str(path))) if all(sides) else None
    try:
        layers = sorted(enumerate(objects, 1), key=lambda entry: float(entry[1].get("layer", entry[0])))
    except (TypeError, ValueError) as error:
        raise DataError(f"{path}: a layer is no number. Save the file again in ISAT.") from error
    keys = {"label": "category", "points": "segmentation", "group_id": "group"}
    shapes = ((n, {key: own.get(theirs) for key, theirs in keys.items()}) for n, own in layers)
    return photo, shape, [region for n, outline in shapes if (region := parse_shape(path, n, outline))]
