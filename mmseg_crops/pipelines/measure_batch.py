"""Measures masks one by one, then writes the tables, the maps and the report."""

import math
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, fields, replace
from itertools import compress
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any

import numpy as np

from mmseg_crops import __version__
from mmseg_crops.core.console import listed, log
from mmseg_crops.core.errors import DataError, UsageError
from mmseg_crops.core.output_folder import OutputFolder
from mmseg_crops.geo.marker import find_marker
from mmseg_crops.imaging.centres import CLASS, SUFFIX, Centres
from mmseg_crops.imaging.masks import IGNORE, Colour
from mmseg_crops.imaging.overlay import shrunk
from mmseg_crops.imaging.photos import capture_time
from mmseg_crops.pipelines.result_store import MeasurementStore
from mmseg_crops.plants.columns import plant_columns
from mmseg_crops.plants.detection import Plants, find_plants
from mmseg_crops.plants.numbered_overlay import LONGEST, write_picture
from mmseg_crops.plants.windowed_mask import WindowedMask
from mmseg_crops.trials.design import Design
from mmseg_crops.trials.measurement import Measurement
from mmseg_crops.trials.options import MeasureOptions
from mmseg_crops.trials.result_files import MAPS, REPORT, TABLES, TABLES_AND_REPORT
from mmseg_crops.trials.tables import Tables, write_tables

if TYPE_CHECKING:
    from mmseg_crops.pipelines.measure_mosaic import Translator

# Labels are added when the tables are written, so a corrected design needs no new measuring.
_MEASURED_WITH = tuple(
    field.name
    for field in fields(MeasureOptions)
    if field.name not in ("design", "name_pattern", "date_format", "similar_labels", "encoding", "plots")
)
Extra = Mapping[str, float | str] | None


@dataclass(frozen=True)
class Totals:
    """What a call has measured. ``plants`` leaves out closed rows."""

    images: int
    plants: int
    report: Path


