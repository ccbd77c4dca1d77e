"""Dates as people write them in file names and spreadsheets."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import date, datetime, timedelta

from mmseg_crops.core.errors import DataError

_TIME = re.compile(r"(?<=\d)[T _]+\d{1,2}:\d\d.*$|(?<=\d{8})[T_ -]?\d{6}$")
# Each way of writing, once every separator is a space, under the order of day and month that it implies.
_FORMATS = {
    "plain": (
        "%Y %m %d",
        "%Y%m%d",
        "%d %b %Y",
        "%d %B %Y",
        "%b %d %Y",
        "%B %d %Y",
        "%d %b %y",
        "%d%b%Y",
        "%Y %b %d",
    ),
    "day first": ("%d %m %Y", "%d %m %y", "%d%m%Y", "%d%m%y"),
    "month first": ("%m %d %Y", "%m %d %y", "%m%d%Y", "%m%d%y"),
    "year first": ("%y%m%d",),
}


def read_dates(texts: Iterable[str], source: str, date_format: str | None = None) -> dict[str, str]:
    """Map each text to an ISO date. Labels such as ``week 3``, with no date among them, stay as they are.

    Day and month are in one order throughout, so one 25/04 settles 03/04. If nothing does, it is an error.
    """
    readings = {text: _readings(text, date_format) for text in texts if text}
    if not any(readings.values()) and not date_format:
        return {text: text for text in readings}
    orders = set(_FORMATS)
    for text, found in readings.items():
        if not found:
            wanted = f"does not fit --date-format {date_format}" if date_format else "is not a date"
            raise DataError(f"{source}: '{text}' {wanted}. Write it as 2025-04-30.")
        if "plain" not in found:
            orders &= set(found)
    dates = {}
    for text, found in readings.items():
        options = {found["plain"]} if "plain" in found else {found[order] for order in orders or found}
        if len(options) > 1 or (not orders and "plain" not in found):
            meanings = " or ".join(sorted(day.isoformat() for day in options))
            raise DataError(
                f"{source}: the order of day and month is unclear ('{text}' may be {meanings}). "
                "Give it, such as --date-format %d/%m/%Y, or write dates as 2025-04-30."
            )
        dates[text] = options.pop().isoformat()
    return dates


def _readings(text: str, date_format: str | None) -> dict[str, date]:
    bare = _TIME.sub("", text.strip())
    if date_format:
        for candidate in (text, bare):
            with suppress(ValueError, re.error):
                return {"plain": datetime.strptime(candidate, date_format).date()}
    if re.fullmatch(r"[345]\d{4}", bare):  # a spreadsheet's day number, from a cell that lost its format
        return {"plain": date(1899, 12, 30) + timedelta(int(bare))}
    spaced = re.sub(r"[-/._,\s年月日]+", " ", re.sub(r"(?<=\d)(st|nd|rd|th)\b", "", bare)).strip()
    found = {}
    for order, formats in _FORMATS.items():
        for pattern in formats:
            with suppress(ValueError):
                day = datetime.strptime(spaced, pattern).date()
                # Without separators, strptime would also read 2451 as 2024-5-1.
                if 1990 <= day.year < 2100 and (not spaced.isdigit() or day.strftime(pattern) == spaced):
                    found[order] = day
    if "plain" in found or date_format:
        return {"plain": found["plain"]} if "plain" in found else {}
    if bare.count(".") == 2 and "day first" in found:  # nobody writes the month first with dots
        return {"plain": found["day first"]}
    return found
