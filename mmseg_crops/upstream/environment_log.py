"""Fault: a runner asks the C compiler for its version to log it, and crashes on Windows if there is none."""

import sys

import mmengine
import torch
from mmengine.runner import runner
from mmengine.utils import dl_utils


def _collect_env() -> dict[str, object]:
    try:
        return dl_utils.collect_env()
    except Exception as error:  # each compiler, driver and locale fails in its own way
        return {
            "sys.platform": sys.platform,
            "Python": sys.version,
            "PyTorch": torch.__version__,
            "MMEngine": mmengine.__version__,
            "Not collected": repr(error),
        }


def apply() -> None:
    """Log a shorter description where the full one cannot be collected."""
    runner.collect_env = _collect_env
