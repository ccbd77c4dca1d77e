"""The flags of a run."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mmseg_crops.core.errors import UsageError
from mmseg_crops.deploy.device import require_device


@dataclass(frozen=True)
class RunOptions:
    """The flags of ``mmseg-crops train``, ``tools/train.py`` and ``tools/test.py``."""

    data: str | Path | None = None
    work_dir: str | Path | None = None
    minutes: float | None = None
    iters: int | None = None
    epochs: float | None = None
    batch: int | None = None
    seed: int | None = None
    device: str | None = None
    resume: bool = False
    overwrite: bool = False
    init: str | Path | None = None
    pretrained: str | Path | None = None
    amp: bool = False
    tta: bool = False
    #: A folder for the masks of a test.
    out: str | Path | None = None
    launcher: str = "none"
    cfg_options: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if sum(value is not None for value in (self.minutes, self.iters, self.epochs)) > 1:
            raise UsageError("Give only one of --minutes, --iters and --epochs.")
        for name in ("minutes", "iters", "epochs", "batch"):
            if getattr(self, name) is not None and not 0 < getattr(self, name) < math.inf:
                raise UsageError(f"--{name} is {getattr(self, name)}. Give a number above 0.")
        if self.seed is not None and not 0 <= self.seed < 2**31:
            raise UsageError(f"--seed is {self.seed}. Give a number from 0 to {2**31 - 1}.")
        if self.device and self.device != "auto":
            require_device(self.device)
