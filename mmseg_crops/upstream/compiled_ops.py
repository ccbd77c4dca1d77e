"""Fault: ``import mmseg.models`` needs ``mmcv._ext``, which ``mmcv-lite`` lacks and few models call."""

import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from typing import NoReturn

from mmseg_crops.core.errors import UsageError

NAME = "mmcv._ext"


class _MissingOps(ModuleType):
    def __getattr__(self, op: str) -> Callable[..., NoReturn]:
        if op.startswith("__"):
            raise AttributeError(op)

        def refuse(*args: object, **kwargs: object) -> NoReturn:
            raise UsageError(
                f"This model calls the compiled op '{op}', which mmcv-lite does not have. "
                "Install the full mmcv in its place, or choose another model."
            )

        return refuse


def apply() -> None:
    """Stand in for the compiled ops where they are absent."""
    if NAME not in sys.modules and find_spec(NAME) is None:
        sys.modules[NAME] = _MissingOps(NAME)
        sys.modules[NAME].__spec__ = ModuleSpec(NAME, None)
