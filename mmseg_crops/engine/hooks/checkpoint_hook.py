"""Keeps ``model.pth`` (the best on ``val``) and ``last.pth`` (to resume from), under any loop and metric."""

import math
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from mmengine.hooks import CheckpointHook
from mmengine.runner import BaseLoop, EpochBasedTrainLoop, find_latest_checkpoint
from mmseg.registry import HOOKS

from mmseg_crops.core.console import log
from mmseg_crops.core.errors import CropsError, UsageError
from mmseg_crops.core.files import write_json
from mmseg_crops.core.output_folder import OutputFolder
from mmseg_crops.deploy.checkpoint.description import check_description, describe
from mmseg_crops.deploy.checkpoint.model_file import model_meta, weights_of
from mmseg_crops.deploy.checkpoint.pipeline import segmentor_of
from mmseg_crops.deploy.precision import DTYPES
from mmseg_crops.engine import work_folder
from mmseg_crops.engine.checkpoint_loading import (
    load_to_score,
    load_to_train,
    read_checkpoint,
    skip_pretrained,
)
from mmseg_crops.engine.config.budget import length_in_file
from mmseg_crops.engine.hooks import resuming
from mmseg_crops.engine.hooks.run_history import RunHistory, headline
from mmseg_crops.engine.hooks.split_scores import SplitScores
from mmseg_crops.engine.hooks.tile_trial import choose_tiles
from mmseg_crops.engine.loops.loop_state import clock_of
from mmseg_crops.engine.model_checks import device_of, require_classes, require_memory, unwrap_model
from mmseg_crops.engine.run_card import card_of, crop_of, recorded_pipeline
from mmseg_crops.engine.work_folder import BEST, LAST, METRICS, POINTER, REPORT, RESULTS
from mmseg_crops.inference.card import ModelCard
from mmseg_crops.models.tensor_file import write_tensor_file


