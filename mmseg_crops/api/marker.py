"""``marker``: the sheet that gives hand-held photos their scale."""

from pathlib import Path

from mmseg_crops.core.console import log
from mmseg_crops.core.errors import UsageError
from mmseg_crops.core.output_folder import output_file
from mmseg_crops.geo.marker import marker_sheet


def marker(out: str | Path = "marker.pdf", *, size: float = 80, overwrite: bool = False) -> Path:
    """Write a page, as PDF or PNG, with an ArUco marker whose black square is ``size`` mm wide."""
    out = Path(out)
    if out.suffix.lower() not in (".pdf", ".png"):
        raise UsageError(f"{out}: the sheet is a PDF or PNG file. Name it so, such as marker.pdf.")
    if out.exists() and not overwrite:
        raise UsageError(f"{out} exists. Choose another name, or pass --overwrite.")
    page, dpi = marker_sheet(size)
    with output_file(out, "marker") as draft:
        page.save(draft, dpi=(dpi, dpi), title=f"Scale marker, {size:g} mm")
    log.info(f"Print {out} at 100%, lay it beside the plants, and measure with --marker {size:g}")
    return out
