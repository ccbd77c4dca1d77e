"""When to validate, and on how many photos, so that validation stays a small part of any budget."""

from dataclasses import dataclass

from mmseg_crops.engine.loops.clock import Clock

_INTERIM_SHARE = 0.05  # of the budget, for all validations before the last
_LAST_SHARE = 0.15
_BOTH_WINDOWS = 3.0  # scoring whole photos and overlapping tiles, against whole photos alone
_SECONDS_A_PIXEL = 3e-8  # to decode a photo, and to draw and count its mask


@dataclass
class ValPlan:
    """A budget in steps is planned from pixel counts and never from timings, so a seed repeats it."""

    #: Photos in ``val``.
    total: int
    #: What one photo costs the network, in training steps, and its own size.
    steps_a_photo: float
    pixels_a_photo: int
    #: Whether training crops are smaller than photos, so that tiles are worth a trial.
    crops: bool
    #: Whether only a part of ``val`` is scored, if all of it would take too much of a budget in steps.
    #: A budget in minutes is always treated so.
    thrifty: bool = False
    #: Set by the first validation, so that all of them compare.
    photos: int | None = None
    measured_seconds: float | None = None
    last_progress: float = 0.0
    last_step: int = 0

    def _share(self, clock: Clock) -> float:
        """Return one photo's cost as a share of the budget."""
        if clock.seconds is None:
            return self.steps_a_photo / clock.expected_steps
        guess = self.steps_a_photo * clock.pace + self.pixels_a_photo * _SECONDS_A_PIXEL
        return (self.measured_seconds or guess) / clock.seconds

    def photo_count(self, clock: Clock) -> int:
        """Return how many photos of ``val`` to score."""
        if self.photos or not self._saves(clock):
            return self.photos or self.total
        return min(self.total, max(4, int(_LAST_SHARE / (self._share(clock) * self._passes(clock)))))

    def tries_tiles(self, clock: Clock) -> bool:
        """Tell whether the last validation also scores tiles: not if it would outlast the training itself."""
        return self.crops and (self._saves(clock) or self._share(clock) * self.total * _BOTH_WINDOWS < 1)

    def _saves(self, clock: Clock) -> bool:
        return self.thrifty or clock.seconds is not None

    def _passes(self, clock: Clock) -> float:
        return _BOTH_WINDOWS if self.tries_tiles(clock) else 1

    def reserve(self, clock: Clock) -> float:
        """Return the seconds that the last validation will need."""
        return (clock.seconds or 0) * self._share(clock) * self.photo_count(clock) * self._passes(clock)

    def due(self, clock: Clock) -> bool:
        """Tell whether an interim validation is due. There are at most nine."""
        gap = max(0.1, self._share(clock) * self.photo_count(clock) / _INTERIM_SHARE)
        waited = clock.progress - self.last_progress >= gap - 1e-9 and clock.step - self.last_step >= 20
        return waited and clock.progress < 1 - gap / 4

    def note(self, clock: Clock, photos: int, seconds: float) -> None:
        """Record an interim validation."""
        self.photos, self.measured_seconds = photos, seconds / photos
        self.last_progress, self.last_step = clock.progress, clock.step
