"""Further columns of ``plants.csv``, beside size and shape. Each module here is one :class:`Trait`."""

from importlib import import_module
from typing import Protocol

import numpy as np

_NAMES = ("colour",)


class Trait(Protocol):
    """Some numbers for each plant."""

    COLUMNS: tuple[str, ...]
    #: Those columns whose mean goes to ``plots.csv`` and ``summary.csv``.
    AVERAGED: tuple[str, ...]

    def measure(
        self, plant: np.ndarray, rgb: np.ndarray | None, pixel_mm: tuple[float, float] | None
    ) -> dict[str, float]:
        """Measure the 0/1 pixels of one plant in its bounding box. A column that is left out stays empty."""


TRAITS: list[Trait] = [import_module(f"{__name__}.{name}") for name in _NAMES]
