"""LabelMe's JSON, of every version, and X-AnyLabeling's: one file a photo."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PureWindowsPath

import numpy as np

from mmseg_crops.core.console import log
from mmseg_crops.core.errors import DataError
from mmseg_crops.core.folders import name_key
from mmseg_crops.core.parallel import map_files
from mmseg_crops.core.text import read_json, read_lines
from mmseg_crops.data.formats.annotation import Annotation, Reading
from mmseg_crops.data.formats.source_folder import PhotoIndex, SourceFolder
from mmseg_crops.data.options import Options
from mmseg_crops.data.shapes.fields import as_side
from mmseg_crops.data.shapes.labelme_shapes import decode_base64, parse_shapes
from mmseg_crops.data.shapes.painter import Painter
from mmseg_crops.data.shapes.regions import Region
from mmseg_crops.imaging.photos import Shape, open_image, orientation, read_header, upright, upright_shape

TITLE = "LabelMe JSON"


@dataclass(frozen=True)
class _File:
    photo: Path
    embedded: bool
    shape: Shape | None
    regions: list[Region]
    model_labelled: bool


def recognises(source: SourceFolder) -> bool:
    """Look for a JSON file with shapes."""
    return source.has_json_with("shapes")


def read(source: SourceFolder, options: Options, earlier: Sequence[str]) -> Reading:
    """Read every JSON file. A ``labels.txt``, as LabelMe takes it, gives the order of the classes."""
    index = PhotoIndex(source, source.photos)
    files: dict[Path, _File] = {}
    problems, stems = [], set()
    for path, file in map_files(
        partial(_read, index, options), source.with_suffix(".json"), "Reading labels"
    ):
        if isinstance(file, DataError):
            problems.append(str(file))
            stems.add(name_key(path.stem))
        elif file:
            files[path] = file
            stems |= {name_key(path.stem)} if file.embedded else set()
    lists = source.named("labels.txt", "classes.txt")
    listed = read_lines(lists[0], options.encoding) if lists else ()
    painter = Painter(((path, file.regions) for path, file in files.items()), listed, options, earlier)
    annotations = [
        Annotation.of(
            painter,
            path,
            file.photo,
            file.regions,
            shape=file.shape,
            embedded=partial(_embedded, path, options) if file.embedded else None,
            split=source.split_of(file.photo, path),
            model_labelled=file.model_labelled,
        )
        for path, file in files.items()
    ]
    exports = {path.parent for path in source.named("label_viz.png")}
    accounted = {photo for photo in source.photos if name_key(photo.stem) in stems or photo.parent in exports}
    return Reading.of(painter, annotations, problems, accounted)


def _read(index: PhotoIndex, options: Options, path: Path) -> _File | None:
    content = read_json(path, options.encoding)
    if not isinstance(content, dict) or not {"shapes", "imagePath", "imageData"} & set(content):
        if index.find(path, [path.stem]):
            raise DataError(
                f"{path}: named like a photo, but not a LabelMe file. Save it again, or move it away."
            )
        return None
    regions, flags = parse_shapes(path, content.get("shapes")), content.get("flags")
    height, width = content.get("imageHeight"), content.get("imageWidth")
    shape = (as_side(height, str(path)), as_side(width, str(path))) if height and width else None

    written = content.get("imagePath")
    written = written if isinstance(written, str) else ""
    name = PureWindowsPath(written)
    photo = index.at(path.parent, written)
    exact = photo is not None and name_key(photo.stem) == name_key(path.stem)
    if not exact:
        # Renaming a pair leaves the old name inside, and by now that may be another photo's.
        own = index.find(
            path, [name.name, path.stem] if name_key(name.stem) == name_key(path.stem) else [path.stem]
        )
        if photo and own and own.parent == path.parent:
            log.warning(f"{path}: names {written}, but is taken to belong to {own.name} beside it.")
            photo = own
        photo = photo or own or index.find(path, [name.name, name.stem])
    embedded = False
    if content.get("imageData") and not (photo and exact and _plainly_fits(photo, shape)):
        embedded = not (photo and _same_picture(photo, path, decode_base64(content["imageData"], str(path))))
    elif photo is None:
        raise DataError(f"{path}: its photo {written!r:.200} was not found. Put it beside this file.")
    model_labelled = isinstance(flags, dict) and bool(flags.get("model_labelled"))
    return _File(photo if photo and not embedded else path, embedded, shape, regions, model_labelled)


def _embedded(path: Path, options: Options) -> bytes:
    # Read again, so that thousands of photos need not wait in memory.
    return decode_base64(read_json(path, options.encoding)["imageData"], str(path))


def _plainly_fits(photo: Path, shape: Shape | None) -> bool:
    try:
        header = read_header(photo)
        return header.turn == 1 and header.shape == shape
    except DataError:
        return False


def _same_picture(photo: Path, path: Path, embedded: bytes) -> bool:
    """The embedded copy is what was labelled. The file is the better copy, if it shows the same."""
    try:
        shape, picture = _miniature(photo, None)
    except DataError:
        return False
    try:
        labelled_shape, labelled = _miniature(path, embedded)
    except DataError:
        return True
    return shape == labelled_shape and float(np.abs(picture - labelled).mean()) < 3


def _miniature(path: Path, content: bytes | None) -> tuple[Shape, np.ndarray]:
    with open_image(path, content) as image:
        shape, turn = upright_shape(image), orientation(image)
        image.draft("RGB", (128, 128))
        return shape, upright(np.asarray(image.convert("RGB").resize((32, 32)), np.float32), turn)
