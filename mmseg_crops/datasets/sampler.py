"""An endless stream of samples that can start anywhere, so that a resumed run re-reads nothing."""

from collections.abc import Iterator, Sized
from itertools import count

import numpy as np
from mmengine.dist import get_dist_info
from mmseg.registry import DATA_SAMPLERS

#: Photos that take turns while they are repeated, so that a batch still shows different ones.
TURN = 32


@DATA_SAMPLERS.register_module()
class SeekableSampler:
    """Yields an index and a seed for its augmentation. Both follow from the place in the stream alone.

    If the data set asks for ``repeats``, each ``TURN`` photos come that many times before the next ones do.
    """

    def __init__(self, dataset: Sized, seed: int | None = None) -> None:
        self.size, self.seed = len(dataset), seed or 0
        self.repeats = getattr(dataset, "repeats", 1)
        #: How many samples all processes together have already had.
        self.start = 0

    def __len__(self) -> int:
        return self.size

    def __iter__(self) -> Iterator[tuple[int, int]]:
        rank, processes = get_dist_info()
        current = None
        for place in count(self.start + rank, processes):
            epoch, offset = divmod(place, self.size * self.repeats)
            if epoch != current:
                current, random = epoch, np.random.default_rng([self.seed, epoch])
                order, seeds = random.permutation(self.size), random.integers(2**32, size=self.size)
            first = offset // (TURN * self.repeats) * TURN
            repeat, member = divmod(offset - first * self.repeats, min(TURN, self.size - first))
            yield int(order[first + member]), (int(seeds[first + member]) + repeat) % 2**32
