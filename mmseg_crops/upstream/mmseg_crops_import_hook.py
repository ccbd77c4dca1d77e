"""Fault: ``import mmseg`` refuses mmcv 2.2, the latest release, though it works with it.

Upstream's scripts and spawned loader workers import mmseg before any config can name the plugin. So this
file is also installed as a top-level module, which the ``.pth`` file beside it applies when Python starts.
It must therefore stay quick to import, and import nothing from the package at its top.
"""

import sys
from importlib.machinery import ModuleSpec, SourceFileLoader
from types import ModuleType

TYPE_CHECKING = False  # `typing` takes milliseconds to import
if TYPE_CHECKING:
    from collections.abc import Sequence


class _Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        try:
            super().exec_module(module)
        except AssertionError:
            import mmcv

            real = mmcv.__version__
            if not real.startswith("2.2."):
                raise
            mmcv.__version__ = "2.1.0"
            try:
                super().exec_module(module)
            finally:
                mmcv.__version__ = real
            __import__("mmseg_crops.upstream")  # these releases need the other repairs too


class _Finder:
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != "mmseg":
            return None
        others = sys.meta_path[sys.meta_path.index(self) + 1 :]
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if spec and spec.origin and type(spec.loader) is SourceFileLoader:
            spec.loader = _Loader(name, spec.origin)
        return spec


def apply() -> None:
    """Have ``import mmseg`` see version 2.1 if it objects to 2.2. Otherwise nothing changes."""
    sys.meta_path.insert(0, _Finder())
