"""``mmseg-crops train``."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from mmseg_crops.cli.model_flags import Imports


def command(
    config: Annotated[str, Argument(help="A config file, or a name: fast, kale/upernet_swin_cam_arm, ...")],
    data: Annotated[Path | None, Option("--data", metavar="DATA", help="A prepared data set.")] = None,
    work_dir: Annotated[Path | None, Option(metavar="DIR", help="Default: work_dirs/CONFIG.")] = None,
    minutes: Annotated[float | None, Option(metavar="N", help="The budget, validation included.")] = None,
    iters: Annotated[int | None, Option(metavar="N", help="The budget in steps; a seed repeats it.")] = None,
    epochs: Annotated[float | None, Option(metavar="N", help="The budget in passes over the photos.")] = None,
    resume: Annotated[bool, Option("--resume", help="Continue the run in the work folder.")] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the run in the work folder.")] = False,
    init: Annotated[str | None, Option(metavar="MODEL", help="Start from a trained model.")] = None,
    pretrained: Annotated[
        str | None, Option(metavar="FILE|none", help="Backbone weights, in place of the download.")
    ] = None,
    teacher: Annotated[
        str | None, Option(metavar="MODEL", help="Also learn from a larger model's masks.")
    ] = None,
    unlabelled: Annotated[
        list[Path] | None, Option(metavar="PHOTOS", help="More photos, for the teacher to label.")
    ] = None,
    device: Annotated[
        str | None, Option(metavar="D", help="cpu, cuda, cuda:1, mps... Default: CUDA if it works.")
    ] = None,
    batch: Annotated[int | None, Option(metavar="N", help="Crops a step.")] = None,
    seed: Annotated[int | None, Option(metavar="N", help="Default: the config's.")] = None,
    amp: Annotated[bool, Option("--amp", help="Mixed precision for one of upstream's configs.")] = False,
    imports: Imports = None,
) -> None:
    """Train a model, and keep the one that scores best on val."""
    given: dict[str, Any] = locals() | {"imports": imports or (), "unlabelled": unlabelled or ()}
    from mmseg_crops.api.train import train

    train(**given)
