"""The one training clock: a progress value from 0 to 1 drives the learning rate, validation and the stop."""

import math
import time
from dataclasses import dataclass

from mmengine.dist import broadcast_object_list

from mmseg_crops.core.errors import UsageError

#: The length of a run in minutes, until its pace is known.
_UNTIMED = 10**9


def shared_time() -> float:
    """Return rank 0's time. Every decision follows from it, so all processes decide alike."""
    now = [time.monotonic()]
    broadcast_object_list(now)
    return now[0]


@dataclass
class Clock:
    """A budget in steps or in seconds, and how much of it is spent."""

    steps: int | None = None
    seconds: float | None = None
    step: int = 0
    spent: float = 0.0
    #: Recent seconds a step.
    pace: float = 0.0
    #: Seconds kept back for the last validation.
    reserve: float = 0.0

    def add_step(self, seconds: float) -> None:
        """Count one training step."""
        self.step += 1
        self.spent += seconds
        # The first step also pays for start-up, so the second replaces its time.
        self.pace += (seconds - self.pace) / min(max(self.step - 1, 1), 30)

    @property
    def progress(self) -> float:
        if self.seconds is None:
            return min(1.0, self.step / (self.steps or 1))
        return min(1.0, self.spent / self._training_seconds)

    @property
    def expected_steps(self) -> int:
        """The length of the run: exact for a budget in steps, else at the present pace."""
        if self.seconds is None:
            return self.steps or 1
        if self.step < 2 and self.spent < self._training_seconds:  # the first step also pays for start-up
            return _UNTIMED
        return self.step + 1 + int(max(0.0, self._training_seconds - self.spent) / (self.pace or 1))

    @property
    def _training_seconds(self) -> float:
        seconds = self.seconds or 0.0
        return max(seconds - self.reserve, seconds / 2)

    def finish(self) -> None:
        """Count what is left of the minutes as spent, since it is less than a step."""
        self.spent = max(self.spent, self._training_seconds)


@dataclass(frozen=True)
class Schedule:
    """The learning rate as a share of its peak: a linear warm-up, then a decay to ``final``."""

    decay: str = "constant"
    warmup: float = 0.0
    final: float = 0.01
    #: Lower batch norm's momentum with the rate, to a fifth at most. Small batches gain from the longer mean.
    norm_momentum: bool = False

    def __post_init__(self) -> None:
        if self.decay not in ("constant", "exponential", "cosine"):
            raise UsageError(
                f"train_cfg.schedule.decay is {self.decay!r}. Use constant, exponential or cosine."
            )

    def __call__(self, progress: float) -> float:
        if progress < self.warmup:
            return self.final + (1 - self.final) * progress / self.warmup
        along = (progress - self.warmup) / (1 - self.warmup)
        if self.decay == "cosine":
            return self.final + (1 - self.final) * (1 + math.cos(math.pi * along)) / 2
        return self.final**along if self.decay == "exponential" else 1.0
