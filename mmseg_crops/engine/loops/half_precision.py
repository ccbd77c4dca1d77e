"""A training step in f16, which some cards (GTX 16xx, T-series) get wrong for some layers only."""

from typing import Any

import torch
from mmengine.dist import all_reduce
from torch import Tensor, nn

from mmseg_crops.core.console import log


def step_in_f16(runner: Any, batch: Any) -> dict[str, Tensor]:
    """Run one step. If its loss is not a number, undo it, and run it and all later ones in f32."""
    model, wrapper = runner.model, runner.optim_wrapper
    # The loss scaler keeps NaN out of the weights, but not out of batch norm's statistics.
    before = torch.cat([buffer.flatten() for buffer in _statistics(model)] or [torch.empty(0)])
    outputs = model.train_step(batch, optim_wrapper=wrapper)
    failed = (~outputs["loss"].isfinite()).int()
    all_reduce(failed)  # every process must take the same steps
    if not failed:
        return outputs
    log.warning("The loss is NaN in f16 on %s, so training goes on in f32.", wrapper.device)
    for buffer in _statistics(model):
        buffer.copy_(before[: buffer.numel()].view(buffer.shape))
        before = before[buffer.numel() :]
    wrapper.set_precision("f32")
    wrapper.zero_grad()
    wrapper.initialize_count_status(model, runner.iter, runner.max_iters)
    return model.train_step(batch, optim_wrapper=wrapper)


def _statistics(model: nn.Module) -> list[Tensor]:
    return [buffer for buffer in model.buffers() if buffer.is_floating_point()]
