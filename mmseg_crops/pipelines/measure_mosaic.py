"""Measure an orthomosaic's mask without ever holding all of it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from mmseg_crops.core.console import log, progress_bar
from mmseg_crops.core.errors import DataError
from mmseg_crops.geo.ground import Ground
from mmseg_crops.geo.spray import SprayMap
from mmseg_crops.imaging.centres import Centres
from mmseg_crops.imaging.masks import IGNORE, Colour
from mmseg_crops.imaging.rasters import Raster
from mmseg_crops.plants.classes import PlantClasses, class_id
from mmseg_crops.plants.components import Visitor
from mmseg_crops.plants.detection import UNCOUNTABLE_SHARE, Plants, find_plants
from mmseg_crops.plants.numbered_overlay import write_picture
from mmseg_crops.plants.windowed_mask import Box, WindowedMask
from mmseg_crops.trials.measurement import MappedPlot
from mmseg_crops.trials.options import MeasureOptions
from mmseg_crops.trials.plot_layout import Layout, PlotCover

_PREVIEW = 3000
_LARGEST_BLOB = 64e6

#: Turns a window of a mask file, given with its rows and columns, into class ids.
Translator = Callable[[np.ndarray, range, range], np.ndarray]


class Mosaic:
    """A mask on a map, with the photo that it was made from if there is one."""

    def __init__(
        self, name: str, mask: Raster, photo: Raster | None, translate: Translator | None = None
    ) -> None:
        if photo and photo.shape != mask.shape:
            raise DataError(
                f"{photo.path}: not the size of its mask, {mask.path}. Give the mosaic that the mask is of."
            )
        self.name, self.ground, self._photo = name, Ground(mask), photo

        def ids(box: Box) -> np.ndarray:
            window = range(box[0], box[2]), range(box[1], box[3])
            values = mask.read_ids(*window)
            if translate is None:
                return values
            # Another program's mask may call the mosaic's empty borders soil.
            valid = photo.valid(*window) if photo else None
            values = translate(values, *window)
            return values if valid is None else np.where(valid, values, np.uint8(IGNORE))

        def colours(box: Box) -> np.ndarray:
            assert photo
            return photo.read_colours(range(box[0], box[2]), range(box[1], box[3]))

        # Low and wide, so that a row of tiles fits GDAL's cache even if the file is stored in strips.
        rows = int(np.clip(24e6 // mask.shape[1], 256, 2048)) // 256 * 256
        self.windowed = WindowedMask(
            mask.shape, ids, colours if photo else None, self.ground.pixel_mm, (rows, 4096), _LARGEST_BLOB
        )
        factor = min(1, _PREVIEW / max(mask.shape))
        self._samples = [
            ((np.arange(max(1, round(side * factor))) + 0.5) / factor).astype(int).clip(0, side - 1)
            for side in mask.shape
        ]
        self._preview = np.zeros([len(places) for places in self._samples], np.uint8)
        self._lines: list[np.ndarray] = []
        self._captions: list[tuple[str, float, float]] = []

    def measure(
        self,
        classes: PlantClasses,
        options: MeasureOptions,
        layout: Layout | None,
        mm_per_px: float | None,
        centres: Centres | None,
    ) -> tuple[Plants, dict[str, Any], dict[str, Any]]:
        """Return the plants, more columns for ``images.csv``, and the record's plots and zones."""
        ground = self.ground
        if mm_per_px and not ground.pixel_mm:
            ground.pixel_mm = mm_per_px, mm_per_px
            self.windowed = replace(self.windowed, pixel_mm=ground.pixel_mm)
        elif mm_per_px and not np.allclose(ground.pixel_mm or 0, mm_per_px, rtol=0.01):
            own = 1000 * ground.pixel_m2**0.5
            log.warning(f"{self.name}: measured at its own {own:.4g} mm a pixel, not {mm_per_px:g}.")
        cover = PlotCover(layout.on(ground, self.name)) if layout else None
        spray = None
        if options.spray_map:
            if not ground.on_earth or not ground.pixel_mm:
                raise DataError(
                    f"{self.name}: has no CRS, so a spray map cannot be placed. Assign one in a GIS."
                )
            target = class_id(classes.names, options.spray_map, "--spray-map")
            spray = SprayMap(target, 10 * options.spray_buffer, ground.pixel_mm)
        with progress_bar() as bar:
            task = bar.add_task(
                "Measuring", total=(1 if classes.centred else 2) * ground.shape[0] * ground.shape[1]
            )

            def counted(box: Box, read: Callable[[Box], np.ndarray] = self.windowed.read_mask) -> np.ndarray:
                bar.advance(task, (box[2] - box[0]) * (box[3] - box[1]))
                return read(box)

            visitors: list[Visitor] = [visitor for visitor in (self._sample, cover, spray) if visitor]
            windowed = replace(self.windowed, read_mask=counted)
            plants = find_plants(
                windowed,
                classes,
                plant_size=options.plant_size,
                split=options.split,
                centres=centres,
                visitors=visitors,
            )

        places = np.column_stack([plants.table["x"], plants.table["y"]]) + 0.5
        if ground.on_earth:
            plants.table["longitude"], plants.table["latitude"] = ground.lon_lat(places).T
        else:
            log.warning(
                f"{self.name}: its CRS has no longitude and latitude, so it is not in plants.geojson."
            )
        facts: dict[str, Any] = {}
        mapped: dict[str, Any] = {}
        if layout and cover:
            mapped["plots"] = self._plots(layout, cover, plants, places, classes)
        if spray:
            zones = spray.zones()
            areas = shapely.area(zones)
            facts["spray_area_m2"] = areas.sum() * ground.pixel_m2
            facts["spray_share"] = areas.sum() / max(1, plants.pixels[:IGNORE].sum())
            mapped["zones"] = list(zip(ground.geojson(zones), areas * ground.pixel_m2, strict=True))
            self._outline(zones[:20000])
        return plants, facts, mapped

    def _plots(
        self, layout: Layout, cover: PlotCover, plants: Plants, places: np.ndarray, classes: PlantClasses
    ) -> list[MappedPlot]:
        members: list[list[int]] = [[] for _ in layout.labels]
        for plant, plot in cover.members(places).T.tolist():
            members[plot].append(plant)
        # A row counts against every plot that it runs through, not only the one that holds its centre.
        hulls = np.array(plants.closed, object)
        rows, crossed = cover.tree.query(hulls, "intersects")
        closed = np.bincount(
            crossed, shapely.area(shapely.intersection(hulls[rows], cover.outlines[crossed])), len(members)
        )
        countable = closed <= UNCOUNTABLE_SHARE * cover.pixels[:, list(classes.plant)].sum(1)
        shares = np.minimum(1, cover.pixels[:, :IGNORE].sum(1) / shapely.area(cover.outlines))
        geometries = self.ground.geojson(cover.outlines) if self.ground.on_earth else [None] * len(members)
        self._outline(cover.outlines)
        if len(members) <= 400:
            spots = shapely.get_coordinates(shapely.centroid(cover.outlines[shares > 0]))
            names = [labels["plot"] for labels, share in zip(layout.labels, shares, strict=True) if share > 0]
            self._captions = [
                (name, x, y) for name, (x, y) in zip(names, spots, strict=True) if name.isascii()
            ]
        pixels = cover.pixels[:, : len(classes.names)].tolist()
        columns = layout.labels, pixels, shares.round(3), members, countable, geometries
        return list(map(MappedPlot, *columns, strict=True))

    def _outline(self, polygons: np.ndarray) -> None:
        near = shapely.clip_by_rect(polygons, -10, -10, self.ground.shape[1] + 10, self.ground.shape[0] + 10)
        self._lines += [shapely.get_coordinates(ring) for ring in shapely.get_rings(shapely.get_parts(near))]

    def _sample(self, box: Box, mask: np.ndarray) -> None:
        rows, columns = (slice(*np.searchsorted(self._samples[axis], box[axis::2])) for axis in (0, 1))
        down, across = self._samples[0][rows] - box[0], self._samples[1][columns] - box[1]
        self._preview[rows, columns] = mask[down][:, across]

    def write_overview(self, draft: Path, palette: Sequence[Colour], plants: Plants) -> None:
        """Write an overview, once measured."""
        height, width = self._preview.shape
        rgb = self._photo.read_colours(range(height), range(width), (height, width)) if self._photo else None
        write_picture(
            draft, self._preview, rgb, palette, plants, self.ground.shape, self._lines, self._captions
        )
