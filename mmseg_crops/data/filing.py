"""Gives the photos of a draft their splits and their names."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from mmseg_crops.console import log
from mmseg_crops.core.files import rename
from mmseg_crops.data.dataset import SPLITS, Record
from mmseg_crops.data.earlier import Earlier
from mmseg_crops.data.grouping import split_photos
from mmseg_crops.data.intake import Taken
from mmseg_crops.data.listing import listing
from mmseg_crops.data.options import Options
from mmseg_crops.data.splits import groups_of
from mmseg_crops.data.stems import unique_stems


def file_away(
    draft: Path,
    taken: Sequence[Taken],
    sources: Sequence[str],
    earlier: Earlier | None,
    old: Mapping[int, str],
    options: Options,
) -> dict[str, Record]:
    """Move each photo and mask to its split, under its final name."""
    splits, links = split_photos(taken, sources, earlier, old, options)
    stems = unique_stems(sources, old)
    groups = groups_of(len(taken), (link for link in links if splits[link[0]] and splits[link[1]]))
    scenes = {number: min(stems[other] for other in group) for group in groups for number in group}
    for folder in ("img_dir", "ann_dir"):
        for split in SPLITS:
            (draft / folder / split).mkdir(parents=True)
    records = {}
    for number, (item, place, stem) in enumerate(zip(taken, splits, stems, strict=True)):
        if place:
            rename(item.draft_photo, draft / "img_dir" / place / f"{stem}{item.draft_photo.suffix}")
            rename(item.draft_mask, draft / "ann_dir" / place / f"{stem}.png")
            flagged = item.annotation.model_labelled
            records[stem] = Record(
                sources[number],
                place,
                scenes[number],
                flagged,
                item.photo_digest,
                item.mask_digest,
                item.pixels,
            )
    for unused_draft in draft.iterdir():
        if unused_draft.is_file():
            unused_draft.unlink()
    for flagged, heading in (
        (False, "Left out, because each shows scenes of two splits"),
        (True, "Left out until they are checked: pre-labels of scenes in val or test"),
    ):
        left_out = [
            s
            for s, t, p in zip(sources, taken, splits, strict=True)
            if not p and t.annotation.model_labelled == flagged
        ]
        if left_out:
            log.warning(listing(heading, left_out))
    return records
