"""A data set is built out of sight, and takes its place only when it is whole."""

import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from mmseg_crops.imaging.files import rename

_MARK = "dataset.json"
_READY = ".ready"


@contextmanager
def drafted(root: Path) -> Iterator[Path]:
    """Yield a hidden folder in ``root``. If the block succeeds, its content replaces that of ``root``.

    It lies inside, because ``root`` may be a mounted volume, or hold other files of the user's.
    """
    existed = root.exists()
    for stale in root.glob(".draft-*/"):
        shutil.rmtree(stale, ignore_errors=True)
    draft = root / f".draft-{uuid.uuid4().hex[:12]}"
    draft.mkdir(parents=True)
    try:
        yield draft
        rename(draft, root / _READY)
    except BaseException:
        shutil.rmtree(draft, ignore_errors=True)
        if not existed:
            with suppress(OSError):
                root.rmdir()
        raise
    finish_swap(root)


def finish_swap(root: Path) -> None:
    """Move a whole draft into place, also after a kill. Meanwhile ``root`` has no ``dataset.json``."""
    ready = root / _READY
    if (ready / _MARK).exists():
        (root / _MARK).unlink(missing_ok=True)
        for new in sorted(ready.iterdir(), key=lambda path: path.name == _MARK):
            old = root / new.name
            if old.is_symlink():
                old.unlink()
            elif old.is_dir():
                shutil.rmtree(old)
            rename(new, old)
    if ready.exists():
        ready.rmdir()
