"""What a network costs: parameters, multiply-adds and time."""

import statistics
import time
from collections.abc import Callable, Sequence

import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from mmseg_crops.imaging.photos import Shape


def count_parameters(model: nn.Module) -> int:
    """Count learnt values. Running statistics and the EM bases are not among them."""
    return sum(parameter.numel() for parameter in model.parameters())


def count_multiply_adds(model: nn.Module, shape: Shape) -> int:
    """Count the multiply-adds of convolutions and matrix products for one photo: most papers' "FLOPs"."""
    with torch.no_grad(), FlopCounterMode(display=False) as counter:
        model.eval()(torch.zeros(1, 3, *shape, device=next(model.parameters()).device))
    return counter.get_total_flops() // 2


def median_seconds[T](job: Callable[[T], object], inputs: Sequence[T]) -> float:
    """Time ``job`` on each input, after one run that pays for start-up."""
    job(inputs[0])
    times = []
    for item in inputs:
        began = time.perf_counter()
        job(item)
        times.append(time.perf_counter() - began)
    return statistics.median(times)
