"""Fault: distributed training assumes CUDA, in ``set_device``, ``device_ids`` and SyncBN."""

import torch
from mmengine.dist import is_distributed
from mmengine.model import MMDistributedDataParallel, revert_sync_batchnorm
from torch import nn

from mmseg_crops.core.errors import UsageError


def join_cpu_group(launcher: str) -> None:
    """Join the processes through gloo. The runner then finds a group and starts none."""
    if launcher != "pytorch":
        raise UsageError(
            f"--launcher {launcher} needs GPUs. On CPUs, start torchrun with --launcher pytorch."
        )
    if not is_distributed():
        torch.distributed.init_process_group("gloo")


def wrap_on_cpu(model: nn.Module, find_unused_parameters: bool) -> nn.Module:
    """Average gradients over the processes, with plain batch norm and no device."""
    return MMDistributedDataParallel(
        module=revert_sync_batchnorm(model),
        broadcast_buffers=False,
        find_unused_parameters=find_unused_parameters,
    )
