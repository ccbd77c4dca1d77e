"""One command at a time in an output folder. The system drops the lock of a process that is killed."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from mmseg_crops.core.errors import UsageError

#: The part of the work that a command does: this, ``shard-I-of-N``, or ``file-…`` for a single file.
WHOLE = "all"
#: Shards that start together look at each other's locks, and hold them for that moment.
_PATIENCE_SECONDS = 1


def shard_part(position: int, count: int) -> str:
    """Name the part of a shard, from 0."""
    return f"shard-{position + 1}-of-{count}"


def share_files(part: str, other: str) -> bool:
    """Tell whether two parts may ever write the same file."""
    return part == other or not (part.startswith("file-") or other.startswith("file-"))


@contextmanager
def locked(folder: Path, part: str) -> Iterator[None]:
    """Hold the lock of ``part`` in the hidden ``folder``, unless work that overlaps it is under way."""
    own = folder / f"{part}.lock"
    with _held(own):
        try:
            for other in folder.glob("*.lock"):
                # The shards of one count divide the inputs between them.
                if share_files(part, other.stem) and _count(part) != _count(other.stem):
                    with _held(other):
                        pass
            yield
        finally:
            with suppress(OSError):  # Windows deletes it as it is released
                own.unlink()


def _count(part: str) -> str:
    return part.rpartition("-")[2]


@contextmanager
def _held(path: Path) -> Iterator[None]:
    lock = FileLock(path, thread_local=False)
    try:
        lock.acquire(timeout=_PATIENCE_SECONDS)
    except Timeout as error:
        raise UsageError(
            f"{path.parent.parent}: another command is writing here. Wait for it, or choose another folder."
        ) from error
    try:
        yield
    finally:
        lock.release()
