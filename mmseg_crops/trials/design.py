"""A trial's design: which plot, date and treatment each image shows."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import date
from pathlib import Path, PurePosixPath

from mmseg_crops.core.console import listed, log
from mmseg_crops.core.errors import DataError, UsageError
from mmseg_crops.core.spreadsheet import read_table
from mmseg_crops.core.text import tidy
from mmseg_crops.imaging.photos import PHOTO_SUFFIXES
from mmseg_crops.plants.traits import TRAITS
from mmseg_crops.trials.dates import read_dates
from mmseg_crops.trials.options import MeasureOptions
from mmseg_crops.trials.spellings import Spellings, fold

Labels = dict[str, str]

_HEADINGS = {
    "image": r"(image|photo|picture|file|img)s?(name|id|file)?|照片|图片|图像|文件名?",
    "plot": r"plots?(id|no|nr|number|name|code)?|parcel(le|a)?|parzelle|小区(编?号)?",
    "date": r"date|datum|fecha|日期",
    "treatment": r"treatments?(name)?|trt|treat|traitement|tratamiento|behandlung|处理",
    "mm_per_px": r"mm(per)?(px|pixel)",
}
# A user's column of such a name, say a count made in the field, must not take the place of ours.
_MEASURED = re.compile(
    r"[xyn]|se|mean|trait|note|split|fragments|solidity|confidence|longitude|latitude|frame|seconds|scale"
    r"|(cover|mean|area|total_area|head_leaf|spray|mapped)_\w+|plant_(id|count|cover)|plants_per_\w+|uncountable\w*"
    r"|\w+_(px|cm|cm2|plants)|capture_time|touches_border|doubtful(_images)?|left_out|images|double|track_id"
    r"|exg|ngrdi|gli|vari|g?ndvi|ndre|canopy_\w+_m3?|plant_(rows?|height_m)|volume_m3|missing_after|gaps|doubles|emergence"
)
_NOT_A_FACTOR = re.compile(
    r"block|rep(licate|lication)?|row|col(umn)?|range|notes?|comments?|remarks?|design_.*|区组|重复|备注"
)
#: Columns that say where a plot is, and within which its id may start again.
_PLACE = re.compile(
    r"(block|rep(licate|lication)?|site|location|field|trial)(id|no|nr|number)?|区组|重复|地点"
)


def is_place(column: str) -> bool:
    """Tell whether a column is one such as ``block``."""
    return bool(_PLACE.fullmatch(re.sub(r"[\W_]+", "", column.casefold())))


def heading(text: str) -> str:
    """Return our name for a column that has one, and else the user's own."""
    bare = re.sub(r"[\W_]+", "", text.casefold())
    ours = next((name for name, spellings in _HEADINGS.items() if re.fullmatch(spellings, bare)), None)
    taken = _MEASURED.fullmatch(text) or any(text in trait.COLUMNS for trait in TRAITS)
    return ours or (f"design_{text}" if taken else text)


def attribute_heading(text: str) -> str:
    """Return the column of a field of the plots file that is only passed on."""
    return f"design_{text}" if text in _HEADINGS or heading(text) == f"design_{text}" else text


def _without_suffix(name: str) -> str:
    path = PurePosixPath(name.replace("\\", "/"))
    return str(path.with_suffix("") if path.suffix.lower() in PHOTO_SUFFIXES else path)


def _tails(name: str) -> list[str]:
    """Return the ways to refer to an image, the longest first: ``a/b/c``, ``b/c``, ``c``."""
    parts = _without_suffix(name).removesuffix("_mask").split("/")
    return [fold("/".join(parts[start:])) for start in range(len(parts))]


