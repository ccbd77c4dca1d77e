"""What is wrong with a data set as a whole, judged from its records."""

from collections.abc import Mapping
from dataclasses import dataclass

from mmseg_crops.core.console import listing
from mmseg_crops.data.dataset import SPLITS, DataSet, PhotoRecord
from mmseg_crops.data.summary import pixels_by_split
from mmseg_crops.imaging.masks import IGNORE


@dataclass(frozen=True)
class Problem:
    """One finding, with its files and its remedy."""

    message: str
    #: Whether training would fail, or give a wrong model.
    fatal: bool = True
    #: Whether val or test repeats a photo of another split, which makes its scores worthless.
    leak: bool = False


def set_problems(dataset: DataSet, records: Mapping[str, PhotoRecord]) -> list[Problem]:
    """Look for empty splits, classes without pixels, and leaks. ``records`` are by file name."""
    pixels = pixels_by_split(records.values())
    problems = []
    if len(dataset.classes) < 2:
        problems.append(Problem(f"{dataset.root}: has only a background class. Label some plants."))
    for split in SPLITS:
        if not any(record.split == split for record in records.values()):
            remedy = (
                "Label photos of more scenes, or prepare with --resplit and another --split or --no-scenes."
            )
            if records and all(record.model_labelled for record in records.values()):
                remedy = "Check some pre-labels in LabelMe, untick model_labelled there, and prepare again."
            problems.append(Problem(f"{dataset.root}: no photos in {split}. {remedy}", fatal=split != "test"))
    for value, name in enumerate(dataset.classes):
        if value in dataset.counted:
            planted = {record.split for record in records.values() if str(value) in record.plants}
            if bare := [split for split in SPLITS if pixels[split] and split not in planted]:
                message = f"Class {name} has no plants to count in {' or '.join(bare)}. Label some there."
                problems.append(Problem(message, fatal="train" in bare))
        if value in dataset.unmasked:
            continue
        lacking = [split for split in SPLITS if pixels[split] and not pixels[split][value]]
        if "train" in lacking:
            remedy = "Label some, or prepare again with --overwrite and --classes without it."
            if value and pixels["train"][IGNORE] and set(pixels["train"]) <= {0, IGNORE}:
                remedy = f'Masks hold only 0 and 255 (ignore). Prepare them with --map "255={name}".'
            # A set whose every pixel is crop or weed has no use for a background.
            fatal = bool(value) or len(set(pixels["train"]) - {IGNORE}) < 2
            problems.append(Problem(f"Class {name} has no pixels in {' or '.join(lacking)}. {remedy}", fatal))
        elif lacking:
            message = f"Class {name} has no pixels in {' or '.join(lacking)}, so it is not scored there."
            problems.append(Problem(message, fatal=False))
    if flagged := [
        name for name, record in records.items() if record.model_labelled and record.split != "train"
    ]:
        problems.append(
            Problem(listing("Unchecked pre-labels are in val or test; move them to train", flagged))
        )
    scenes: dict[str, list[str]] = {}
    for name, record in records.items():
        scenes.setdefault(record.scene, []).append(name)
    crossing = [
        ", ".join(f"{records[name].split}/{name.rpartition('/')[2]}" for name in names)
        for names in scenes.values()
        if len({records[name].split for name in names}) > 1
    ]
    if crossing:
        heading = "Scenes cross splits, which flatters the scores; prepare --resplit keeps each whole"
        problems.append(Problem(listing(heading, crossing), fatal=False))
    return problems
