"""Annotations to a data set."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from mmseg_crops.data.dataset import DataSet
from mmseg_crops.data.labels import Naming
from mmseg_crops.data.options import Options, parse_shares
from mmseg_crops.data.prepare.build import prepare_folder


def prepare(
    source: str | Path,
    data: str | Path,
    *,
    masks: str | Path | None = None,
    classes: str | Sequence[str] | None = None,
    map: Mapping[str, str] | Iterable[str] | None = None,
    count: str | Sequence[str] | None = None,
    instances: str | None = None,
    split: str | Sequence[float] | None = None,
    group_by: str | None = None,
    priority: str | Sequence[str] | None = None,
    format: str | None = None,
    mask_frame: str | None = None,
    encoding: str | None = None,
    mm_per_px: float | None = None,
    unlabelled: str = "skip",
    scenes: bool = True,
    seed: int = 0,
    resplit: bool = False,
    add: bool = False,
    overwrite: bool = False,
) -> DataSet:
    """Turn the photos and annotations in ``source`` into the data set ``data``, or update it.

    Args:
        masks: The folder of mask images, if its name does not give it away.
        classes: The classes in the order of their ids, the background first.
        map: From a label, a value or ``#rrggbb`` to a class, ``background`` or ``ignore``.
        count: The classes of which each shape is one plant. Points and boxes are, unless this is ``none``.
        instances: The class of which each id in a mask is one plant.
        split: The shares of train, val and test; 70, 20 and 10 unless given.
        group_by: A regular expression. Photos whose names give the same match share a split.
        priority: The classes that win where shapes overlap, the strongest first.
        format: Its name, such as ``labelme`` or ``masks``, if the source holds several.
        mask_frame: ``stored`` if labels ignore EXIF orientation; ``upright`` if they surely do not.
        encoding: Of annotation files that are not UTF-8.
        mm_per_px: The ground size of a pixel. Tiles bring their own.
        unlabelled: ``background`` if photos without labels show no plants.
        scenes: Whether to compare the photos and keep shots of one scene together.
        seed: Chooses among equally good splits.
        resplit: Disregard the splits of ``source`` and of an earlier run.
        add: Keep the photos of ``data`` that ``source`` does not have.
        overwrite: Allow dropping photos and renumbering classes.

    Raises:
        DataError: Also when only some files are unusable. The data set is then written without them.
    """
    options = Options(
        naming=Naming.parse(classes, map),
        masks=Path(masks).absolute() if masks else None,
        format=format,
        shares=parse_shares(split),
        group_by=group_by,
        priority=_names(priority),
        count=_names(count),
        instances=instances,
        mask_frame=mask_frame,
        encoding=encoding,
        mm_per_px=mm_per_px,
        unlabelled=unlabelled,
        scenes=scenes,
        seed=seed,
        resplit=resplit,
        add=add,
        overwrite=overwrite,
    )
    return prepare_folder(Path(source), Path(data), options)


def _names(given: str | Sequence[str] | None) -> tuple[str, ...]:
    texts = [given] if isinstance(given, str) else given or ()
    return tuple(name for text in texts for name in text.split(","))
