"""One call of ``eval``: score a split, and write the scores and the report."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

from mmseg_crops.core.console import log
from mmseg_crops.core.errors import DataError, UsageError
from mmseg_crops.core.files import write_json
from mmseg_crops.core.output_folder import output_file
from mmseg_crops.data.dataset import DataSet, Sample
from mmseg_crops.imaging.overlay import shrunk
from mmseg_crops.inference.count_scores import score_counts
from mmseg_crops.inference.evaluation import Scorer, match_classes, samples_of, worst_photos
from mmseg_crops.inference.scale.choice import scaled
from mmseg_crops.inference.tiler import tiles_for
from mmseg_crops.inference.views import PhotoView
from mmseg_crops.pipelines.model_loading import Model
from mmseg_crops.scoring.confusion import as_text, summarise

_WORST, _WORST_SIDE = 12, 800


def evaluate_split(
    opened: Model,
    dataset: DataSet,
    split: str,
    scale: float | None,
    mapping: Sequence[str],
    json: str | Path | None,
    report: str | Path | None,
    match_px: float | None = None,
) -> dict[str, Any]:
    """Do the work of :func:`mmseg_crops.evaluate`."""
    samples = samples_of(dataset, split)
    table = match_classes(dataset, opened.card.classes, mapping)
    card, labelled = opened.card, {int(table[index]) for index in dataset.counted} - {0}
    counts = labelled & set(card.counting.counted) if card.counting else labelled
    if not (counts or (card.has_masks and dataset.has_masks)):
        raise DataError(
            f"{dataset.root}: has no labels of the kind that {opened.name} gives, so nothing is scored. "
            "Prepare it with --count CLASS, or pair the classes with --map."
        )
    if match_px and not counts:
        raise UsageError(f"--match-px is for counts, and {dataset.root} has no plants that the model counts.")
    with _draft(json) as json_draft, _draft(report) as report_draft:
        tiles = len(samples) * tiles_for(opened.card, opened.card.scale.working_shape)
        predictor = opened.predictor(tiles)
        scorer = Scorer(predictor, dataset, table, scale)
        matrices, counted = scorer.run(samples)
        metrics = summarise(matrices.sum(0), predictor.classes) | {"split": split, "images": len(samples)}
        if counts:
            metrics["counts"] = score_counts(card, counted, match_px, [sample.scene for sample in samples])
            metrics["photos"] = [sample.photo.name for sample in samples]
        log.info("%s", as_text(metrics))
        if json_draft:
            write_json(json_draft, metrics)
        if report_draft:
            from mmseg_crops.report.evaluation import write_evaluation_report

            worst = [_worst_photo(scorer, samples[at], score) for score, at in worst_photos(matrices, _WORST)]
            facts = {"model": opened.name, "data": str(dataset.root), "run by": predictor.backend.name}
            title = f"{opened.name} on {split}"
            write_evaluation_report(report_draft, metrics, title=title, worst=worst, facts=facts)
            log.info("Report: %s", report)
    return metrics


def _draft(target: str | Path | None) -> AbstractContextManager[Path | None]:
    return nullcontext() if target is None else output_file(Path(target), "scores")


def _worst_photo(scorer: Scorer, sample: Sample, score: float) -> Any:
    from mmseg_crops.report.evaluation import WorstPhoto

    view = PhotoView(sample.photo)
    factor = _WORST_SIDE / max(view.shape)
    pictures = view.at_least(scaled(view.shape, factor, factor)).rgb, *scorer.masks(sample)
    return WorstPhoto(sample.photo.name, score, *(shrunk(picture, _WORST_SIDE) for picture in pictures))
