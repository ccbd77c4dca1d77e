"""Few optimiser groups in place of one a tensor, which is what upstream's ``paramwise_cfg`` builds.

A fused or foreach optimiser launches its kernels once a group, so hundreds of groups keep a GPU waiting.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from torch.optim import Optimizer


class MergedGroups:
    """Merges an optimiser's groups that have equal settings. Every update stays the same."""

    def __init__(self, optimizer: Optimizer) -> None:
        self.optimizer, built = optimizer, optimizer.param_groups
        self._params = [group["params"] for group in built]
        settings = [group | {"params": None} for group in built]
        # PyTorch's own optimisers treat each tensor by itself. Another's may not.
        mergeable = type(optimizer).__module__.startswith("torch.optim.")
        #: For each group as built, the first one with its settings.
        self._firsts = [settings.index(own) if mergeable else at for at, own in enumerate(settings)]
        self._merged: dict[int, dict[str, Any]] = {at: settings[at] | {"params": []} for at in self._firsts}
        for first, params in zip(self._firsts, self._params, strict=True):
            self._merged[first]["params"] += params
        optimizer.param_groups = list(self._merged.values())

    @contextmanager
    def as_built(self) -> Iterator[None]:
        """Show the groups as upstream built them, which is the form that checkpoints hold."""
        self.optimizer.param_groups = [
            self._merged[first] | {"params": params}
            for first, params in zip(self._firsts, self._params, strict=True)
        ]
        try:
            yield
        finally:
            for first, group in self._merged.items():  # a checkpoint may have brought other settings
                group.update(self.optimizer.param_groups[first], params=group["params"])
            self.optimizer.param_groups = list(self._merged.values())


def align_schedulers(schedulers: Sequence[Any]) -> None:
    """Give restored schedulers a starting value for each present group, however their checkpoint grouped."""
    for scheduler in schedulers:
        if hasattr(scheduler, "base_values"):
            groups = scheduler.optimizer.param_groups
            scheduler.base_values = [group[f"initial_{scheduler.param_name}"] for group in groups]
