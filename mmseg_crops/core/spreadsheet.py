"""Tables, read as spreadsheets save them and written so that spreadsheets open them safely."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any

from mmseg_crops.core.errors import DataError, first_line
from mmseg_crops.core.text import read_text, tidy

_LARGEST = 100 << 20
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)")

_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_LARGEST_WORKBOOK = 20 << 20

Row = Mapping[str, Any]
#: Rows of text, each with its line number.
Lines = list[tuple[int, list[str]]]


def read_table(
    path: Path, encoding: str | None, is_header: Callable[[list[str]], bool]
) -> tuple[list[str], Lines] | None:
    """Return the row that ``is_header`` accepts, and the filled rows below it with their line numbers."""
    workbook = path.suffix.lower() in _WORKBOOKS
    if path.suffix.lower() == ".numbers":
        raise DataError(f"{path}: a Numbers document. Export it as Excel or CSV.")
    if path.stat().st_size > (limit := _LARGEST_WORKBOOK if workbook else _LARGEST):
        raise DataError(f"{path}: over {limit >> 20} MB, too large a table. Check that it is the right file.")
    tables = {}
    for name, lines in (_sheets(path) if workbook else _splits(path, encoding)).items():
        rows = [(line, row) for line, row in lines if any(row)]
        found = [(row, rows[at + 1 :]) for at, (_, row) in enumerate(rows[:50]) if is_header(row)]
        if found:
            tables[name] = _widest(found)
    if workbook and len(tables) > 1:
        raise DataError(
            f"{path}: the sheets {', '.join(map(repr, tables))} could each be the design. Hide the others, "
            "or save that sheet by itself."
        )
    return _widest(tables.values()) if tables else None


def _widest(tables: Iterable[tuple[list[str], Lines]]) -> tuple[list[str], Lines]:
    """A title may hold a header's word too, but the header has more cells."""
    return max(tables, key=lambda table: sum(map(bool, table[0])))


def _sheets(path: Path) -> dict[str, Lines]:
    """Read the visible sheets. Each cell of a merged range gets its value."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    sheets, merges = {}, path.suffix.lower() != ".ods"  # calamine cannot tell the merged cells of that format
    try:
        with CalamineWorkbook.from_path(path) as book:
            for about in book.sheets_metadata:
                if about.visible == SheetVisibleEnum.Visible and about.typ == SheetTypeEnum.WorkSheet:
                    sheet = book.get_sheet_by_name(about.name, load_merged_cells=merges)
                    rows = [list(map(as_text, row)) for row in sheet.to_python(skip_empty_area=False)]
                    for (top, left), (bottom, _) in sheet.merged_cell_ranges if merges else ():
                        # Only downwards: a title across the columns must not pass for a header.
                        for row in rows[top + 1 : bottom + 1]:
                            row[left : left + 1] = rows[top][left : left + 1]
                    sheets[about.name] = list(enumerate(rows, 1))
    except CalamineError as error:
        raise DataError(
            f"{path}: not a readable workbook ({first_line(error)}). Save it again, without a password."
        ) from error
    return sheets


def as_text(value: Any) -> str:
    """Spell a cell of a workbook or a field of a map as its program shows it."""
    if isinstance(value, float):
        return "" if value != value else f"{value:.15g}"
    return "" if value is None else tidy(str(value.date() if isinstance(value, datetime) else value))


def _splits(path: Path, encoding: str | None) -> dict[str, Lines]:
    """Read a CSV file by each of the usual delimiters."""
    text = read_text(path, encoding)
    splits = {}
    for delimiter in ",;\t|":
        reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
        try:
            splits[delimiter] = [(reader.line_num, list(map(tidy, row))) for row in reader]
        except csv.Error as error:
            raise DataError(
                f"{path}, line {reader.line_num}: {error}. Look for a quote that is not closed."
            ) from error
    return splits


def cell(value: Any) -> str:
    """Spell a value. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    if isinstance(value, str):
        risky = value.lstrip().startswith(("=", "+", "-", "@")) or value.startswith(("\t", "\r"))
        return f"'{value}" if risky and not _NUMBER.fullmatch(value) else value
    if value is None or value != value:
        return ""
    return f"{value:.8g}" if abs(value) < 1e8 else f"{value:.0f}"


def as_line(values: Iterable[Any]) -> str:
    """Spell a row, without its line end."""
    csv.writer(text := io.StringIO()).writerow(map(cell, values))
    return text.getvalue().removesuffix("\r\n")


@contextmanager
def line_writer(draft: Path, columns: Sequence[str]) -> Iterator[Callable[[Iterable[str]], None]]:
    """Yield a function that appends lines. The byte-order mark makes Excel read the file as UTF-8."""
    with draft.open("w", encoding="utf-8-sig", errors="backslashreplace", newline="") as file:
        file.write(as_line(columns) + "\r\n")
        yield lambda lines: file.writelines(f"{line}\r\n" for line in lines)


def write_table(draft: Path, rows: Sequence[Row], first: Sequence[str] = ()) -> None:
    """Write rows under the columns ``first``, then every other one that they have."""
    columns = list(dict.fromkeys([*first, *(name for row in rows for name in row)]))
    with line_writer(draft, columns) as append:
        append(as_line(map(row.get, columns)) for row in rows)
