"""Errors that a user can fix. Each message names the file, the cause and the remedy."""

import errno
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager


class CropsError(Exception):
    """A user's mistake, shown without a traceback."""

    exit_code = 1


class DataError(CropsError):
    """A file is missing, damaged or ambiguous."""


class UsageError(CropsError):
    """The call itself is wrong."""

    exit_code = 2


def first_line(error: BaseException) -> str:
    """Return the start of a library's message, to quote as a cause."""
    return (str(error).strip().splitlines() or [type(error).__name__])[0][:300]


def is_out_of_memory(error: BaseException) -> bool:
    """Tell whether RAM or a GPU ran out. PyTorch, OpenVINO and OpenCV say so in words only."""
    words = r"out of memory|allocate memory|failed to allocate|not enough memory|bad_alloc|_ALLOC_FAILED"
    return isinstance(error, MemoryError) or bool(re.search(words, str(error), re.IGNORECASE))


def explain(error: BaseException) -> str | None:
    """Return the message for a failure that the user can fix, or None for a fault of ours."""
    if isinstance(error, CropsError):
        return str(error)
    if isinstance(error, ImportError) and "libGL" in str(error):
        return "OpenCV needs libGL, which this machine lacks. Run: apt-get install libgl1 libglib2.0-0"
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return f"{error.filename or 'Output'}: the disk is full. Free some space and run the command again."
    if isinstance(error, OSError) and error.errno == errno.EFBIG:
        return (
            f"{error.filename or 'Output'}: a file is too large for this disk, or for `ulimit -f`. Raise "
            "the limit or write to another disk."
        )
    if isinstance(error, PermissionError) and error.filename:
        return (
            f"{error.filename}: {error.strerror}. Close any program that has it open, such as Excel, or "
            "check its permissions. Then run the command again."
        )
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}. Check the path and its permissions."
    if is_out_of_memory(error):
        return (
            f"Out of memory ({first_line(error)}). Close other programs and run the command again, or use "
            "a smaller model or a lower --scale."
        )
    return None


@contextmanager
def exit_on_mistake() -> Iterator[None]:
    """Turn a user's mistake into a few lines on stderr and an exit code."""
    try:
        yield
    except Exception as error:
        message = explain(error)
        if message is None:
            raise
        print(f"Error: {message}", file=sys.stderr)
        sys.exit(error.exit_code if isinstance(error, CropsError) else 1)
