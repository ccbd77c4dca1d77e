"""Which classes make up a plant, and which is its head."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from mmseg_crops.core.errors import UsageError

# A class is judged by the words of its name. Chinese has no spaces, so there a part of the name is enough.
_NOT_CROP = re.compile(
    r"(?<![a-z])(weeds?|soil|ground|background|bg|mulch|residue|straw|stones?|shadows?|sky|water|pots?|trays?"
    r"|markers?|rulers?|labels?|others?|ignore|void|unlabell?ed|unknown|unkraut|maleza|adventices?)(?![a-z])"
    r"|杂草|雜草|土壤|背景|地膜"
)
_HEAD = re.compile(r"(?<![a-z])(heads?|bulbs?|curds?|hearts?|balls?)(?![a-z])|球")


@dataclass(frozen=True)
class PlantClasses:
    """The ids of a plant's classes among ``names``."""

    names: tuple[str, ...]
    plant: tuple[int, ...]
    head: int | None
    #: All classes, of plants or not, that come with centres, and those of them that no mask shows.
    counted: tuple[int, ...] = ()
    unmasked: tuple[int, ...] = ()

    @property
    def masked(self) -> bool:
        """Whether masks show the plants, and not only their centres."""
        return not (self.plant and set(self.plant) <= set(self.unmasked))

    @property
    def centred(self) -> tuple[int, ...]:
        """The classes whose centres are the plants. A plant whose head has one too still counts once."""
        own = [index for index in self.plant if index in self.counted]
        return tuple(index for index in own if index != self.head or len(own) == 1)

    @classmethod
    def choose(
        cls,
        names: Sequence[str],
        plant: Sequence[str] | str | None = None,
        head: str | None = None,
        counted: tuple[int, ...] = (),
        unmasked: tuple[int, ...] = (),
    ) -> PlantClasses:
        """Take the user's choice, and fill in the rest from the classes' names."""
        if isinstance(plant, str):
            plant = [plant] if plant in names else [name for name in plant.split(",") if name.strip()]
        if plant:
            ids = {class_id(names, name, "--plant-classes") for name in plant}
        else:
            foreground = set(range(1, len(names)))
            # A model of weeds alone is there to count weeds.
            ids = {i for i in foreground if not _NOT_CROP.search(names[i].casefold())} or foreground
        if head is None:
            heads = [i for i in ids if _HEAD.search(names[i].casefold())]
            head_id = heads[0] if len(heads) == 1 and len(ids) > 1 else None
        elif head.casefold() == "none" and head not in names:
            head_id = None
        else:
            head_id = class_id(names, head, "--head-class")
            ids.add(head_id)
        return cls(tuple(names), tuple(sorted(ids)), head_id, counted, unmasked)

    def describe(self) -> str:
        """Say what counts as a plant."""
        text = "Classes that make up a plant: " + (" + ".join(self.names[i] for i in self.plant) or "nothing")
        text += "" if self.head is None else f"; its head: {self.names[self.head]}"
        centres = " and ".join(self.names[i] for i in self.centred)
        return f"{text}; counted by the centres of {centres}" if centres else text

    def pixels(self, mask: np.ndarray) -> np.ndarray:
        """Return 1 where ``mask`` is plant and 0 elsewhere, as ``uint8``."""
        if len(self.plant) == 1:  # several times as fast
            return (mask == self.plant[0]).view(np.uint8)
        return cv2.LUT(mask, self._is_plant)

    @cached_property
    def _is_plant(self) -> np.ndarray:
        return np.isin(np.arange(256), self.plant).view(np.uint8)


def class_id(names: Sequence[str], name: str, flag: str) -> int:
    """Find the class that a flag names. Case and outer spaces do not matter."""
    if name in names:
        return names.index(name)
    for index, known in enumerate(names):
        if known.strip().casefold() == name.strip().casefold():
            return index
    raise UsageError(f"{flag}: there is no class '{name.strip()}'. Choose from: {', '.join(names)}.")
