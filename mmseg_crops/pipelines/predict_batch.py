"""The work of ``predict`` on each kind of input: segment it, write its mask, measure it."""

import threading
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import mode
from typing import TYPE_CHECKING, Any

import numpy as np

from mmseg_crops.core.console import log, progress_bar, track
from mmseg_crops.core.errors import DataError
from mmseg_crops.core.files import file_digest, stamp
from mmseg_crops.core.parallel import parallel_map
from mmseg_crops.imaging.centres import Centres, centres_path, read_centres, resized, write_centres
from mmseg_crops.imaging.masks import IGNORE, read_mask, write_mask
from mmseg_crops.imaging.overlay import display_palette, draw_centres, overlay, shrunk
from mmseg_crops.imaging.photos import Shape
from mmseg_crops.imaging.video import Video, write_video
from mmseg_crops.inference.backends.green import excess_green
from mmseg_crops.inference.card import ModelCard
from mmseg_crops.inference.corrected_masks import read_corrected_mask
from mmseg_crops.inference.decoding import Decoder
from mmseg_crops.inference.doubt.judging import DoubtMap
from mmseg_crops.inference.predictor import Predictor
from mmseg_crops.inference.scale.choice import ScaleChoice, scaled
from mmseg_crops.inference.views import ArrayView, PhotoView, View
from mmseg_crops.pipelines.inputs import InputFile
from mmseg_crops.pipelines.prelabels import write_prelabel
from mmseg_crops.pipelines.result_store import ResultEntry, ResultStore, frame_name
from mmseg_crops.trials.options import MeasureOptions

if TYPE_CHECKING:
    from mmseg_crops.pipelines.measure_batch import MeasureBatch

_OVERLAY_SIDE = 1000
_VIDEO_SIDE = 1920
_SCALES_ANNOUNCED = 5


@dataclass(frozen=True)
class Job:
    """An input that needs work. With an ``entry``, its mask holds and only what follows is missing."""

    source: InputFile
    kind: str
    entry: ResultEntry | None


