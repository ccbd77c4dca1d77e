"""The lists of class names that exporters leave beside their masks."""

import re
from dataclasses import dataclass
from pathlib import Path

from mmseg_crops.core.errors import DataError
from mmseg_crops.core.text import read_lines
from mmseg_crops.data.labels import IGNORED, fold
from mmseg_crops.imaging.masks import Colour, default_palette

# LabelMe's two exporters, CVAT's, Roboflow's and ISAT's.
_FILES = ("label_names.txt", "class_names.txt", "labelmap.txt", "_classes.csv", "classification.txt")
_FOLDERS_UP = 3


@dataclass(frozen=True)
class ClassNames:
    """The name of each id, and of each colour."""

    file: Path
    by_id: dict[int, str]
    by_colour: dict[Colour, str]


def names_near(folder: Path, encoding: str | None) -> ClassNames | None:
    """Read the nearest list in ``folder`` or just above it."""
    folder = folder.absolute()
    for parent in [folder, *folder.parents][:_FOLDERS_UP]:
        present = {path.name.lower(): path for path in parent.glob("[LlCc_]*.[TtCc][XxSs][TtVv]")}
        for name in _FILES:
            if name in present:
                return _read(present[name], encoding)
    return None


def _read(path: Path, encoding: str | None) -> ClassNames:
    lines = read_lines(path, encoding)
    colours: dict[Colour, str] = {}
    if path.suffix.lower() == ".csv":
        # Rows that start with no number are headings. A value that is left without a name is reported later.
        rows = [row for line in lines if (row := re.match(r'"?(\d{1,5})"?\s*[,;\t]\s*"?([^",;\t]+)', line))]
        by_id = {int(row[1]): row[2].strip() for row in rows}
    elif path.name.lower() == "labelmap.txt":
        pattern = r"([^:]+):\s*(\d{1,3})\s*,\s*(\d{1,3})\s*,\s*(\d{1,3}).*"
        rows = [_match(pattern, line, path, "leaf:0,128,0::") for line in lines if not line.startswith("#")]
        by_id = {index: row[1] for index, row in enumerate(rows)}
        colours = {(int(row[2]), int(row[3]), int(row[4])): row[1] for row in rows}
    else:
        # LabelMe numbers __ignore__ as -1.
        by_id = dict(enumerate(lines[1:] if lines and fold(lines[0]) == IGNORED else lines))
    if not by_id:
        raise DataError(f"{path}: names no classes. Export it again, or remove it.")
    voc = default_palette(256)
    return ClassNames(
        path, by_id, colours or {voc[index]: name for index, name in by_id.items() if index < 256}
    )


def _match(pattern: str, line: str, path: Path, example: str) -> re.Match[str]:
    match = re.fullmatch(pattern, line)
    if not match:
        raise DataError(f"{path}: cannot read the line {line!r:.80}. Write it like {example!r}.")
    return match
