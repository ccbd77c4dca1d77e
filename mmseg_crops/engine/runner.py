"""MMEngine's runner, with the config resolved first and the CPU treated as a device like any other."""

import io
import logging
import os
from contextlib import nullcontext
from pathlib import Path
from typing import Any, cast
from urllib.error import URLError

from mmengine.config import Config
from mmengine.model import revert_sync_batchnorm
from mmengine.runner import Runner
from mmseg.registry import RUNNERS
from torch import nn

from mmseg_crops.core.console import log, show_notices
from mmseg_crops.core.errors import DataError
from mmseg_crops.core.output_folder import OutputFolder
from mmseg_crops.engine import work_folder
from mmseg_crops.engine.config.checks import refusing
from mmseg_crops.engine.config.resolve import resolve_loaded
from mmseg_crops.engine.hooks.progress_hook import ProgressHook
from mmseg_crops.engine.model_checks import explained_step_failures
from mmseg_crops.engine.optim_wrapper import CropOptimWrapper
from mmseg_crops.engine.param_groups import align_schedulers
from mmseg_crops.engine.predicted_masks import saving_through_drafts
from mmseg_crops.engine.speedups import apply_speedups, in_plain_layout
from mmseg_crops.models.shortcuts import restore_convs
from mmseg_crops.upstream import distributed
from mmseg_crops.upstream.default_device import running_on


@RUNNERS.register_module()
class CropRunner(Runner):
    """Upstream's ``train.py`` finds it through the config's ``runner_type``."""

    #: Whether a progress bar takes the place of MMEngine's log on the screen.
    quiet = False
    #: The work folder, while the main process trains.
    outputs: OutputFolder | None = None

    @classmethod
    def from_cfg(cls, cfg: Config) -> CropRunner:
        """Resolve a config for training, and return its runner."""
        if not log.handlers:
            show_notices()
        return cls.from_resolved(resolve_loaded(cfg))

    @classmethod
    def from_resolved(cls, cfg: Config, quiet: bool = False) -> CropRunner:
        """Return the runner of a config that :func:`resolve` gave."""
        kind = _QuietRunner if quiet else cls
        with running_on(cfg.device), refusing(cfg.filename or "The config"):
            return super(CropRunner, kind).from_cfg(cfg)

    def _own_name(self) -> str:
        """Loggers, hubs and visualisers are looked up by name, so two runs would share theirs."""
        return f"{self.experiment_name}_{os.urandom(4).hex()}"

    def build_message_hub(self, message_hub: Any = None) -> Any:
        return super().build_message_hub(message_hub or dict(name=self._own_name()))

    def build_visualizer(self, visualizer: Any = None) -> Any:
        named = dict(visualizer, name=self._own_name()) if isinstance(visualizer, dict) else visualizer
        with refusing("visualizer"):
            return super().build_visualizer(named)

    def build_logger(self, *args: Any, **kwargs: Any) -> Any:
        logger = super().build_logger(*args, name=self._own_name(), **kwargs)
        for handler in logger.handlers:
            if isinstance(handler, logging.FileHandler):
                # Class names may be in any script.
                cast(io.TextIOWrapper, handler.stream).reconfigure(encoding="utf-8")
            elif self.quiet:
                handler.setLevel(logging.ERROR)
            else:  # two lines for each weight would push all else off the screen; the file keeps them
                handler.addFilter(lambda record: not str(record.msg).startswith("paramwise_options"))
        return logger

    def build_model(self, model: Any) -> nn.Module:
        with refusing("model"):
            return super().build_model(model)

    def build_optim_wrapper(self, optim_wrapper: Any) -> Any:
        with refusing("optim_wrapper"):
            return super().build_optim_wrapper(optim_wrapper)

    def build_param_scheduler(self, scheduler: Any) -> Any:
        with refusing("param_scheduler"):
            return super().build_param_scheduler(scheduler)

    def build_train_loop(self, loop: Any) -> Any:
        with refusing("train_cfg or train_dataloader"):
            return super().build_train_loop(loop)

    def build_val_loop(self, loop: Any) -> Any:
        with refusing("val_cfg, val_dataloader or val_evaluator"):
            return super().build_val_loop(loop)

    def build_test_loop(self, loop: Any) -> Any:
        with refusing("test_cfg, test_dataloader or test_evaluator"):
            return super().build_test_loop(loop)

    def wrap_model(self, model_wrapper_cfg: dict | None, model: nn.Module) -> nn.Module:
        model = model.to(self.cfg.device)
        apply_speedups(model)  # before a distributed wrapper takes note of the weights' layout
        if not self.distributed:
            return revert_sync_batchnorm(model)
        if self.cfg.device == "cpu":
            return distributed.wrap_on_cpu(model, self.cfg.get("find_unused_parameters", False))
        return super().wrap_model(model_wrapper_cfg, model)

    def _init_model_weights(self) -> None:
        if self.cfg.get("efficient_conv_bn_eval"):  # upstream applies it next
            restore_convs(self.model)
        try:
            with in_plain_layout(self.model):
                super()._init_model_weights()
        except (URLError, FileNotFoundError) as error:
            raise DataError(
                f"The pretrained weights in model's init_cfg or pretrained cannot be had ({error}). "
                "Pass a local copy with --pretrained FILE, or train from scratch with --pretrained none."
            ) from error

    def resume(self, *args: Any, **kwargs: Any) -> None:
        super().resume(*args, **kwargs)
        if isinstance(self.optim_wrapper, CropOptimWrapper):
            align_schedulers(self.param_schedulers or [])

    def dump_config(self) -> None:
        """Do nothing yet: scoring, or a run that is refused, must not replace a finished run's config."""

    def call_hook(self, fn_name: str, **kwargs: Any) -> None:
        super().call_hook(fn_name, **kwargs)
        if fn_name == "before_train":
            work_folder.dump_config(self.outputs, self.cfg)

    def val(self) -> dict:
        with running_on(self.cfg.device), saving_through_drafts(self.val_loop):
            return super().val()

    def test(self) -> dict:
        with running_on(self.cfg.device), saving_through_drafts(self.test_loop):
            return super().test()

    def train(self) -> nn.Module:
        self.outputs = work_folder.open_folder(Path(self.work_dir), self.cfg)
        with self.outputs or nullcontext(), running_on(self.cfg.device), explained_step_failures():
            return super().train()


class _QuietRunner(CropRunner):
    quiet = True

    def train(self) -> nn.Module:
        self.register_hook(progress := ProgressHook())
        with progress.screen:
            return super().train()
