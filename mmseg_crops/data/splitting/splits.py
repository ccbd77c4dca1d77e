"""Assigns photos to train, val and test so that no scene is in two of them."""

from collections import Counter, deque
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from hashlib import sha256

from mmseg_crops.core.graph import groups_of
from mmseg_crops.data.dataset import SPLITS
from mmseg_crops.data.options import Shares

Link = tuple[int, int]


@dataclass(frozen=True)
class Member:
    """What splitting needs to know about a photo."""

    #: Stands for its content, so that the result depends on neither names nor order.
    digest: str
    classes: frozenset[int]
    #: The split that it has already.
    fixed: str | None = None
    model_labelled: bool = False


def assign(
    members: Sequence[Member], links: Sequence[Link], shares: Shares, seed: int = 0
) -> list[str | None]:
    """Give each photo a split. None is for one that would leak, or put a model's labels in val or test."""
    splits = [member.fixed for member in members]
    settled = _follow_links(members, links, splits)
    free = [
        g for g in groups_of(len(members), (k for k in links if settled.isdisjoint(k))) if g[0] not in settled
    ]
    assigner = _SplitAssigner(members, splits, shares, free, seed)
    assigner.assign_scenes()
    return [None if m.model_labelled and s != "train" else s for m, s in zip(members, splits, strict=True)]


def _neighbours(count: int, links: Iterable[Link]) -> list[set[int]]:
    neighbours: list[set[int]] = [set() for _ in range(count)]
    for a, b in links:
        neighbours[a].add(b)
        neighbours[b].add(a)
    return neighbours


def _follow_links(members: Sequence[Member], links: Sequence[Link], splits: list[str | None]) -> set[int]:
    """Let new photos join the scenes that have a split. Returns all that are decided, left out or not."""
    neighbours = _neighbours(len(members), links)
    settled = {photo for photo, split in enumerate(splits) if split}
    waiting = deque(other for photo in sorted(settled) for other in sorted(neighbours[photo]))
    while waiting:
        photo = waiting.popleft()
        if photo not in settled:
            settled.add(photo)
            around = {splits[other] for other in neighbours[photo]} - {None}
            if len(around) == 1:
                splits[photo] = around.pop()
                waiting += sorted(neighbours[photo] - settled)
    return settled


class _SplitAssigner:
    """Assigns whole scenes: first so that every class reaches every split, then to meet the shares."""

    def __init__(
        self,
        members: Sequence[Member],
        splits: list[str | None],
        shares: Shares,
        free: list[list[int]],
        seed: int,
    ) -> None:
        self.members, self.splits = members, splits
        self.shares = {split: share for split, share in zip(SPLITS, shares, strict=True) if share}
        self.sizes: Counter[str | None] = Counter()
        self.held: dict[str | None, set[int]] = {split: set() for split in (*SPLITS, None)}
        for photo, split in enumerate(splits):
            self._give([photo], split)

        def shuffled(group: list[int]) -> bytes:
            return sha256(f"{seed} {min(members[photo].digest for photo in group)}".encode()).digest()

        self.free = dict(enumerate(sorted(free, key=shuffled)))

    def assign_scenes(self) -> None:
        holders: dict[int, list[int]] = {}
        for number, group in self.free.items():
            for value in self._classes(group):
                holders.setdefault(value, []).append(number)
        smallest = min(self.shares.values()) * len(self.members)
        for split in self.shares:
            for value in sorted(holders, key=lambda value: (len(holders[value]), value)):
                choices = [number for number in holders[value] if number in self.free]
                if split != "train":
                    checked = [n for n in choices if not self._has_pre_labels(self.free[n])]
                    # Only a val that would be empty is worth leaving out the pre-labels of a scene.
                    choices = choices if split == "val" and not (checked or self.sizes[split]) else checked
                if choices and value not in self.held[split]:
                    # A large scene belongs in train, and a small one costs val and test the least balance.
                    sign = -1 if split == "train" else 1
                    best = min(choices, key=lambda n: sign * max(self._size(self.free[n]), smallest / 2))
                    self._give(self.free.pop(best), split)
        for group in sorted(self.free.values(), key=lambda group: -max(self._size(group), smallest / 8)):
            half = self._size(group) / 2
            emptiest = min(self.shares, key=lambda split: (self.sizes[split] + half) / self.shares[split])
            self._give(group, "train" if self._has_pre_labels(group) else emptiest)

    def _give(self, group: list[int], split: str | None) -> None:
        for photo in group:
            self.splits[photo] = split
        self.sizes[split] += self._size(group)
        self.held[split] |= self._classes(group)

    def _has_pre_labels(self, group: list[int]) -> bool:
        return self._size(group) < len(group)

    def _size(self, group: list[int]) -> int:
        return sum(not self.members[photo].model_labelled for photo in group)

    def _classes(self, group: list[int]) -> set[int]:
        return {
            value for p in group if not self.members[p].model_labelled for value in self.members[p].classes
        }


def linked_by_key(keys: Iterable[Hashable | None]) -> list[Link]:
    """Link the photos that have the same key."""
    first: dict[Hashable, int] = {}
    return [(first[k], n) for n, k in enumerate(keys) if k is not None and first.setdefault(k, n) != n]
