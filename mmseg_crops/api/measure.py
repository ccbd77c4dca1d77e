"""``measure``: tables, maps and a report from masks of any origin."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from mmseg_crops.core.folders import as_paths
from mmseg_crops.data.labels import Naming
from mmseg_crops.pipelines.measure_batch import Totals
from mmseg_crops.pipelines.measure_run import measure_masks
from mmseg_crops.trials.options import MeasureOptions


def measure(
    masks: str | Path | Sequence[str | Path],
    out: str | Path,
    *,
    photos: str | Path | None = None,
    classes: str | Sequence[str] | None = None,
    map: Mapping[str, str] | Iterable[str] | None = None,
    overwrite: bool = False,
    **options: Any,
) -> Totals:
    """Measure the plants in ``masks``.

    Args:
        masks: Mask files, GeoTIFFs or folders of them; a data set; or a prediction folder.
        out: The folder for the tables, overlays and report.
        photos: The photos that the masks are of, for colour, capture time, markers and overlays.
        classes: The names of the masks' values, from 0. Our own masks carry theirs.
        map: ``FROM=CLASS`` rules, where ``FROM`` is a value or ``#rrggbb``.
        overwrite: Replace earlier results.
        options: The fields of :class:`MeasureOptions`.

    Raises:
        DataError: Some masks could not be measured. All others are finished by then.
    """
    measuring, naming = MeasureOptions(**options), Naming.parse(classes, map)
    return measure_masks(
        as_paths(masks), Path(out), Path(photos) if photos else None, naming, measuring, overwrite
    )
