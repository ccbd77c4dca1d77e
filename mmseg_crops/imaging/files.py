"""Files appear whole or not at all."""

import json
import os
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

#: Seconds before each further try of a refused rename: about five in all.
_PAUSES = (0.01, 0.03, 0.1, 0.3, 0.5, 1, 1, 2)


def rename(source: Path, target: Path) -> None:
    """Move ``source`` over ``target``. Windows refuses while an antivirus or OneDrive has either one open."""
    for pause in _PAUSES:
        with suppress(PermissionError):
            source.replace(target)
            return
        time.sleep(pause)
    source.replace(target)


@contextmanager
def whole_file(path: Path) -> Iterator[Path]:
    """Yield a hidden path beside ``path`` to write to; it becomes ``path`` only if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".draft-{uuid.uuid4().hex[:12]}{path.suffix}")
    try:
        yield draft
        rename(draft, path)
    except OSError as error:
        if error.errno and error.filename in (None, os.fspath(draft)):
            error.filename = os.fspath(path)
        raise
    finally:
        with suppress(PermissionError):  # it is held too, which must not hide the first error
            draft.unlink(missing_ok=True)


def write_json(path: Path, content: Any, indent: int | None = 2) -> None:
    """Write UTF-8 JSON."""
    with whole_file(path) as draft:
        draft.write_text(json.dumps(content, indent=indent, ensure_ascii=False) + "\n", encoding="utf-8")
