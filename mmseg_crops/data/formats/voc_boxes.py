"""Pascal VOC's XML, as LabelImg and CVAT write it: one file a photo, with a box for each object."""

from collections.abc import Sequence
from pathlib import Path, PureWindowsPath
from xml.etree import ElementTree

from mmseg_crops.core.errors import DataError
from mmseg_crops.core.text import read_bytes, read_text
from mmseg_crops.data.formats.annotation import Reading
from mmseg_crops.data.formats.shape_files import ShapeFile, read_shape_files
from mmseg_crops.data.formats.source_folder import PhotoIndex, SourceFolder
from mmseg_crops.data.formats.voc import with_listed_splits
from mmseg_crops.data.options import Options
from mmseg_crops.data.shapes.fields import as_label, as_points, as_side
from mmseg_crops.data.shapes.regions import Region

TITLE = "Pascal VOC boxes"


def recognises(source: SourceFolder) -> bool:
    """Look for an XML file with a box."""
    return any(b"<bndbox" in read_bytes(path).replace(b"\0", b"") for path in _files(source))


def read(source: SourceFolder, options: Options, earlier: Sequence[str]) -> Reading:
    """Read every XML file."""
    reading = read_shape_files(_read, _files(source), source, options, earlier)
    return with_listed_splits(reading, source, "main", options)


def _files(source: SourceFolder) -> list[Path]:
    """A GIS leaves files such as ``a.png.aux.xml``."""
    return [path for path in source.with_suffix(".xml") if not path.name.lower().endswith(".aux.xml")]


def _read(index: PhotoIndex, encoding: str | None, path: Path) -> ShapeFile | None:
    try:
        root = ElementTree.fromstring(read_text(path, encoding).lstrip())
    except ElementTree.ParseError as error:
        raise DataError(f"{path}: not valid XML ({error}). Save it again.") from error
    if root.tag != "annotation":
        return None
    name = PureWindowsPath(root.findtext("filename", "").strip()).name
    if not (photo := index.find(path, [path.stem, name])):
        raise DataError(f"{path}: its photo {name!r:.200} was not found. Put it beside this file.")
    height, width = (root.findtext(f"size/{side}", "").strip() for side in ("height", "width"))
    known = height.strip("0") and width.strip("0")  # LabelImg writes 0 for a size that it could not read
    regions = []
    for number, entry in enumerate(root.iterfind("object"), 1):
        where = f"{path}: object {number}"
        corners = as_points(
            [entry.findtext(f"bndbox/{key}") for key in ("xmin", "ymin", "xmax", "ymax")], where
        )
        label = as_label(entry.findtext("name"), where)
        regions.append(Region(label, f"object {number}", is_outline=False, box=corners - 0.5))
    return photo, (as_side(height, str(path)), as_side(width, str(path))) if known else None, regions
