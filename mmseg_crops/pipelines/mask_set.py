"""The masks that ``measure`` is given, read with one list of classes, and the photo of each."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

import cv2
import numpy as np

from mmseg_crops.core.errors import DataError
from mmseg_crops.data.labels import ClassList, Naming
from mmseg_crops.data.masks.ambiguity import name_values
from mmseg_crops.data.masks.mask_values import ValueCount, mapped
from mmseg_crops.data.masks.reading import mask_stem, read_masks
from mmseg_crops.imaging.centres import Centres, read_centres
from mmseg_crops.imaging.masks import IGNORE, count_values, default_palette
from mmseg_crops.imaging.photos import find_photos
from mmseg_crops.pipelines.inputs import InputFile, find_inputs

# Where a data set, a prediction or a plain export keeps its masks and its photos.
_LAYOUTS = (("ann_dir", "img_dir"), ("masks", "images"))


@dataclass(frozen=True)
class MaskFile:
    """One mask to measure."""

    source: InputFile
    is_mosaic: bool
    photo: Path | None = None


def find_masks(
    inputs: Sequence[Path], out: Path, photos: Path | None, others: Sequence[Path] = ()
) -> list[MaskFile]:
    """List the masks, and pair them with ``photos`` by name. ``others`` are no masks."""
    inputs = list(inputs)
    for masks, images in _LAYOUTS:
        if len(inputs) == 1 and (inputs[0] / masks).is_dir():
            photos = photos or (inputs[0] / images if (inputs[0] / images).is_dir() else None)
            inputs = [inputs[0] / masks]
    sources = [source for source in find_inputs(inputs, out, others) if not source.is_video]
    if photos and not photos.exists():
        raise DataError(f"{photos}: no such file or folder. Check --photos.")
    files = [MaskFile(source, source.is_mosaic) for source in sources]
    if photos:
        files = _paired(files, photos)
    if not files:
        raise DataError(f"{inputs[0]}: no masks here. Check the path.")
    return files


def _paired(files: list[MaskFile], folder: Path) -> list[MaskFile]:
    if folder.is_file() and len(files) == 1:
        return [replace(files[0], photo=folder)]
    # Where photos and masks share a folder, the masks are the ones that say so in their names.
    marked = {
        file.source.path.resolve() for file in files if mask_stem(file.source.path) != file.source.path.stem
    }
    photos = [
        photo
        for photo in (find_photos(folder) if folder.is_dir() else [folder])
        if photo.resolve() not in marked
    ]
    places = {photo.resolve() for photo in photos}
    files = [file for file in files if file.source.path.resolve() not in places]
    known: dict[str, list[Path]] = {}
    for photo in photos:
        relative = photo.relative_to(folder if folder.is_dir() else folder.parent)
        for key in {relative.as_posix(), relative.with_suffix("").as_posix(), f"/{photo.stem}"}:
            known.setdefault(key.casefold(), []).append(photo)
    paired = []
    for file in files:
        parent = PurePosixPath(file.source.name).parent
        stems = file.source.path.stem, mask_stem(file.source.path)
        keys = [*(str(parent / stem) for stem in stems), *(f"/{stem}" for stem in stems)]
        matches = [known[key.casefold()] for key in keys if len(known.get(key.casefold(), ())) == 1]
        paired.append(replace(file, photo=matches[0][0] if matches else None))
    return paired


class MaskSet:
    """Decides once what the masks' values mean."""

    def __init__(self, files: Sequence[MaskFile], naming: Naming, encoding: str | None) -> None:
        #: Why each unreadable file is so.
        self.failures: dict[Path, str] = {}
        # For each GeoTIFF that is streamed, the class id of each value.
        self._tables: dict[Path, np.ndarray] = {}
        labels = self._name_values([file.source.path for file in files if file.is_mosaic], naming)
        targets = {f"{path} {value}": name for path, names in labels.items() for value, name in names.items()}
        pictures = {
            f.source.path: f.photo
            for f in files
            if f.source.path not in labels and f.source.path not in self.failures
        }
        earlier: Sequence[str] = ()
        if pictures:
            self._reading = read_masks(pictures, naming, encoding=encoding)
            self.failures |= self._reading.failures
            earlier = self._reading.classes
        found = ClassList.of(targets, naming, earlier)
        self.classes, self.palette = found.names, default_palette(len(found.names))
        self._ids = {path: {value: found.ids[f"{path} {value}"] for value in labels[path]} for path in labels}
        for path, ids in self._ids.items():
            table = self._tables[path] = np.arange(256, dtype=np.uint8)
            table[list(ids)] = list(ids.values())

    def read(self, path: Path) -> np.ndarray:
        """Return the class ids of a mask that is not streamed."""
        return self._reading.read(path)

    def centres(self, path: Path) -> Centres | None:
        """Return the centres beside a mask, if there are any."""
        if path not in self._tables:
            return self._reading.centres(path)
        found = read_centres(path)
        return found and found.renumbered(self._ids[path])

    def translator(self, path: Path) -> Callable[[np.ndarray, range, range], np.ndarray]:
        """Return what turns a GeoTIFF's window into class ids. One painted in colours is decoded whole."""
        if path in self._tables:
            return lambda values, rows, columns: cv2.LUT(values, self._tables[path])
        ids = self.read(path)
        return lambda values, rows, columns: ids[rows.start : rows.stop, columns.start : columns.stop]

    def _name_values(self, paths: Sequence[Path], naming: Naming) -> dict[Path, dict[int, str]]:
        """Name the values of the GeoTIFFs that can be streamed."""
        if not paths:
            return {}
        from mmseg_crops.imaging.raster_masks import MaskRaster

        labels: dict[Path, dict[int, str]] = {}
        foreign: dict[Path, list[int]] = {}
        uses: dict = {}
        for path in paths:
            try:
                with MaskRaster(path) as raster:
                    if own := raster.classes:
                        renamed = len(naming.classes) == len(own) and not naming.knows(own[1:])
                        names = naming.classes if renamed else ("background", *own[1:])
                        labels[path] = {
                            i: naming.target(own[i]) or mapped(i, naming) or name
                            for i, name in enumerate(names)
                        }
                        continue
                    if raster.in_colour:
                        continue
                    (height, width), step = raster.shape, max(1, (1 << 24) // raster.shape[1])
                    bands = (range(top, min(top + step, height)) for top in range(0, height, step))
                    counts = sum(
                        (count_values(raster.read_ids(rows, range(width))) for rows in bands),
                        np.zeros(256, int),
                    )
                    if raster.has_no_data and not mapped(IGNORE, naming):
                        if counts[IGNORE] and not counts[1:IGNORE].any():
                            raise DataError(
                                f"{path}: holds only 0 and 255, and calls 255 no data. "
                                "Say which it is: --map 255=plant, or --map 255=ignore."
                            )
                        counts[IGNORE] = 0
            except DataError as error:
                self.failures[path] = str(error)
                continue
            foreign[path] = np.flatnonzero(counts).tolist()
            for value in foreign[path]:
                use = uses.setdefault(value, ValueCount(path, int(counts[value])))
                use.pixels, use.files = use.pixels + int(counts[value]), use.files + 1
        named = name_values(uses, list(foreign.values()), naming) if uses else {}
        return labels | {path: {value: named[value] for value in values} for path, values in foreign.items()}
