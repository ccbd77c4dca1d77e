"""Users' files as text or JSON, with errors that a user can act on."""

import codecs
import json
import re
import unicodedata
from pathlib import Path
from typing import Any

from mmseg_crops.core.errors import DataError, UsageError

MAX_BYTES = 1 << 30


def codec(encoding: str | None) -> str:
    """Return the codec for ``--encoding``. UTF-8 may always start with a byte order mark."""
    try:
        name = codecs.lookup(encoding or "utf-8").name
        "a".encode(name)
    except LookupError as error:
        raise UsageError(f"--encoding {encoding}: unknown. Try gbk, shift_jis, cp1252 or utf-16.") from error
    return "utf-8-sig" if name == "utf-8" else name


def read_bytes(path: Path) -> bytes:
    """Read an annotation file, unless it is over the limit."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise DataError(f"{path}: over the limit of 1 GB for an annotation file. Export it in parts.")
        return path.read_bytes()
    except OSError as error:
        raise DataError(f"{path}: {error.strerror}. Check the file and its permissions.") from error


def read_text(path: Path, encoding: str | None) -> str:
    """Read an annotation file as text."""
    try:
        text = read_bytes(path).decode(codec(encoding)).removeprefix("\ufeff")
        if "\0" in text[:2]:  # UTF-16 without its mark
            raise UnicodeError
    except UnicodeError as error:
        raise DataError(
            f"{path}: not {encoding or 'UTF-8'} text. Save it as UTF-8, or name its encoding, "
            "as in --encoding gbk (Chinese Windows), --encoding cp1252 or --encoding utf-16."
        ) from error
    return text


def read_lines(path: Path, encoding: str | None) -> list[str]:
    """Read the lines that are not blank, without surrounding spaces."""
    return [line.strip() for line in read_text(path, encoding).splitlines() if line.strip()]


def read_json(path: Path, encoding: str | None) -> Any:
    """Read a JSON file."""
    try:
        return json.loads(read_text(path, encoding))
    except (ValueError, RecursionError) as error:
        raise DataError(f"{path}: not valid JSON ({error}). Save or export it again.") from error


def tidy(text: str) -> str:
    """Drop what cannot be seen: control characters, spare spaces, and the way that accents are stored."""
    visible = re.sub("[\x00-\x08\x0e-\x1f\x7f\u200b\ufeff]", "", text)
    return unicodedata.normalize("NFC", " ".join(visible.split()))
