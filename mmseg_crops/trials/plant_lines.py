"""Plants as lines of ``plants.csv`` and ``plants.geojson``. A line's numbers are spelt in one call."""

import json
from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np

from mmseg_crops.core.spreadsheet import as_line
from mmseg_crops.trials.measurement import Measurement

#: The columns of text that follow a plant's numbers.
Tail = tuple[str | None, ...]


class PlantLines:
    """A ``part`` of one image's plants."""

    def __init__(
        self, measured: Measurement, numbers: Sequence[str], tails: Sequence[Tail], part: slice
    ) -> None:
        self._name, self._numbers, self._tails = measured.name, numbers, tails[part]
        values = np.column_stack([measured.plants[name][part] for name in numbers])
        # Large numbers are spelt out, for people and for R.
        spelling = np.where((np.abs(values) >= 1e8).any(0), "%.15g", "%.8g")
        line, rows = ",".join(spelling), map(tuple, values.tolist())
        self._lines = [line % row for row in rows]
        self._places = [","] * len(values)
        if "longitude" in measured.plants:
            degrees = (measured.plants[name][part].tolist() for name in ("longitude", "latitude"))
            self._places = [f"{x:.9f},{y:.9f}" for x, y in zip(*degrees, strict=True)]

    def csv(self) -> Iterator[str]:
        """Yield the lines of the table."""
        name, ending = as_line([self._name]), cache(lambda tail: as_line(["", *tail]) if tail else "")
        for line, place, tail in zip(self._lines, self._places, self._tails, strict=True):
            yield f"{name},{line.replace('nan', '')},{place}{ending(tail)}"

    def features(self, texts: Sequence[str]) -> Iterator[tuple[str, str]]:
        """Yield each plant's geometry and properties as GeoJSON. ``texts`` names the columns of text."""
        start = _members(("image",), (self._name,))
        numbers = "".join(f",{_json(name).replace('%', '%%')}:%s" for name in self._numbers)
        ending = cache(lambda tail: "," + _members(texts, tail) if tail else "")
        for line, place, tail in zip(self._lines, self._places, self._tails, strict=True):
            values = numbers % tuple(line.replace("nan", "null").split(","))
            yield f'{{"type":"Point","coordinates":[{place}]}}', f"{{{start}{values}{ending(tail)}}}"


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def _members(names: Sequence[str], values: Tail) -> str:
    return _json(dict(zip(names, values, strict=True)))[1:-1]
