"""The test loop, which also resolves the config where upstream's ``test.py`` has not."""

from typing import Any

from mmengine.runner import TestLoop
from mmseg.registry import LOOPS

from mmseg_crops.engine.config.resolve import resolve_loaded
from mmseg_crops.engine.loops.scoring_loops import InPrecision
from mmseg_crops.engine.model_checks import unwrap_model
from mmseg_crops.engine.runner import CropRunner
from mmseg_crops.engine.speedups import apply_speedups


@LOOPS.register_module()
class CropTestLoop(InPrecision, TestLoop):
    """``TestLoop``. ``precision`` is ``f32``, ``bf16``, ``f16`` or ``auto``."""

    mode = "test"

    def __init__(
        self, runner: Any, dataloader: Any, evaluator: Any, fp16: bool = False, precision: str = "auto"
    ) -> None:
        if isinstance(dataloader, dict) and runner.cfg and not isinstance(runner, CropRunner):
            # Upstream's test.py builds its own runner, whatever `runner_type` says.
            cfg = resolve_loaded(runner.cfg, training=False)
            dataloader = cfg.test_dataloader
            unwrap_model(runner.model).test_cfg = cfg.model.get("module", cfg.model).test_cfg
            apply_speedups(unwrap_model(runner.model))
        super().__init__(runner, dataloader, evaluator, fp16)
        self._set_precision(precision, fp16)
