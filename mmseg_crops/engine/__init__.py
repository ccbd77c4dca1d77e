"""Training and scoring inside MMEngine's ``Runner``."""

from mmseg_crops import upstream  # noqa: F401  (must come before mmseg is imported)
from mmseg_crops.engine.hooks.checkpoint_hook import CropCheckpointHook
from mmseg_crops.engine.hooks.progress_hook import ProgressHook
from mmseg_crops.engine.loops.scoring_loops import CropValLoop
from mmseg_crops.engine.loops.train_loop import CropTrainLoop
from mmseg_crops.engine.metric import CropMetric
from mmseg_crops.engine.optim_wrapper import CropOptimWrapper
from mmseg_crops.engine.runner import CropRunner
from mmseg_crops.engine.testing import CropTestLoop

__all__ = [
    "CropCheckpointHook",
    "CropMetric",
    "CropOptimWrapper",
    "CropRunner",
    "CropTestLoop",
    "CropTrainLoop",
    "CropValLoop",
    "ProgressHook",
]
