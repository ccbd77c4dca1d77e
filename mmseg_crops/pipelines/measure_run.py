"""One call of ``measure``: read each mask with its photo, and measure it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mmseg_crops.core.console import listing, log
from mmseg_crops.core.errors import DataError, UsageError
from mmseg_crops.core.output_folder import OutputFolder, State
from mmseg_crops.core.parallel import map_files, opencv_on_one_thread
from mmseg_crops.data.labels import Naming
from mmseg_crops.imaging.centres import counted_in
from mmseg_crops.imaging.masks import IGNORE
from mmseg_crops.imaging.photos import photo_shape, read_photo_with_alpha
from mmseg_crops.pipelines.mask_set import MaskFile, MaskSet, find_masks
from mmseg_crops.pipelines.measure_batch import MeasureBatch, Totals
from mmseg_crops.trials.options import MeasureOptions
from mmseg_crops.trials.result_files import REPORT, adopt_results


def measure_masks(
    inputs: Sequence[Path],
    out: Path,
    photos: Path | None,
    naming: Naming,
    measuring: MeasureOptions,
    overwrite: bool,
) -> Totals:
    """Do the work of :func:`mmseg_crops.measure`."""
    if measuring.keep_doubtful:
        raise UsageError("--keep-doubtful is for predict: measure takes every mask as right. Leave it out.")
    if measuring.bands and not photos:
        raise UsageError("--bands names the bands of the mosaic. Give that with --photos.")
    files = find_masks(inputs, out, photos, measuring.height_files)
    alone = [file.source.name for file in files if not file.photo]
    if (photos or measuring.marker) and len(alone) == len(files):
        need = f"No photo in {photos} is named like a mask" if photos else "--marker needs the photos"
        raise UsageError(f"{need}. Give --photos FOLDER, with {files[0].source.path.stem}.jpg and so on.")
    if photos and alone:
        log.warning(listing("Masks without a photo, which get no colour, time or marker", alone, 5))

    with OutputFolder(out) as folder:
        adopt_results(folder)
        # The report is written last, so a stopped run has none.
        if not overwrite and folder.state(out / REPORT) in (State.OURS, State.ADOPTED):
            raise UsageError(f"{out} holds results. Choose another --out, or replace them with --overwrite.")
        return _measure(folder, files, naming, measuring)


def _measure(
    folder: OutputFolder, files: Sequence[MaskFile], naming: Naming, measuring: MeasureOptions
) -> Totals:
    reading = MaskSet(files, naming, measuring.encoding)
    failures = {
        f.source.name: reading.failures[f.source.path] for f in files if f.source.path in reading.failures
    }
    readable = [file for file in files if file.source.name not in failures]
    if readable:
        counted = counted_in((file.source.path, reading.centres(file.source.path)) for file in readable)
        measurer = MeasureBatch(folder, reading.classes, reading.palette, measuring, *counted)
        mosaics = {file.source.name: file.source.path for file in files if file.is_mosaic}
        measurer.expect([file.source.name for file in files], mosaics)
        measurer.forget()
        with opencv_on_one_thread():
            for file, problem in map_files(lambda file: _add(measurer, reading, file), readable, "Measuring"):
                if problem:
                    failures[file.source.name] = str(problem)
    if len(failures) == len(files):
        raise DataError(listing("No mask could be measured", list(failures.values()), 20))
    totals = measurer.finish([file.source.name for file in files], failures)
    if failures:
        raise DataError(listing("The other masks are measured, but not these", list(failures.values())))
    return totals


def _add(measurer: MeasureBatch, reading: MaskSet, file: MaskFile) -> None:
    source = file.source
    shared: dict[str, Any] = dict(overlay=source.stem, centres=reading.centres(source.path))
    if file.is_mosaic:
        measurer.check_mosaic(source.name, source.stem, file.photo or source.path, bool(file.photo))
        translate = reading.translator(source.path)
        measurer.add_mosaic(source.name, source.path, file.photo, translate=translate, **shared)
        return
    mask, rgb = reading.read(source.path), None
    if file.photo:
        if (shape := photo_shape(file.photo)) != mask.shape:
            raise DataError(
                f"{source.path} is {mask.shape[1]}×{mask.shape[0]}, but {file.photo} shows as "
                f"{shape[1]}×{shape[0]}. Save the mask at its photo's size, or leave --photos out."
            )
        rgb, valid = read_photo_with_alpha(file.photo)
        mask = mask if valid is None else np.where(valid, mask, np.uint8(IGNORE))
    measurer.add_photo(source.name, mask, rgb, photo=file.photo, **shared)
