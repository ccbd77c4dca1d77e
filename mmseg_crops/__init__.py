"""Field-crop segmentation for MMSegmentation: from labelled photos to per-plant measurements."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from mmseg_crops.core.errors import CropsError, DataError, UsageError

__version__ = "0.1.0"

# OpenVINO, NNCF and ONNX Runtime report usage from the moment they are imported, unless told not to.
os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")

if TYPE_CHECKING:
    from mmseg_crops.api.check import check
    from mmseg_crops.api.demo import demo
    from mmseg_crops.api.eval import evaluate
    from mmseg_crops.api.export import export
    from mmseg_crops.api.fetch import fetch
    from mmseg_crops.api.load import load
    from mmseg_crops.api.marker import marker
    from mmseg_crops.api.measure import measure
    from mmseg_crops.api.predict import predict
    from mmseg_crops.api.prepare import prepare
    from mmseg_crops.api.table import table
    from mmseg_crops.api.tiles import tiles
    from mmseg_crops.api.train import train

__all__ = [
    "CropsError",
    "DataError",
    "UsageError",
    "check",
    "demo",
    "evaluate",
    "export",
    "fetch",
    "load",
    "marker",
    "measure",
    "predict",
    "prepare",
    "table",
    "tiles",
    "train",
]


def __getattr__(name: str) -> Any:
    """Import a command's function on first use, so that importing the package takes no time."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.api.{'eval' if name == 'evaluate' else name}"), name)
