"""Trains the configs of a paper, and writes its tables and figures."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mmseg_crops.core.console import log
from mmseg_crops.core.output_folder import OutputFolder
from mmseg_crops.experiments.formats import markdown, write_formats
from mmseg_crops.experiments.papers import OPTIMISERS, Paper
from mmseg_crops.experiments.pictures import draw_losses, draw_side_by_side
from mmseg_crops.experiments.rows import Result, complexity_rows, score_rows
from mmseg_crops.experiments.runs import COUNTED_AT, PICTURE_SIDE, TableRuns
from mmseg_crops.imaging.masks import read_mask
from mmseg_crops.imaging.overlay import colour_mask, shrunk
from mmseg_crops.imaging.photos import read_photo

_PICTURE, _LOSSES = "predictions.png", "optimisers.png"
_TABLES = ("ablation", "comparison", "complexity")
_RESULTS = (_PICTURE, *(f"{name}.{kind}" for name in _TABLES for kind in ("md", "tex", "csv")))


def write_paper_tables(
    out: Path, spec: Paper, runs: TableRuns, configs: Mapping[str, str | Path], seeds: int, optimisers: bool
) -> None:
    """Do the work of :func:`mmseg_crops.table`."""
    with OutputFolder(out) as folder:
        results = [out / name for name in (*_RESULTS, *[_LOSSES] * optimisers)]
        if folder.is_new and (out / "runs" / next(iter(configs))).exists():
            folder.adopt([*results, out / _LOSSES])
        folder.require_free(results)
        runs.get_weights(list(configs.values()))
        records = {
            name: [runs.run(name, config, seed) for seed in range(seeds)] for name, config in configs.items()
        }
        _write_tables(folder, spec, runs, records)
        folder.write(out / _PICTURE, draw_side_by_side, _predictions(runs, list(configs)))
        if optimisers:
            proposed = spec.comparison[-1]
            curves = {"warmup_adam": records[proposed][0]["curve"]} | {
                label: runs.curve(f"{proposed}_{label}", configs[proposed], changes)
                for label, changes in OPTIMISERS.items()
            }
            folder.write(out / _LOSSES, draw_losses, curves)
    log.info("The tables are in %s.", out)


def _write_tables(
    folder: OutputFolder, spec: Paper, runs: TableRuns, records: Mapping[str, list[dict[str, Any]]]
) -> None:
    # All are timed now, and not as each was trained: a table may take days, and move between machines.
    timed = {name: runs.milliseconds(name) for name in records}
    results = {name: Result.of(seeds, timed[name][0]) for name, seeds in records.items()}
    scenes, first = [sample.scene for sample in runs.samples], next(iter(records.values()))
    width, height = runs.shared["working_size"]
    method = (
        f"Scored on {len(scenes)} test photos of {len(set(scenes))} scenes, "
        f"after {runs.shared['steps']} steps "
        f"of {runs.shared['batch']} crops of {runs.shared['crop']} px from photos at {width}×{height}; "
        f"the mean of {len(first)} seed(s). "
        "Intervals are 95% bootstrap intervals over scenes, and leave out the spread between seeds. "
        "The paper's figures are from its own private data and schedule, and do not compare with ours."
    )
    proposed = spec.comparison[-1]
    compared = [*spec.comparison, *(name for name in records if name not in spec.printed)]
    against = {name: None if name == proposed else proposed for name in compared}
    cost = "Multiply-adds at {}×{}. Time: the median for a whole test photo in {}.".format(
        *COUNTED_AT, timed[proposed][1]
    )
    for name, rows, caption in (
        ("ablation", score_rows(spec, spec.ablations, results, scenes), method),
        ("comparison", score_rows(spec, against, results, scenes), method),
        ("complexity", complexity_rows(results), cost),
    ):
        write_formats(folder, name, rows, caption)
        log.info("\n%s", markdown(rows, caption))


def _predictions(runs: TableRuns, names: Sequence[str]) -> dict[str, list[np.ndarray]]:
    masks = {"labels": [shrunk(read_mask(sample.mask), PICTURE_SIDE) for sample in runs.shown]}
    masks |= {name: runs.masks(name) for name in names}
    columns = {
        title: [colour_mask(mask, runs.dataset.palette) for mask in column] for title, column in masks.items()
    }
    return {"photo": [shrunk(read_photo(s.photo), PICTURE_SIDE) for s in runs.shown]} | columns
