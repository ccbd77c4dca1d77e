"""Takes labelled photos into a draft: checks each, copies it unchanged, and draws its mask."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from mmseg_crops.core.console import listing
from mmseg_crops.core.errors import DataError
from mmseg_crops.core.files import digest
from mmseg_crops.core.parallel import map_files
from mmseg_crops.data.dataset import pixel_counts, plant_counts
from mmseg_crops.data.formats.annotation import Annotation, Reading
from mmseg_crops.data.options import Options
from mmseg_crops.data.prepare.exif_alignment import better_frame
from mmseg_crops.data.splitting.scenes import Fingerprint, fingerprint, reduced
from mmseg_crops.data.tiles import tile_scale
from mmseg_crops.imaging.centres import Centres, encode_centres, moved
from mmseg_crops.imaging.masks import IGNORE, default_palette, encode_mask
from mmseg_crops.imaging.photos import (
    PHOTO_SUFFIXES,
    Shape,
    read_header,
    read_photo_with_alpha,
    upright,
)

_STORED_REMEDY = "If the labelling tool ignored the photos' EXIF orientation, add --mask-frame stored."


@dataclass(frozen=True)
class StagedSample:
    """A photo and mask in the draft, still without a name or a split."""

    annotation: Annotation
    draft_photo: Path
    draft_mask: Path
    photo_digest: str
    mask_digest: str
    pixels: dict[str, int]
    fingerprint: Fingerprint | None
    mm_per_px: float | None
    #: For a photo that EXIF turns: the frame that its labels fit, "upright" or "stored", if that shows.
    frame: str | None
    #: The file of its centres and their number by class, in a set that has any.
    centres: bytes = b""
    plants: dict[str, int] = field(default_factory=dict)


def stage_samples(
    draft: Path, annotations: Sequence[Annotation], reading: Reading, options: Options
) -> list[StagedSample]:
    """Take every annotation that can be used. What is wrong with the others joins ``reading.problems``."""

    def job(number: int) -> StagedSample:
        own_draft = draft.with_name(f"{draft.name}-{number}")
        return _stage(own_draft, annotations[number], reading, options.mask_frame, options.scenes)

    results = [result for _, result in map_files(job, range(len(annotations)), "Drawing masks")]
    reading.problems += [str(result) for result in results if isinstance(result, DataError)]
    staged = [result for result in results if isinstance(result, StagedSample)]
    turned = [f"{t.annotation.file} for {t.annotation.photo}" for t in staged if t.frame == "stored"]
    remedy = f"{_STORED_REMEDY} If the labels are right as they are, add --mask-frame upright."
    # Many photos give no clear sign either way, so once the signs point there, none of them can be trusted.
    if turned and 4 * len(turned) >= sum(item.frame == "upright" for item in staged):
        raise DataError(
            f"{listing('Labels fit the stored pixels, not the upright photo', turned, 10)}\n{remedy}"
        )
    reading.problems += [
        f"{pair}: fits the stored pixels, unlike the rest. Turn its labels. {remedy}" for pair in turned
    ]
    return [item for item in staged if item.frame != "stored"]


def _stage(
    draft: Path, annotation: Annotation, reading: Reading, mask_frame: str | None, scenes: bool
) -> StagedSample:
    """Write an annotation's photo and mask next to ``draft``."""
    content = annotation.embedded() if annotation.embedded else None
    header, suffix = read_header(annotation.photo, content), annotation.photo.suffix.lower()
    shape, turn, content = header.shape, header.turn, content or annotation.photo.read_bytes()
    if suffix not in PHOTO_SUFFIXES:
        suffix = {"PNG": ".png", "TIFF": ".tif", "BMP": ".bmp", "WEBP": ".webp"}.get(header.format, ".jpg")
    stored = (shape[1], shape[0]) if turn >= 5 else shape
    canvas = stored if mask_frame == "stored" else shape
    frame = None
    if annotation.shape == stored != canvas and mask_frame is None:
        frame, canvas = "stored", stored
    elif annotation.shape not in (None, canvas):
        raise _misfit(annotation, canvas, stored)

    rgb, valid = read_photo_with_alpha(annotation.photo, reduced(shape), content)
    mask, plants = annotation.draw(canvas), annotation.plants(canvas)
    if frame or mask_frame == "stored":
        mask, plants = upright(mask, turn), _upright_plants(plants, canvas, turn)
    elif turn != 1 and mask_frame is None:
        frame = better_frame(rgb, mask, turn) if stored == shape else "upright"
    centres = Centres(plants, reading.counted, reading.unmasked)
    if _lacks_outlines(annotation, centres, mask):
        mask, centres = np.where(mask, mask, np.uint8(IGNORE)), replace(centres, lacks_outlines=True)
    if valid is not None:
        mask = np.where(valid, mask, np.uint8(IGNORE))

    png = encode_mask(mask, reading.classes, default_palette(len(reading.classes)))
    draft_photo, draft_mask = draft.with_suffix(suffix), draft.with_suffix(".mask")
    draft_photo.write_bytes(content)
    draft_mask.write_bytes(png)
    return StagedSample(
        annotation,
        draft_photo,
        draft_mask,
        digest(content),
        digest(png),
        pixel_counts(mask),
        fingerprint(rgb) if scenes else None,
        tile_scale(header),
        frame,
        encode_centres(centres) if reading.counted else b"",
        plant_counts(centres),
    )


def _upright_plants(plants: np.ndarray, stored: Shape, turn: int) -> np.ndarray:
    """Turn plants as :func:`upright` turns their photo."""
    corners = upright(np.array([[[0, 0], [1, 0]], [[0, 1], [1, 1]]]), turn)
    axes = np.array([corners[0, 1], corners[1, 0]]) - corners[0, 0]
    return moved(plants, np.column_stack([axes, -axes @ (corners[0, 0] * np.subtract(stored[::-1], 1))]))


def _lacks_outlines(annotation: Annotation, centres: Centres, mask: np.ndarray) -> bool:
    """Tell whether a photo has only points or boxes for a class that others outline. Its soil is unknown."""
    masked = [index for index in centres.counted if index not in centres.unmasked]
    if not any(len(centres.of(index)) and not (mask == index).any() for index in masked):
        return False
    if (mask == IGNORE).any():
        raise DataError(
            f"{annotation.file}: has a region to ignore, and no outlines for a class that other photos "
            "outline. Outline its plants, or remove that region."
        )
    return True


def _misfit(annotation: Annotation, canvas: Shape, stored: Shape) -> DataError:
    height, width = annotation.shape or canvas
    turned = (width, height) == canvas
    remedy = "One of them was resized or turned after labelling. Put back the photo that was labelled."
    if (height, width) == stored:
        remedy = _STORED_REMEDY
    elif turned and canvas == stored:
        remedy += " Or leave out --mask-frame, if you gave it."
    return DataError(
        f"{annotation.file}: its labels are {width}×{height}, "
        f"but {annotation.photo} is {canvas[1]}×{canvas[0]}. {remedy}"
    )
