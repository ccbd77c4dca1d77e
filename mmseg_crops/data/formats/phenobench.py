"""PhenoBench's folders: ``images`` and ``semantics``, beside masks of instances and of visibility."""

from collections.abc import Sequence
from dataclasses import replace

from mmseg_crops.core.folders import name_key
from mmseg_crops.data.formats.annotation import Reading
from mmseg_crops.data.formats.masks import read_pairs
from mmseg_crops.data.formats.source_folder import SourceFolder
from mmseg_crops.data.labels import without_background
from mmseg_crops.data.options import Options

TITLE = "PhenoBench's semantic masks"
_OTHERS = {f"{part}_{kind}" for part in ("plant", "leaf") for kind in ("instances", "visibility")}


def recognises(source: SourceFolder) -> bool:
    """Look for its folders."""
    folders = {name_key(photo.parent.name) for photo in source.photos}
    return "semantics" in folders and bool(folders & _OTHERS)


def read(source: SourceFolder, options: Options, earlier: Sequence[str]) -> Reading:
    """Read ``semantics``. Its 3 and 4 are the crops and weeds that the photo shows under half of."""
    masks = [path for path in source.photos if name_key(path.parent.name) == "semantics"]
    photos = [path for path in source.photos if name_key(path.parent.name) not in {"semantics", *_OTHERS}]
    names = without_background(options.naming.classes) or ["crop", "weed"]
    if len(names) == 2:
        target = options.naming.target
        own = {
            value: target(value) or target(name) or name
            for value, name in zip("1234", names * 2, strict=True)
        }
        options = replace(options, naming=replace(options.naming, renames={**options.naming.renames, **own}))
    return read_pairs(source, source, photos, masks, options, earlier)
