"""The training loop: upstream's iteration-based one, run by the clock."""

import math
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import asdict
from typing import Any

import torch
from mmengine.dist import get_dist_info
from mmengine.runner import BaseLoop, IterBasedTrainLoop
from mmengine.runner.utils import calc_dynamic_intervals
from mmseg.registry import LOOPS
from torch.nn.modules.batchnorm import _BatchNorm

from mmseg_crops.core.errors import CropsError, UsageError
from mmseg_crops.datasets import CropDataset
from mmseg_crops.datasets.labelled_photos import inner_datasets
from mmseg_crops.engine.loops.batches import loader_defaults, to_device
from mmseg_crops.engine.loops.clock import Clock, Schedule, shared_time
from mmseg_crops.engine.loops.half_precision import step_in_f16
from mmseg_crops.engine.loops.loop_state import batches_from, samples_a_step
from mmseg_crops.engine.loops.scoring_loops import CropValLoop
from mmseg_crops.engine.loops.val_plan import ValPlan
from mmseg_crops.engine.model_checks import device_of, explained_step_failures, unwrap_model
from mmseg_crops.engine.run_card import crop_of, scale_of
from mmseg_crops.engine.speedups import apply_speedups

#: The arguments of the loop that set its length.
BUDGETS = ("minutes", "max_iters", "epochs")


def steps_in(epochs: float, photos: int, batch: int) -> int:
    """Return the steps that show every photo ``epochs`` times, over all processes."""
    return math.ceil(epochs * photos / (batch * get_dist_info()[1]))


