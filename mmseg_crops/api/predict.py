"""``predict``: masks, measurements and a report for photos, folders, videos and orthomosaics."""

import errno
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mmseg_crops.api.load import Model, Runtime
from mmseg_crops.console import log, track
from mmseg_crops.core.files import file_digest, write_text
from mmseg_crops.core.folder_lock import WHOLE, shard_part
from mmseg_crops.core.output_folder import OutputFolder
from mmseg_crops.data.listing import listing
from mmseg_crops.errors import DataError, UsageError, explain
from mmseg_crops.inference.campaign import Campaign, Job
from mmseg_crops.inference.overlap import in_order, opencv_on_one_thread
from mmseg_crops.inference.results import Receipt, ResultFolder
from mmseg_crops.inference.scale import check_scale
from mmseg_crops.inference.sources import Source, find_sources, parse_shard
from mmseg_crops.inference.workload import count_tiles
from mmseg_crops.traits.options import MeasureOptions
from mmseg_crops.traits.outputs import TABLES_AND_REPORT, adopt_results

if TYPE_CHECKING:
    from mmseg_crops.traits.survey import Findings

_LISTED = 5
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
    findings: Findings | None


def predict(
    model: str | Path,
    inputs: str | Path | Sequence[str | Path],
    out: str | Path,
    *,
    scale: float | None = None,
    only: str | None = None,
    labelme: bool = False,
    shard: str | tuple[int, int] | None = None,
    overwrite: bool = False,
    backend: str = "auto",
    device: str = "auto",
    precision: str = "auto",
    imports: Sequence[str] = (),
    **options: Any,
) -> Prediction:
    """Segment and measure ``inputs``. Results in ``out`` that still hold are kept, so a stopped call resumes.

    Args:
        model: A ``model.pth``, a ``model.onnx``, a work folder or a built-in name.
        inputs: Photos, folders, videos and GeoTIFFs.
        out: The folder for masks, overlays, tables and the report.
        scale: Multiplies the input's sides before the network. By default it is chosen for each input.
        only: ``"masks"`` leaves out overlays, tables and the report.
        labelme: Also write pre-labels for LabelMe.
        shard: ``"I/N"`` does every Nth input. A last call without it writes the tables.
        overwrite: Replace earlier results. A mask that a person has corrected is still kept.
        backend, device, precision, imports: As for :func:`load`.
        options: The fields of :class:`MeasureOptions`.

    Raises:
        DataError: Some inputs could not be read. All others are finished by then.
    """
    if only not in (None, "masks"):
        raise UsageError(f"--only takes 'masks', not '{only}'.")
    check_scale(scale)
    out, measuring = Path(out), MeasureOptions(**options)
    position, shards = (0, 1) if shard is None else parse_shard(shard)
    opened = Model(model, Runtime(backend, device, precision), imports)
    paths = [Path(inputs)] if isinstance(inputs, str | Path) else [Path(path) for path in inputs]
    sources = find_sources(paths, out)
    settings = _settings(opened, scale, measuring, only)
    with OutputFolder(out, WHOLE if shard is None else shard_part(position, shards)) as files:
        folder = ResultFolder(files, settings, opened.card.classes)
        adopt_results(files, [files.root / _LEAST_SURE], has_results=bool(folder.receipts))
        campaign = Campaign(opened.card, folder, scale, measuring, None, labelme)
        if only is None:
            from mmseg_crops.traits.survey import Survey  # a third of the time to a first mask

            campaign.survey = Survey(files, opened.card.classes, opened.card.palette, measuring)
            campaign.survey.expect([s.name for s in sources], any(s.is_mosaic for s in sources))
        files.require_free([files.root / _LEAST_SURE] if labelme else [])
        folder.claim(sources, sources[position::shards], overwrite)
        if shard is None and overwrite:
            _remove_tables(files)
            if campaign.survey:
                campaign.survey.forget()
        return _run(opened, campaign, sources, sources[position::shards], None if shard is None else shards)


