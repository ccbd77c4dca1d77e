"""The files that measuring leaves in an output folder."""

from collections.abc import Sequence
from pathlib import Path

from mmseg_crops.core.output_folder import OutputFolder

TABLES = ("images.csv", "plants.csv", "plots.csv", "summary.csv")
MAPS = ("plants.geojson", "plot_results.geojson", "spray_map.geojson")
REPORT = "report.html"
TABLES_AND_REPORT = (*TABLES, *MAPS, REPORT)
#: The names of the files in ``records``.
RECORD_PATTERN = "[0-9a-f]" * 24 + ".record"


def adopt_results(folder: OutputFolder, more: Sequence[Path] = (), has_results: bool = False) -> None:
    """Take over results that have no manifest. Masks and pre-labels stay the user's."""
    if folder.is_new and (has_results or any((folder.root / "records").glob(RECORD_PATTERN))):
        folder.adopt([*(folder.root / name for name in (*TABLES_AND_REPORT, "overlays")), *more])
