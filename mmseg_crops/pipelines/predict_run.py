"""One call of ``predict``: which inputs need work, and what is written once they are done."""

import errno
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mmseg_crops.core.console import listing, log, track
from mmseg_crops.core.errors import DataError, UsageError, explain
from mmseg_crops.core.files import file_digest, write_text
from mmseg_crops.core.folder_lock import WHOLE, shard_part
from mmseg_crops.core.output_folder import OutputFolder
from mmseg_crops.core.parallel import opencv_on_one_thread, parallel_map
from mmseg_crops.inference.scale.choice import check_scale
from mmseg_crops.pipelines.advice import labelling_advice
from mmseg_crops.pipelines.inputs import InputFile, find_inputs, parse_shard
from mmseg_crops.pipelines.model_loading import Model
from mmseg_crops.pipelines.predict_batch import Job, PredictBatch
from mmseg_crops.pipelines.result_store import ResultEntry, ResultStore
from mmseg_crops.pipelines.workload import count_tiles
from mmseg_crops.trials.options import MeasureOptions
from mmseg_crops.trials.result_files import TABLES_AND_REPORT, adopt_results

if TYPE_CHECKING:
    from mmseg_crops.pipelines.measure_batch import Totals


_LISTED = 5
_DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EFBIG)
_LEAST_SURE = "labelme/least_sure.txt"


@dataclass(frozen=True)
class Prediction:
    """What a call left in ``out``."""

    out: Path
    #: The mask of each input of this call, by its name in the tables. For a video, the folder of its frames'.
    masks: dict[str, Path]
    #: How many of them this call made; the others were there already.
    segmented: int
    #: The totals and the report; None for a shard, or with ``only="masks"``.
    findings: Totals | None


def predict_inputs(
    model: Model,
    inputs: Sequence[Path],
    out: Path,
    measuring: MeasureOptions,
    *,
    scale: float | None = None,
    only: str | None = None,
    labelme: bool = False,
    shard: str | tuple[int, int] | None = None,
    overwrite: bool = False,
) -> Prediction:
    """Do the work of :func:`mmseg_crops.predict`."""
    if only not in (None, "masks"):
        raise UsageError(f"--only takes 'masks', not '{only}'.")
    check_scale(scale)
    position, shards = (0, 1) if shard is None else parse_shard(shard)
    sources = find_inputs(inputs, out, measuring.height_files)
    settings = _settings(model, scale, measuring, only)
    with OutputFolder(out, WHOLE if shard is None else shard_part(position, shards)) as files:
        folder = ResultStore(files, settings, model.card.classes)
        adopt_results(files, [files.root / _LEAST_SURE], has_results=bool(folder.entries))
        batch = PredictBatch(model.card, folder, scale, measuring, None, labelme)
        if only is None:
            # Importing it takes a third of the time to a first mask.
            from mmseg_crops.pipelines.measure_batch import MeasureBatch

            card = model.card
            counted = (card.counting.counted, card.counting.unmasked) if card.counting else ()
            batch.measurer = MeasureBatch(files, card.classes, card.palette, measuring, *counted)
            batch.measurer.expect([s.name for s in sources], {s.name: s.path for s in sources if s.is_mosaic})
        files.require_free([files.root / _LEAST_SURE] if labelme else [])
        folder.claim(sources, sources[position::shards], overwrite)
        if shard is None and overwrite:
            _remove_tables(files)
            if batch.measurer:
                batch.measurer.forget()
        return _run(model, batch, sources, sources[position::shards], None if shard is None else shards)


def _run(
    model: Model,
    batch: PredictBatch,
    sources: Sequence[InputFile],
    share: Sequence[InputFile],
    shards: int | None,
) -> Prediction:
    """Do what is left of ``share``. Unless this is one of several ``shards``, write the tables."""
    folder, out = batch.folder, batch.folder.root
    jobs = [job for source in share if (job := batch.job_for(source))]
    fresh = [job for job in jobs if job.entry is None]
    if len(fresh) < len(share):
        log.info("%d of %d masks are there already.", len(share) - len(fresh), len(share))
    if shards is None and batch.measurer:
        jobs += _corrected_earlier(batch, sources)
    if corrected := [job.source.name for job in jobs if job.entry and folder.is_corrected(job.entry)]:
        log.warning(
            listing("Masks that a person may have corrected are kept as they are", corrected, _LISTED)
        )
    if unsegmented := [job for job in jobs if job.entry is None]:
        batch.predictor = model.predictor(count_tiles(unsegmented, model.card, batch.scale))
    if shards is None and fresh and not batch.measurer:
        _remove_tables(folder.files)
    failures = dict(_work(batch, jobs))

    done = [folder.entries[s.stem] for s in share if s.name not in failures]
    segmented = sum(job.source.name not in failures for job in fresh)
    log.info("Segmented %d of %d inputs. Masks: %s", segmented, len(share), out / "masks")
    _report_doubts(batch, done)
    findings = None
    if shards:
        log.info("When all %d shards are done, run the same command without --shard to merge them.", shards)
    elif batch.measurer:
        entries = done + _earlier(batch, sources)
        advice = labelling_advice(model.name, _doubtful(batch, entries), batch.options.band_names)
        rows = [row for entry in entries for row in entry.rows]
        findings = batch.measurer.finish(rows, failures, advice) if rows else None
    if batch.labelme:
        _report_prelabels(batch, done, in_order_of_doubt=shards is None)
    if failures:
        total = len({source.name for source in share} | set(failures))
        heading = f"{len(failures)} of {total} inputs failed; the others are done."
        raise DataError("\n".join([heading, *failures.values()] if total > 1 else failures.values()))
    return Prediction(out, {r.name: folder.mask(r.name, r.stem, r.kind) for r in done}, segmented, findings)