def _run(
    model: Model, campaign: Campaign, sources: Sequence[Source], share: Sequence[Source], shards: int | None
) -> Prediction:
    """Do what is left of ``share``. Unless this is one of several ``shards``, write the tables."""
    folder, out = campaign.folder, campaign.folder.root
    jobs = [job for source in share if (job := campaign.job_for(source))]
    fresh = [job for job in jobs if job.receipt is None]
    if len(fresh) < len(share):
        log.info("%d of %d masks are there already.", len(share) - len(fresh), len(share))
    if shards is None and campaign.survey:
        jobs += _corrected_earlier(campaign, sources)
    if corrected := [job.source.name for job in jobs if job.receipt and folder.is_corrected(job.receipt)]:
        log.warning(
            listing("Masks that a person may have corrected are kept as they are", corrected, _LISTED)
        )
    if unsegmented := [job for job in jobs if job.receipt is None]:
        campaign.predictor = model.predictor(count_tiles(unsegmented, model.card, campaign.scale))
    if shards is None and fresh and not campaign.survey:
        _remove_tables(folder.files)
    failures = dict(_work(campaign, jobs))

    done = [folder.receipts[s.stem] for s in share if s.name not in failures]
    segmented = sum(job.source.name not in failures for job in fresh)
    log.info("Segmented %d of %d inputs. Masks: %s", segmented, len(share), out / "masks")
    _report_doubts(done)
    findings = None
    if shards:
        log.info("When all %d shards are done, run the same command without --shard to merge them.", shards)
    elif campaign.survey:
        rows = [row for receipt in done + _earlier(campaign, sources) for row in receipt.rows]
        findings = campaign.survey.finish(rows, failures) if rows else None
    if campaign.labelme:
        _report_prelabels(campaign, done, in_order_of_doubt=shards is None)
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
    }


def _work(campaign: Campaign, jobs: Sequence[Job]) -> Iterator[tuple[str, str]]:
    """Run the jobs, and yield the name and the problem of each that fails."""

    def attempt(job: Job) -> tuple[str, str] | None:
        try:
            campaign.run(job)
        except (DataError, OSError) as error:
            if isinstance(error, OSError) and error.errno in (
                errno.ENOSPC,
                errno.EDQUOT,
                errno.EROFS,
                errno.EFBIG,
            ):
                raise  # no later input would fare better
            message, path = explain(error) or str(error), str(job.source.path)
            return job.source.name, message if job.source.path.name in message else f"{path}: {message}"
        return None

    photos = [job for job in jobs if job.kind == "photo"]
    # One thread more than the backend keeps busy: while it decodes or writes, the others run the network.
    lanes = campaign.predictor.backend.lanes if campaign.predictor else 1
    with opencv_on_one_thread():
        yield from filter(
            None, track(in_order(attempt, photos, lanes + 1, ahead=8), "Predicting", len(photos))
        )
        yield from filter(None, (attempt(job) for job in jobs if job.kind != "photo"))


def _corrected_earlier(campaign: Campaign, sources: Sequence[Source]) -> list[Job]:
    """Return the work on other inputs in the tables, whose masks have changed since they were measured."""
    stems, folder = {source.stem for source in sources}, campaign.folder
    changed = [
        Source(Path(r.source), r.name, r.stem)
        for r in folder.receipts.values()
        if r.stem not in stems and r.measured and r.mask != folder.mask_digest(r)
    ]
    return [job for source in changed if folder.holding(source) and (job := campaign.job_for(source))]


def _earlier(campaign: Campaign, sources: Sequence[Source]) -> list[Receipt]:
    """Return the results of earlier calls, for other inputs, that stay in the tables."""
    stems = {source.stem for source in sources}
    others = [receipt for stem, receipt in campaign.folder.receipts.items() if stem not in stems]
    kept = [r for r in others if r.describes(Path(r.source)) and campaign.is_measured(r)]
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


def _report_doubts(done: Sequence[Receipt]) -> None:
    noted = [receipt for receipt in done if receipt.facts["note"]]
    for receipt in noted[:_LISTED]:
        log.warning("%s: %s", receipt.name, receipt.facts["note"])
    if len(noted) > _LISTED:
        log.warning("%d more inputs have such a note.", len(noted) - _LISTED)


def _report_prelabels(campaign: Campaign, done: Sequence[Receipt], in_order_of_doubt: bool) -> None:
    photos = sorted(
        (r for r in done if r.kind == "photo"), key=lambda r: (not r.facts["note"], r.facts["confidence"])
    )
    if len(photos) < len(done):
        log.warning("Only photos get pre-labels. Cut a GeoTIFF into photos with `mmseg-crops tiles`.")
    for path in campaign.corrected:
        log.info("%s may have been edited, so it is left as it is.", path)
    if photos and in_order_of_doubt:
        lines = [f"{r.facts['confidence']:.3f}  {r.stem}.json" for r in photos]
        path = campaign.folder.root / _LEAST_SURE
        campaign.folder.files.write(path, write_text, "\n".join(lines) + "\n")
        log.info("Pre-labels to correct first (all are in %s):\n  %s", path, "\n  ".join(lines[:_LISTED]))
