"""The training loop: upstream's iteration-based one, run by the clock."""

import math
from dataclasses import asdict
from typing import Any

import torch
from mmengine.dist import get_dist_info
from mmengine.runner import BaseLoop, IterBasedTrainLoop
from mmseg.registry import LOOPS
from torch.nn.modules.batchnorm import _BatchNorm

from mmseg_crops.data.check import require_trainable
from mmseg_crops.datasets import CropDataset, RandomView
from mmseg_crops.deploy.precision import DTYPES
from mmseg_crops.engine.batches import loader_defaults, to_device
from mmseg_crops.engine.clock import Clock, Schedule, shared_time
from mmseg_crops.engine.half_precision import step_in_f16
from mmseg_crops.engine.tuning import bare, device_of, explained_step_failures, require_memory, tune
from mmseg_crops.engine.val_plan import ValPlan
from mmseg_crops.errors import CropsError, UsageError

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
        val_interval: Steps between validations. By default they take about 5% of the budget.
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
        val_interval: int | None = None,
        thrifty_val: bool = False,
    ) -> None:
        self.device = device_of(runner.model)
        if isinstance(dataloader, dict):
            dataloader = loader_defaults(self.device) | dict(dataloader)
        # Upstream's constructor would start the loader's workers before a resumed run has found its place.
        BaseLoop.__init__(self, runner, dataloader)
        self.dataset = self.dataloader.dataset
        self._refuse_mistakes(minutes or max_iters or epochs, timed=bool(minutes))
        runner.visualizer.dataset_meta = self.dataset.metainfo
        self._epoch, self._max_epochs, self.stop_training = 0, 1, False
        self.val_interval, self.thrifty_val = val_interval, thrifty_val
        self.schedule = Schedule(**schedule or {})
        steps = max_iters or steps_in(epochs or 1, len(self.dataset), self.dataloader.batch_size)
        self.clock = Clock(seconds=60 * minutes) if minutes else Clock(steps=steps)
        self.card = self.dataset.card()
        views = [step.size for step in self.dataset.pipeline.transforms if isinstance(step, RandomView)]
        self.crop = (views[0], views[0]) if views else self.card.scale.working_shape
        self.drawn = 0  # samples, over all processes
        self.finite = True  # whether the last step's loss was
        self.plan: ValPlan | None = None
        tune(bare(runner.model))

    def _refuse_mistakes(self, budget: float | None, timed: bool) -> None:
        if not budget or not 0 < budget < math.inf:
            raise UsageError("train_cfg needs a positive budget: minutes, max_iters or epochs.")
        if timed and self.runner.param_schedulers:
            raise UsageError("param_scheduler counts steps, so it cannot follow --minutes. Use --iters.")
        if not isinstance(self.dataset, CropDataset) or self.runner.cfg.get("val_cfg") is None:
            raise UsageError(
                "CropTrainLoop needs a CropDataset (or WucaiDataset, KaleDataset) and a val_cfg."
            )
        outputs, classes = bare(self.runner.model).out_channels, self.dataset.source.classes
        if outputs == 1:
            raise UsageError(
                "The head has one output channel, which upstream thresholds at 0.3 and scores wrongly. Give "
                "each class a channel, the background too: remove out_channels and use_sigmoid."
            )
        if outputs != len(classes):
            raise UsageError(
                f"{self.dataset.source.root}: has {len(classes)} classes, but the head has {outputs}. Set "
                "num_classes, or train with tools/train.py, which does."
            )
        require_trainable(self.dataset.source)

    @property
    def _iter(self) -> int:
        return self.clock.step

    @property
    def _max_iters(self) -> int:
        return self.clock.expected_steps

    @property
    def _precision(self) -> str:
        return getattr(self.runner.optim_wrapper, "precision", "f32")

    def state_dict(self) -> dict[str, Any]:
        """Return where the run stands, as plain data."""
        return {"clock": asdict(self.clock), "drawn": self.drawn, "plan": self.plan and asdict(self.plan)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Continue from ``state`` within the present budget, which may be a new one."""
        old = Clock(**state["clock"])
        self.clock = Clock(self.clock.steps, self.clock.seconds, old.step, old.spent, old.pace, old.reserve)
        self.drawn, self.plan = state["drawn"], ValPlan(**state["plan"])
        if (old.steps, old.seconds) != (self.clock.steps, self.clock.seconds):
            self.plan.last_progress = self.clock.progress

    def run(self) -> Any:
        runner, model = self.runner, bare(self.runner.model)
        batch_pixels = self.dataloader.batch_size * math.prod(self.crop)
        if self.device.type == "cpu":
            require_memory(model, batch_pixels, DTYPES[self._precision])
        working = math.prod(self.card.scale.working_shape)
        self.plan = ValPlan(
            total=len(runner.val_dataloader.dataset),
            steps_a_photo=working / (3 * batch_pixels * get_dist_info()[1]),
            pixels_a_photo=math.prod(self.card.scale.photo_shape),
            crops=math.prod(self.crop) < working / 2,
            thrifty=self.thrifty_val,
        )
        self._peaks = [group["lr"] for group in runner.optim_wrapper.param_groups]
        self._norms = [(m, m.momentum) for m in model.modules() if isinstance(m, _BatchNorm) and m.momentum]
        runner.call_hook("before_train")  # a resumed run is restored here
        runner.call_hook("before_train_epoch")
        self._train(self.plan)
        runner.call_hook("after_train_epoch")
        runner.call_hook("after_train")
        return runner.model

    def _train(self, plan: ValPlan) -> None:
        self.dataloader.sampler.start = self.drawn
        _ = self.dataset.cache
        batches, clock, failures = iter(self.dataloader), self.clock, 0
        before = shared_time()
        while not self.stop_training and (clock.step == 0 or clock.progress < 1):
            self._step(to_device(next(batches), self.device))
            now = shared_time()
            clock.add_step(now - before)
            before, clock.reserve = now, plan.reserve(clock)
            failures = 0 if self.finite else failures + 1
            if failures == 10:
                raise CropsError(
                    f"Training diverged: the loss has not been a number since step {clock.step - 9}. Lower "
                    "optim_wrapper.optimizer.lr and start again."
                )
            due = clock.step % self.val_interval == 0 if self.val_interval else plan.due(clock)
            if due and clock.progress < 1:
                photos = plan.photo_count(clock)
                self.runner.val_loop.run(self.card, photos)
                before = shared_time()
                clock.spent += before - now
                plan.note(clock, photos, before - now)
            self.runner.call_hook("between_steps")
        self.runner.val_loop.run(
            self.card, plan.photo_count(clock), self.crop if plan.tries_tiles(clock) else None
        )

    def _step(self, batch: Any) -> None:
        runner, (rank, processes) = self.runner, get_dist_info()
        if not runner.param_schedulers:
            share = self.schedule(self.clock.progress)
            for group, peak in zip(runner.optim_wrapper.param_groups, self._peaks, strict=True):
                group["lr"] = peak * share
            # As the weights settle, batch norm can average over more batches, which small ones need.
            for norm, momentum in self._norms if self.clock.step > 50 else ():
                norm.momentum = momentum * max(share, 0.2)
        # Dropout then depends on the step alone, so a resumed run continues as the first would have.
        torch.manual_seed((runner.seed or 0) + 1_000_003 * (self.clock.step * processes + rank))
        runner.model.train()
        runner.call_hook("before_train_iter", batch_idx=self._iter, data_batch=batch)
        with explained_step_failures():
            if self._precision == "f16":
                outputs = step_in_f16(runner, batch)
            else:
                outputs = runner.model.train_step(batch, optim_wrapper=runner.optim_wrapper)
        self.finite = bool(outputs["loss"].isfinite())
        self.drawn += self.dataloader.batch_size * processes
        runner.call_hook("after_train_iter", batch_idx=self._iter, data_batch=batch, outputs=outputs)
