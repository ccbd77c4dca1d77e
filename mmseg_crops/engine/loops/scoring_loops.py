"""Upstream's val loop, in the device's fastest precision."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
from mmengine.dist import broadcast, get_dist_info
from mmengine.runner import ValLoop
from mmseg.evaluation import IoUMetric
from mmseg.registry import LOOPS
from torch.utils.data import DataLoader, Subset

from mmseg_crops.core.errors import UsageError
from mmseg_crops.data.dataset import spread
from mmseg_crops.deploy.precision import DTYPES, autocast, fastest_precision, working_precision
from mmseg_crops.engine.loops.large_masks import quick_large_masks
from mmseg_crops.engine.model_checks import device_of


class InPrecision:
    """What the val and test loops share."""

    runner: Any
    evaluator: Any
    mode: str

    def _set_precision(self, precision: str, fp16: bool) -> None:
        if precision not in ("auto", *DTYPES) or (fp16 and precision != "auto"):
            raise UsageError(
                f"{self.mode}_cfg.precision is {precision!r}. Use auto, or {', '.join(DTYPES)} without fp16."
            )
        self.device = device_of(self.runner.model)
        if fp16:
            precision = "bf16" if self.device.type == "cpu" else "f16"
        elif precision == "auto":
            precision = fastest_precision(self.device)
        self.precision = working_precision(self.device, precision)

    @torch.no_grad()
    def predict(self, batch: Any) -> list[Any]:
        """Run the model's own step on a batch."""
        needs_logits = not all(isinstance(metric, IoUMetric) for metric in self.evaluator.metrics)
        quick = self.device.type == "cpu" and not needs_logits and self.precision != "f16"
        with (
            autocast(self.device, self.precision),
            quick_large_masks(self.runner.model) if quick else nullcontext(),
        ):
            outputs = getattr(self.runner.model, f"{self.mode}_step")(batch)
        logits = [output.seg_logits.data for output in outputs if "seg_logits" in output]
        if self.precision == "f16" and not all(each.isfinite().all() for each in logits):
            self.precision = "f32"  # some cards get f16 wrong, and some models overflow it
            return self.predict(batch)
        return outputs

    def run_iter(self, idx: int, data_batch: Any) -> None:
        self.runner.call_hook(f"before_{self.mode}_iter", batch_idx=idx, data_batch=data_batch)
        outputs = self.predict(data_batch)
        self.evaluator.process(data_samples=outputs, data_batch=data_batch)
        self.runner.call_hook(
            f"after_{self.mode}_iter", batch_idx=idx, data_batch=data_batch, outputs=outputs
        )


@LOOPS.register_module()
class CropValLoop(InPrecision, ValLoop):
    """``ValLoop``, which a training run may limit to a part of ``val``.

    Args:
        precision: ``f32``, ``bf16``, ``f16`` or ``auto``.
        try_tiles: After training, score tiles of the training crops' size, and keep them if they do better.
    """

    mode = "val"

    def __init__(
        self,
        runner: Any,
        dataloader: Any,
        evaluator: Any,
        fp16: bool = False,
        precision: str = "auto",
        try_tiles: bool = False,
    ) -> None:
        super().__init__(runner, dataloader, evaluator, fp16)
        self._set_precision(precision, fp16)
        self.try_tiles = try_tiles

    def run(self) -> dict:
        for buffer in self.runner.model.buffers():  # each process has batch norm statistics of its own
            broadcast(buffer)
        return super().run()

    @contextmanager
    def on_part(self, photos: int) -> Iterator[None]:
        """For a while, score only so many photos, evenly spaced."""
        whole, (rank, processes) = self.dataloader, get_dist_info()
        if photos < len(whole.dataset):
            self.dataloader: Any = DataLoader(
                Subset(whole.dataset, spread(len(whole.dataset), photos)),
                whole.batch_size,
                sampler=range(rank, photos, processes),
                num_workers=whole.num_workers,
                collate_fn=whole.collate_fn,
            )
        try:
            yield
        finally:
            self.dataloader = whole
