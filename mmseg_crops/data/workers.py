"""One job over many files, on every core."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from mmseg_crops.console import track
from mmseg_crops.cores import usable_cores
from mmseg_crops.errors import DataError

# Threads suffice, because decoders, NumPy and OpenCV release the GIL. Each holds a photo, hence the cap.
_THREADS = min(8, usable_cores())


def each[T, R](
    job: Callable[[T], R], items: Sequence[T], description: str
) -> Iterator[tuple[T, R | DataError]]:
    """Yield every item, in order, with its result or with what is wrong with it."""

    def attempt(item: T) -> R | DataError:
        try:
            return job(item)
        except DataError as error:
            return DataError(str(error))  # without the traceback, which would keep the photo in memory

    def results() -> Iterator[R | DataError]:
        with ThreadPoolExecutor(_THREADS) as pool:
            yield from pool.map(attempt, items, buffersize=4 * _THREADS)

    return zip(items, track(results(), description, len(items)), strict=True)
