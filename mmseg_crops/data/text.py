"""Annotation files as text or JSON, with errors that a user can act on."""

import codecs
import json
import unicodedata
from pathlib import Path
from typing import Any

import numpy as np

from mmseg_crops.data.labels import fold
from mmseg_crops.errors import DataError, UsageError

MAX_BYTES = 1 << 30
#: No photo reaches this far, and drawing time grows with the distance.
MAX_COORDINATE = 1e6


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
        if "\0" in text:
            raise UnicodeError
    except UnicodeError as error:
        raise DataError(
            f"{path}: not {encoding or 'UTF-8'} text. Name its encoding, "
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


def as_label(value: Any, where: str) -> str:
    """Check a label from a file."""
    if isinstance(value, str | int) and not isinstance(value, bool):
        label = str(value)
        if fold(label) and not any("\ud800" <= letter <= "\udfff" for letter in label):
            return label
    raise DataError(f"{where}: {value!r:.60} is not a label. Give it a name.")


def refuse_garbled(label: str, where: str) -> None:
    """Catch the few GBK words that are valid UTF-8 by chance. 叶片, leaf, is one: it reads as Ҷƭ."""
    letters = [letter for letter in label if letter > "\x7f" or letter.isalpha()]
    scripts = {unicodedata.name(letter, "?").split()[0] for letter in letters}
    if (
        letters
        and all("\x7f" < letter < "\u0800" for letter in letters)
        and (len(scripts) > 1 or len(letters) == 1)
    ):
        meant = label.encode().decode("gb2312", errors="replace")
        if "\ufffd" not in meant:
            raise DataError(
                f"{where}: the label {label} looks like {meant} in the wrong encoding. "
                "Add --encoding gbk, or --encoding utf-8 if it is right."
            )


def as_side(value: Any, where: str) -> int:
    """Check a height or width from a file. Some converters write it as text or as a float."""
    try:
        if not isinstance(value, bool) and float(value).is_integer() and 0 < float(value) <= MAX_COORDINATE:
            return int(float(value))
    except TypeError, ValueError, OverflowError:
        pass
    raise DataError(f"{where}: {value!r:.60} is not a size in pixels. Save or export the file again.")


def as_points(value: Any, where: str) -> np.ndarray:
    """Check ``[[x, y], ...]`` or ``[x, y, ...]`` from a file, and return it as N×2."""
    try:
        points = np.array(value, np.float64)
        if (
            isinstance(value, list)
            and points.shape[1:] in ((), (2,))
            and (abs(points) <= MAX_COORDINATE).all()
        ):
            return points.reshape(-1, 2)
    except TypeError, ValueError, OverflowError:
        pass
    raise DataError(f"{where}: its points are not pairs of x and y in or near the photo. Draw it again.")
