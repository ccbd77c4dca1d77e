"""``table``: train and score a paper's models, and write its tables."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from mmseg_crops.console import log
from mmseg_crops.core.output_folder import OutputFolder
from mmseg_crops.data.dataset import DataSet
from mmseg_crops.errors import UsageError
from mmseg_crops.imaging.folders import is_junk
from mmseg_crops.imaging.masks import read_mask
from mmseg_crops.imaging.overlay import colour_mask, shrunk
from mmseg_crops.imaging.photos import read_photo
from mmseg_crops.tables.formats import markdown, write_formats
from mmseg_crops.tables.papers import OPTIMISERS, PAPERS, Paper
from mmseg_crops.tables.pictures import draw_losses, draw_side_by_side
from mmseg_crops.tables.rows import Result, complexity_rows, score_rows

if TYPE_CHECKING:
    from mmseg_crops.engine.table_runs import TableRuns

_SMALLEST = 64
_PICTURE, _LOSSES = "predictions.png", "optimisers.png"
_TABLES = ("ablation", "comparison", "complexity")
_RESULTS = (_PICTURE, *(f"{name}.{kind}" for name in _TABLES for kind in ("md", "tex", "csv")))


def table(
    paper: str,
    data: str | Path,
    out: str | Path,
    *,
    iters: int | None = None,
    size: tuple[int, int] | None = None,
    crop: int | None = None,
    seeds: int = 1,
    also: Sequence[str | Path] = (),
    optimisers: bool = False,
    from_scratch: bool = False,
    device: str | None = None,
    overwrite: bool = False,
    imports: Sequence[str] = (),
) -> Path:
    """Write the ablation, comparison and complexity tables of ``wucai`` or ``kale`` into ``out``.

    The same call continues after a stop, and one with more ``seeds`` or configs trains only those.

    Args:
        iters: Steps for each model. The default is the paper's schedule.
        size: The width and height that photos shrink to. The default suits the number of steps.
        crop: The side of a training crop, a multiple of 32. Likewise.
        also: More configs for the comparison, such as ``fast``.
        optimisers: Also plot the proposed model's loss under warm-up Adam, Adam and Adadelta.
        from_scratch: Use no pretrained weights.
    """
    if paper not in PAPERS:
        raise UsageError(f"There is no paper '{paper}'. Choose from: {', '.join(PAPERS)}.")
    if seeds < 1:
        raise UsageError(f"--seeds is {seeds}. Give a number above 0.")
    if size and min(size) < _SMALLEST:
        raise UsageError(f"--size is {size[0]} {size[1]}. Give a width and a height of {_SMALLEST} or more.")
    if crop is not None and (crop < _SMALLEST or crop % 32):
        raise UsageError(f"--crop is {crop}. Give a multiple of 32, from {_SMALLEST}.")
    spec, out = PAPERS[paper], Path(out)
    configs: dict[str, str | Path] = {name: f"{paper}/{name}" for name in spec.printed}
    for config in also:
        if Path(config).stem in configs:
            raise UsageError(f"--also {config}: the table has a row of that name already. Rename the file.")
        configs[Path(config).stem] = config
    if (
        not overwrite
        and out.is_dir()
        and not all(is_junk(path.name) for path in out.iterdir())
        and not (out / "runs" / next(iter(configs))).exists()
    ):
        raise UsageError(f"{out}: holds other files. Choose another --out, or pass --overwrite.")
    dataset = DataSet.open(data)

    from mmseg_crops.deploy.components import import_components

    import_components(imports)
    from mmseg_crops.engine.table_runs import TableRuns

    chosen = {
        name: value for name, value in dict(working_size=size and tuple(size), crop=crop).items() if value
    }
    runs = TableRuns(out / "runs", dataset, iters, device, from_scratch, overwrite, chosen)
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
    return out


def _write_tables(
    folder: OutputFolder, spec: Paper, runs: TableRuns, records: Mapping[str, list[dict[str, Any]]]
) -> None:
    from mmseg_crops.engine.table_runs import COUNTED_AT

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
    from mmseg_crops.engine.table_runs import PICTURE_SIDE

    masks = {"labels": [shrunk(read_mask(sample.mask), PICTURE_SIDE) for sample in runs.shown]}
    masks |= {name: runs.masks(name) for name in names}
    columns = {
        title: [colour_mask(mask, runs.dataset.palette) for mask in column] for title, column in masks.items()
    }
    return {"photo": [shrunk(read_photo(s.photo), PICTURE_SIDE) for s in runs.shown]} | columns
