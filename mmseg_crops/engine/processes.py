"""Joining a launcher's other processes."""

import logging

import torch
from mmengine.config import Config
from mmengine.dist import init_dist, is_distributed, is_main_process

from mmseg_crops.core.console import log
from mmseg_crops.core.errors import CropsError, UsageError
from mmseg_crops.deploy.device import choose_device
from mmseg_crops.upstream import distributed


def join_processes(cfg: Config) -> str:
    """Join the launcher's other processes, and return this one's device."""
    if cfg.get("device") not in (None, "auto", "cpu", "cuda"):
        raise UsageError(f"--device {cfg.device}: a launcher gives each process its device. Use cpu or cuda.")
    if cfg.get("device") == "cpu" or not torch.cuda.is_available():
        if cfg.get("model_wrapper_cfg") or cfg.get("sync_bn"):
            raise UsageError("model_wrapper_cfg and sync_bn need GPUs. Remove them to train on CPUs.")
        distributed.join_cpu_group(cfg.launcher)
        device = "cpu"
    else:
        if not is_distributed():  # this also gives each process its own GPU, which is then the one checked
            init_dist(cfg.launcher, **cfg.get("env_cfg", {}).get("dist_cfg", {}))
        if (device := choose_device("cuda")) == "cpu":
            raise CropsError("The processes cannot change device one by one. Launch them with --device cpu.")
    if not is_main_process():
        log.setLevel(logging.WARNING)
    return device
