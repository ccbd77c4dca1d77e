"""Keeps ``model.pth`` (the best on ``val``) and ``last.pth`` (to resume from), and restores a run."""

import math
import time
from pathlib import Path
from typing import Any

import torch
from mmengine.dist import is_main_process
from mmengine.hooks import Hook
from mmseg.registry import HOOKS

from mmseg_crops.console import log
from mmseg_crops.deploy.description import check_description, describe
from mmseg_crops.deploy.model_file import load_strictly, save_model_file
from mmseg_crops.engine import work_folder
from mmseg_crops.engine.param_groups import align_schedulers
from mmseg_crops.engine.train_loop import CropTrainLoop
from mmseg_crops.engine.tuning import bare
from mmseg_crops.engine.warm_start import start_from
from mmseg_crops.engine.work_folder import BEST, LAST, METRICS, REPORT, RESULTS
from mmseg_crops.engine.worst_photos import Entry
from mmseg_crops.imaging.files import write_json
from mmseg_crops.report.evaluation import WorstPhoto, write_evaluation_report

_CURVE_POINTS = 400
# On fewer photos of `val`, a half-trained model often wins by luck. So the finished one is kept, unless its
# mIoU has collapsed by this much.
_ENOUGH_TO_RANK, _COLLAPSE = 20, 0.2


@HOOKS.register_module()
class CropCheckpointHook(Hook):
    """Saves every ``seconds``, or every ``interval`` steps if given, and after each validation."""

    priority = "VERY_LOW"

    def __init__(self, seconds: float = 60, interval: int | None = None) -> None:
        self.seconds, self.interval = seconds, interval
        self.best: dict[str, Any] | None = None  # metrics.json of model.pth
        self.curves: list[dict[str, float]] = []
        self._losses: list[float] = []
        self._worst: list[Entry] = []
        self._next_save = 0.0
        self._resumed: dict[str, Any] | None = None
        self._training = False

    def before_run(self, runner: Any) -> None:
        if not isinstance(runner._train_loop, CropTrainLoop):
            return
        self.folder, self.model_cfg = Path(runner.work_dir), runner.cfg.to_dict()["model"]
        check_description(describe(self.model_cfg), runner.cfg.filename or "config", {})
        work_folder.claim(self.folder, runner._resume, runner.cfg.get("overwrite", False))
        self.identity = work_folder.identity(self.model_cfg, runner.train_dataloader.dataset)
        self._resumed = work_folder.last_checkpoint(self.folder) if runner._resume else None
        if self._resumed:
            work_folder.require_same(self.folder, self._resumed["training"]["identity"], self.identity)
        if self._resumed or runner._load_from:
            bare(runner.model).init_cfg = None  # pretrained weights would be downloaded for nothing
        runner._has_loaded = True  # `before_train` loads, since the runner would let `load_from` win

    def before_train(self, runner: Any) -> None:
        self._training, model = True, bare(runner.model)
        self._next_save = time.monotonic() + self.seconds
        if self._resumed:
            state, weights = self._resumed["training"], self._resumed["state_dict"]
            load_strictly(model, weights, self.folder / LAST)
            runner.optim_wrapper.load_state_dict(state["optimizer"])
            for scheduler, saved in zip(runner.param_schedulers or [], state["schedulers"], strict=False):
                scheduler.load_state_dict(saved)
            align_schedulers(runner.param_schedulers or [])
            runner.train_loop.load_state_dict(state["loop"])
            runner.optim_wrapper.initialize_count_status(model, runner.iter, runner.max_iters)
            self.best, self.curves = state["best"], state["curves"]
            self._worst = [
                (name, score, a.numpy(), b.numpy(), c.numpy()) for name, score, a, b, c in state["worst"]
            ]
            self._resumed = None
            log.info(
                "Resuming at step %d, %.0f%% of the budget",
                runner.iter,
                100 * runner.train_loop.clock.progress,
            )
        elif runner._load_from:
            start_from(model, Path(runner._load_from), runner.train_loop.card.classes)

    def after_train_iter(
        self, runner: Any, batch_idx: int, data_batch: Any = None, outputs: Any = None
    ) -> None:
        self._losses.append(outputs["loss"].item())
        if len(self._losses) >= runner.max_iters / _CURVE_POINTS:
            rate = runner.optim_wrapper.param_groups[-1]["lr"]
            self._plot(runner, runner.iter + 1, loss=sum(self._losses) / len(self._losses), lr=rate)
            self._losses.clear()

    def between_steps(self, runner: Any) -> None:
        if runner.iter == 1 and is_main_process():  # only a run that really trains replaces an earlier one
            for name in RESULTS if self.best is None else (REPORT,):
                (self.folder / name).unlink(missing_ok=True)
        due = runner.iter % self.interval == 0 if self.interval else time.monotonic() >= self._next_save
        if due and runner.train_loop.clock.progress < 1:
            self._save_last(runner)

    def before_val(self, runner: Any) -> None:
        # The last validation may be long, and a stop during it should not cost the last minute's steps.
        if (
            self._training
            and runner.train_loop.clock.progress >= 1
            and runner.train_loop.clock.spent > self.seconds
        ):
            self._save_last(runner)

    def after_val_epoch(self, runner: Any, metrics: Any = None) -> None:
        if not (self._training and is_main_process()):
            return
        scores = runner.val_loop.scores
        self._plot(runner, runner.iter, mIoU=metrics["mIoU"])
        trusted = runner.train_loop.clock.progress >= 1 and scores.summary["images"] < _ENOUGH_TO_RANK
        if self.best is None or metrics["mIoU"] > self.best["mIoU"] - (_COLLAPSE if trusted else 0):
            self.best = scores.summary | {"step": runner.iter}
            save_model_file(self.folder / BEST, bare(runner.model), self.model_cfg, scores.card)
            write_json(self.folder / METRICS, self.best)
            self._worst = scores.worst.entries
        self._save_last(runner)

    def after_train(self, runner: Any) -> None:
        self._training = False
        if is_main_process() and self.best:
            facts = {"Config": Path(runner.cfg.filename or "").stem, "Best step": self.best["step"]}
            worst = [WorstPhoto(*entry) for entry in self._worst]
            write_evaluation_report(
                self.folder / REPORT,
                self.best,
                title="Training run",
                curves=self.curves,
                worst=worst,
                facts=facts,
            )

    def _plot(self, runner: Any, step: int, **values: float) -> None:
        if all(map(math.isfinite, values.values())):
            self.curves.append({"step": step, "minutes": runner.train_loop.clock.spent / 60, **values})

    def _save_last(self, runner: Any) -> None:
        loop = runner.train_loop
        if not (is_main_process() and loop.finite):
            return
        began = time.monotonic()
        state = {
            "identity": self.identity,
            "seed": runner.seed,
            "fitted": runner.cfg.to_dict().get("fitted"),
            "loop": loop.state_dict(),
            "optimizer": runner.optim_wrapper.state_dict(),
            "schedulers": [scheduler.state_dict() for scheduler in runner.param_schedulers or []],
            "best": self.best,
            "curves": self.curves,
            "worst": [(name, score, *map(torch.tensor, pictures)) for name, score, *pictures in self._worst],
        }
        save_model_file(self.folder / LAST, bare(runner.model), self.model_cfg, loop.card, training=state)
        for draft in self.folder.glob(".draft-*"):  # left by a run that was killed
            draft.unlink()
        self._next_save = time.monotonic() + max(self.seconds, 50 * (time.monotonic() - began))
