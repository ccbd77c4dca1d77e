"""Mixed precision where the device gains from it, CPUs included, and a fused optimiser step."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from mmengine.optim import OptimWrapper
from mmseg.registry import OPTIM_WRAPPERS
from torch import Tensor, nn

from mmseg_crops.core.errors import UsageError
from mmseg_crops.deploy.precision import DTYPES, autocast, fastest_precision, working_precision
from mmseg_crops.engine.param_groups import MergedGroups


@OPTIM_WRAPPERS.register_module()
class CropOptimWrapper(OptimWrapper):
    """Upstream's wrapper in ``precision``: ``f32``, ``bf16``, ``f16`` (with a loss scaler) or ``auto``."""

    def __init__(self, optimizer: torch.optim.Optimizer, precision: str = "auto", **kwargs: Any) -> None:
        super().__init__(optimizer, **kwargs)
        if precision not in ("auto", *DTYPES):
            raise UsageError(f"optim_wrapper.precision is {precision!r}. Use auto, {', '.join(DTYPES)}.")
        self.device = optimizer.param_groups[0]["params"][0].device
        wish = fastest_precision(self.device) if precision == "auto" else precision
        self.set_precision(working_precision(self.device, wish))
        self._groups = MergedGroups(optimizer)
        self._fuse()

    def set_precision(self, precision: str) -> None:
        """Compute in ``precision`` from the next step on."""
        self.precision = precision
        self.scaler = torch.amp.GradScaler(self.device.type, enabled=precision == "f16")

    def _fuse(self) -> None:
        for group in self.optimizer.param_groups:
            if group.get("fused", False) is None and not group.get("foreach"):
                group["fused"] = isinstance(self.optimizer, torch.optim.Adam) and (
                    self.device.type in ("cpu", "cuda")
                )

    @contextmanager
    def optim_context(self, model: nn.Module) -> Iterator[None]:
        with super().optim_context(model), autocast(self.device, self.precision):
            yield

    def backward(self, loss: Tensor, **kwargs: Any) -> None:
        super().backward(self.scaler.scale(loss), **kwargs)

    def step(self, **kwargs: Any) -> None:
        if self.clip_grad_kwargs:
            self.scaler.unscale_(self.optimizer)
            self._clip_grad()
        self.scaler.step(self.optimizer, **kwargs)
        self.scaler.update()

    def state_dict(self) -> dict[str, Any]:
        with self._groups.as_built():
            return super().state_dict() | {"scaler": self.scaler.state_dict()}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        if scaler := state_dict.pop("scaler", None):
            self.scaler.load_state_dict(scaler)
        with self._groups.as_built():
            super().load_state_dict(state_dict)
