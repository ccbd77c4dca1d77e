"""Gives the photos of a draft their splits and their names."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from mmseg_crops.core.console import listing, log
from mmseg_crops.core.files import digest, rename
from mmseg_crops.core.graph import groups_of
from mmseg_crops.data.dataset import SPLITS, PhotoRecord
from mmseg_crops.data.options import Options
from mmseg_crops.data.prepare.assign_splits import split_photos
from mmseg_crops.data.prepare.existing_dataset import ExistingDataset
from mmseg_crops.data.prepare.staging import StagedSample
from mmseg_crops.data.prepare.stems import unique_stems
from mmseg_crops.imaging.centres import centres_path


def place_in_splits(
    draft: Path,
    staged: Sequence[StagedSample],
    sources: Sequence[str],
    earlier: ExistingDataset | None,
    old: Mapping[int, str],
    options: Options,
) -> dict[str, PhotoRecord]:
    """Move each photo and mask to its split, under its final name."""
    splits, links = split_photos(staged, sources, earlier, old, options)
    stems = unique_stems(sources, old)
    groups = groups_of(len(staged), (link for link in links if splits[link[0]] and splits[link[1]]))
    scenes = {number: min(stems[other] for other in group) for group in groups for number in group}
    for folder in ("img_dir", "ann_dir"):
        for split in SPLITS:
            (draft / folder / split).mkdir(parents=True)
    records = {}
    for number, (item, place, stem) in enumerate(zip(staged, splits, stems, strict=True)):
        if place:
            rename(item.draft_photo, draft / "img_dir" / place / f"{stem}{item.draft_photo.suffix}")
            rename(item.draft_mask, draft_mask := draft / "ann_dir" / place / f"{stem}.png")
            if item.centres:
                draft_centres = centres_path(draft_mask)
                draft_centres.write_bytes(item.centres)
            flagged = item.annotation.model_labelled
            records[stem] = PhotoRecord(
                sources[number],
                place,
                scenes[number],
                flagged,
                item.photo_digest,
                item.mask_digest,
                item.pixels,
                digest(item.centres) if item.centres else "",
                item.plants,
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
            for s, t, p in zip(sources, staged, splits, strict=True)
            if not p and t.annotation.model_labelled == flagged
        ]
        if left_out:
            log.warning(listing(heading, left_out))
    return records
