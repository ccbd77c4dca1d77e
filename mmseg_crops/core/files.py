"""Plain operations on files. They ask nobody, so results go through an ``OutputFolder``."""

import hashlib
import json
import os
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

#: Seconds before each further try of a refused operation: about five in all.
_PAUSES = (0.01, 0.03, 0.1, 0.3, 0.5, 1, 1, 2)
#: The length of the digests that manifests and data sets store, and compare with each other.
_SHORT = 24


def _with_retries(operation: Callable[[], object]) -> None:
    """Windows refuses to move or delete a file while an antivirus or OneDrive has it open."""
    for pause in _PAUSES:
        with suppress(PermissionError):
            operation()
            return
        time.sleep(pause)
    operation()


def rename(source: Path, target: Path) -> None:
    """Move ``source`` over ``target``."""
    _with_retries(lambda: source.replace(target))


def delete(path: Path) -> None:
    """Delete a file, if it is there."""
    _with_retries(lambda: path.unlink(missing_ok=True))


def digest(content: bytes | str) -> str:
    """Return a short name for some bytes or text."""
    content = content.encode(errors="surrogatepass") if isinstance(content, str) else content
    return hashlib.sha256(content).hexdigest()[:_SHORT]


def file_digest(path: Path) -> str:
    """Return the SHA-256 of a file's content."""
    hashed = hashlib.sha256()
    with path.open("rb", buffering=0) as file:
        # `hashlib.file_digest` clears a buffer that is larger than most of these files.
        while chunk := file.read(1 << 18):
            hashed.update(chunk)
    return hashed.hexdigest()


def short_file_digest(path: Path) -> str:
    """Return the :func:`digest` of a file's content."""
    return file_digest(path)[:_SHORT]


def stamp(path: Path) -> list[int]:
    """Return what changes whenever a file is written."""
    status = path.stat()
    # Copying tools restore the time of modification. They cannot restore that of the last change.
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]


@contextmanager
def draft_of(path: Path, tag: str = "") -> Iterator[Path]:
    """Yield a hidden path beside ``path``, and delete what is left there. Errors name ``path``."""
    draft = path.with_name(f".draft-{uuid.uuid4().hex[:12]}{tag}{path.suffix}")
    try:
        yield draft
    except OSError as error:
        if error.errno and error.filename in (None, os.fspath(draft)):
            error.filename = os.fspath(path)
        raise
    finally:
        with suppress(PermissionError):  # it is held too, which must not hide the first error
            draft.unlink(missing_ok=True)


@contextmanager
def whole_file(path: Path) -> Iterator[Path]:
    """Yield a draft, which replaces ``path`` only if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with draft_of(path) as draft:
        yield draft
        rename(draft, path)


def write_json(draft: Path, content: Any, indent: int | None = 2) -> None:
    """Write UTF-8 JSON."""
    write_text(draft, json.dumps(content, indent=indent, ensure_ascii=False) + "\n")


def write_text(draft: Path, text: str) -> None:
    """Write UTF-8 text. The bytes of a file name that is no text are spelt out."""
    draft.write_text(text, encoding="utf-8", errors="backslashreplace")
