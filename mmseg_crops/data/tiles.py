"""Cuts a GeoTIFF into pieces that are small enough to label. Each piece carries its scale."""

import math
import os
from collections.abc import Sequence
from contextlib import suppress
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, PngImagePlugin

from mmseg_crops.core.console import log
from mmseg_crops.core.errors import DataError, UsageError
from mmseg_crops.core.files import write_json
from mmseg_crops.core.output_folder import OutputFolder
from mmseg_crops.core.parallel import map_files
from mmseg_crops.data.shapes.labelme_shapes import labelme_file
from mmseg_crops.data.shapes.tile_labels import TileLabels
from mmseg_crops.imaging.photos import Header

_SCALE_KEY = "mmseg_crops.mm_per_px"
_LARGEST = 8192
_LEAST_DATA = 0.25


def tile_scale(header: Header) -> float | None:
    """Return the mm a pixel that :func:`cut_tiles` wrote into a file."""
    with suppress(KeyError, ValueError):
        if 0 < (scale := float(header.info[_SCALE_KEY])) < math.inf:
            return scale
    return None


def cut_tiles(
    mosaic: Path,
    folder: Path,
    size: int,
    count: int | None,
    mm_per_px: float | None,
    overwrite: bool,
    shapes: Sequence[dict[str, Any]] | None = None,
    bands: Sequence[str] = (),
) -> list[Path]:
    """Write square-pixelled PNG tiles that do not overlap, and return those that the folder now has.

    A tile that some of the mosaic's LabelMe ``shapes`` lie on gets them in a file of its own.
    """
    from mmseg_crops.imaging.rasters import Raster  # rasterio is slow to import, and prepare needs none of it

    if not 32 <= size <= _LARGEST:
        raise UsageError(f"--size {size}: choose from 32 to {_LARGEST} pixels.")
    if count is not None and count < 1:
        raise UsageError(f"--count {count}: give a positive number.")
    with Raster(mosaic, bands=bands) as raster, OutputFolder(folder) as out:
        pixel = raster.pixel_mm
        if mm_per_px is not None and not (pixel and min(pixel) / 4 <= mm_per_px < math.inf):
            own = f"has {min(pixel):.3g} mm a pixel" if pixel else "has no scale of its own to convert from"
            raise UsageError(f"--mm-per-px {mm_per_px}: {mosaic} {own}.")
        shape = raster.shape
        if pixel is None:
            log.warning(f"{mosaic}: has no scale. If you know it, give prepare --mm-per-px.")
        elif mm_per_px or max(pixel) > 1.01 * min(pixel):
            mm_per_px = mm_per_px or min(pixel)
            shape = (
                max(1, round(shape[0] * pixel[0] / mm_per_px)),
                max(1, round(shape[1] * pixel[1] / mm_per_px)),
            )
        else:
            mm_per_px = math.sqrt(pixel[0] * pixel[1])
        text = PngImagePlugin.PngInfo()
        if mm_per_px:
            text.add_text(_SCALE_KEY, f"{mm_per_px:.6g}")

        labels = None if shapes is None else TileLabels(shapes, raster.shape, shape)

        def cut(place: tuple[range, range]) -> Path | None:
            rows, columns = place
            rgb, valid = raster.read(rows, columns, None if shape == raster.shape else shape)
            if valid is not None and valid.mean() < _LEAST_DATA:
                return None
            pixels = rgb if valid is None else np.dstack([rgb, valid * np.uint8(255)])
            path = folder / f"{mosaic.stem}_y{rows.start:06d}_x{columns.start:06d}.png"
            _save(out, path, pixels, text, overwrite)
            if labels and (own := labels.within(rows, columns)):
                _save_labels(out, path, labelme_file(path.name, rgb.shape[:2], own, {}))
            return path

        places = _spread(
            [(rows, columns) for rows in _cuts(shape[0], size) for columns in _cuts(shape[1], size)]
        )
        if labels:
            labelled = [place for place in places if labels.within(*place)]
            if not labelled:
                raise DataError(f"{mosaic}: none of its labels lies on it. Check the file and its CRS.")
            places = list(dict.fromkeys(labelled + places))
            log.info(
                "The labels lie on %d tiles. An unmarked plant on one of those is learnt as soil, so "
                "mark it, or cover it with a shape named ignore.",
                len(labelled),
            )
        wanted = count or len(places)
        paths: list[Path] = []
        while places and len(paths) < wanted:
            batch, places = places[: wanted - len(paths)], places[wanted - len(paths) :]
            for _, result in map_files(cut, batch, "Cutting"):
                if isinstance(result, DataError):
                    raise result
                paths += [result] if result else []
    if not paths:
        raise DataError(f"{mosaic}: no tile of {size} pixels is a quarter full. Give a smaller --size.")
    scale = f", {mm_per_px:.4g} mm a pixel," if mm_per_px else ""
    log.info(
        f"{len(paths)} tiles{scale} are in {folder}. Label some, then: mmseg-crops prepare {folder} DATA"
    )
    return sorted(paths)


def _cuts(length: int, size: int) -> list[range]:
    """Cut a side. A last piece under a quarter of the size is too thin to label."""
    pieces = [range(start, min(start + size, length)) for start in range(0, length, size)]
    return [piece for piece in pieces if 4 * len(piece) >= size] or pieces


def _spread(places: list[tuple[range, range]]) -> list[tuple[range, range]]:
    """Order by the golden ratio, so that the first few of any count lie all over the field."""
    order = np.argsort(np.arange(1, len(places) + 1) * (math.sqrt(5) - 1) / 2 % 1)
    return [places[index] for index in order]


def _save(
    out: OutputFolder, path: Path, pixels: np.ndarray, text: PngImagePlugin.PngInfo, overwrite: bool
) -> None:
    buffer = BytesIO()
    Image.fromarray(pixels).save(buffer, "PNG", pnginfo=text, compress_level=1)
    if os.path.lexists(path):
        if path.read_bytes() == buffer.getvalue():
            return
        if path.with_suffix(".json").exists():
            raise UsageError(
                f"{path}: is labelled, and the new tile would not fit its labels. Name another folder."
            )
        out.require_free([path])
        if not overwrite:
            raise UsageError(f"{path}: holds another picture. Name another folder, or add --overwrite.")
    with out.writing(path) as draft:
        draft.write_bytes(buffer.getvalue())


def _save_labels(out: OutputFolder, tile: Path, content: Any) -> None:
    if out.is_free(path := tile.with_suffix(".json")):
        out.write(path, write_json, content, indent=None)
    else:
        log.warning("%s has been edited, so it is left as it is.", path)
