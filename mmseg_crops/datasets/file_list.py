"""Which photos a data set holds, and their masks, by MMSegmentation's keys."""

from pathlib import Path

from mmseg_crops.core.console import listing
from mmseg_crops.core.errors import DataError
from mmseg_crops.core.folders import find_files
from mmseg_crops.core.text import read_lines
from mmseg_crops.data.dataset import Sample
from mmseg_crops.imaging.photos import photos_among


def list_samples(
    photos: Path, masks: Path, suffix: str, mask_suffix: str, ann_file: Path | None
) -> list[Sample]:
    """List the photos that end in ``suffix``, in name order, or those of ``ann_file``, in its order."""
    by_name: dict[str, Sample] = {}
    for photo in sorted(photos_among(find_files(photos))) if photos.is_dir() else ():
        path = photo.relative_to(photos).as_posix()
        if path.endswith(suffix):
            name = path.removesuffix(suffix or photo.suffix)
            if name in by_name:
                raise DataError(
                    f"{photo}: shares its mask with {by_name[name].photo}. Rename one, or set img_suffix."
                )
            by_name[name] = Sample(photo, masks / f"{name}{mask_suffix}")
    if ann_file is None:
        return list(by_name.values())
    try:
        names = [line.replace("\\", "/") for line in read_lines(ann_file, None)]
    except DataError as error:
        raise DataError(
            f"{ann_file}: this ann_file cannot be read ({error.__cause__}). It is a UTF-8 text file in "
            "data_root, with a photo's name on each line."
        ) from error
    if unknown := [repr(name) for name in names if name not in by_name]:
        heading = (
            f"{ann_file}: this ann_file names photos that are not in {photos}. Give names without "
            "their suffix; for another folder, set the data set's split or data_prefix"
        )
        raise DataError(listing(heading, unknown, 5))
    return [by_name[name] for name in names]
