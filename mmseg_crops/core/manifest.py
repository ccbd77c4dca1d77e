"""The record of what was written into an output folder: each file's path, and the digest of its content.

Each part of the work has a file of its own, so that processes on several machines never share one. A line is
added before the file takes its place, so the record is complete after any kind of stop.
"""

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from mmseg_crops.core.files import whole_file

Entries = dict[str, set[str]]


class Manifest:
    """Adds to the file ``own``, and also knows the entries of ``others``."""

    def __init__(self, own: Path, others: Iterable[Path]) -> None:
        self._path, self._own, self._others = own, _read([own]), _read(others)
        self._file: BinaryIO | None = None
        self._outdated = False

    def names(self) -> set[str]:
        """Return every path that has an entry."""
        return {name for entries in (self._own, self._others) for name in entries if entries[name]}

    def digests(self, name: str) -> set[str]:
        """Return the contents that were written to a path."""
        return self._own.get(name, set()) | self._others.get(name, set())

    def add(self, digests: Mapping[str, str]) -> None:
        """Record some files, beside what their paths held before."""
        if self._file is None:
            self._file = self._path.open("ab", buffering=0)
            self._file.write(b"\n")  # a stop may have cut the last line short
        self._file.write(_lines(digests.items()))
        for name, digest in digests.items():
            self._own.setdefault(name, set()).add(digest)

    def keep_only(self, name: str, digests: set[str]) -> None:
        """Forget what a path held before it was replaced or deleted."""
        self._outdated |= self._own.get(name, set()) != digests
        self._own[name] = digests

    def close(self) -> None:
        """Drop the lines that no longer hold."""
        if self._file:
            self._file.close()
        if self._outdated:
            with suppress(OSError), whole_file(self._path) as draft:  # the longer record is right too
                draft.write_bytes(_lines((name, one) for name, own in self._own.items() for one in own))


def _lines(entries: Iterable[tuple[str, str]]) -> bytes:
    return "".join(f"{json.dumps(entry)}\n" for entry in entries).encode()


def _read(paths: Iterable[Path]) -> Entries:
    entries: Entries = {}
    for path in paths:
        for line in path.read_bytes().splitlines() if path.exists() else ():
            with suppress(ValueError, TypeError):  # a damaged line only makes its file count as the user's
                name, digest = json.loads(line)
                entries.setdefault(str(name), set()).add(str(digest))
    return entries
