"""What the user sees in a terminal: notices and progress bars."""

import logging
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress


#: Every notice goes here. The command line shows INFO and above; a Python caller gets warnings.
log = logging.getLogger("mmseg_crops")


def show_notices() -> None:
    """Print notices on stdout, as plain text that no locale can refuse."""
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    log.handlers = [logging.StreamHandler(sys.stdout)]
    log.setLevel(logging.INFO)
    log.propagate = False


def progress_bar() -> Progress:
    """Return a bar with the time left, which draws only on a terminal."""
    from rich import progress
    from rich.console import Console

    return progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(),
        console=Console(stderr=True),
        disable=not sys.stderr.isatty(),
        speed_estimate_period=600,
        transient=True,
    )


def track[T](items: Iterable[T], description: str, total: int | None = None) -> Iterator[T]:
    """Yield ``items`` under a progress bar."""
    if not sys.stderr.isatty():
        yield from items
        return
    with progress_bar() as bar:
        yield from bar.track(items, total=total, description=description)


def listing(heading: str, items: Sequence[object], most: int | None = None) -> str:
    """Return a heading with a count, and one item a line: all of them, or the first ``most``."""
    lines = [f"  {item}" for item in items[:most]]
    if len(items) > len(lines):
        lines.append(f"  ... and {len(items) - len(lines)} more")
    return "\n".join([f"{heading} ({len(items)}):", *lines])


def listed(names: Iterable[str]) -> str:
    """Name the first few."""
    names = list(names)
    return ", ".join(names[:5]) + (", ..." if len(names) > 5 else "")
