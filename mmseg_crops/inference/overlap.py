"""Decoding, inference and writing at the same time. All three release the GIL, so threads suffice."""

from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import cv2


def in_order[T, R](job: Callable[[T], R], items: Iterable[T], threads: int, ahead: int = 1) -> Generator[R]:
    """Yield ``job(item)`` for every item, working at most ``ahead`` items a thread beyond the consumer."""
    pool = ThreadPoolExecutor(threads)
    try:
        yield from pool.map(job, items, buffersize=ahead * threads)
    finally:
        pool.shutdown(cancel_futures=True)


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
    before = cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        yield
    finally:
        cv2.setNumThreads(before)
