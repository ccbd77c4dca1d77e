"""Where a run stands, as plain data, under our training loop or one of upstream's."""

from collections.abc import Iterator
from dataclasses import asdict
from itertools import chain, count, islice, repeat
from typing import Any

from mmengine.dataset import InfiniteSampler
from mmengine.dist import get_dist_info
from mmengine.runner import EpochBasedTrainLoop

from mmseg_crops.datasets import SeekableSampler
from mmseg_crops.engine.loops.clock import Clock


def clock_of(loop: Any) -> Clock:
    """Return a loop's budget, and how much of it is spent."""
    return getattr(loop, "clock", None) or Clock(steps=loop.max_iters, step=loop.iter)


def samples_a_step(loader: Any) -> int:
    """Count the samples of one step, over all processes."""
    return (loader.batch_size or getattr(loader.batch_sampler, "batch_size", 1)) * get_dist_info()[1]


def state_of(loop: Any) -> dict[str, Any]:
    """Return what :func:`restore` needs."""
    if hasattr(loop, "state_dict"):
        return loop.state_dict()
    state = {
        "clock": asdict(clock_of(loop)),
        "drawn": loop.iter * samples_a_step(loop.dataloader),
        "plan": None,
    }
    return state | ({"epochs": loop.max_epochs} if isinstance(loop, EpochBasedTrainLoop) else {})


def restore(loop: Any, state: dict[str, Any]) -> None:
    """Put a loop where it stood."""
    if hasattr(loop, "load_state_dict"):
        loop.load_state_dict(state)
        return
    loop._iter = state["clock"]["step"]
    if isinstance(loop, EpochBasedTrainLoop):
        loop._epoch = loop.iter // len(loop.dataloader)
    else:  # upstream's loop would load every past batch again, only to drop it
        loop.dataloader_iterator = None  # its workers have drawn from the sampler, and must end first
        loop.dataloader_iterator = chain(
            repeat(None, loop.iter), batches_from(loop.dataloader, state["drawn"])
        )


def batches_from(loader: Any, drawn: int) -> Iterator[Any]:
    """Yield batches without end, after the first ``drawn`` samples, which are not loaded."""
    sampler = loader.sampler if loader.batch_size else loader.batch_sampler.sampler
    own = drawn // get_dist_info()[1]
    if isinstance(sampler, SeekableSampler):
        sampler.start = drawn
    elif isinstance(sampler, InfiniteSampler):
        sampler.indices = islice(sampler._indices_of_rank(), own, None)
    for epoch in count(-(-own // len(sampler))):  # any other sampler starts its next epoch
        if hasattr(sampler, "set_epoch"):
            sampler.set_epoch(epoch)
        yield from loader
