"""The files of a user's folder, without what operating systems and archivers leave in it."""

import os
import unicodedata
from collections.abc import Sequence
from pathlib import Path

_JUNK = frozenset(
    {"__macosx", "@eadir", "$recycle.bin", "system volume information", "thumbs.db", "desktop.ini"}
)


def is_junk(name: str) -> bool:
    """Tell whether a file or folder name is hidden, or some system's own."""
    return name.startswith(".") or name.lower() in _JUNK


def find_files(folder: Path) -> list[Path]:
    """List every file below ``folder``, sorted. Linked folders are followed, each once."""

    def refuse(error: OSError) -> None:
        raise error

    files: list[Path] = []
    seen = {os.path.realpath(folder)}
    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        wanted = []
        for name in sorted(folders):
            target = os.path.realpath(Path(parent, name))
            if not is_junk(name) and target not in seen:
                seen.add(target)
                wanted.append(name)
        folders[:] = wanted
        files += [Path(parent, name) for name in names if not is_junk(name)]
    return sorted(files, key=lambda path: path.parts)


def name_key(name: str) -> str:
    """Return a file name as Windows and macOS compare it."""
    return unicodedata.normalize("NFC", name).casefold()


def as_paths(given: str | Path | Sequence[str | Path]) -> list[Path]:
    """Return one path, or several, as a list."""
    return [Path(given)] if isinstance(given, str | Path) else [Path(path) for path in given]
