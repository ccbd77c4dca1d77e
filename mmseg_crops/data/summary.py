"""A data set in a few lines: its splits, and each class's share of the pixels, and its plants."""

from collections import Counter
from collections.abc import Collection

from rich.cells import cell_len

from mmseg_crops.data.dataset import SPLITS, DataSet, PhotoRecord
from mmseg_crops.imaging.masks import IGNORE


def pixels_by_split(records: Collection[PhotoRecord]) -> dict[str, Counter[int]]:
    """Add up the pixels of each value."""
    totals: dict[str, Counter[int]] = {split: Counter() for split in SPLITS}
    for record in records:
        totals[record.split].update({int(value): count for value, count in record.pixels.items()})
    return totals


def summary(dataset: DataSet, records: Collection[PhotoRecord]) -> str:
    """Return a table with a column for each split, and one for all."""
    columns = [[record for record in records if record.split == split] for split in SPLITS] + [list(records)]
    pixels = list(pixels_by_split(records).values())
    pixels.append(sum(pixels, Counter()))
    rows = [["", *SPLITS, "all"], ["photos", *(str(len(column)) for column in columns)]]
    rows.append(["scenes", *(str(len({record.scene for record in column})) for column in columns)])
    names = dict(enumerate(dataset.classes)) | ({IGNORE: "(ignored)"} if pixels[-1][IGNORE] else {})
    for value, name in names.items():
        if value == IGNORE or (dataset.has_masks and value not in dataset.unmasked):
            rows.append([f"{value} {name}", *(_share(counts[value], counts.total()) for counts in pixels)])
        if value in dataset.counted:
            plants = (sum(record.plants.get(str(value), 0) for record in column) for column in columns)
            rows.append([f"{value} {name}, counted", *(f"{count:,}" for count in plants)])
    width = max(cell_len(row[0]) for row in rows)
    lines = [
        name + " " * (width - cell_len(name)) + "".join(f"{c:>9}" for c in cells) for name, *cells in rows
    ]
    if dataset.mm_per_px:
        lines.append(f"A pixel is {dataset.mm_per_px:.4g} mm.")
    return "\n".join(lines)


def _share(count: int, total: int) -> str:
    return "-" if not count else "<0.01%" if count < total / 10_000 else f"{count / total:.2%}"
