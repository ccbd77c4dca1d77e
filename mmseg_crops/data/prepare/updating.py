"""What an update keeps of the data set that is there already, and what it refuses to change."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from mmseg_crops.core.console import listing
from mmseg_crops.core.errors import UsageError
from mmseg_crops.core.files import digest
from mmseg_crops.data.formats.annotation import Reading
from mmseg_crops.data.formats.source_folder import SourceFolder
from mmseg_crops.data.labels import fold
from mmseg_crops.data.options import Options
from mmseg_crops.data.prepare.existing_dataset import ExistingDataset
from mmseg_crops.data.prepare.staging import StagedSample, stage_samples
from mmseg_crops.imaging.photos import photo_shape


def shares_photos(source: SourceFolder, earlier: ExistingDataset) -> bool:
    """Tell a new version of a set, which keeps classes and splits, from another set in its place."""
    digests = {record.photo_digest for record in earlier.records.values()}
    embedded = {
        record.source for record in earlier.records.values() if record.source.lower().endswith(".json")
    }
    sizes = {photo.stat().st_size for photo in earlier.photos.values()}
    return any(str(source.relative(file)) in embedded for file in source.with_suffix(".json")) or any(
        photo.is_file() and photo.stat().st_size in sizes and digest(photo.read_bytes()) in digests
        for photo in source.photos
    )


def count_as_before(earlier: ExistingDataset, reading: Reading) -> None:
    """Have new photos join old ones that stay. A class must be counted in both, or in neither."""
    old, ids = earlier.dataset, {fold(name): index for index, name in enumerate(reading.classes)}
    counted, masked = set(reading.counted), set(range(len(reading.classes))) - set(reading.unmasked)
    unmasked = set(reading.unmasked)
    for index, name in enumerate(old.classes):
        if (new := ids.get(fold(name))) is None:
            continue
        if index not in old.counted and new in counted:
            raise UsageError(
                f"{old.root}: its photos have no plants of {name} to count, so --add cannot keep them. "
                f"Prepare all photos together, with --count {name}."
            )
        if index in old.counted and new not in counted:
            if any((a.draw(a.shape or photo_shape(a.photo)) == new).any() for a in reading.annotations):
                raise UsageError(
                    f"{old.root}: counts {name}, and the new labels do not tell its plants apart. Add "
                    f"--count {name} or --instances {name}."
                )
            counted.add(new)
            masked.discard(new)
        if index in old.unmasked and new not in masked:
            unmasked.add(new)
        else:
            unmasked.discard(new)
    reading.counted, reading.unmasked = tuple(sorted(counted)), tuple(sorted(unmasked))


def keep_old(
    draft: Path,
    staged: list[StagedSample],
    sources: list[str],
    earlier: ExistingDataset,
    old: dict[int, str],
    reading: Reading,
    options: Options,
) -> None:
    """Add the old photos that the source lacks. A pre-label never replaces a checked label."""
    guesses = {
        stem: number
        for number, stem in old.items()
        if staged[number].annotation.model_labelled and not earlier.records[stem].model_labelled
    }
    again = [
        earlier.annotation(stem, reading.classes)
        for stem in earlier.others_than(set(old.values()) - set(guesses))
    ]
    for item in stage_samples(draft / "old", again, reading, replace(options, mask_frame="upright")):
        stem = item.annotation.photo.stem
        number = guesses.get(stem, len(staged))
        old[number] = stem
        staged[number : number + 1], sources[number : number + 1] = [item], [earlier.records[stem].source]


def refuse_losses(earlier: ExistingDataset, gone: Sequence[str], reading: Reading) -> None:
    """Stop if the update would drop the old photos ``gone``."""
    if gone:
        heading = f"{earlier.dataset.root} holds photos that the source does not give"
        problems = f"{listing('Files that cannot be used', reading.problems)}\n" if reading.problems else ""
        raise UsageError(
            f"{problems}{listing(heading, [earlier.records[stem].source for stem in gone], 10)}\n"
            "Nothing was changed. --add keeps them beside the new photos, and --overwrite drops them."
        )


def refuse_renumbering(earlier: ExistingDataset, classes: Sequence[str]) -> None:
    """Stop if the update would give an old class another id."""
    before = earlier.dataset.classes
    if list(map(fold, classes[: len(before)])) != list(map(fold, before)):
        raise UsageError(
            f"{earlier.dataset.root} has the classes {','.join(before)}, and models trained on it depend on "
            "that order. Put new classes last in --classes, or add --overwrite."
        )
