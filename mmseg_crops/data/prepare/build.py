"""From a folder of annotations to a data set."""

import shlex
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import median

import numpy as np

from mmseg_crops.core.console import listing, log
from mmseg_crops.core.errors import DataError, UsageError
from mmseg_crops.core.output_folder import OutputFolder
from mmseg_crops.data.dataset import MARK, DataSet, PhotoRecord
from mmseg_crops.data.dataset_checks import set_problems
from mmseg_crops.data.formats import read_annotations
from mmseg_crops.data.formats.annotation import Annotation, Reading
from mmseg_crops.data.formats.source_folder import SourceFolder
from mmseg_crops.data.options import Options
from mmseg_crops.data.prepare.assign_splits import group_keys
from mmseg_crops.data.prepare.existing_dataset import ExistingDataset
from mmseg_crops.data.prepare.placing import place_in_splits
from mmseg_crops.data.prepare.staging import StagedSample, stage_samples
from mmseg_crops.data.prepare.updating import (
    count_as_before,
    keep_old,
    refuse_losses,
    refuse_renumbering,
    shares_photos,
)
from mmseg_crops.data.summary import summary
from mmseg_crops.imaging.masks import default_palette
from mmseg_crops.imaging.photos import PHOTO_SUFFIXES, photo_shape


def prepare_folder(folder: Path, root: Path, options: Options) -> DataSet:
    """Write or update the data set in ``root``. Unusable files are left out, and raised at the end."""
    folder = folder.parent if folder.is_file() and folder.suffix.lower() == ".json" else folder
    if not folder.is_dir():
        raise UsageError(
            f"{folder}: not a folder. Give the folder of photos and annotations; unpack an archive first."
        )
    for given in filter(None, (folder, options.masks)):
        if given.resolve().is_relative_to(root.resolve()):
            raise UsageError(f"{root}: holds the input {given}. Name another folder for the data set.")
    with OutputFolder(root) as out:
        return prepare_into(out, folder, ExistingDataset.find(out, options.overwrite), options)


def prepare_into(
    out: OutputFolder, folder: Path, earlier: ExistingDataset | None, options: Options
) -> DataSet:
    """Do the work of :func:`prepare_folder`. ``earlier`` is the data set to update."""
    root = out.root
    source = SourceFolder(folder.absolute(), root, options.encoding)
    if earlier and options.overwrite and not options.add and not shares_photos(source, earlier):
        earlier = None
    if earlier and (options.add or not options.overwrite):
        options = options.after(earlier.dataset.options())
    else:
        options = replace(options, naming=replace(options.naming, drops_unused=True))

    reading = read_annotations(source, options, earlier.dataset.classes if earlier else ())
    if earlier and options.add:
        count_as_before(earlier, reading)
    annotations = _one_for_each_photo(reading) + _unlabelled(source, reading, options)
    group_keys(options.group_by, [str(source.relative(a.photo)) for a in annotations])
    with out.replacing(MARK) as draft:
        staged = stage_samples(draft / "new", annotations, reading, options)
        if reading.problems and (options.whole or not staged):
            raise DataError(listing("Nothing was written, because files cannot be used", reading.problems))
        if not staged:
            raise DataError(f"{folder}: no photo has labels. Give annotations the names of their photos.")
        sources = [_printable(str(source.relative(item.annotation.photo))) for item in staged]
        old = earlier.recognise(staged, sources, by_path=not options.add) if earlier else {}
        if earlier:
            if not options.overwrite:
                refuse_renumbering(earlier, reading.classes)
            if options.add:
                keep_old(draft, staged, sources, earlier, old, reading, options)
            elif not options.overwrite:
                refuse_losses(earlier, earlier.others_than(old.values()), reading)
        records = place_in_splits(draft, staged, sources, earlier, old, options)
        palette, scale = default_palette(len(reading.classes)), _scale(staged, earlier, options)
        dataset = DataSet(root, reading.classes, palette, scale, reading.counted, reading.unmasked)
        dataset.save(draft, records, options.lasting())
    _report(dataset, records)
    if reading.problems:
        heading = f"{root} was written without the files that cannot be used"
        raise DataError(f"{listing(heading, reading.problems)}\nCorrect them, and run the command again.")
    return dataset


def _one_for_each_photo(reading: Reading) -> list[Annotation]:
    by_photo: dict[Path, list[Annotation]] = {}
    for annotation in reading.annotations:
        by_photo.setdefault(annotation.photo, []).append(annotation)
    chosen = []
    for photo, rivals in by_photo.items():
        rivals = [a for a in rivals if not a.model_labelled] or rivals
        if len(rivals) == 1:
            chosen += rivals
        else:
            files = " and ".join(str(a.file) for a in rivals[:3])
            reading.problems.append(f"{photo}: is labelled more than once, in {files}. Keep one.")
    return chosen


def _unlabelled(source: SourceFolder, reading: Reading, options: Options) -> list[Annotation]:
    labelled = reading.accounted | {annotation.photo for annotation in reading.annotations}
    photos = []
    for photo in source.photos:
        try:
            if photo not in labelled:
                if photo.suffix.lower() not in PHOTO_SUFFIXES:
                    photo_shape(photo)
                photos.append(photo)
        except DataError as error:
            reading.problems.append(str(error))
    if options.unlabelled == "background":
        log.info(f"{len(photos)} photos without labels are taken as all background.")
        return [
            Annotation(p, p, lambda shape: np.zeros(shape, np.uint8), split=source.split_of(p))
            for p in photos
        ]
    if photos:
        heading = "Photos without labels are left out; if they show no plants, add --unlabelled background"
        log.warning(listing(heading, [source.relative(photo) for photo in photos]))
    return []


def _scale(staged: Sequence[StagedSample], earlier: ExistingDataset | None, options: Options) -> float | None:
    scales = [item.mm_per_px for item in staged if item.mm_per_px]
    if options.mm_per_px or not scales:
        return options.mm_per_px or (earlier.dataset.mm_per_px if earlier and not options.overwrite else None)
    if len(scales) == len(staged) and max(scales) < 1.5 * min(scales):
        return median(scales)
    log.warning(
        f"{len(scales)} of {len(staged)} photos have {min(scales):.3g} to {max(scales):.3g} mm a pixel, "
        "so the set has no single scale. Cut them with one `tiles --mm-per-px`, or give --mm-per-px here."
    )
    return None


def _printable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()


def _report(dataset: DataSet, records: Mapping[str, PhotoRecord]) -> None:
    log.info(summary(dataset, records.values()))
    if count := sum(record.model_labelled for record in records.values()):
        log.info(
            f"{count} pre-labels are in train only. Untick model_labelled in LabelMe once a photo is checked."
        )
    if empty := [record.source for record in records.values() if set(record.pixels | record.plants) == {"0"}]:
        log.info(listing("Labelled as all background", empty, 5))
    for scene, size in Counter(record.scene for record in records.values()).most_common(1):
        if size > max(3, len(records) / 3):
            log.warning(
                f"{size} photos are one scene with {scene}, and share a split. "
                "If that is wrong, add --no-scenes."
            )
    problems = set_problems(dataset, records)
    for problem in problems:
        log.warning(f"Warning: {problem.message}")
    if not any(problem.fatal for problem in problems):
        log.info(
            f"Wrote {dataset.root}. Look it over: mmseg-crops check {shlex.quote(dataset.root.as_posix())}"
        )
