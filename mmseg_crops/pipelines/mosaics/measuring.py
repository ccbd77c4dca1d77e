"""Measure an orthomosaic's mask without ever holding all of it."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from mmseg_crops.core.console import listed, log, progress_bar
from mmseg_crops.core.errors import DataError
from mmseg_crops.data.dataset import spread
from mmseg_crops.geo.ground import Ground
from mmseg_crops.geo.heights import HeightModel
from mmseg_crops.geo.plot_pixels import PlotPixels, members
from mmseg_crops.geo.spray import SprayMap
from mmseg_crops.imaging.centres import Centres
from mmseg_crops.imaging.masks import IGNORE, Colour
from mmseg_crops.imaging.rasters import Raster
from mmseg_crops.inference.doubt.judging import DoubtMap
from mmseg_crops.pipelines.mosaics.preview import rings_and_names
from mmseg_crops.plants.classes import PlantClasses, class_id
from mmseg_crops.plants.components import Visitor
from mmseg_crops.plants.detection import UNCOUNTABLE_SHARE, Plants, find_plants
from mmseg_crops.plants.numbered_overlay import write_picture
from mmseg_crops.plants.windowed_mask import Box, WindowedMask
from mmseg_crops.trials.measurement import MappedPlot
from mmseg_crops.trials.options import MeasureOptions
from mmseg_crops.trials.plot_layout import Layout

_PREVIEW = 3000
_LARGEST_BLOB = 64e6
#: In metres: soil this far from the terrain model gets a warning; and no crop explains this much.
_LEVEL, _OTHER_DATUM = 0.1, 5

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
        depth = max(3, photo.bytes_a_pixel if photo else 0)
        rows = int(np.clip(72e6 // depth // mask.shape[1], 256, 2048)) // 256 * 256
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

    def open_heights(self, stack: ExitStack, surface: Path, terrain: Path | None = None) -> None:
        """Measure heights too: above a terrain model, or else above the soil that the mask shows."""
        top = stack.enter_context(HeightModel(surface, self.ground))
        if terrain:
            below = stack.enter_context(HeightModel(terrain, self.ground, smooth=True)).metres
        else:
            from mmseg_crops.geo.terrain import Terrain  # slow to import

            below = Terrain(self.windowed, top).metres
        self.windowed = replace(self.windowed, read_heights=lambda box: top.metres(box) - below(box))
        if terrain and (offset := self._soil_height()) and abs(offset) > _LEVEL:
            cause = (
                f"{surface}: what the mask calls soil lies {offset:+.2f} m from {terrain}. If it is "
                "soil, bring both to one vertical datum, or leave --dtm out."
            )
            if abs(offset) > _OTHER_DATUM:
                raise DataError(cause)
            log.warning(cause)

    def _soil_height(self) -> float | None:
        """Return the median height of the soil in a few tiles."""
        tiles, found = list(self.windowed.tiles()), []
        assert self.windowed.read_heights
        for box in (tiles[index] for index in spread(len(tiles), 5)):
            heights = self.windowed.read_heights(box)[::8, ::8]
            found.append(heights[np.isfinite(heights) & (self.windowed.read_mask(box)[::8, ::8] == 0)])
        return float(np.median(soil)) if len(soil := np.concatenate(found)) else None

    def measure(
        self,
        classes: PlantClasses,
        options: MeasureOptions,
        layout: Layout | None,
        mm_per_px: float | None,
        centres: Centres | None,
        doubt: DoubtMap | None,
    ) -> tuple[Plants, dict[str, Any], dict[str, Any]]:
        """Return the plants, more columns for ``images.csv``, and the record's fields of a mosaic."""
        ground = self.ground
        if mm_per_px and not ground.pixel_mm:
            ground.pixel_mm = mm_per_px, mm_per_px
            self.windowed = replace(self.windowed, pixel_mm=ground.pixel_mm)
        elif mm_per_px and not np.allclose(ground.pixel_mm or 0, mm_per_px, rtol=0.01):
            own = 1000 * ground.pixel_m2**0.5
            log.warning(f"{self.name}: measured at its own {own:.4g} mm a pixel, not {mm_per_px:g}.")
        cover = spray = None
        if layout:
            outlines = layout.on(ground, self.name)
            trimmed = layout.trimmed(outlines, ground, options.plot_margin, self.name)
            cover = PlotPixels(trimmed, classes, self._photo, self.windowed.read_heights)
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
        mapped: dict[str, Any] = {"to_map": np.reshape(ground.transform, (3, 3))[:2].tolist()}
        mapped |= {"crs": ground.crs and ground.crs.to_wkt(), "pixel_mm": ground.pixel_mm}
        if layout and cover:
            stands = members(outlines, places)
            inside = members(trimmed, places) if options.plot_margin else stands
            mapped["plots"] = self._plots(layout, cover, plants, stands, inside, classes, doubt)
            self._warn_of_gaps(mapped["plots"], bool(options.dtm))
        if spray:
            zones = spray.zones()
            areas = shapely.area(zones)
            facts["spray_area_m2"] = areas.sum() * ground.pixel_m2
            facts["spray_share"] = areas.sum() / max(1, plants.pixels[:IGNORE].sum())
            mapped["zones"] = list(zip(ground.geojson(zones), areas * ground.pixel_m2, strict=True))
            self._outline(zones[:20000], [])
        return plants, facts, mapped

    def _plots(
        self,
        layout: Layout,
        cover: PlotPixels,
        plants: Plants,
        stands: list[list[int]],
        inside: list[list[int]],
        classes: PlantClasses,
        doubt: DoubtMap | None,
    ) -> list[MappedPlot]:
        count = len(layout.labels)
        # A row counts against every plot that it runs through, not only the one that holds its centre.
        hulls = np.array(plants.closed, object)
        rows, crossed = cover.tree.query(hulls, "intersects")
        closed = np.bincount(
            crossed, shapely.area(shapely.intersection(hulls[rows], cover.outlines[crossed])), count
        )
        countable = closed <= UNCOUNTABLE_SHARE * cover.pixels[:, list(classes.plant)].sum(1)
        shares = np.minimum(1, cover.pixels[:, :IGNORE].sum(1) / shapely.area(cover.outlines))
        geometries = self.ground.geojson(cover.outlines) if self.ground.on_earth else [None] * count
        self._outline(cover.outlines, [labels["plot"] for labels in layout.labels])
        pixels = cover.pixels[:, : len(classes.names)].tolist()
        numbers, outlines = range(count), shapely.to_wkt(cover.outlines, rounding_precision=-1).tolist()
        values = (cover.values(plot, self.ground.pixel_m2) for plot in numbers)
        notes = (
            doubt.within(outline, self.ground.shape).note if doubt and share else ""
            for outline, share in zip(cover.outlines, shares, strict=True)
        )
        columns = (
            layout.labels,
            pixels,
            shares.round(3),
            inside,
            countable,
            geometries,
        )
        return list(map(MappedPlot, *columns, numbers, outlines, values, stands, notes, strict=True))

    def _warn_of_gaps(self, plots: Sequence[MappedPlot], has_terrain: bool) -> None:
        if off := [plot.labels["plot"] for plot in plots if not sum(plot.pixels)]:
            log.warning(
                f"{self.name}: {len(off)} plots lie off it, and stay empty: {listed(off)}. "
                "If it should show them, check the plots file against the picture in the overlays folder."
            )
        on = (plot for plot in plots if sum(plot.pixels))
        if bare := [plot.labels["plot"] for plot in on if np.isnan(plot.values.get("canopy_height_m", 0))]:
            remedy = (
                "Give height models that cover them"
                if has_terrain
                else "Give a --dsm that covers them, and a --dtm if no soil shows near them"
            )
            log.warning(f"{self.name}: {len(bare)} plots get no height: {listed(bare)}. {remedy}.")

    def _outline(self, polygons: np.ndarray, names: list[str]) -> None:
        rings, captions = rings_and_names(polygons, names, self.ground.shape)
        self._lines += rings
        self._captions += captions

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