@dataclass
class PredictBatch:
    """Everything that the inputs of one call share."""

    card: ModelCard
    folder: ResultStore
    scale: float | None
    options: MeasureOptions
    #: None if only masks are wanted.
    measurer: MeasureBatch | None
    labelme: bool
    #: None until some input needs the network.
    predictor: Predictor | None = None
    #: Pre-labels that a person has worked on, which were left alone.
    corrected: list[Path] = field(default_factory=list)
    _announced: set[tuple[Shape, ScaleChoice]] = field(default_factory=set)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def job_for(self, source: InputFile) -> Job | None:
        """Return what is left to do for an input, if anything."""
        entry = self.folder.holding(source)
        if entry is None or not self.folder.is_whole(entry, bool(self.card.counting)):
            return Job(source, source.kind, None)
        if self.measurer and not self.is_measured(entry):
            return Job(source, entry.kind, None if entry.kind == "video" else entry)
        needs_prelabel = self.labelme and entry.kind == "photo"
        if needs_prelabel and not (self.folder.prelabel(source.stem).exists() and self._is_current(entry)):
            return Job(source, entry.kind, entry)
        return None

    def is_measured(self, entry: ResultEntry) -> bool:
        """Tell whether the tables can have an input's rows as they are."""
        if not entry.measured or self.measurer is None:
            return False
        return self._is_current(entry) and all(map(self.measurer.has, entry.rows))

    def _is_current(self, entry: ResultEntry) -> bool:
        return entry.mask == self.folder.mask_digest(entry)

    def check(self, job: Job) -> None:
        """Find what would spoil the work on a mosaic, before any mask is made."""
        if self.measurer:
            self.measurer.check_mosaic(job.source.name, job.source.stem, job.source.path)

    def run(self, job: Job) -> None:
        """Do one input. Its entry is written last."""
        source, entry = job.source, job.entry
        if entry is None:
            if outdated := self.folder.entries.get(source.stem):
                self.folder.remove(outdated)
            # Taken before the file is read, so that one that changes meanwhile is done again next time.
            origin = str(source.path), stamp(source.path), file_digest(source.path)
            entry = ResultEntry(source.name, source.stem, job.kind, *origin, self.folder.settings)
            entry = replace(entry, classes=self.folder.classes, map_files=source.map_digests)
        before = job.entry and self.folder.mask_digest(entry)
        work = {"photo": self._photo, "mosaic": self._mosaic, "video": self._video}[job.kind]
        facts = work(source, self.folder.mask(source.name, source.stem, job.kind), entry)
        mask = before or self.folder.mask_digest(entry)
        measured = self.measurer is not None or (entry.measured and entry.mask == mask)
        self.folder.record(replace(entry, facts=facts, measured=measured, mask=mask))

    def _write_mask(self, path: Path, mask: np.ndarray) -> None:
        self.folder.files.write(path, write_mask, mask, self.card.classes, self.card.palette)

    def _keep_centres(self, mask: Path, centres: Centres | None) -> Centres | None:
        """Write a mask's centres, and return them; or those that a person has corrected."""
        if centres is None:
            return None
        if not self.folder.files.is_free(path := centres_path(mask)):
            return read_centres(mask)
        self.folder.files.write(path, write_centres, centres)
        return centres

    def _read_mask(self, path: Path, view: View) -> np.ndarray:
        if self.folder.files.is_free(path):
            return read_mask(path)
        mask = read_corrected_mask(path, self.card, view.shape)
        valid = view.valid(range(view.shape[0]), range(view.shape[1]))
        return mask if valid is None else np.where(valid, mask, np.uint8(IGNORE))

    def _photo(self, source: InputFile, target: Path, entry: ResultEntry) -> dict[str, Any]:
        view = PhotoView(source.path)
        if facts := entry.facts:
            mask, centres = self._read_mask(target, view), read_centres(target)
        else:
            assert self.predictor
            found = self.predictor.segment(view, self.scale, self._mm_per_px(source.name, view))
            mask, facts = (
                found.mask,
                self._facts(source, view.shape, found.choice, found.confidence, found.doubt.note),
            )
            self._write_mask(target, mask)
            centres = self._keep_centres(target, found.centres)
        prelabel = self.folder.prelabel(source.stem)
        if self.labelme and not write_prelabel(
            self.folder.files, prelabel, source.path, mask, self.card.classes, centres
        ):
            self.corrected.append(prelabel)
        if self.measurer:
            factor = 1 if self.options.marker else _OVERLAY_SIDE / max(view.shape)
            rgb = view.at_least(scaled(view.shape, factor, factor)).rgb
            self.measurer.add_photo(
                source.name,
                mask,
                rgb,
                photo=source.path,
                overlay=source.stem,
                centres=centres,
                **self._columns(facts, target),
            )
        return facts

    def _mosaic(self, source: InputFile, target: Path, entry: ResultEntry) -> dict[str, Any]:
        from mmseg_crops.imaging.raster_masks import write_raster_mask
        from mmseg_crops.imaging.rasters import Raster

        if not (facts := entry.facts):
            assert self.predictor
            with Raster(source.path, bands=self.options.band_names) as raster:
                given = self.options.mm_per_px
                pixel_mm = (given, given) if given else raster.pixel_mm
                choice = self.predictor.choose(raster, self.scale, pixel_mm, mosaic=True)
                self._announce(source, raster.shape, choice)
                decoder = Decoder(self.card, raster.shape, choice.working)
                with closing(self.predictor.stream(raster, choice.working, decoder)) as pieces:
                    shown = _with_progress(pieces, raster.shape, source.name)
                    self.folder.files.write(
                        target, write_raster_mask, raster, shown, self.card.classes, self.card.palette
                    )
            self._keep_centres(target, decoder.centres())
            doubt, by_cell = decoder.doubt()
            with self.folder.files.writing(self.folder.doubt_map(source.stem), back_up=True) as draft:
                by_cell.save(draft)
            facts = self._facts(source, raster.shape, choice, decoder.confidence, doubt.note)
            # The mask may have taken hours, which a failure in measuring must not waste.
            self.folder.record(replace(entry, facts=facts))
        if self.measurer:
            columns = self._columns(facts, target)
            columns.update(overlay=source.stem, centres=read_centres(target))
            if (judged := self.folder.doubt_map(source.stem)).exists() and not self.folder.is_edited(target):
                columns["doubt"] = DoubtMap.load(judged)
            self.measurer.add_mosaic(source.name, target, source.path, **columns)
        return facts

    def _video(self, source: InputFile, target: Path, entry: ResultEntry) -> dict[str, Any]:
        assert self.predictor
        predictor, confidences, notes = self.predictor, [], list[str]()
        # One scale for the whole video, from its greenest sample, so that masks do not flicker.
        with Video(source.path) as video:
            samples = [rgb for share in (0, 0.3, 0.6) if (rgb := video.frame_at(share)) is not None]
        if not samples:
            raise DataError(f"{source.path}: the video has no readable frame. Copy it again.")
        view = ArrayView(max(samples, key=lambda rgb: (excess_green(rgb[::8, ::8]) > 0).mean()))
        mm = self.options.mm_per_px
        choice = predictor.choose(view, self.scale, (mm, mm) if mm else None)
        self._announce(source, view.shape, choice)

        def segment(frame: tuple[int, tuple[float, np.ndarray]]) -> np.ndarray:
            index, (seconds, rgb) = frame
            found = predictor.segment_at(ArrayView(rgb), choice)
            confidences.append(found.confidence)
            notes.extend(filter(None, [found.doubt.note]))
            if self.folder.files.is_free(path := target / f"{index:06d}.png"):
                self._write_mask(path, found.mask)
            else:
                found = replace(found, mask=self._read_mask(path, ArrayView(rgb)))
            centres = self._keep_centres(path, found.centres)
            if self.measurer is None:
                return found.mask
            columns = self._columns(
                self._facts(source, view.shape, choice, found.confidence, found.doubt.note), path
            )
            columns["extra"] |= {"frame": index, "seconds": round(seconds, 3)}
            self.measurer.add_photo(frame_name(source.name, index), found.mask, centres=centres, **columns)
            picture = overlay(shrunk(rgb, _VIDEO_SIDE), shrunk(found.mask, _VIDEO_SIDE), self.card.palette)
            if centres:
                plants = resized(centres.plants, found.mask.shape, picture.shape[:2])
                draw_centres(picture, plants, display_palette(self.card.palette))
            return picture

        files, movie = self.folder.files, self.folder.overlay(source.stem, "video")
        files.remove(target)  # the frames of a run that was stopped
        try:
            with (
                Video(source.path) as video,
                closing(
                    parallel_map(segment, enumerate(video.frames()), predictor.backend.lanes + 1)
                ) as frames,
            ):
                shown = track(frames, source.name, video.length or None)
                if self.measurer and self.measurer.may_draw(movie):
                    files.write(movie, write_video, shown, video.rate)
                for _ in shown:
                    pass
        except BaseException:
            files.remove(target)
            raise
        note = (
            f"{len(notes):,} of {len(confidences):,} frames are doubtful. {mode(sorted(notes))}"
            if notes
            else ""
        )
        facts = self._facts(source, view.shape, choice, float(np.mean(confidences)), note)
        return facts | {"frames": len(confidences)}

    def _mm_per_px(self, name: str, view: PhotoView) -> float | None:
        if self.scale is not None or not self.card.scale.mm_per_px:
            return None
        if self.measurer is None:
            return self.options.mm_per_px
        return self.measurer.mm_per_px(name, view.at_least(view.shape).rgb if self.options.marker else None)

    def _facts(
        self, source: InputFile, shape: Shape, choice: ScaleChoice, confidence: float, note: str
    ) -> dict[str, Any]:
        self._announce(source, shape, choice)
        return {
            "scale": round(choice.factor(shape), 4),
            "note": note,
            "confidence": round(confidence, 4),
        }

    def _columns(self, facts: dict[str, Any], mask: Path) -> dict[str, Any]:
        note = facts["note"] if facts["note"] and not self.folder.is_edited(mask) else ""
        return {"confidence": facts["confidence"], "note": note, "extra": {"scale": facts["scale"]}}

    def _announce(self, source: InputFile, shape: Shape, choice: ScaleChoice) -> None:
        with self._lock:
            key = shape, choice
            if key in self._announced or len(self._announced) > _SCALES_ANNOUNCED:
                return
            self._announced.add(key)
            if len(self._announced) > _SCALES_ANNOUNCED:
                log.info("Further scales are in the `scale` column of images.csv.")
                return
        sizes = f"{shape[1]}×{shape[0]} to {choice.working[1]}×{choice.working[0]}"
        log.info("Scale %.3g (%s), %s: %s", choice.factor(shape), sizes, choice.reason, source.name)


def _with_progress(
    pieces: Iterable[tuple[int, int, np.ndarray]], shape: Shape, name: str
) -> Iterator[tuple[int, int, np.ndarray]]:
    """Pass the pieces of a mask on, under a bar that counts their pixels."""
    with progress_bar() as bar:
        task = bar.add_task(name, total=shape[0] * shape[1])
        for piece in pieces:
            bar.advance(task, piece[2].size)
            yield piece
