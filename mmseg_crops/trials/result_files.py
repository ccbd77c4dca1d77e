"""The files that measuring leaves in an output folder."""

from collections.abc import Sequence
from pathlib import Path

from mmseg_crops.core.output_folder import OutputFolder

IMAGES, PLANTS, PLOTS, SUMMARY = "images.csv", "plants.csv", "plots.csv", "summary.csv"
ROWS, ANOVA, GEOPACKAGE = "rows.csv", "anova.csv", "results.gpkg"
PLANT_MAP, PLOT_MAP, SPRAY_MAP = "plants.geojson", "plot_results.geojson", "spray_map.geojson"
REPORT = "report.html"
#: Those that a folder without a manifest may hold.
_FIRST_FILES = (IMAGES, PLANTS, PLOTS, SUMMARY, PLANT_MAP, PLOT_MAP, SPRAY_MAP, REPORT)
TABLES_AND_REPORT = (*_FIRST_FILES, ROWS, ANOVA, GEOPACKAGE)
#: The names of the files in ``records``.
RECORD_PATTERN = "[0-9a-f]" * 24 + ".record"


def adopt_results(folder: OutputFolder, more: Sequence[Path] = (), has_results: bool = False) -> None:
    """Take over results that have no manifest. Masks and pre-labels stay the user's."""
    if folder.is_new and (has_results or any((folder.root / "records").glob(RECORD_PATTERN))):
        folder.adopt([*(folder.root / name for name in (*_FIRST_FILES, "overlays")), *more])


def preview_name(stem: str) -> str:
    """Return the place of the picture of the plots over a mosaic."""
    return f"overlays/{stem}.plots.jpg"