@LOOPS.register_module()
class CropTrainLoop(IterBasedTrainLoop):
    """Trains for ``minutes``, else ``max_iters``, else ``epochs``. The last step is always validated.

    Args:
        schedule: Arguments of :class:`Schedule`. A config's ``param_scheduler`` takes its place.
        scheduler_steps: With ``minutes``, the steps that a ``param_scheduler`` counts over them.
        val_interval: Steps between validations. By default they take about 5% of the budget.
        val_begin, dynamic_intervals: As in ``IterBasedTrainLoop``.
        thrifty_val: Score only as much of ``val`` as a budget in steps affords, as one in minutes does.
    """

    def __init__(
        self,
        runner: Any,
        dataloader: Any,
        minutes: float | None = None,
        max_iters: int | None = None,
        epochs: float | None = None,
        schedule: dict[str, Any] | None = None,
        scheduler_steps: int | None = None,
        val_interval: int | None = None,
        val_begin: int = 1,
        dynamic_intervals: Sequence[tuple[int, int]] | None = None,
        thrifty_val: bool = False,
    ) -> None:
        budget = minutes or max_iters or epochs
        if not budget or not 0 < budget < math.inf:
            raise UsageError("train_cfg needs a positive budget: minutes, max_iters or epochs.")
        if minutes and runner.param_schedulers and not scheduler_steps:
            raise UsageError("param_scheduler counts steps, so it cannot follow --minutes. Use --iters.")
        self.device = device_of(runner.model)
        if isinstance(dataloader, dict):
            dataloader = loader_defaults(self.device) | dict(dataloader)
        # Upstream's constructor would start the loader's workers before a resumed run has found its place.
        BaseLoop.__init__(self, runner, dataloader)
        self.dataset = self.dataloader.dataset
        runner.visualizer.dataset_meta = self.dataset.metainfo
        self._epoch, self._max_epochs, self.stop_training = 0, 1, False
        self.val_interval, self.val_begin, self.thrifty_val = val_interval, val_begin, thrifty_val
        self.dynamic_milestones, self.dynamic_intervals = calc_dynamic_intervals(
            val_interval, dynamic_intervals
        )
        self.schedule, self.scheduler_steps = Schedule(**schedule or {}), minutes and scheduler_steps
        steps = max_iters or math.ceil((epochs or 1) * len(self.dataset) / samples_a_step(self.dataloader))
        self.clock = Clock(seconds=60 * minutes) if minutes else Clock(steps=steps)
        self.drawn = 0  # samples, over all processes
        self.plan = self._val_plan()
        apply_speedups(unwrap_model(runner.model))

    def _val_plan(self) -> ValPlan:
        scale = scale_of(self.runner.cfg, self.dataset)
        working = math.prod(scale.working_shape)
        crop = math.prod(crop_of(self.runner.cfg) or scale.working_shape)
        return ValPlan(
            total=0,
            steps_a_photo=working / (3 * crop * samples_a_step(self.dataloader)),
            pixels_a_photo=math.prod(scale.photo_shape),
            crops=crop < working / 2,
            thrifty=self.thrifty_val,
        )

    @property
    def _iter(self) -> int:
        return self.clock.step

    @_iter.setter
    def _iter(self, step: int) -> None:
        """Upstream's ``resume`` knows only the step."""
        self.clock.step, self.drawn = step, step * samples_a_step(self.dataloader)

    @property
    def _max_iters(self) -> int:
        return self.clock.expected_steps

    def state_dict(self) -> dict[str, Any]:
        """Return where the run stands, as plain data."""
        return {"clock": asdict(self.clock), "drawn": self.drawn, "plan": asdict(self.plan)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Continue from ``state`` within the present budget, which may be a new one."""
        old = Clock(**state["clock"])
        self.clock = Clock(self.clock.steps, self.clock.seconds, old.step, old.spent, old.pace, old.reserve)
        self.drawn, self.plan = state["drawn"], ValPlan(**state["plan"]) if state["plan"] else self.plan
        if (old.steps, old.seconds) != (self.clock.steps, self.clock.seconds):
            self.plan.last_progress = self.clock.progress

    def run(self) -> Any:
        runner, model = self.runner, unwrap_model(self.runner.model)
        if val := runner.val_loop:
            self.plan.total = len(val.dataloader.dataset)
            self.plan.photos = None if isinstance(val, CropValLoop) else self.plan.total
        self.plan.crops &= getattr(val, "try_tiles", False)
        self._peaks = [group["lr"] for group in runner.optim_wrapper.param_groups]
        self._norms = [(m, m.momentum) for m in model.modules() if isinstance(m, _BatchNorm) and m.momentum]
        runner.call_hook("before_train")  # a resumed run is restored here
        runner.call_hook("before_train_epoch")
        self._train(self.clock, self.plan)
        runner.call_hook("after_train_epoch")
        runner.call_hook("after_train")
        return runner.model

    def _train(self, clock: Clock, plan: ValPlan) -> None:
        for dataset in inner_datasets(self.dataset):
            _ = isinstance(dataset, CropDataset) and dataset.cache
        batches, failures = batches_from(self.dataloader, self.drawn), 0
        before, last = shared_time(), clock.step > 0 and clock.progress >= 1
        while not (last or self.stop_training):
            last = clock.step + 1 >= clock.expected_steps  # known beforehand, since hooks act on it
            failures = 0 if self._step(to_device(next(batches), self.device)) else failures + 1
            now = shared_time()
            clock.add_step(now - before)
            before, clock.reserve = now, plan.reserve(clock)
            if failures == 10:
                raise CropsError(
                    f"Training diverged: the loss has not been a number since step {clock.step - 9}. Lower "
                    "optim_wrapper.optimizer.lr and start again."
                )
            self._decide_current_val_interval()
            due = clock.step % self.val_interval == 0 if self.val_interval else plan.due(clock)
            if due and plan.total and clock.step >= self.val_begin and not last and clock.progress < 1:
                photos = self._validate()
                before = shared_time()
                clock.spent += before - now
                plan.note(clock, photos, before - now)
        if last:
            clock.finish()
        if plan.total:
            self._validate()

    def _validate(self) -> int:
        photos, loop = self.plan.photo_count(self.clock), self.runner.val_loop
        with loop.on_part(photos) if isinstance(loop, CropValLoop) else nullcontext():
            loop.run()
        return photos

    def _step(self, batch: Any) -> bool:
        """Run one step, and tell whether its loss is a number."""
        runner, (rank, processes) = self.runner, get_dist_info()
        self._set_rates()
        # Dropout then depends on the step alone, so a resumed run continues as the first would have.
        torch.manual_seed((runner.seed or 0) + 1_000_003 * (self.clock.step * processes + rank))
        runner.model.train()
        runner.call_hook("before_train_iter", batch_idx=self._iter, data_batch=batch)
        with explained_step_failures():
            if getattr(runner.optim_wrapper, "precision", None) == "f16":
                outputs = step_in_f16(runner, batch)
            else:
                outputs = runner.model.train_step(batch, optim_wrapper=runner.optim_wrapper)
        self.drawn += samples_a_step(self.dataloader)
        runner.call_hook("after_train_iter", batch_idx=self._iter, data_batch=batch, outputs=outputs)
        return bool(outputs["loss"].isfinite())

    def _set_rates(self) -> None:
        runner = self.runner
        if not runner.param_schedulers:
            share = self.schedule(self.clock.progress)
            for group, peak in zip(runner.optim_wrapper.param_groups, self._peaks, strict=True):
                group["lr"] = peak * share
            for norm, momentum in self._norms if self.schedule.norm_momentum and self.clock.step > 50 else ():
                norm.momentum = momentum * max(share, 0.2)
        elif self.scheduler_steps:
            for scheduler in runner.param_schedulers:
                scheduler.by_epoch = True  # so that `ParamSchedulerHook` leaves its steps to the clock
            # Each works from the rate that the others have left, so they advance together.
            while runner.param_schedulers[0]._global_step < self.clock.progress * (self.scheduler_steps - 1):
                for scheduler in runner.param_schedulers:
                    scheduler.step()
