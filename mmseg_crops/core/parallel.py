"""The one parallel map. Decoders, NumPy, OpenCV and the backends release the GIL, so threads suffice."""

import os
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from mmseg_crops.core.console import track
from mmseg_crops.core.errors import DataError

#: Each thread may hold a photo.
_MOST_THREADS = 8


def usable_cores() -> int:
    """Return the cores that a scheduler has granted, or else all of them."""
    return os.process_cpu_count() or 1


def parallel_map[T, R](
    job: Callable[[T], R], items: Iterable[T], threads: int, ahead: int = 1
) -> Generator[R]:
    """Yield ``job(item)`` for every item, working at most ``ahead`` items a thread beyond the consumer."""
    pool = ThreadPoolExecutor(threads)
    try:
        yield from pool.map(job, items, buffersize=ahead * threads)
    finally:
        pool.shutdown(cancel_futures=True)


def map_files[T, R](
    job: Callable[[T], R], items: Sequence[T], description: str, threads: int | None = None
) -> Iterator[tuple[T, R | DataError]]:
    """Yield every item, in order and under a progress bar, with its result or with what is wrong with it."""

    def attempt(item: T) -> R | DataError:
        try:
            return job(item)
        except DataError as error:
            return DataError(str(error))  # without the traceback, which would keep the photo in memory

    results = parallel_map(attempt, items, threads or min(_MOST_THREADS, usable_cores()), ahead=4)
    return zip(items, track(results, description, len(items)), strict=True)


def prefetched[R](items: Iterable[R]) -> Generator[R]:
    """Produce each item on another thread while the consumer is busy with the one before."""
    source = iter(items)
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, source, None)
        while (item := coming.result()) is not None:
            coming = pool.submit(next, source, None)
            yield item


@contextmanager
def opencv_on_one_thread() -> Iterator[None]:
    """Keep OpenCV's own threads, which spin while they wait, off the cores that run the network."""
    import cv2

    before = cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        yield
    finally:
        cv2.setNumThreads(before)
