"""CSV files of x and y: one named like each photo, or one for all with a column that names the photo."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath

from mmseg_crops.core.errors import DataError
from mmseg_crops.core.folders import name_key
from mmseg_crops.data.formats.annotation import Annotation, Reading
from mmseg_crops.data.formats.source_folder import PhotoIndex, SourceFolder, split_named
from mmseg_crops.data.labels import without_background
from mmseg_crops.data.options import Options
from mmseg_crops.data.shapes.painter import Painter
from mmseg_crops.data.shapes.point_rows import read_point_rows
from mmseg_crops.data.shapes.regions import Region

TITLE = "CSV with the columns x and y"


def recognises(source: SourceFolder) -> bool:
    """Look for a table with those columns."""
    for path in source.with_suffix(".csv", ".tsv"):
        with suppress(DataError):
            if read_point_rows(path, source.encoding, "") is not None:
                return True
    return False


def read(source: SourceFolder, options: Options, earlier: Sequence[str]) -> Reading:
    """Read every table. Points without a class are of the one that the flags or the old set name."""
    index, problems, accounted = PhotoIndex(source, source.photos), [], set()
    named = [*options.count, *without_background(options.naming.classes), *earlier[1:], "plant"]
    shapes: dict[tuple[Path, Path], list[Region]] = {}
    for path in source.with_suffix(".csv", ".tsv"):
        try:
            own = index.find(path, [path.stem])
            accounted |= {own} if own else set()
            for written, regions in _by_photo(path, own, options.encoding, named[0]).items():
                if photo := _find(source, index, path, written) if written else own:
                    shapes.setdefault((path, photo), []).extend(regions)
                else:
                    problems.append(
                        f"{path}: its photo {written or path.stem!r:.200} was not found. Put it beside this "
                        "file, and name it in a column image or by this file's name."
                    )
        except DataError as error:
            problems.append(str(error))
    painter = Painter(((path, regions) for (path, _), regions in shapes.items()), (), options, earlier)
    annotations = [
        Annotation.of(
            painter, path, photo, regions, split=source.split_of(photo, path) or split_named(path.stem)
        )
        for (path, photo), regions in shapes.items()
    ]
    return Reading.of(painter, annotations, problems, accounted)


def _by_photo(path: Path, own: Path | None, encoding: str | None, label: str) -> dict[str, list[Region]]:
    rows = read_point_rows(path, encoding, label)
    if rows is None and own:
        raise DataError(f"{path}: has no columns x and y. Name its columns in a first line, such as: x,y")
    found: dict[str, list[Region]] = {}
    for written, region in rows or ():
        found.setdefault(written, []).extend([region] if region else [])
    places = [region.points for regions in found.values() for region in regions if region.points is not None]
    if places and all((abs(place) <= 1).all() for place in places):
        raise DataError(f"{path}: its x and y are all under 1. Give them in pixels, not as fractions.")
    return found or ({"": []} if own else {})


def _find(source: SourceFolder, index: PhotoIndex, path: Path, written: str) -> Path | None:
    place = PurePosixPath(written.replace("\\", "/"))
    if photo := index.at(path.parent, written) or index.at(source.root, written):
        return photo
    return index.find(
        path, [name_key(place.name), name_key(place.stem)], place if place.parent.name else None
    )
