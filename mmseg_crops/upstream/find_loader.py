"""Fault: mmengine and mmcv look for compiled ops with ``pkgutil.find_loader``, gone from Python."""

from importlib.abc import Loader
from importlib.util import find_spec
from types import SimpleNamespace

from mmcv.utils import ext_loader
from mmengine.utils.dl_utils import misc


def _find_loader(name: str) -> Loader | None:
    spec = find_spec(name)
    return spec.loader if spec else None


def apply() -> None:
    """Give those two modules the function. The standard library stays as it is."""
    for module in (ext_loader, misc):
        module.pkgutil = SimpleNamespace(find_loader=_find_loader)