def _settings(model: Model, scale: float | None, options: MeasureOptions, only: str | None) -> dict[str, Any]:
    """Return all that shapes a mask. Backend and device only change the rounding, and may differ by shard."""
    ground = None
    if scale is None and model.card.scale.mm_per_px:
        if only and (options.marker or options.design):
            raise UsageError(
                "--only masks reads no --marker or --design. Give --mm-per-px, or leave --only out."
            )
        design = options.design and Path(options.design).is_file() and file_digest(Path(options.design))
        ground = [options.mm_per_px, options.marker, design or None]
    return {
        "model": model.digest,
        "--scale": scale,
        "--precision": model.runtime.precision,
        "--mm-per-px, --marker or --design": ground,
    } | ({"--bands": list(options.band_names)} if options.bands else {})


def _work(batch: PredictBatch, jobs: Sequence[Job]) -> Iterator[tuple[str, str]]:
    """Run the jobs, and yield the name and the problem of each that fails."""

    def attempt(job: Job, work: Callable[[Job], None] = batch.run) -> tuple[str, str] | None:
        try:
            work(job)
        except (DataError, OSError) as error:
            if isinstance(error, OSError) and error.errno in _DISK_FULL:
                raise  # no later input would fare better
            message, path = explain(error) or str(error), str(job.source.path)
            return job.source.name, message if job.source.path.name in message else f"{path}: {message}"
        return None

    refused = dict(filter(None, (attempt(job, batch.check) for job in jobs if job.kind == "mosaic")))
    yield from refused.items()
    jobs = [job for job in jobs if job.source.name not in refused]
    photos = [job for job in jobs if job.kind == "photo"]
    # One thread more than the backend keeps busy: while it decodes or writes, the others run the network.
    lanes = batch.predictor.backend.lanes if batch.predictor else 1
    with opencv_on_one_thread():
        results = parallel_map(attempt, photos, lanes + 1, ahead=8)
        yield from filter(None, track(results, "Predicting", len(photos)))
        yield from filter(None, (attempt(job) for job in jobs if job.kind != "photo"))


def _corrected_earlier(batch: PredictBatch, sources: Sequence[InputFile]) -> list[Job]:
    """Return the work on other inputs in the tables, whose masks have changed since they were measured."""
    stems, folder = {source.stem for source in sources}, batch.folder
    changed = [
        InputFile(Path(r.source), r.name, r.stem)
        for r in folder.entries.values()
        if r.stem not in stems and r.measured and r.mask != folder.mask_digest(r)
    ]
    return [job for source in changed if folder.holding(source) and (job := batch.job_for(source))]


def _earlier(batch: PredictBatch, sources: Sequence[InputFile]) -> list[ResultEntry]:
    """Return the results of earlier calls, for other inputs, that stay in the tables."""
    stems = {source.stem for source in sources}
    others = [entry for stem, entry in batch.folder.entries.items() if stem not in stems]
    kept = [r for r in others if r.describes(Path(r.source)) and batch.is_measured(r)]
    if len(kept) < len(others):
        log.warning(
            "%d earlier masks are not in the tables: their photos are gone, changed or measured otherwise.",
            len(others) - len(kept),
        )
    return kept


def _remove_tables(folder: OutputFolder) -> None:
    """Delete tables that would no longer describe the masks."""
    for name in TABLES_AND_REPORT:
        folder.remove(folder.root / name)


def _doubtful(batch: PredictBatch, entries: Sequence[ResultEntry]) -> list[ResultEntry]:
    folder, by_plot = batch.folder, bool(batch.options.plots or batch.options.grid)
    return [
        entry
        for entry in entries
        if (entry.facts["note"] or (by_plot and entry.kind == "mosaic"))
        and not folder.is_edited(folder.mask(entry.name, entry.stem, entry.kind))
    ]


def _report_doubts(batch: PredictBatch, done: Sequence[ResultEntry]) -> None:
    by_plot = batch.measurer and (batch.options.plots or batch.options.grid)
    noted = [
        entry
        for entry in _doubtful(batch, done)
        if entry.facts["note"] and not (by_plot and entry.kind == "mosaic")
    ]
    if noted:
        lines = [f"{entry.name}: {entry.facts['note']}" for entry in noted]
        log.warning(listing("Doubtful, so check the mask", lines, _LISTED))


def _report_prelabels(batch: PredictBatch, done: Sequence[ResultEntry], in_order_of_doubt: bool) -> None:
    photos = sorted(
        (r for r in done if r.kind == "photo"), key=lambda r: (not r.facts["note"], r.facts["confidence"])
    )
    if len(photos) < len(done):
        log.warning("Only photos get pre-labels. Cut a GeoTIFF into photos with `mmseg-crops tiles`.")
    for path in batch.corrected:
        log.info("%s may have been edited, so it is left as it is.", path)
    if photos and in_order_of_doubt:
        lines = [f"{r.facts['confidence']:.3f}  {r.stem}.json" for r in photos]
        path = batch.folder.root / _LEAST_SURE
        batch.folder.files.write(path, write_text, "\n".join(lines) + "\n")
        log.info("Pre-labels to correct first (all are in %s):\n  %s", path, "\n  ".join(lines[:_LISTED]))
