"""Annotation formats. Each module is one :class:`~mmseg_crops.data.formats.annotation.Format`."""

from collections.abc import Sequence
from importlib import import_module

from mmseg_crops.core.console import listing, log
from mmseg_crops.core.errors import DataError, UsageError
from mmseg_crops.core.text import read_json, read_text
from mmseg_crops.data.formats import instances
from mmseg_crops.data.formats.annotation import Format, Reading
from mmseg_crops.data.formats.source_folder import SourceFolder
from mmseg_crops.data.options import Options

#: Modules of this folder. Outlines come first, because masks beside them were usually exported from them.
_NAMES = ("labelme", "isat", "coco", "yolo", "voc", "phenobench", "masks", "voc_boxes", "points")
FORMATS: dict[str, Format] = {name: import_module(f"{__name__}.{name}") for name in _NAMES}


def read_annotations(source: SourceFolder, options: Options, earlier: Sequence[str]) -> Reading:
    """Recognise the format of a source and read it. ``earlier`` classes keep their ids."""
    if options.format and options.format not in FORMATS:
        raise UsageError(f"--format {options.format}: choose one of {', '.join(FORMATS)}.")
    chosen = "masks" if options.masks else options.format
    present = [chosen] if chosen else [name for name, reader in FORMATS.items() if reader.recognises(source)]
    if {"voc", "phenobench"} & set(present):
        present = [name for name in present if name not in ("masks", "voc_boxes")]
    if options.instances:
        return _with_instances(source, options, earlier, present)
    if not present:
        raise _nothing_found(source, options)
    if len(present) > 1:
        choice = f"{source.root} holds annotations in several formats: {', '.join(present)}."
        if options.unlabelled == "background":
            raise DataError(f"{choice} With --unlabelled background, choose one with --format.")
        log.warning(f"{choice} Only {present[0]} is read; --format chooses another.")
    reading = FORMATS[present[0]].read(source, options, earlier)
    log.info(f"Found {len(reading.annotations)} photos labelled as {FORMATS[present[0]].TITLE}.")
    if named := [name for name in options.count if not reading.counted and name.casefold() != "none"]:
        raise UsageError(
            f"--count {named[0]}: a mask of classes does not tell its plants apart. If each id in it is one "
            f"plant, give --instances {named[0]} instead."
        )
    return reading


def _with_instances(
    source: SourceFolder, options: Options, earlier: Sequence[str], present: Sequence[str]
) -> Reading:
    if options.format not in (None, "masks", "voc", "phenobench"):
        raise UsageError(f"--instances reads masks, not {options.format}. For shapes, give --count.")
    semantic = [name for name in present if name in ("voc", "phenobench")]
    if semantic:
        reading = instances.add_to(FORMATS[semantic[0]].read(source, options, earlier), source, options)
    else:
        reading = instances.read(source, options, earlier)
    log.info(f"Found {len(reading.annotations)} photos with {instances.TITLE}.")
    return reading


def _nothing_found(source: SourceFolder, options: Options) -> DataError:
    broken = []
    for path in source.with_suffix(".json", ".csv", ".tsv")[:20]:
        try:
            (read_json if path.suffix.lower() == ".json" else read_text)(path, options.encoding)
        except DataError as error:
            broken.append(error)
    return DataError(
        f"{source.root}: {len(source.photos)} photos, but no annotations. "
        f"Expected one of: {', '.join(reader.TITLE for reader in FORMATS.values())}. "
        "If masks are not in a folder named masks, add --masks DIR."
        + (f"\n{listing('Unreadable', broken)}" if broken else "")
    )
