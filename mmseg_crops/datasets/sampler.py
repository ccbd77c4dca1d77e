"""An endless stream of samples that can start anywhere, so that a resumed run re-reads nothing."""

from collections.abc import Iterator, Sized
from itertools import count

import numpy as np
from mmengine.dist import get_dist_info
from mmseg.registry import DATA_SAMPLERS

#: Photos that take turns while they are repeated, so that a batch still shows different ones.
TURN = 32


class SeededIndex(int):
    """An index that any data set takes. A ``CropDataset`` also seeds its augmentation with ``seed``."""

    seed: int


@DATA_SAMPLERS.register_module()
class SeekableSampler:
    """Yields an index and a seed for its augmentation. Both follow from the place in the stream alone.

    If the data set asks for ``repeats``, each ``TURN`` photos come that many times before the next ones do.
    """

    def __init__(self, dataset: Sized, shuffle: bool = True, seed: int | None = None) -> None:
        self.size, self.shuffle, self.seed = len(dataset), shuffle, seed or 0
        self.repeats = getattr(dataset, "repeats", 1)
        #: How many samples all processes together have already had.
        self.start = 0

    def __len__(self) -> int:
        return self.size

    def __iter__(self) -> Iterator[SeededIndex]:
        rank, processes = get_dist_info()
        current = None
        for place in count(self.start + rank, processes):
            epoch, offset = divmod(place, self.size * self.repeats)
            if epoch != current:
                current, random = epoch, np.random.default_rng([self.seed, epoch])
                order, seeds = random.permutation(self.size), random.integers(2**32, size=self.size)
            first = offset // (TURN * self.repeats) * TURN
            repeat, member = divmod(offset - first * self.repeats, min(TURN, self.size - first))
            index = SeededIndex(order[first + member] if self.shuffle else first + member)
            index.seed = (int(seeds[first + member]) + repeat) % 2**32
            yield index
