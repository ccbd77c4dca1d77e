"""``mmseg-crops prepare``."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option


def command(
    source: Annotated[Path, Argument(metavar="SRC", help="A folder of photos and their annotations.")],
    data: Annotated[Path, Argument(metavar="DATA", help="The data set to write or update.")],
    masks: Annotated[Path | None, Option(metavar="DIR", help="The folder of mask images.")] = None,
    classes: Annotated[
        str | None, Option(metavar="a,b,c", help="In the order of their ids, the background first.")
    ] = None,
    map: Annotated[
        list[str] | None,
        Option(metavar="FROM=CLASS", help="FROM is a label, a value or #rrggbb. Repeatable."),
    ] = None,
    count: Annotated[
        list[str] | None, Option(metavar="CLASS", help="Each shape of this class is one plant. Repeatable.")
    ] = None,
    instances: Annotated[
        str | None, Option(metavar="CLASS", help="Each id in a mask is one plant of this class.")
    ] = None,
    split: Annotated[
        str | None, Option(metavar="70,20,10", help="The shares of train, val and test.")
    ] = None,
    group_by: Annotated[
        str | None, Option(metavar="REGEX", help="Photos whose names give the same match share a split.")
    ] = None,
    priority: Annotated[
        str | None, Option(metavar="a,b", help="Classes that win where shapes overlap, strongest first.")
    ] = None,
    format: Annotated[
        str | None, Option(metavar="NAME", help="labelme, coco, masks and so on, if SRC holds several.")
    ] = None,
    mask_frame: Annotated[
        str | None, Option(metavar="upright|stored", help="stored: the labels ignore EXIF orientation.")
    ] = None,
    encoding: Annotated[
        str | None, Option(metavar="NAME", help="Of annotations that are not UTF-8, such as gbk.")
    ] = None,
    mm_per_px: Annotated[float | None, Option(metavar="X", help="The ground size of a pixel.")] = None,
    unlabelled: Annotated[
        str, Option(metavar="skip|background", help="What photos without labels are.")
    ] = "skip",
    scenes: Annotated[bool, Option(help="Compare the photos, and keep each scene in one split.")] = True,
    seed: Annotated[int, Option(help="Chooses among equally good splits.")] = 0,
    resplit: Annotated[
        bool, Option("--resplit", help="Disregard the splits that SRC and DATA have.")
    ] = False,
    add: Annotated[bool, Option("--add", help="Keep the photos of DATA that SRC does not have.")] = False,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Allow dropping photos and renumbering classes.")
    ] = False,
) -> None:
    """Make a data set from LabelMe, COCO, YOLO, VOC, CSV or masks."""
    given: dict[str, Any] = locals()
    from mmseg_crops.api.prepare import prepare

    prepare(**given)
