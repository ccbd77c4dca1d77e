"""``table``: train and score a paper's models, and write its tables."""

from collections.abc import Sequence
from pathlib import Path

from mmseg_crops.core.errors import UsageError
from mmseg_crops.core.folders import is_junk
from mmseg_crops.data.dataset import DataSet
from mmseg_crops.experiments.papers import PAPERS

_SMALLEST = 64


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
    if not dataset.has_masks:
        raise UsageError(
            f"{data}: has only points or boxes, and the papers' tables score masks. Use train and eval."
        )

    from mmseg_crops.deploy.components import import_components

    import_components(imports)
    from mmseg_crops.experiments.runs import TableRuns
    from mmseg_crops.experiments.tables import write_paper_tables

    chosen = {
        name: value for name, value in dict(working_size=size and tuple(size), crop=crop).items() if value
    }
    runs = TableRuns(out / "runs", dataset, iters, device, from_scratch, overwrite, chosen)
    write_paper_tables(out, spec, runs, configs, seeds, optimisers)
    return out
