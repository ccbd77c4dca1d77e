"""Everything that is wrong with a prepared data set."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from mmseg_crops.core.console import listing, log
from mmseg_crops.core.errors import DataError
from mmseg_crops.core.files import digest
from mmseg_crops.core.folders import find_files, name_key
from mmseg_crops.core.graph import groups_of
from mmseg_crops.core.parallel import map_files
from mmseg_crops.data.dataset import SPLITS, DataSet, PhotoRecord, Sample, pixel_counts, plant_counts
from mmseg_crops.data.dataset_checks import Problem, set_problems
from mmseg_crops.data.labels import fold
from mmseg_crops.data.splitting.scenes import Fingerprint, fingerprint, reduced, same_scenes
from mmseg_crops.data.splitting.splits import linked_by_key
from mmseg_crops.imaging.masks import IGNORE, mask_classes, read_mask
from mmseg_crops.imaging.photos import photo_shape, photos_among, read_photo

#: Photos of which more than this is copied are repeats. Other shots of one scene only get a warning.
_REPEAT = 0.5


@dataclass(frozen=True)
class CheckResult:
    """The result of a check."""

    problems: list[Problem]
    #: Of every pair that could be read, as it is now, by the photo's path in the data set.
    records: dict[str, PhotoRecord]

    @property
    def passed(self) -> bool:
        """Whether nothing would spoil training or its scores."""
        return not any(problem.fatal or problem.leak for problem in self.problems)


def require_trainable(dataset: DataSet) -> None:
    """Run the cheap checks, and refuse data that would give a wrong model."""
    problems = inspect(dataset, thorough=False).problems
    if fatal := [problem.message for problem in problems if problem.fatal]:
        raise DataError(
            f"{listing(f'{dataset.root} cannot be trained on', fatal, 10)}\n"
            f"For all problems: mmseg-crops check {dataset.root}"
        )
    for problem in problems:
        log.warning("Warning: " + "\n".join(problem.message.splitlines()[:4]))


def inspect(dataset: DataSet, thorough: bool = True, scenes: bool = True) -> CheckResult:
    """List every problem. Unless ``thorough``, photos are not decoded, nor masks that are unchanged."""
    known = dataset.records()
    samples = [sample for split in SPLITS for sample in dataset.samples(split)]
    problems = _strays(dataset, samples)
    records: dict[str, PhotoRecord] = {}
    prints = []
    job = partial(_inspect_pair, dataset, known, thorough, thorough and scenes)
    for sample, result in map_files(job, samples, "Checking"):
        messages, record, seen = ([str(result)], None, None) if isinstance(result, DataError) else result
        problems += map(Problem, messages)
        if record:
            records[f"{record.split}/{sample.photo.name}"] = record
            prints += [seen] if seen else []
    names = list(records)
    overlaps = same_scenes(prints, [record.source for record in records.values()])
    repeats = [
        f"{names[a]} and {names[b]}"
        for (a, b), share in sorted(overlaps.items())
        if share > _REPEAT and records[names[a]].split != records[names[b]].split
    ]
    if repeats:
        heading = (
            "The same picture is in two splits; move or remove one of each pair, or prepare with --resplit"
        )
        problems.append(Problem(listing(heading, repeats), fatal=False, leak=True))
    links = linked_by_key(record.scene for record in records.values()) + list(overlaps)
    for group in groups_of(len(names), links):
        records |= {names[number]: replace(records[names[number]], scene=names[group[0]]) for number in group}
    return CheckResult(problems + set_problems(dataset, records), records)


def _strays(dataset: DataSet, samples: list[Sample]) -> list[Problem]:
    """Find the files that training would pass over, or mix up."""

    def images(name: str) -> set[Path]:
        return set(photos_among(find_files(dataset.root / name))) if (dataset.root / name).is_dir() else set()

    problems = [
        Problem(f"{path}: would not be read. Save it as JPEG or PNG, right in the folder of its split.")
        for path in sorted(images("img_dir") - {sample.photo for sample in samples})
    ]
    problems += [
        Problem(f"{path}: a mask without a photo. Add the photo, or remove the mask.", fatal=False)
        for path in sorted(images("ann_dir") - {sample.mask for sample in samples})
    ]
    uses = Counter(name_key(str(sample.mask)) for sample in samples)
    problems += [
        Problem(f"{sample.photo}: shares the mask {sample.mask} with another photo. Rename one.")
        for sample in samples
        if uses[name_key(str(sample.mask))] > 1
    ]
    return problems


def _inspect_pair(
    dataset: DataSet, known: dict[str, PhotoRecord], thorough: bool, scenes: bool, sample: Sample
) -> tuple[list[str], PhotoRecord | None, Fingerprint | None]:
    messages, shape, seen = [], None, None
    try:
        shape = photo_shape(sample.photo)
        if thorough:
            rgb = read_photo(sample.photo, reduced(shape))
            seen = fingerprint(rgb) if scenes else None
    except DataError as error:
        messages.append(str(error))
    split = sample.photo.parent.name
    record = known.get(sample.photo.stem) or PhotoRecord(sample.photo.name, split, f"{split}/{sample.scene}")
    try:
        if not sample.mask.is_file():
            raise DataError(f"{sample.photo}: has no mask {sample.mask}. Label it, or remove it.")
        size, carried = photo_shape(sample.mask), mask_classes(sample.mask)
        unchanged = not thorough and record.mask_digest == digest(sample.mask.read_bytes())
        pixels = record.pixels if unchanged else pixel_counts(read_mask(sample.mask))
        plants = plant_counts(dataset.centres(sample)) if dataset.counted else {}
    except DataError as error:
        return [*messages, str(error)], None, None
    readable = not messages
    if shape and shape != size:
        messages.append(
            f"{sample.mask} is {size[1]}×{size[0]}, but {sample.photo} is {shape[1]}×{shape[0]}. "
            "Put back the photo that was labelled, and prepare again."
        )
    classes = list(map(fold, dataset.classes))
    for value, count in ((int(value), count) for value, count in pixels.items()):
        if len(classes) <= value != IGNORE:
            messages.append(
                f"{sample.mask}: value {value} ({count} pixels) is none of the {len(classes)} classes. "
                "Correct the mask."
            )
        # Renaming a class in dataset.json is harmless. A name that has moved to another id is not.
        elif carried and value < len(carried) and classes[value] != fold(carried[value]) in classes:
            messages.append(
                f"{sample.mask}: its value {value} is {carried[value]}, but the data set's is "
                f"{dataset.classes[value]}. Prepare it again with the rest."
            )
    return messages, replace(record, split=split, pixels=pixels, plants=plants) if readable else None, seen