class MeasureBatch:
    """Measures images into ``folder``. Several threads or processes may add images at once."""

    def __init__(
        self,
        folder: OutputFolder,
        classes: Sequence[str],
        palette: Sequence[Colour],
        options: MeasureOptions,
        counted: tuple[int, ...] = (),
        unmasked: tuple[int, ...] = (),
    ) -> None:
        """The classes ``counted`` come with centres, and those that are ``unmasked`` with nothing else."""
        self.folder, self.out, self.palette, self.options = folder, folder.root, palette, options
        self.classes = options.classes_among(classes, counted, unmasked)
        inputs = [Path(path) for path in (options.design, options.plots) if path]
        for path in inputs:
            if path.resolve() in [(self.out / name).resolve() for name in TABLES_AND_REPORT]:
                raise UsageError(
                    f"{path}: a result of that name would replace it. Rename it, or choose another --out."
                )
        self._layout = None
        if options.plots or options.grid:
            from mmseg_crops.trials.plot_layout import Layout

            self._layout = Layout.of(options)
        self._design = Design(options, self._layout.labels if self._layout else ())
        shaping = _MEASURED_WITH + ("name_pattern", "date_format") * self._design.has_scale
        settings = [getattr(options, name) for name in shaping] + [plant_columns(self.classes)]
        files = [Path(options.design).read_bytes()] if options.design and self._design.has_scale else []
        if self._layout:
            outlines = b"".join(outline.wkb for outline in self._layout.outlines)
            files += [outlines, repr((self._layout.labels, str(self._layout.crs))).encode()]
        self._store = MeasurementStore(folder, repr((__version__, self.classes, settings, files)))
        self._expected: list[str] = []
        log.info(f"{self.classes.describe()}. To change that: --plant-classes, --head-class.")

    def expect(self, names: Sequence[str], mosaics: bool) -> None:
        """Refuse, before any work, options that do not fit the inputs, and users' files in the way."""
        if self.options.needs_map and not mosaics:
            raise UsageError(
                "--plots, --grid and --spray-map need a GeoTIFF. For photos, name plots with --name-pattern."
            )
        self._design.expect(names, on_map=self._layout is not None)
        self._expected = list(names)
        tables = TABLES if self._layout or self._design.columns else TABLES[:2]
        maps = compress(MAPS, (mosaics, self._layout, self.options.spray_map))
        self.folder.require_free(self.out / name for name in (*tables, *maps, REPORT))

    def has(self, name: str) -> bool:
        """Tell whether an image was measured already, with these options."""
        return name in self._store

    def forget(self) -> None:
        """Delete the records of earlier runs, and their overlays."""
        for overlay in self._store.clear():
            if overlay.startswith("overlays/") and ".." not in Path(overlay).parts:
                self.folder.remove(self.out / overlay)

    def may_draw(self, overlay: Path) -> bool:
        """Tell whether an overlay's place is free. A picture is not worth failing for."""
        if not (free := self.folder.is_free(overlay)):
            log.warning("%s has been edited or is another's, so no new overlay is drawn.", overlay)
        return free

    def mm_per_px(self, name: str, rgb: np.ndarray | None = None) -> float | None:
        """Return an image's scale: from a marker in ``rgb``, the design file or the flag."""
        return self._scale(name, rgb, None if rgb is None else rgb.shape[1])[0]

    def add_photo(
        self,
        name: str,
        mask: np.ndarray,
        rgb: np.ndarray | None = None,
        *,
        photo: Path | None = None,
        overlay: str | None = None,
        confidence: float | None = None,
        note: str = "",
        extra: Extra = None,
        mm_per_px: float | None = None,
        centres: Centres | None = None,
    ) -> None:
        """Measure a mask, in which 255 is no data, and replace any earlier record of ``name``.

        ``rgb`` is its photo or a smaller copy, and ``photo`` the file with its EXIF time. The picture goes to
        ``overlays/<overlay>.jpg``; there is none if neither ``rgb`` nor ``overlay`` is given.
        """
        time = capture_time(photo) if photo else None
        taken = time.isoformat(" ", "seconds") if time else None
        found, doubt = self._scale(name, rgb, mask.shape[1], taken)
        mm_per_px = found or mm_per_px
        windowed = WindowedMask.of(mask, rgb, mm_per_px)
        self._require(name, centres)
        settings: dict[str, Any] = dict(plant_size=self.options.plant_size, split=self.options.split)
        plants = find_plants(windowed, self.classes, centres=centres, **settings)
        facts = {
            "capture_time": taken,
            "confidence": confidence,
            "note": "; ".join(filter(None, (note, doubt))),
        }
        measured = self._measurement(name, windowed, plants, facts | dict(extra or {}), centres)
        place = _overlay_name(name, overlay)
        if (rgb is not None or overlay) and self.may_draw(self.out / place):
            measured, small = replace(measured, overlay=place), shrunk(mask, LONGEST)
            self.folder.write(
                self.out / place, write_picture, small, rgb, self.palette, plants, windowed.shape
            )
        self._store.store(measured)

    def add_mosaic(
        self,
        name: str,
        mask_path: Path,
        photo: Path | None = None,
        *,
        overlay: str | None = None,
        confidence: float | None = None,
        note: str = "",
        extra: Extra = None,
        translate: Translator | None = None,
        centres: Centres | None = None,
    ) -> None:
        """Measure a GeoTIFF mask tile by tile. ``translate`` is for one that may not hold our class ids."""
        from mmseg_crops.imaging.raster_masks import MaskRaster
        from mmseg_crops.imaging.rasters import Raster
        from mmseg_crops.pipelines.measure_mosaic import Mosaic

        self._require(name, centres)
        with ExitStack() as stack:
            mask = stack.enter_context(MaskRaster(mask_path))
            mosaic = Mosaic(name, mask, stack.enter_context(Raster(photo)) if photo else None, translate)
            plants, facts, mapped = mosaic.measure(
                self.classes, self.options, self._layout, self.mm_per_px(name), centres
            )
            facts = {"capture_time": None, "confidence": confidence, "note": note} | facts | dict(extra or {})
            measured = replace(self._measurement(name, mosaic.windowed, plants, facts, centres), **mapped)
            if self.may_draw(self.out / (place := _overlay_name(name, overlay))):
                measured = replace(measured, overlay=place)
                self.folder.write(self.out / place, mosaic.write_overview, self.palette, plants)
        self._store.store(measured)

    def finish(self, names: Sequence[str], failures: Mapping[str, str]) -> Totals:
        """Write the tables, maps and report from those of ``names`` that are measured."""
        from mmseg_crops.report.prediction import write_prediction_report

        if not set(names) <= set(self._expected):
            self._design.expect(names, on_map=self._layout is not None)
        measurements = (self._store.load(name) for name in names if name not in failures and self.has(name))
        tables = write_tables(self.folder, measurements, self.classes, self._design, self.options.spray_map)
        report = self.out / REPORT
        self.folder.write(report, write_prediction_report, self.out, tables, self.palette, failures)
        totals = Totals(len(tables.images), sum(row["single_plants"] for row in tables.images), report)
        self._tell(tables, totals)
        return totals

    def _scale(
        self, name: str, rgb: np.ndarray | None, width: int | None, taken: str | None = None
    ) -> tuple[float | None, str]:
        """Return mm a pixel at this ``width``, and any doubt about it."""
        stated = self._design.labels(name, taken).get("mm_per_px") if self._design.has_scale else None
        scale = float(stated) if stated else self.options.mm_per_px
        if not self.options.marker:
            return scale, ""
        if rgb is None or not width or not (marker := find_marker(rgb)):
            return scale, "no marker found"
        tilt = math.degrees(math.acos(marker.evenness))
        doubt = f"marker tilted by about {tilt:.0f} degrees" if tilt > 25 else ""
        return self.options.marker / marker.side * rgb.shape[1] / width, doubt

    def _require(self, name: str, centres: Centres | None) -> None:
        if self.classes.counted and (centres is None or centres.counted != self.classes.counted):
            raise DataError(
                f"{name}: the {SUFFIX} beside its mask is missing, or of other classes. Delete the mask "
                "too, to have both made again."
            )
        if centres and centres.lacks_outlines:
            raise DataError(
                f"{name}: has points or boxes where others have outlines, so it cannot be measured."
            )

    def _measurement(
        self, name: str, windowed: WindowedMask, plants: Plants, more: dict[str, Any], centres: Centres | None
    ) -> Measurement:
        known = len(self.classes.names)
        if plants.pixels[known:IGNORE].any():
            stray = known + int(np.flatnonzero(plants.pixels[known:IGNORE])[0])
            raise DataError(
                f"{name}: value {stray} is on {plants.pixels[stray]} pixels, but there are only "
                f"{known} classes. Name them all with --classes."
            )
        pixel_mm2 = math.prod(windowed.pixel_mm or [math.nan])
        facts: dict[str, Any] = {"plant_count": plants.count, "count_method": plants.method}
        if centres and self.classes.counted != self.classes.centred[:1]:
            for index in self.classes.counted:
                own = plants.table["class"] if index in self.classes.centred else centres.plants[:, CLASS]
                facts[f"count_{self.classes.names[index]}"] = int((own == index).sum())
        facts["uncountable_share"] = plants.uncountable_share
        facts |= {"width_px": windowed.shape[1], "height_px": windowed.shape[0], "mm_per_px": pixel_mm2**0.5}
        return Measurement(name, facts | more, plants.pixels[:known].tolist(), pixel_mm2 / 1e6, plants.table)

    def _tell(self, tables: Tables, totals: Totals) -> None:
        if closed := [row["image"] for row in tables.images if row["uncountable"]]:
            log.warning(
                f"Closed rows cannot be counted, so use the cover of {len(closed)} images, or train on a "
                f"point for each plant: {listed(closed)}"
            )
        if unmarked := [row["image"] for row in tables.images if "no marker" in row["note"]]:
            log.warning(f"No marker was found in {len(unmarked)} images: {listed(unmarked)}")
        for row in tables.images:
            if "spray_share" in row:
                area, share = row["spray_area_m2"], row["spray_share"]
                log.info(f"{row['image']}: spray {area:,.1f} m2, {share:.1%} of the area.")
        log.info(f"Plants: {totals.plants:,}. Images: {totals.images:,}. Report: {totals.report}")


def _overlay_name(name: str, stem: str | None) -> str:
    return f"overlays/{stem or PurePosixPath(name).with_suffix('')}.jpg"
