"""Fault: building any data set collects all of the process's garbage, which takes a third of a second."""

from types import SimpleNamespace

from mmengine.dataset import base_dataset


def apply() -> None:
    """Skip it. The list that it is meant to free holds no cycles, and is freed at once anyway."""
    base_dataset.gc = SimpleNamespace(collect=lambda: 0)
