"""``measure``: tables, maps and a report from masks of any origin."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mmseg_crops.console import log
from mmseg_crops.core.output_folder import OutputFolder, State
from mmseg_crops.data.labels import Naming
from mmseg_crops.data.listing import listing
from mmseg_crops.data.workers import each
from mmseg_crops.errors import DataError, UsageError
from mmseg_crops.imaging.masks import IGNORE
from mmseg_crops.imaging.photos import photo_shape, read_photo_with_alpha
from mmseg_crops.inference.overlap import opencv_on_one_thread
from mmseg_crops.traits.mask_set import MaskFile, MaskSet, find_masks
from mmseg_crops.traits.options import MeasureOptions
from mmseg_crops.traits.outputs import REPORT, adopt_results
from mmseg_crops.traits.survey import Findings, Survey


def measure(
    masks: str | Path | Sequence[str | Path],
    out: str | Path,
    *,
    photos: str | Path | None = None,
    classes: str | Sequence[str] | None = None,
    map: Mapping[str, str] | Iterable[str] | None = None,
    overwrite: bool = False,
    **options: Any,
) -> Findings:
    """Measure the plants in ``masks``.

    Args:
        masks: Mask files, GeoTIFFs or folders of them; a data set; or a prediction folder.
        out: The folder for the tables, overlays and report.
        photos: The photos that the masks are of, for colour, capture time, markers and overlays.
        classes: The names of the masks' values, from 0. Our own masks carry theirs.
        map: ``FROM=CLASS`` rules, where ``FROM`` is a value or ``#rrggbb``.
        overwrite: Replace earlier results.
        options: The fields of :class:`MeasureOptions`.

    Raises:
        DataError: Some masks could not be measured. All others are finished by then.
    """
    out, measuring, naming = Path(out), MeasureOptions(**options), Naming.parse(classes, map)
    inputs = [Path(masks)] if isinstance(masks, str | Path) else [Path(path) for path in masks]
    files = find_masks(inputs, out, Path(photos) if photos else None)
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
) -> Findings:
    reading = MaskSet(files, naming, measuring.given_encoding)
    failures = {
        f.source.name: reading.failures[f.source.path] for f in files if f.source.path in reading.failures
    }
    readable = [file for file in files if file.source.name not in failures]
    if readable:
        survey = Survey(folder, reading.classes, reading.palette, measuring)
        survey.expect([file.source.name for file in files], any(file.is_mosaic for file in files))
        survey.forget()
        with opencv_on_one_thread():
            for file, problem in each(lambda file: _add(survey, reading, file), readable, "Measuring"):
                if problem:
                    failures[file.source.name] = str(problem)
    if len(failures) == len(files):
        raise DataError(listing("No mask could be measured", list(failures.values()), 20))
    findings = survey.finish([file.source.name for file in files], failures)
    if failures:
        raise DataError(listing("The other masks are measured, but not these", list(failures.values())))
    return findings


def _add(survey: Survey, reading: MaskSet, file: MaskFile) -> None:
    source = file.source
    if file.is_mosaic:
        survey.add_mosaic(
            source.name,
            source.path,
            file.photo,
            overlay=source.stem,
            translate=reading.translator(source.path),
        )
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
    survey.add_photo(source.name, mask, rgb, photo=file.photo, overlay=source.stem)
