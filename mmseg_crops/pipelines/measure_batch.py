"""Measures masks one by one, then writes the tables, the maps and the report."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, fields, replace
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any

import numpy as np

from mmseg_crops import __version__
from mmseg_crops.core.console import listed, log
from mmseg_crops.core.errors import DataError, UsageError
from mmseg_crops.core.files import stamp
from mmseg_crops.core.folders import as_paths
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
from mmseg_crops.trials import result_files as files
from mmseg_crops.trials.design import Design
from mmseg_crops.trials.flights import pair_surfaces
from mmseg_crops.trials.measurement import MappedPlot, Measurement
from mmseg_crops.trials.options import MeasureOptions
from mmseg_crops.trials.result_files import REPORT, TABLES_AND_REPORT
from mmseg_crops.trials.tables import Tables, Trial, write_tables

if TYPE_CHECKING:
    from mmseg_crops.inference.doubt.judging import DoubtMap
    from mmseg_crops.pipelines.mosaics.measuring import Translator

# Labels are added when the tables are written, so a corrected design needs no new measuring.
_MEASURED_WITH = tuple(
    field.name
    for field in fields(MeasureOptions)
    if field.name not in ("design", "name_pattern", "date_format", "similar_labels", "encoding", "plots")
    and field.name not in ("sown", "treatment", "keep_doubtful", "dsm", "dtm")
)
Extra = Mapping[str, float | str] | None


@dataclass(frozen=True)
class Totals:
    """What a call has measured. ``plants`` leaves out closed rows and doubtful images."""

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
        self._design = Design(options, *(self._layout.labels, self._layout.id_field) if self._layout else ())
        self._trial = Trial(self.classes, self._design, options, self._layout)
        if absent := [path for path in options.height_files if not path.is_file()]:
            raise DataError(f"{absent[0]}: no such file. Check --dsm and --dtm.")
        shaping = _MEASURED_WITH + ("name_pattern", "date_format") * self._design.has_scale
        settings = [getattr(options, name) for name in shaping] + [plant_columns(self.classes)]
        contents = [Path(options.design).read_bytes()] if options.design and self._design.has_scale else []
        if self._layout:
            outlines = b"".join(outline.wkb for outline in self._layout.outlines)
            contents += [outlines, repr((self._layout.labels, str(self._layout.crs))).encode()]
        contents += [repr(stamp(Path(options.dtm))[:2]).encode()] if options.dtm else []
        self._store = MeasurementStore(folder, repr((__version__, self.classes, settings, contents)))
        self._expected: list[str] = []
        self._has_mosaics, self._surfaces = False, dict[str, Path]()
        log.info(f"{self.classes.describe()}. To change that: --plant-classes, --head-class.")

    def expect(self, names: Sequence[str], mosaics: Mapping[str, Path]) -> None:
        """Refuse, before any work, options that do not fit the inputs, and users' files in the way."""
        options, design = self.options, self._design
        if options.needs_map and not mosaics:
            raise UsageError(
                "--plots, --grid, --spray-map, --dsm and --bands need a GeoTIFF. For photos, name plots with "
                "--name-pattern."
            )
        design.expect(names, on_map=self._layout is not None)
        self._expected, self._has_mosaics = list(names), bool(mosaics)
        self._surfaces = pair_surfaces(mosaics, as_paths(options.dsm or []))
        if options.dsm and (flat := [name for name in mosaics if name not in self._surfaces]):
            log.warning(f"No --dsm belongs to {listed(flat)}, so its heights stay empty.")
        self._store.own_settings = dict.fromkeys(mosaics, "") | {
            name: repr((path.name, stamp(path)[:2])) for name, path in self._surfaces.items()
        }
        named = self._layout or design.columns
        needed: dict[str, object] = {files.PLOTS: named, files.SUMMARY: named, files.ANOVA: design.factors}
        needed |= {files.ROWS: self._trial.has_rows(bool(mosaics)), files.SPRAY_MAP: options.spray_map}
        needed |= {files.PLANT_MAP: mosaics, files.GEOPACKAGE: mosaics, files.PLOT_MAP: self._layout}
        self.folder.require_free(self.out / name for name in TABLES_AND_REPORT if needed.get(name, True))

    def check_mosaic(self, name: str, stem: str, path: Path, is_photo: bool = True) -> None:
        """Refuse a mosaic or mask that the plots or heights do not fit. Draw the plots over a photo."""
        from mmseg_crops.imaging.rasters import Raster
        from mmseg_crops.pipelines.mosaics import preview

        with Raster(path, bands=self.options.band_names) as raster:
            outlines = preview.check_mosaic(name, raster, self._layout, self.options, self._heights_of(name))
            if self._layout and outlines is not None and is_photo:
                preview.warn_of_bands(name, raster)
                if self.may_draw(place := self.out / files.preview_name(stem)):
                    self.folder.write(place, preview.write_preview, raster, self._layout, outlines)
                    log.info(f"Check that the plots lie right: {place}")

    def _heights_of(self, name: str) -> list[Path]:
        return [self._surfaces[name], *as_paths(self.options.dtm or [])] if name in self._surfaces else []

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

        A ``note`` says why the mask is doubtful.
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
            "doubtful": int(bool(note)),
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
        doubt: DoubtMap | None = None,
        centres: Centres | None = None,
    ) -> None:
        """Measure a GeoTIFF mask tile by tile. ``translate`` is for one that may not hold our class ids."""
        from mmseg_crops.imaging.raster_masks import MaskRaster
        from mmseg_crops.imaging.rasters import Raster
        from mmseg_crops.pipelines.mosaics.measuring import Mosaic

        self._require(name, centres)
        with ExitStack() as stack:
            mask = stack.enter_context(MaskRaster(mask_path))
            pixels = stack.enter_context(Raster(photo, bands=self.options.band_names)) if photo else None
            mosaic = Mosaic(name, mask, pixels, translate)
            if heights := self._heights_of(name):
                mosaic.open_heights(stack, *heights)
            plants, facts, mapped = mosaic.measure(
                self.classes, self.options, self._layout, self.mm_per_px(name), centres, doubt
            )
            if note and not doubt:  # it was judged only as a whole
                mapped["plots"] = [replace(plot, note=note) for plot in mapped.get("plots", ())]
            doubtful, note = (
                _doubt_by_plots(mapped["plots"]) if doubt and self._layout else (bool(note), note)
            )
            judged = {"confidence": confidence, "doubtful": int(doubtful), "note": note}
            facts = {"capture_time": None} | judged | facts | dict(extra or {})
            measured = replace(self._measurement(name, mosaic.windowed, plants, facts, centres), **mapped)
            if self.may_draw(self.out / (place := _overlay_name(name, overlay))):
                measured = replace(measured, overlay=place)
                self.folder.write(self.out / place, mosaic.write_overview, self.palette, plants)
        self._store.store(measured)

    def finish(self, names: Sequence[str], failures: Mapping[str, str], advice: Sequence[str] = ()) -> Totals:
        """Write the tables, maps and report from those of ``names`` that are measured.

        ``advice`` are the commands that train a model for what is doubtful.
        """
        from mmseg_crops.report.prediction import write_prediction_report

        if not set(names) <= set(self._expected):
            self._design.expect(names, on_map=self._layout is not None)
        kept = [name for name in names if name not in failures and self.has(name)]
        tables = write_tables(
            self.folder, lambda: map(self._store.load, kept), self._trial, self._has_mosaics
        )
        report = self.out / REPORT
        self.folder.write(report, write_prediction_report, self.out, tables, self.palette, failures, advice)
        totals = Totals(len(tables.images), sum(row["single_plants"] for row in tables.trusted), report)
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
        if tables.anova and all("note" in line for line in tables.anova):
            log.warning(Counter(line["note"] for line in tables.anova).most_common(1)[0][0])
        if marked := [plot.labels["plot"] for plot in tables.plots if plot.mapped and plot.note]:
            log.warning(
                f"{len(marked):,} plots are doubtful, so look at them in the report: {listed(marked)}"
            )
        if left_out := len(tables.images) - len(tables.trusted):
            log.warning(
                f"Doubtful images left out of means and totals: {left_out:,}. --keep-doubtful puts them back."
            )
        log.info(f"Plants: {totals.plants:,}. Images: {totals.images:,}. Report: {totals.report}")


def _overlay_name(name: str, stem: str | None) -> str:
    return f"overlays/{stem or PurePosixPath(name).with_suffix('')}.jpg"


def _doubt_by_plots(plots: Sequence[MappedPlot]) -> tuple[bool, str]:
    """A mosaic also shows roads and roofs, so it is as doubtful as most of its plots."""
    notes = [plot.note for plot in plots if sum(plot.pixels)]
    if not (causes := Counter(filter(None, notes))):
        return False, ""
    text = f"{causes.total():,} of {len(notes):,} plots are doubtful. {causes.most_common(1)[0][0]}"
    return causes.total() > len(notes) / 2, text
