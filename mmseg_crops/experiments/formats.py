"""One table as Markdown, CSV and LaTeX."""

import re
from collections.abc import Sequence

from mmseg_crops.core.files import write_text
from mmseg_crops.core.output_folder import OutputFolder
from mmseg_crops.core.spreadsheet import write_table
from mmseg_crops.experiments.rows import Cell, Row

_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "×": r"$\times$"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
# At the start of a row, these would be read as arguments of the line break before it.
_LATEX |= {"[": "{[}", "]": "{]}", "*": "{*}"}


def _text(cell: Cell) -> str:
    if isinstance(cell, tuple):
        return " to ".join(map(_text, cell))
    return "" if cell is None else cell if isinstance(cell, str) else f"{cell:.3f}"


def markdown(rows: Sequence[Row], caption: str) -> str:
    """Return the table and its caption."""
    lines = [list(rows[0]), ["---"] * len(rows[0]), *([_text(cell) for cell in row.values()] for row in rows)]
    escaped = ([re.sub(r"([|<>*\\\[`])", r"\\\1", cell) for cell in line] for line in lines)
    return "".join(f"| {' | '.join(line)} |\n" for line in escaped) + f"\n{caption}\n"


def latex(rows: Sequence[Row], caption: str) -> str:
    """Return a ``table`` environment, which needs the ``booktabs`` package."""

    def escaped(text: str) -> str:
        return re.sub(r"[\\~^×&%$#_{}<>|\[\]*]", lambda found: _LATEX.get(found[0], f"\\{found[0]}"), text)

    def line(cells: Sequence[Cell]) -> str:
        return " & ".join(escaped(_text(cell)) for cell in cells) + r" \\"

    start = [
        r"\begin{table}",
        rf"\caption{{{escaped(caption)}}}",
        rf"\begin{{tabular}}{{l{'r' * (len(rows[0]) - 1)}}}",
    ]
    body = [
        r"\toprule",
        line(list(rows[0])),
        r"\midrule",
        *(line(list(row.values())) for row in rows),
        r"\bottomrule",
    ]
    return "\n".join([*start, *body, r"\end{tabular}", r"\end{table}", ""])


def write_formats(folder: OutputFolder, name: str, rows: Sequence[Row], caption: str) -> None:
    """Write ``name.md``, ``name.tex`` and ``name.csv``. In the last, an interval takes two columns."""
    for suffix, render in ((".md", markdown), (".tex", latex)):
        folder.write(folder.root / f"{name}{suffix}", write_text, render(rows, caption))

    def flat(row: Row) -> dict[str, Cell]:
        cells: dict[str, Cell] = {}
        for key, cell in row.items():
            low, high = cell if isinstance(cell, tuple) else (None, None)
            cells |= {f"{key}, low": low, f"{key}, high": high} if key.endswith("interval") else {key: cell}
        return cells

    folder.write(folder.root / f"{name}.csv", write_table, [flat(row) for row in rows])
