"""Keeping the scenes of ``val`` and ``test`` out of photos that are added to a training run."""

from collections.abc import Sequence
from pathlib import Path

from mmseg_crops.core.console import listing
from mmseg_crops.core.errors import DataError
from mmseg_crops.core.graph import groups_of
from mmseg_crops.core.parallel import map_files
from mmseg_crops.data.dataset import DataSet
from mmseg_crops.data.splitting.scenes import Fingerprint, fingerprint, reduced, same_scenes
from mmseg_crops.imaging.photos import photo_shape, read_photo


def showing_held_out_scenes(photos: Sequence[Path], dataset: DataSet) -> set[Path]:
    """Return those of ``photos`` that are copies or further shots of a photo in ``val`` or ``test``."""
    if not photos:
        return set()
    everything = [*photos, *(sample.photo for split in ("val", "test") for sample in dataset.samples(split))]
    prints = [found for _, found in map_files(_fingerprint_of, everything, "Reading")]
    if problems := [str(found) for found in prints if isinstance(found, DataError)]:
        raise DataError(listing("These photos cannot be read; replace or remove them", problems))
    links = same_scenes([found for found in prints if isinstance(found, Fingerprint)])
    scenes = [group for group in groups_of(len(everything), links) if max(group) >= len(photos)]
    return {photos[index] for group in scenes for index in group if index < len(photos)}


def _fingerprint_of(photo: Path) -> Fingerprint:
    return fingerprint(read_photo(photo, reduced(photo_shape(photo))))