@HOOKS.register_module()
class CropCheckpointHook(CheckpointHook):
    """Takes ``CheckpointHook``'s arguments, and writes its files too if given ``interval`` or ``save_best``.

    Args:
        seconds: Between two saves of ``last.pth``. It is also saved at each ``interval`` and validation.
    """

    def __init__(
        self, seconds: float = 60, interval: int | None = None, by_epoch: bool = False, **kwargs: Any
    ) -> None:
        super().__init__(interval or -1, by_epoch, **{"save_last": bool(interval and interval > 0)} | kwargs)
        if self.args:
            raise UsageError(f"{next(iter(self.args))} is no argument of CropCheckpointHook. Remove it.")
        self.seconds = seconds
        self.history = RunHistory()
        #: The scores of the last test, in the form of ``metrics.json``.
        self.tested: dict[str, Any] = {}
        self._resumed: dict[str, Any] | None = None
        self._meta: dict[str, Any] = {}
        self._card: ModelCard | None = None
        self._outputs: OutputFolder | None = None  # only the main process has it
        self._training, self._finite = False, True

    def before_run(self, runner: Any) -> None:
        if self._meta:  # the run that this hook has seen train now scores its own model
            return
        if isinstance(runner._train_loop, BaseLoop):
            self._before_training(runner)
        elif runner._load_from:
            loop = runner._test_loop if isinstance(runner._test_loop, BaseLoop) else runner._val_loop
            _refuse_unread_root(runner.cfg.get("data_root"), loop.dataloader.dataset)
            self._card = load_to_score(runner, loop.dataloader.dataset.metainfo["classes"])
            runner._has_loaded = True

    def _before_training(self, runner: Any) -> None:
        cfg, model, dataset = runner.cfg, unwrap_model(runner.model), runner.train_dataloader.dataset
        self.folder, self.classes = Path(runner.work_dir), tuple(dataset.metainfo["classes"])
        self._recorded = dict(
            model=segmentor_of(cfg.to_dict()), test_pipeline=describe(recorded_pipeline(cfg, dataset))
        )
        check_description(describe(self._recorded["model"]), cfg.filename or "config", {})
        require_classes(model, self.classes)
        work_folder.claim(self.folder, runner._resume, cfg.get("overwrite", False))
        self._outputs = getattr(runner, "outputs", None) or work_folder.open_folder(self.folder, cfg)
        card = self._card = card_of(cfg, dataset, model)
        self._meta = model_meta(self._recorded, card)
        if device_of(model).type == "cpu":
            crop = crop_of(cfg) or card.scale.working_shape
            pixels = (runner.train_dataloader.batch_size or 1) * math.prod(crop)
            require_memory(model, pixels, DTYPES[getattr(runner.optim_wrapper, "precision", "f32")])
        scored = [runner.val_dataloader.dataset] if runner.val_loop else []
        self.identity = work_folder.identity(self._recorded["model"], dataset, *scored)
        self._length_in_file = length_in_file(cfg)
        self._resumed = work_folder.last_checkpoint(self.folder) if runner._resume else None
        if self._resumed:
            work_folder.require_same(self.folder, self._resumed["training"]["identity"], self.identity)
            resuming.restore_notes(runner, self._resumed["training"])
        elif runner._resume and (latest := find_latest_checkpoint(runner.work_dir)):
            runner._load_from = latest  # a run's own checkpoint wins over the model that it started from
        by_upstream = not self._resumed and runner._resume and runner._load_from
        # Upstream resumes from its own checkpoints. All others are loaded strictly, in `before_train`.
        self._loads = runner._has_loaded = not (
            by_upstream and "optimizer" in read_checkpoint(runner._load_from)
        )
        if self._resumed or runner._load_from:
            skip_pretrained(model)

    def before_train(self, runner: Any) -> None:
        super().before_train(runner)
        self._training, self.history = True, RunHistory(self._resumed and self._resumed["training"])
        if self._resumed:
            resuming.restore_training(runner, self._resumed, self.folder / LAST)
            self._resumed, progress = None, clock_of(runner.train_loop).progress
            log.info("Resuming at step %d, %.0f%% of the budget", runner.iter, 100 * progress)
        elif runner._load_from and self._loads:
            load_to_train(runner, self.classes)
        self._first_step = self._saved_step = runner.iter
        self._next_save = time.monotonic() + self.seconds

    def before_train_iter(self, runner: Any, batch_idx: int, data_batch: Any = None) -> None:
        # Upstream resumes a run in epochs only at the start of one.
        can_resume = batch_idx == 0 or not isinstance(runner.train_loop, EpochBasedTrainLoop)
        at_interval = self.interval > 0 and not self.by_epoch and runner.iter % self.interval == 0
        due = at_interval or time.monotonic() >= self._next_save
        if due and can_resume and runner.iter != self._saved_step:
            try:
                self._save_last(runner)
            except PermissionError as error:
                log.warning(
                    "Training goes on without this checkpoint. %s: %s", error.filename, error.strerror
                )
                self._next_save = time.monotonic() + self.seconds

    def after_train_iter(
        self, runner: Any, batch_idx: int, data_batch: Any = None, outputs: Any = None
    ) -> None:
        if runner.iter == self._first_step and self._outputs:  # only a run that trains replaces results
            for name in (REPORT,) if runner.iter else (*RESULTS, POINTER):
                self._outputs.remove(self.folder / name, back_up=True)
        super().after_train_iter(runner, batch_idx, data_batch, outputs)
        loss, rate = outputs["loss"].item(), runner.optim_wrapper.param_groups[-1]["lr"]
        self._finite = math.isfinite(loss)
        self.history.add_loss(runner.iter + 1, runner.max_iters, loss, rate)

    def before_save_checkpoint(self, runner: Any, checkpoint: dict[str, Any]) -> None:
        """Make upstream's checkpoints model files too."""
        checkpoint["meta"] |= {
            key: value for key, value in self._meta.items() if key not in checkpoint["meta"]
        }

    def before_val(self, runner: Any) -> None:
        # The last validation may be long, and a stop during it should not cost the last minute's steps.
        if (
            self._training
            and (clock := clock_of(runner.train_loop)).progress >= 1
            and clock.spent > self.seconds
        ):
            self._save_last(runner)

    def before_val_epoch(self, runner: Any) -> None:
        if self._training:
            # Taken now, while a hook such as `EMAHook` has put its own weights in.
            self._scored = weights_of(unwrap_model(runner.model))
            self._scores = SplitScores(runner.val_loop, "val", self._card, tune=True)

    def after_val_iter(
        self, runner: Any, batch_idx: int, data_batch: Any = None, outputs: Any = None
    ) -> None:
        if self._training:
            self._scores.add(outputs)

    def after_val_epoch(self, runner: Any, metrics: Any = None) -> None:
        if not self._training:
            return
        summary = self._scores.summary()
        if self._scores.counts:
            self._card = self._scores.counts.card
            self._meta = model_meta(self._recorded, self._card)
        super().after_val_epoch(runner, metrics)
        if summary and (figures := headline(summary)):
            self.history.add_point(runner.iter, **figures)
            for name, entry in summary.get("counts", {}).items():
                log.info(
                    "Step %d: %s F1 %.4f, count error %.2f on val",
                    runner.iter,
                    name,
                    entry["F1"] or 0,
                    entry["MAE"],
                )
            if self._finite and self.history.is_best(summary, clock_of(runner.train_loop).progress >= 1):
                if not (self.folder / LAST).exists():  # a model without one counts as finished
                    self._save_last(runner)
                self._write(BEST, write_tensor_file, {"meta": self._meta, "state_dict": self._scored})
                self._keep(summary | {"step": runner.iter}, self._scores)
        del self._scored
        self._save_last(runner)

    def after_train(self, runner: Any) -> None:
        super().after_train(runner)
        if getattr(runner.val_loop, "try_tiles", False) and (
            won := choose_tiles(runner, self._outputs, self._recorded, self.history.best)
        ):
            self._keep(*won)
            self._save_last(runner)
        self._training = False
        if self._outputs:
            with self._outputs:  # upstream's own runner would not close it
                self._write_results(runner)

    def _write_results(self, runner: Any) -> None:
        if runner.iter != self._saved_step:
            self._save_last(runner)
        if self.history.best:
            self._write(REPORT, self.history.write_report, Path(runner.cfg.filename or "").stem)
        elif self._finite:  # nothing was validated, so the finished model is the only one
            weights = self._checkpoint(runner)["state_dict"]
            self._write(BEST, write_tensor_file, {"meta": self._meta, "state_dict": weights})
        else:
            raise CropsError(
                "Training diverged: its last loss is not a number. Lower optim_wrapper.optimizer.lr."
            )

    def before_test_epoch(self, runner: Any) -> None:
        self._scores = SplitScores(runner.test_loop, "test", self._card)

    def after_test_iter(
        self, runner: Any, batch_idx: int, data_batch: Any = None, outputs: Any = None
    ) -> None:
        self._scores.add(outputs)

    def after_test_epoch(self, runner: Any, metrics: Any = None) -> None:
        self.tested = self._scores.summary()

    def _keep(self, summary: dict[str, Any], scores: SplitScores) -> None:
        self.history.best, self.history.worst = summary, scores.worst()
        self._write(METRICS, write_json, summary)

    def _write(self, name: str, writer: Callable[..., None], *args: Any) -> None:
        if self._outputs:
            # The folder was free when the run began. A file that was changed since must not end it.
            with self._outputs.writing(self.folder / name, back_up=True) as draft:
                writer(draft, *args)

    def _checkpoint(self, runner: Any) -> dict[str, Any]:
        content = {"meta": dict(self._meta), "state_dict": weights_of(unwrap_model(runner.model))}
        runner.call_hook("before_save_checkpoint", checkpoint=content)
        return content

    def _save_last(self, runner: Any) -> None:
        if not (self._outputs and self._finite):
            return
        began = time.monotonic()
        state = resuming.training_state(runner) | self.history.state()
        state |= {"identity": self.identity, "length_in_file": self._length_in_file}
        self._write(LAST, write_tensor_file, self._checkpoint(runner) | {"training": state})
        self._saved_step = runner.iter
        self._next_save = time.monotonic() + max(self.seconds, 50 * (time.monotonic() - began))


def _refuse_unread_root(root: str | None, dataset: Any) -> None:
    """Upstream's ``test.py`` with upstream's loop resolves nothing, and would score the old data."""
    if root and hasattr(dataset, "source") and not dataset.source.root.is_relative_to(root):
        raise UsageError(
            "Nothing here reads the key data_root. Set test_dataloader.dataset.data_root instead."
        )
