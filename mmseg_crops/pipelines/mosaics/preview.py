"""What can be checked of a mosaic before the long work on it, and a picture of its plots."""

from pathlib import Path

import cv2
import numpy as np
import shapely
from PIL import Image

from mmseg_crops.core.console import log
from mmseg_crops.geo.ground import Ground
from mmseg_crops.geo.heights import HeightModel
from mmseg_crops.imaging.rasters import Raster
from mmseg_crops.plants.numbered_overlay import Caption, draw_plots
from mmseg_crops.trials.options import MeasureOptions
from mmseg_crops.trials.plot_layout import Layout

_SIDE, _MOST_NAMES = 2000, 400


def check_mosaic(
    name: str, mosaic: Raster, layout: Layout | None, options: MeasureOptions, heights: list[Path]
) -> np.ndarray | None:
    """Refuse plots and height models that do not lie on a mosaic. Return the plots in its pixels."""
    ground, outlines = Ground(mosaic), None
    if layout:
        outlines = layout.on(ground, name)
        outlines = (
            layout.trimmed(outlines, ground, options.plot_margin, name) if ground.pixel_mm else outlines
        )
    for path in heights:
        with HeightModel(path, ground) as model:
            whole = np.array([shapely.box(0, 0, *ground.shape[::-1])])
            model.require_cover(
                ground, whole if outlines is None else outlines, f"the plots of {name}" if layout else name
            )
    return outlines


def warn_of_bands(name: str, mosaic: Raster) -> None:
    """Say that a mosaic has bands which give no index."""
    if count := mosaic.unnamed_bands:
        log.warning(
            f"{name}: {count} of its bands have no known name, and give no index. Name all in the "
            "file's order, such as --bands red,green,blue,nir."
        )


def rings_and_names(
    outlines: np.ndarray, names: list[str], shape: tuple[int, int]
) -> tuple[list[np.ndarray], list[Caption]]:
    """Return what is drawn of polygons on an image of ``shape``. Too many names would hide it."""
    near = shapely.clip_by_rect(outlines, -10, -10, shape[1] + 10, shape[0] + 10)
    rings = [shapely.get_coordinates(ring) for ring in shapely.get_rings(shapely.get_parts(near))]
    named = zip(names if len(names) <= _MOST_NAMES else [], shapely.centroid(near), strict=False)
    return rings, [(name, spot.x, spot.y) for name, spot in named if name.isascii() and not spot.is_empty]


def write_preview(draft: Path, mosaic: Raster, layout: Layout, outlines: np.ndarray) -> None:
    """Draw the plots over a mosaic."""
    small = mosaic.thumbnail()
    zoom = _SIDE / max(small.shape)
    picture = cv2.resize(small, [max(1, round(side * zoom)) for side in small.shape[1::-1]])
    names = [labels["plot"] for labels in layout.labels]
    draw_plots(picture, mosaic.shape, *rings_and_names(outlines, names, mosaic.shape))
    Image.fromarray(picture).save(draft, "JPEG", quality=85)
