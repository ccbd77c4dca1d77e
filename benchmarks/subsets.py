"""A data set as a user with fewer labels would have it."""

import shutil
from dataclasses import replace

import numpy as np


def with_fewer(dataset, folder, counts, seed=0):
    """Copy ``dataset`` into ``folder``, keeping ``counts[split]`` photos of the splits named there.

    With one seed, a smaller count keeps part of what a larger one does.
    """
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(dataset.root, folder)
    subset, records = replace(dataset, root=folder), dataset.records()
    for split, count in counts.items():
        samples = subset.samples(split)
        for index in np.random.default_rng(seed).permutation(len(samples))[count:]:
            samples[index].photo.unlink()
            samples[index].mask.unlink()
            del records[samples[index].photo.stem]
    subset.save(subset.root, records)
    return subset
