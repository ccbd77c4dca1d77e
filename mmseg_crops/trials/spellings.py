"""When two spellings in a design are one label. Where that is unclear, the user says."""

import re
import unicodedata
from collections.abc import Iterable

from mmseg_crops.core.errors import DataError
from mmseg_crops.core.text import tidy


def _plain(text: str) -> str:
    return unicodedata.normalize("NFKC", tidy(text))


def _as_number(text: str) -> str:
    """A spreadsheet turns 007 into 7, or 7.0."""
    return re.sub(r"^0*(\d+)([.,]0+)?$", r"\1", text)


def fold(label: str) -> str:
    """Return what an id has in common with its copy in a spreadsheet or a file name."""
    return _as_number(_plain(label).casefold())


def _loose(label: str) -> str:
    text = fold(label).replace(" ", "")
    return text.replace(",", ".").rstrip("0") if re.fullmatch(r"\d+[.,]\d+", text) else text


class Spellings:
    """``Control`` and ``control`` are one treatment, but ``AA`` and ``aa`` are two genotypes.

    Args:
        similar: ``same`` or ``different``, for labels that only case, spaces or zeros tell apart.
    """

    def __init__(self, similar: str | None) -> None:
        self._similar = similar
        self._seen: dict[tuple[str, str], dict[str, str]] = {}

    def id_of(self, label: str) -> str:
        """Return the form in which a plot's or a block's id is compared."""
        return _as_number(_plain(label)) if self._similar == "different" else fold(label)

    def check_ids(self, column: str, labels: Iterable[str], source: str) -> None:
        """Refuse ids that only their case tells apart."""
        groups: dict[str, dict[str, str]] = {}
        for label in labels:
            groups.setdefault(fold(label), {}).setdefault(_as_number(_plain(label)), label)
        self._refuse(column, groups.values(), source)

    def add(self, column: str, labels: Iterable[str], source: str) -> None:
        """Take note of the labels of a column by which results are grouped, and refuse similar ones."""
        groups = []
        for label in labels:
            groups.append(self._seen.setdefault((column, _loose(label)), {}))
            groups[-1].setdefault(_plain(label), tidy(label))
        self._refuse(column, groups, source)

    def of(self, column: str, label: str) -> str:
        """Return the one spelling of a label."""
        group = self._seen.get((column, _loose(label)), {})
        return (
            next(iter(group.values()), label) if self._similar == "same" else group.get(_plain(label), label)
        )

    def _refuse(self, column: str, groups: Iterable[dict[str, str]], source: str) -> None:
        for group in groups if self._similar is None else ():
            if len(group) > 1:
                labels = ", ".join(map(repr, list(group.values())[:8]))
                raise DataError(
                    f"{source}: {labels} may be one {column} or several. "
                    "Spell them alike, or add --similar-labels same, or --similar-labels different."
                )
