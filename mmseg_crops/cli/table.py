"""``mmseg-crops table``."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from mmseg_crops.cli.model_flags import Imports


def command(
    paper: Annotated[str, Argument(metavar="wucai|kale")],
    data: Annotated[Path, Option("--data", metavar="DATA", help="A prepared data set.")],
    out: Annotated[Path, Option(metavar="DIR", help="For the runs and the tables. The same call resumes.")],
    iters: Annotated[
        int | None, Option(metavar="N", help="Steps a model. Default: the paper's schedule.")
    ] = None,
    size: Annotated[
        tuple[int, int] | None, Option(metavar="W H", help="What photos shrink to. Default: fits the steps.")
    ] = None,
    crop: Annotated[
        int | None, Option(metavar="PIXELS", help="Side of a training crop. Default: fits the steps.")
    ] = None,
    seeds: Annotated[int, Option(metavar="N", help="Runs a model, which adds their spread.")] = 1,
    also: Annotated[list[str] | None, Option(metavar="CONFIG", help="Another model to compare.")] = None,
    optimisers: Annotated[
        bool, Option("--optimisers", help="Also plot the loss of three optimisers.")
    ] = False,
    from_scratch: Annotated[bool, Option("--from-scratch", help="Use no pretrained weights.")] = False,
    device: Annotated[
        str | None, Option(metavar="D", help="cpu, cuda, cuda:1, mps... Default: CUDA if it works.")
    ] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Train everything again.")] = False,
    imports: Imports = None,
) -> None:
    """Train and score a paper's models, and write its tables."""
    given: dict[str, Any] = locals() | {"also": also or (), "imports": imports or ()}
    from mmseg_crops.api.table import table

    table(**given)
