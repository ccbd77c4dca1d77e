"""A table with a row for each plant: its x and y in pixels, and perhaps its photo and its class."""

import re
from collections.abc import Iterator
from pathlib import Path

from mmseg_crops.core.errors import DataError
from mmseg_crops.core.spreadsheet import read_table
from mmseg_crops.data.shapes.fields import as_label, as_points
from mmseg_crops.data.shapes.regions import Region

_NUMBER = re.compile(r"[+-]?([0-9]+[.,]?[0-9]*|[.,][0-9]+)([eE][+-]?[0-9]+)?")
_THOUSANDS = re.compile(r"[1-9][0-9]{0,2},[0-9]{3}")
_PHOTO_NAME = re.compile(r".+\.(jpe?g|png|tiff?)\b", re.IGNORECASE)
_HEADINGS = {
    "x": ("x", "cx", "centre_x", "center_x", "x_px"),
    "y": ("y", "cy", "centre_y", "center_y", "y_px"),
    "photo": ("image", "photo", "file", "filename", "file_name", "image_name", "img", "image_path"),
    "class": ("class", "label", "category", "class_name"),
}


def read_point_rows(
    path: Path, encoding: str | None, label: str
) -> Iterator[tuple[str, Region | None]] | None:
    """Return each row's photo, if it names one, and its point; or None, for a table without x and y.

    Points without a class get ``label``. A row with only a photo says that it has no plants.
    """
    table = read_table(path, encoding, lambda row: {"x", "y"} <= set(_columns(row)))
    if table is None:
        return None
    columns = _columns(table[0])

    def parsed(line: int, row: list[str]) -> tuple[str, Region | None]:
        where = f"{path}: line {line}"
        if any(row[len(table[0]) :]):
            raise DataError(f"{where} has more cells than the header. Write decimals with a point.")
        cells = {key: row[at] if at < len(row) else "" for key, at in columns.items()}
        if named := _PHOTO_NAME.match(cells.get("class", "")):  # ImageJ's Label
            cells = {"photo": named[0]} | cells | {"class": label}
        if not (cells["x"] or cells["y"]):
            return cells.get("photo", ""), None
        if not all(_NUMBER.fullmatch(cells[key]) for key in "xy"):
            raise DataError(
                f"{where}: {cells['x']!r:.30}, {cells['y']!r:.30} is no x and y. Correct or delete it."
            )
        point = as_points([cells[key].replace(",", ".") for key in "xy"], where)
        name = as_label(cells["class"], where) if "class" in cells else label
        return cells.get("photo", ""), Region(name, f"line {line}", is_outline=False, points=point)

    def rows() -> Iterator[tuple[str, Region | None]]:
        numbers = [row[at] for _, row in table[1] for at in (columns["x"], columns["y"]) if row[at : at + 1]]
        commas = [number for number in numbers if "," in number]
        if 0 < len(commas) < sum(map(bool, numbers)) and all(map(_THOUSANDS.fullmatch, commas)):
            raise DataError(f"{path}: the comma in {commas[0]} may mark thousands. Save it without those.")
        yield from (parsed(*row) for row in table[1])

    return rows()


def _columns(header: list[str]) -> dict[str, int]:
    names = [cell.casefold().replace(" ", "_") for cell in header]
    return {
        key: names.index(name) for key, known in _HEADINGS.items() for name in known[::-1] if name in names
    }