class Design:
    """Labels from ``--name-pattern`` and ``--design``.

    ``mapped`` are those of each plot on a map, and ``id_field`` is that file's name for a plot's id.
    """

    def __init__(self, options: MeasureOptions, mapped: Sequence[Labels] = (), id_field: str = "") -> None:
        self._id_field = fold(id_field)
        self._options, self._spellings = options, Spellings(options.similar_labels)
        self._pattern = re.compile(options.name_pattern) if options.name_pattern else None
        self._name_dates: dict[str, str] = {}
        self._key = "image"
        self._rows: dict[tuple[str, str], Labels] = {}
        self._by_date = False
        self._own: list[str] = []
        groups = [heading(group) for group in self._pattern.groupindex] if self._pattern else []
        #: The columns that the plots on a map bring.
        self.mapped = list(dict.fromkeys(name for labels in mapped for name in labels))
        #: Those columns of a name or a map which, with the plot, pick a row of the design.
        self._within: list[str] = []
        rows = self._read(Path(options.design), [*groups, *self.mapped]) if options.design else []
        named = [name for name in (*groups, *self._own) if name not in ("image", "mm_per_px")]
        self.has_scale = "mm_per_px" in self._own
        #: The columns that this design adds to the tables.
        self.columns = sorted(dict.fromkeys(named), key=lambda name: name not in _HEADINGS)
        others = [n for n in self.columns if n not in _HEADINGS and not _NOT_A_FACTOR.fullmatch(fold(n))]
        #: The columns whose combinations are compared, and further groups of the names, such as a day.
        self.factors = ["treatment"] if "treatment" in (*self.columns, *self.mapped) else others
        self.factors = [self._column(name) for name in options.factors] or self.factors
        self.groups = [name for name in others if name in groups and name not in self.factors]
        self._places = [
            name
            for name in dict.fromkeys([*self.columns, *self.mapped])
            if name not in (*_HEADINGS, *self.factors, *self.groups) and (name in groups or is_place(name))
        ]
        #: The columns whose combinations are the blocks.
        self.blocks = [name for name in self._places if is_place(name)]
        self._note(mapped, str(options.plots))
        self._note([row for _, row in rows], str(options.design))
        if rows:
            self._index(Path(str(options.design)), rows)

    def _column(self, wanted: str) -> str:
        known = list(dict.fromkeys([*self.columns, *self.mapped]))
        if not (found := [name for name in known if fold(name) == fold(heading(wanted))]):
            raise UsageError(
                f"--treatment: no --design, --plots or --name-pattern has the column '{wanted}'."
                + f" There are: {', '.join(known)}." * bool(known)
            )
        return found[0]

    def _note(self, labels: Sequence[Labels], source: str, ids: bool = True) -> None:
        for name in (*self.factors, *self.groups):
            self._spellings.add(name, (own[name] for own in labels if own.get(name)), source)
        for name in ("plot", *self._places) if ids else ():
            self._spellings.check_ids(name, (own[name] for own in labels if own.get(name)), source)

    def plot_of(self, labels: Labels) -> tuple[str, ...]:
        """Return what tells a plot from all others. Its id may recur in other blocks or treatments."""
        ids = (self._spellings.id_of(labels.get(name, "")) for name in ("plot", *self._places))
        return *ids, *(labels.get(name, "") for name in (*self.factors, *self.groups))

    def expect(self, names: Sequence[str], on_map: bool) -> None:
        """Refuse a pattern or design that fits none of the images, and name those that it misses."""
        if self._pattern:
            found = [self._from_name(name) for name in names]
            # A design by plot has already shown whether its ids need their case.
            self._note(found, "--name-pattern", ids=self._key != "plot")
            dates = (labels.get("date", "") for labels in found)
            self._name_dates = read_dates(dates, "--name-pattern", self._options.date_format)
            _require_some(names, [name for name in names if not self._from_name(name)], "--name-pattern")
        if not self._rows or (self._key == "plot" and on_map):
            return
        if self._key == "plot" and not any("plot" in self._from_name(name) for name in names):
            raise DataError(
                f"{self._options.design}: its rows are plots, but nothing says which plot an image shows. "
                "Add an 'image' column, or give --name-pattern '(?P<plot>[^_/]+)_'."
            )
        keys = {key for key, _ in self._rows}
        missed = [name for name in names if keys.isdisjoint(self._keys(name, self._from_name(name)))]
        _require_some(names, missed, str(self._options.design))

    def labels(self, name: str, taken: str | None = None, known: Labels | None = None) -> Labels:
        """Return an image's labels, or with ``known`` those of one plot on it. ``taken`` is its EXIF time."""
        labels = self._from_name(name) | (known or {})
        if text := labels.get("date"):
            dates = self._name_dates if text in self._name_dates else None
            labels["date"] = (dates or read_dates([text], "--name-pattern", self._options.date_format))[text]
        elif taken:
            labels["date"] = taken[:10]
        for key in self._keys(name, labels):
            row = self._rows.get((key, labels.get("date", "")), self._rows.get((key, "")))
            if row is not None:
                # A plot's one date may be its day of sowing, so an image's own date comes first.
                own = {"date": labels["date"]} if self._key == "plot" and "date" in labels else {}
                labels |= row | own
                break
        return {name: self._spellings.of(name, text) for name, text in labels.items()}

    def _keys(self, name: str, labels: Labels) -> list[str]:
        return _tails(name) if self._key == "image" else [self._plot_key(labels)]

    def _plot_key(self, labels: Labels) -> str:
        by_name = {fold(name): text for name, text in labels.items()}
        return ", ".join(self._spellings.id_of(by_name.get(name, "")) for name in ("plot", *self._within))

    def _from_name(self, name: str) -> Labels:
        if not self._pattern:
            return {}
        match = self._pattern.search(name.rpartition("/")[2]) or self._pattern.search(name)
        return (
            {heading(group): tidy(text) for group, text in match.groupdict().items() if text} if match else {}
        )

    def _header(self, texts: Sequence[str]) -> list[str]:
        names = list(map(heading, texts))
        if {"image", "plot"} & set(names) or not self._id_field:
            return names
        return [
            "plot" if fold(text) == self._id_field else name for text, name in zip(texts, names, strict=True)
        ]

    def _read(self, path: Path, known: Sequence[str]) -> list[tuple[int, Labels]]:
        """Return the design's rows by line. ``known`` are the columns that names or a map give too."""
        table = read_table(
            path, self._options.encoding, lambda row: bool({"image", "plot"} & set(self._header(row)))
        )
        if table is None or not table[1]:
            raise DataError(
                f"{path}: found no rows under a column named 'plot' or 'image'. "
                "Its first line should be like: plot,treatment"
            )
        header = self._header(table[0])
        self._own = [name for name in header if name]
        if twice := [name for name in self._own if self._own.count(name) > 1]:
            raise DataError(f"{path}: two columns mean '{twice[0]}'. Rename or remove one.")
        self._key = "image" if "image" in header else "plot"
        rows = []
        for line, cells in table[1]:
            if any(cells[len(header) :]):
                raise DataError(
                    f"{path}, line {line}: more cells than the header. Quote a cell that has a comma."
                )
            row = {name: text for name, text in zip(header, cells, strict=False) if name and text}
            if self._key in row and heading(row[self._key]) != self._key:
                rows.append((line, row))
        if self._key == "plot" and len({self._plot_key(row) for _, row in rows}) < len(rows):
            self._within = sorted({*map(fold, self._own)} & {*map(fold, known)} - {"plot", "date"})
        return rows

    def _index(self, path: Path, rows: Sequence[tuple[int, Labels]]) -> None:
        dates = read_dates((row.get("date", "") for _, row in rows), str(path), self._options.date_format)
        keys = [_tails(row["image"])[0] if self._key == "image" else self._plot_key(row) for _, row in rows]
        # With a row for each plot and date, the date picks the row. With one row a plot, it only labels it.
        self._by_date = self._key == "plot" and "date" in self._own and len(set(keys)) < len(keys)
        for key, (line, row) in zip(keys, rows, strict=True):
            row = {
                name: dates[text] if name == "date" else self._spellings.of(name, text)
                for name, text in row.items()
                if name != "image"
            }
            if "mm_per_px" in row:
                row["mm_per_px"] = _scale(row["mm_per_px"], f"{path}, line {line}")
            first = self._rows.setdefault((key, row.get("date", "") if self._by_date else ""), row)
            if _folded(first) != _folded(row) or self.plot_of(first) != self.plot_of(row):
                raise DataError(
                    f"{path}, line {line}: {self._key} '{key}' is listed before, differently. Keep one"
                    + (
                        ", or name the block in --name-pattern or --plots too."
                        if self._key == "plot"
                        else "."
                    )
                )
        if self._by_date:
            self._add_undated_rows()
        elif self._key == "image":
            self._add_short_paths()

    def _add_undated_rows(self) -> None:
        """Give each plot what all its rows agree on, for an image of another date."""
        shared: dict[str, Labels] = {}
        for (key, _), row in self._rows.items():
            agreed = shared.get(key, row).items()
            shared[key] = {name: text for name, text in agreed if fold(row.get(name, "")) == fold(text)}
        for key, row in shared.items():
            row.pop("date", None)
            self._rows.setdefault((key, ""), row)

    def _add_short_paths(self) -> None:
        """Let ``C:/trial/a.jpg`` stand for ``a.jpg``, unless two rows would."""
        longer: dict[str, list[Labels]] = {}
        for (key, _), row in self._rows.items():
            for tail in _tails(key)[1:]:
                longer.setdefault(tail, []).append(row)
        self._rows = {(tail, ""): rows[0] for tail, rows in longer.items() if len(rows) == 1} | self._rows


