"""The mosaics of a trial: the date in each one's name, and its surface model."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import date
from pathlib import Path

from mmseg_crops.core.errors import UsageError

_DATE = re.compile(r"(?<!\d)(20\d\d)([-_.]?)(\d\d)\2(\d\d)(?!\d)")


def date_in(name: str) -> str | None:
    """Return the last date in a path that is written year first, as no other order can be told for sure."""
    for year, _, month, day in reversed(_DATE.findall(name)):
        with suppress(ValueError):
            return date(int(year), int(month), int(day)).isoformat()
    return None


def pair_surfaces(mosaics: Mapping[str, Path], surfaces: Sequence[Path]) -> dict[str, Path]:
    """Give each surface model to its mosaic: the one of its date, else the one in its folder."""
    paired: dict[str, Path] = {}
    for surface in surfaces:
        day, names = date_in(surface.absolute().as_posix()), list(mosaics)
        if len(names) > 1:
            dated = [name for name in names if day and date_in(mosaics[name].absolute().as_posix()) == day]
            beside = [name for name in dated or names if mosaics[name].parent.samefile(surface.parent)]
            names = dated if len(dated) == 1 else beside
        if len(names) != 1 or names[0] in paired:
            raise UsageError(
                f"--dsm {surface}: it is unclear which mosaic it belongs to. Put one date, such as "
                "2025-04-30, into both names, or each flight into a folder of its own."
            )
        paired[names[0]] = surface
    return paired
