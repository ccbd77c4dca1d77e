"""Reading a format that has one file of shapes for each photo."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from mmseg_crops.core.errors import DataError
from mmseg_crops.core.folders import name_key
from mmseg_crops.core.parallel import map_files
from mmseg_crops.data.formats.annotation import Annotation, Reading
from mmseg_crops.data.formats.source_folder import PhotoIndex, SourceFolder
from mmseg_crops.data.options import Options
from mmseg_crops.data.shapes.painter import Painter
from mmseg_crops.data.shapes.regions import Region
from mmseg_crops.imaging.photos import Shape

#: A file's photo, the size that it states, and its shapes.
ShapeFile = tuple[Path, Shape | None, list[Region]]


def read_shape_files(
    parse: Callable[[PhotoIndex, str | None, Path], ShapeFile | None],
    paths: Sequence[Path],
    source: SourceFolder,
    options: Options,
    earlier: Sequence[str],
) -> Reading:
    """``parse`` takes the photos, the encoding and a path. It returns None for a file of another kind."""
    job = partial(parse, PhotoIndex(source, source.photos), options.encoding)
    files, problems, broken = {}, [], set()
    for path, file in map_files(job, paths, "Reading labels"):
        if isinstance(file, DataError):
            problems.append(str(file))
            broken.add(name_key(path.stem))
        elif file:
            files[path] = file
    painter = Painter(((path, file[2]) for path, file in files.items()), (), options, earlier)
    annotations = [
        Annotation.of(painter, path, photo, regions, shape=shape, split=source.split_of(photo, path))
        for path, (photo, shape, regions) in files.items()
    ]
    accounted = {photo for photo in source.photos if name_key(photo.stem) in broken}
    return Reading.of(painter, annotations, problems, accounted)