def _folded(labels: Labels) -> Labels:
    return {name: fold(text) for name, text in labels.items()}


def _scale(text: str, place: str) -> str:
    number = fold(text).replace(",", ".").removesuffix("mm").strip()
    if number in ("na", "nan", "n/a", "#n/a", "-", "null", "none"):
        return ""
    with suppress(ValueError):
        if 0 < float(number) < math.inf:
            return number
    raise DataError(f"{place}: mm_per_px is '{text}', not a number above 0. Correct or empty the cell.")


def _require_some(names: Sequence[str], missed: Sequence[str], source: str) -> None:
    if names and len(missed) == len(names):
        raise DataError(
            f"{source} fits none of the images, such as '{names[0]}'. Check it against their names."
        )
    if missed:
        log.warning(f"{source} does not fit {len(missed)} of {len(names)} images: {listed(missed)}")


def natural(label: str) -> list[tuple[int, str]]:
    """A sort key that puts plot 2 before plot 10."""
    return [(int(digits or 0), text) for text, digits in re.findall(r"(\D*)(\d{0,18})", label)]


def day_number(label: str) -> float | None:
    """Place a date, or a label such as ``21`` or ``week 3``, on a time axis."""
    try:
        return float(date.fromisoformat(label).toordinal())
    except ValueError:
        numbers = re.findall(r"\d+", label)
        return float(numbers[0]) if len(numbers) == 1 else None
