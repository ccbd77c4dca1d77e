"""PyTorch as the predictor's backend: for GPUs, and for models that do not convert."""

import threading
from concurrent.futures import Future

import numpy as np
import torch
from torch import nn

from mmseg_crops.core.console import log
from mmseg_crops.core.errors import UsageError, is_out_of_memory
from mmseg_crops.deploy.allocator import keep_freed_memory
from mmseg_crops.deploy.network import evaluating, pixel_logits
from mmseg_crops.deploy.precision import DTYPES, autocast, fastest_precision, memory_format, working_precision
from mmseg_crops.imaging.photos import Shape

_GPU_BATCH, _GPU_BATCH_PIXELS = 8, 1 << 21


class TorchBackend:
    """Runs a live model, whose weights, dtype and training mode stay as they are.

    On a GPU, the tiles of one call run in batches. In a job of many photos, so do single tiles that several
    threads hand in at once.

    Args:
        device: Where to move the model, which may then be rearranged, and goes to the CPU if the device runs
            out of memory. Without it, the model runs where it is, as one in training must.
        precision: ``f32``, ``bf16`` or ``f16``. By default the fastest.
        at_once: About how many tiles of the job can run side by side.
    """

    fixed_shape: Shape | None = None

    def __init__(
        self, model: nn.Module, device: str | None = None, precision: str | None = None, at_once: float = 1
    ) -> None:
        if precision not in (None, *DTYPES):
            raise UsageError(f"PyTorch has no precision '{precision}'. Choose from: {', '.join(DTYPES)}.")
        self.model, self._movable, self._wish = model, device is not None, precision
        self._waiting: list[tuple[np.ndarray, Future[np.ndarray]]] = []
        self._queue_lock, self._model_lock = threading.Lock(), threading.Lock()
        try:
            self._use(torch.device(device) if device else next(model.parameters()).device)
        except RuntimeError as error:
            self._use_less_memory(error, 1)
        self.lanes = int(max(1, min(self._batch, at_once / 2)))

    def _use(self, device: torch.device) -> None:
        self.device, self._batch = device, 1 if device.type == "cpu" else _GPU_BATCH
        if self._movable:
            if device.type == "cpu":
                keep_freed_memory()
            nn.Module.to(self.model.to(device), memory_format=memory_format(device))  # type: ignore[call-overload]
        fastest = fastest_precision(device)
        if device.type == "cuda" and fastest == "bf16":
            fastest = "f16"  # as fast, with three more bits for the edges of leaves
        self._set_precision(working_precision(device, self._wish or fastest))

    def _set_precision(self, precision: str) -> None:
        self.precision, self.name = precision, f"PyTorch on {self.device}, {precision}"

    def _use_less_memory(self, error: Exception, batch: int) -> None:
        """Halve the batch, else leave the GPU. Raise ``error`` if it has another cause, or nothing helps."""
        if not is_out_of_memory(error) or (batch == 1 and (self.device.type == "cpu" or not self._movable)):
            raise error
        if batch > 1:
            self._batch = batch // 2
            log.warning("%s is out of memory, so tiles run in batches of %d.", self.device, self._batch)
        else:
            log.warning("%s has too little memory for this model, so the CPU is used.", self.device)
            self._wish = None if self._wish == "f16" else self._wish  # f16 is very slow there
            self._use(torch.device("cpu"))

    def __call__(self, tiles: np.ndarray) -> np.ndarray:
        """Turn ``uint8`` RGB N×H×W×3 into ``float32`` N×C×H×W."""
        if len(tiles) > 1 or self.lanes == 1:
            with self._model_lock:
                return self._in_batches(np.require(tiles, requirements=["C", "W"]), len(tiles))
        logits: Future[np.ndarray] = Future()
        with self._queue_lock:
            self._waiting.append((tiles[0], logits))
        while not logits.done():
            with self._model_lock:
                if not logits.done():
                    self._run_waiting_tiles()
        return logits.result()[None]

    def _batch_size(self, shape: tuple[int, ...]) -> int:
        return max(1, min(self._batch, _GPU_BATCH_PIXELS // (shape[0] * shape[1])))

    def _run_waiting_tiles(self) -> None:
        with self._queue_lock:
            shape = self._waiting[0][0].shape
            size = min(self.lanes, self._batch_size(shape))
            jobs = [job for job in self._waiting if job[0].shape == shape][:size]
            taken = {id(job) for job in jobs}
            self._waiting = [job for job in self._waiting if id(job) not in taken]
        # Kernels, and so rounding, vary with the batch size. A shared batch is filled up, so that a
        # photo's mask does not depend on how many others were waiting.
        batch = np.zeros((size, *shape), np.uint8)
        batch[: len(jobs)] = [tile for tile, _ in jobs]
        try:
            results = self._in_batches(batch, len(jobs))
        except BaseException as error:
            for _, logits in jobs:
                logits.set_exception(error)
            raise
        for (_, logits), result in zip(jobs, results, strict=True):
            logits.set_result(result)

    def _in_batches(self, tiles: np.ndarray, count: int) -> np.ndarray:
        """Return the logits of the first ``count`` tiles."""
        parts, done = [], 0
        while done < count:
            batch = tiles[done : done + self._batch_size(tiles.shape[1:])]
            try:
                parts.append(self._forward(batch, count - done))
                done += len(batch)
            except RuntimeError as error:
                self._use_less_memory(error, len(batch))
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def _forward(self, batch: np.ndarray, count: int) -> np.ndarray:
        photos = torch.from_numpy(batch).to(self.device).permute(0, 3, 1, 2)
        photos = photos.contiguous(memory_format=memory_format(self.device))  # channels-last needs no copy
        # Not `inference_mode`: a tensor that a layer caches here may be used in training afterwards.
        with torch.no_grad(), evaluating(self.model), autocast(self.device, self.precision):
            logits = pixel_logits(self.model, photos)[:count]
        if self.precision == "f16" and not logits.isfinite().all():
            # Some cards get it wrong, and a model trained in bf16 or f32 may overflow it.
            log.warning("This model gives NaN in f16 on %s, so f32 is used.", self.device)
            self._set_precision("f32")
            return self._forward(batch, count)
        return logits.contiguous().cpu().numpy()
