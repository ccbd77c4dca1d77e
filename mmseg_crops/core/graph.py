"""Connected components of a graph. SciPy has them too, but importing it adds 0.2 s to every command."""

from collections.abc import Iterable

import numpy as np


def connect(count: int, pairs: np.ndarray) -> np.ndarray:
    """Give each of ``count`` items the lowest index that a chain of ``pairs`` (N×2) links it to."""
    roots = np.arange(count)
    while len(pairs := pairs[roots[pairs[:, 0]] != roots[pairs[:, 1]]]):
        np.minimum.at(roots, roots[pairs].max(1), roots[pairs].min(1))
        while (roots != (higher := roots[roots])).any():
            roots = higher
    return roots


def groups_of(count: int, pairs: Iterable[tuple[int, int]]) -> list[list[int]]:
    """Return the sets of items that ``pairs`` link, each in order, and by their first item."""
    groups: dict[int, list[int]] = {}
    for item, root in enumerate(connect(count, np.array(list(pairs), int).reshape(-1, 2)).tolist()):
        groups.setdefault(root, []).append(item)
    return list(groups.values())
