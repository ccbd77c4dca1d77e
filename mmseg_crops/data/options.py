"""How ``prepare`` reads and splits a source."""

import math
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from mmseg_crops.core.errors import UsageError
from mmseg_crops.core.text import codec
from mmseg_crops.data.labels import Naming, fold

Shares = tuple[float, float, float]
DEFAULT_SHARES = (0.7, 0.2, 0.1)


@dataclass(frozen=True)
class Options:
    """The flags of ``prepare``, checked. :func:`mmseg_crops.prepare` explains them."""

    naming: Naming = field(default_factory=Naming)
    masks: Path | None = None
    format: str | None = None
    shares: Shares | None = None
    group_by: str | None = None
    priority: tuple[str, ...] = ()
    #: ``("none",)`` counts no class, not even unasked.
    count: tuple[str, ...] = ()
    instances: str | None = None
    mask_frame: str | None = None
    encoding: str | None = None
    mm_per_px: float | None = None
    unlabelled: str = "skip"
    scenes: bool = True
    seed: int = 0
    resplit: bool = False
    add: bool = False
    overwrite: bool = False
    #: For a public set: write nothing if any file is unusable.
    whole: bool = False

    def __post_init__(self) -> None:
        codec(self.encoding)
        if self.mask_frame not in (None, "upright", "stored"):
            raise UsageError(f"--mask-frame {self.mask_frame}: choose upright or stored.")
        if self.unlabelled not in ("skip", "background"):
            raise UsageError(f"--unlabelled {self.unlabelled}: choose skip or background.")
        if self.mm_per_px is not None and not 0 < self.mm_per_px < 1e9:
            raise UsageError(f"--mm-per-px {self.mm_per_px}: give a positive number.")
        if self.count and self.instances:
            raise UsageError("--count is for shapes, and --instances for masks of ids. Give one of them.")
        if self.masks and not self.masks.is_dir():
            raise UsageError(f"--masks {self.masks}: no such folder.")
        try:
            re.compile(self.group_by or "")
        except re.error as error:
            raise UsageError(f"--group-by {self.group_by}: not a regular expression ({error}).") from error

    def counted_among(self, classes: Sequence[str], unasked: Collection[int] = ()) -> tuple[int, ...]:
        """Return the ids of the classes to count."""
        ids = {fold(name): index for index, name in enumerate(classes) if index}
        named = [self.instances] if self.instances else self.count
        if list(map(fold, named)) == ["none"] and "none" not in ids:
            return ()
        counted = set(unasked)
        for name in named:
            if (index := ids.get(fold(name), ids.get(fold(self.naming.target(name) or name)))) is None:
                flag = "--instances" if self.instances else "--count"
                raise UsageError(f"{flag} {name}: no such class. There are {', '.join(classes[1:])}.")
            counted.add(index)
        return tuple(sorted(counted))

    def lasting(self) -> dict[str, Any]:
        """Return the options that an update would silently get wrong if they were forgotten."""
        given: dict[str, Any] = {"map": dict(self.naming.renames), "group_by": self.group_by}
        given |= {"priority": self.priority, "split": self.shares}
        given |= {"count": self.count, "instances": self.instances}
        lasting: dict[str, Any] = {key: value for key, value in given.items() if value}
        return lasting if self.scenes else lasting | {"scenes": False}

    def after(self, lasting: dict[str, Any]) -> Options:
        """Fill in from an earlier run's :meth:`lasting` options."""
        renames = {**Naming.parse(None, lasting.get("map")).renames, **self.naming.renames}
        counting = {} if self.count or self.instances else lasting
        return replace(
            self,
            count=self.count or tuple(counting.get("count", ())),
            instances=self.instances or counting.get("instances"),
            naming=replace(self.naming, renames=renames),
            group_by=self.group_by or lasting.get("group_by"),
            priority=self.priority or tuple(lasting.get("priority", ())),
            scenes=self.scenes and lasting.get("scenes", True),
            shares=self.shares or parse_shares(lasting.get("split")),
        )


def parse_shares(split: str | Sequence[float] | None) -> Shares | None:
    """Read ``70,20,10``, ``0.7,0.2,0.1`` or ``80,20`` as fractions for train, val and test."""
    if split is None:
        return None
    try:
        parts = [
            float(part)
            for part in (re.split("[,:/]", split.replace("%", "")) if isinstance(split, str) else split)
        ]
        train, val, test = parts if len(parts) == 3 else (*parts, 0)
        total = train + val + test
        if train > 0 and min(parts) >= 0 and any(math.isclose(total, n, rel_tol=0.011) for n in (1, 10, 100)):
            return train / total, val / total, test / total
    except ValueError:
        pass
    raise UsageError(
        f"--split {split}: give the shares of train, val and test, adding up to 100, as in 70,20,10."
    )
