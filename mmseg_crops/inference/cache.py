"""Converted and compiled models, kept between runs. Everything here can be deleted at any time."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from platformdirs import user_cache_path

LIMIT_BYTES = 4 << 30


def cache_entry(suffix: str, *key: object) -> Path:
    """Return where the file that depends on ``key`` is, or belongs."""
    folder = os.environ.get("MMSEG_CROPS_CACHE") or user_cache_path("mmseg_crops", appauthor=False)
    path = Path(folder, "compiled", hashlib.sha256(repr(key).encode()).hexdigest()[:32] + suffix)
    with suppress(OSError):
        os.utime(path)  # marks it as recently used
    return path


def trim_cache(newest: Path) -> None:
    """Delete the entries beside ``newest`` that were used longest ago, down to the limit."""
    with suppress(OSError):  # another process may be doing the same
        entries = sorted(
            ((path.stat(), path) for path in newest.parent.iterdir()), key=lambda e: -e[0].st_mtime
        )
        total = 0
        for status, path in entries:
            total += status.st_size
            if total > LIMIT_BYTES and path != newest:
                path.unlink()
