"""A progress bar with the time left, or a line now and then where output is no terminal."""

import sys
import time
from contextlib import ExitStack
from datetime import timedelta
from typing import Any

from mmengine.dist import master_only
from mmengine.hooks import Hook
from mmseg.registry import HOOKS

from mmseg_crops.core.console import log, progress_bar
from mmseg_crops.engine.loops.loop_state import clock_of


@HOOKS.register_module()
class ProgressHook(Hook):
    """Takes the place of MMEngine's log on the terminal. The log file stays complete."""

    priority = "LOW"

    def __init__(self) -> None:
        self.screen = ExitStack()  # the runner closes it, also after a failure
        self._next_line = 0.0

    @master_only
    def before_train(self, runner: Any) -> None:
        self.bar = self.screen.enter_context(progress_bar())
        self.task = self.bar.add_task("Training", total=1)

    @master_only
    def after_train_iter(
        self, runner: Any, batch_idx: int, data_batch: Any = None, outputs: Any = None
    ) -> None:
        clock = clock_of(runner.train_loop)
        state = f"step {clock.step + 1}, loss {runner.message_hub.get_scalar('train/loss').mean(20):.3f}"
        self.bar.update(self.task, completed=clock.progress, description=f"Training: {state}")
        if not sys.stderr.isatty() and clock.step > 1 and time.monotonic() >= self._next_line:
            pace = clock.pace or runner.message_hub.get_scalar("train/time").mean(20)
            left = timedelta(seconds=round((clock.expected_steps - clock.step) * pace + clock.reserve))
            log.info("%3.0f%%  %s, %s left", 100 * clock.progress, state, left)
            self._next_line = time.monotonic() + max(10, clock.step * pace / 10)

    def after_train(self, runner: Any) -> None:
        self.screen.close()

    @master_only
    def before_val(self, runner: Any) -> None:
        self.bar.update(self.task, description="Validating")

    @master_only
    def after_val_epoch(self, runner: Any, metrics: Any = None) -> None:
        for name, value in (metrics or {}).items():
            if name.endswith("mIoU"):
                log.info("Step %d: %s %.4f on val", runner.iter, name, value)
