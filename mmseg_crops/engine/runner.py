"""MMEngine's runner, with the config fitted first and the CPU treated as a device like any other."""

import copy
import io
import logging
import os
from pathlib import Path
from typing import Any, cast

import torch
from mmengine.config import Config
from mmengine.dist import init_dist, is_distributed, is_main_process, master_only
from mmengine.model import revert_sync_batchnorm
from mmengine.runner import Runner
from mmseg.registry import RUNNERS
from torch import nn

from mmseg_crops.console import log, show_notices
from mmseg_crops.deploy.description import build_network, describe
from mmseg_crops.deploy.device import choose_device
from mmseg_crops.engine import work_folder
from mmseg_crops.engine.fit import fit_to_budget, fit_to_data, is_ours
from mmseg_crops.engine.optim_wrapper import CropOptimWrapper
from mmseg_crops.engine.param_groups import align_schedulers
from mmseg_crops.engine.progress_hook import ProgressHook
from mmseg_crops.engine.tuning import tune
from mmseg_crops.errors import CropsError, UsageError
from mmseg_crops.imaging.files import whole_file
from mmseg_crops.upstream import distributed
from mmseg_crops.upstream.default_device import running_on

#: Keys that describe one call on one machine. The dumped config leaves them out, so that it travels.
_OF_THIS_CALL = ("work_dir", "resume", "overwrite", "launcher", "device", "quiet", "fitted")


@RUNNERS.register_module()
class CropRunner(Runner):
    """Upstream's ``train.py`` finds it through the config's ``runner_type``.

    It reads four more top-level keys: ``data_root``, ``overwrite``, ``device`` and ``quiet``.
    """

    @classmethod
    def from_cfg(cls, cfg: Config, training: bool = True) -> CropRunner:
        cfg = copy.deepcopy(cfg)
        if not cfg.get("quiet") and not log.handlers:
            show_notices()
        if cfg.get("launcher", "none") == "none":
            device = choose_device(cfg.get("device"), lambda: build_network(describe(cfg.model)), training)
        else:
            device = _join_processes(cfg)
        cfg.device = device
        if is_ours(cfg):
            if training:
                work_folder.claim(Path(cfg.work_dir), cfg.get("resume", False), cfg.get("overwrite", False))
            dataset = fit_to_data(cfg)
            if training:
                fit_to_budget(cfg, dataset, device)
        with running_on(device):
            runner = super().from_cfg(cfg)
        if cfg.get("quiet") and training and is_ours(cfg):
            runner.register_hook(ProgressHook())
        return runner

    def _own_name(self) -> str:
        """Loggers and visualisers are looked up by name, so two runs in one process would share theirs."""
        return f"{self.experiment_name}_{os.urandom(4).hex()}"

    def build_visualizer(self, visualizer: Any = None) -> Any:
        named = dict(visualizer, name=self._own_name()) if isinstance(visualizer, dict) else visualizer
        return super().build_visualizer(named)

    def build_logger(self, *args: Any, **kwargs: Any) -> Any:
        logger = super().build_logger(*args, name=self._own_name(), **kwargs)
        for handler in logger.handlers:
            if isinstance(handler, logging.FileHandler):
                # Class names may be in any script.
                cast(io.TextIOWrapper, handler.stream).reconfigure(encoding="utf-8")
            elif self.cfg.get("quiet"):
                handler.setLevel(logging.ERROR)
            else:  # two lines for each weight would push all else off the screen; the file keeps them
                handler.addFilter(lambda record: not str(record.msg).startswith("paramwise_options"))
        return logger

    def wrap_model(self, model_wrapper_cfg: dict | None, model: nn.Module) -> nn.Module:
        self.device = self.cfg.get("device") or choose_device(None)
        model = model.to(self.device)
        if is_ours(self.cfg):
            tune(model)  # before a distributed wrapper takes note of the weights' layout
        if not self.distributed:
            return revert_sync_batchnorm(model)
        if self.device == "cpu":
            return distributed.wrap_on_cpu(model, self.cfg.get("find_unused_parameters", False))
        return super().wrap_model(model_wrapper_cfg, model)

    def resume(self, *args: Any, **kwargs: Any) -> None:
        super().resume(*args, **kwargs)
        if isinstance(self.optim_wrapper, CropOptimWrapper):
            align_schedulers(self.param_schedulers or [])

    def dump_config(self) -> None:
        """Do nothing yet: scoring, or a run that is refused, must not replace a finished run's config."""

    def call_hook(self, fn_name: str, **kwargs: Any) -> None:
        if fn_name == "before_train":
            self._dump_portable_config()
        super().call_hook(fn_name, **kwargs)

    @master_only
    def _dump_portable_config(self) -> None:
        cfg = copy.deepcopy(self.cfg)
        for key in _OF_THIS_CALL:
            cfg.pop(key, None)
        if isinstance(cfg.model.get("init_cfg"), dict) and cfg.model.init_cfg.get("name"):
            cfg.model.init_cfg.pop("file", None)
        if is_ours(cfg):
            cfg.randomness = dict(cfg.get("randomness", {}), seed=self.seed)
        path = Path(self.work_dir, Path(self.cfg.filename or "config.py").name)
        if not (self.cfg.filename and path.exists() and path.samefile(self.cfg.filename)):
            with whole_file(path) as draft:
                cfg.dump(str(draft))

    def test(self) -> dict:
        with running_on(self.device):
            return super().test()

    def train(self) -> nn.Module:
        try:
            with running_on(self.device):
                return super().train()
        finally:
            for hook in self.hooks:
                if isinstance(hook, ProgressHook):
                    hook.screen.close()


def _join_processes(cfg: Config) -> str:
    """Join the launcher's other processes, and return this one's device."""
    if cfg.get("device") not in (None, "cpu", "cuda"):
        raise UsageError(f"--device {cfg.device}: a launcher gives each process its device. Use cpu or cuda.")
    if cfg.get("device") == "cpu" or not torch.cuda.is_available():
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
