"""Write a model as one ONNX file, and prove that the file computes what PyTorch does."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import onnx
import onnxruntime
import torch
from torch import nn

from mmseg_crops.core.errors import DataError, first_line
from mmseg_crops.core.files import whole_file
from mmseg_crops.deploy.export.tracing import WholeGraph, declare_sizes, trace
from mmseg_crops.imaging.photos import Shape
from mmseg_crops.inference.backends.onnx_file import INPUT, OnnxFile, metadata
from mmseg_crops.inference.backends.openvino_backend import OpenVinoBackend
from mmseg_crops.inference.card import ModelCard
from mmseg_crops.inference.tiler import tile_shape

#: Logits may differ on average by this share of their standard deviation. Rounding stays fifty times below.
#: A module whose output jumps with rounding sets an ``export_tolerance`` of its own.
TOLERANCE = 1e-3
MIN_AGREEMENT = 0.999

onnxruntime.disable_telemetry_events()  # on Windows, ORT_DISABLE_TELEMETRY does not reach them


class ConversionError(DataError):
    """The model cannot be exported, or its export computes something else."""


@dataclass
class Graph:
    """A traced model, and the sizes that it was shown to handle."""

    proto: onnx.ModelProto
    card: ModelCard
    fixed_shape: Shape | None
    any_batch: bool

    def save(self, draft: Path, int8: bool = False) -> None:
        """Write one self-contained file."""
        declare_sizes(self.proto, self.card, self.fixed_shape, self.any_batch)
        onnx.helper.set_model_props(self.proto, metadata(self.card, self.fixed_shape, self.any_batch, int8))
        draft.write_bytes(self.proto.SerializeToString())


def convert(model: nn.Module, card: ModelCard) -> Graph:
    """Trace a model. Sizes stay free only if the graph matches PyTorch at others than it was traced at."""
    unit = max(card.stride, 32)
    # Odd and even multiples of the stride, no multiple at all, upright and lying, and the smallest of all.
    others = [(5 * unit, 2 * unit), (3 * unit - 7, 7 * unit - 12), (unit, unit)]
    if not card.window or card.stride < min(card.window):
        # Some networks take one size only. If that is not the cause, it shows again below.
        with suppress(Exception):
            proto = trace(model, card, (3 * unit, 4 * unit))
            session = _session(proto.SerializeToString())
            if all(_handles(session, model, card, probe_photos(1, shape)) for shape in others):
                return Graph(proto, card, None, _handles(session, model, card, probe_photos(2, others[0])))
    fixed = card.window or card.scale.working_shape
    try:
        proto = trace(model, card, fixed)
        session = _session(proto.SerializeToString())
    except Exception as error:  # the exporter and the runtime raise all kinds
        cause = first_line(error).partition("[Caused by")[0].strip(". ")
        raise ConversionError(f"it does not export to ONNX ({cause})") from error
    return Graph(proto, card, fixed, _handles(session, model, card, probe_photos(2, fixed)))


def convert_for_openvino(model: nn.Module, card: ModelCard, path: Path, tiles: float) -> OnnxFile:
    """Convert a model for a job of ``tiles`` tiles. ``path`` appears only if OpenVINO agrees with PyTorch."""
    with whole_file(path) as draft:
        draft.touch()  # a folder that cannot be written shows before the work
        convert(model, card).save(draft)
        check_in_openvino(OnnxFile.read(draft), model, tiles)
    return OnnxFile.read(path)


def check_in_onnx_runtime(
    path: Path, model: nn.Module, card: ModelCard, photos: Sequence[np.ndarray]
) -> float:
    """Return the share of pixels on which the file's mask is PyTorch's; raise if the two do not agree."""
    session = _session(str(path))
    return min(_compare(model, card, photo[None], *_run(session, photo[None])) for photo in photos)


def mask_agreement(path: Path, model: nn.Module, card: ModelCard, photos: Sequence[np.ndarray]) -> float:
    """Return the share of pixels on which the file's mask in ONNX Runtime is PyTorch's."""
    try:
        session = _session(str(path))
        masks = [_run(session, photo[None])[0] for photo in photos]
    except Exception as error:  # the runtime's errors share no base class
        raise ConversionError(f"ONNX Runtime cannot run its export ({first_line(error)})") from error
    pairs = zip(masks, (_reference(model, card, photo[None]) for photo in photos), strict=True)
    return float(np.mean([(mask == logits.argmax(1)).mean() for mask, (logits, *_) in pairs]))


def check_in_openvino(file: OnnxFile, model: nn.Module, tiles: float = 1) -> None:
    """Raise unless OpenVINO computes PyTorch's logits on a tile of the usual size."""
    shape = file.fixed_shape or tile_shape(file.card, file.card.scale.working_shape)
    photos = probe_photos(1, shape)
    try:
        logits = OpenVinoBackend(file, "f32", tiles)(photos)
    except DataError as error:
        raise ConversionError(f"OpenVINO cannot run it ({first_line(error.__cause__ or error)})") from error
    logits, centres = np.split(logits, [len(file.card.classes)], 1)
    _compare(model, file.card, photos, logits.argmax(1), logits, *[centres] * bool(centres.size))


def probe_photos(count: int, shape: Shape) -> np.ndarray:
    """Return green blotches on brown, with grain: enough structure to move every layer."""
    random = np.random.default_rng(0)
    photos = np.empty((count, *shape, 3), np.uint8)
    for photo in photos:
        coarse = random.random((shape[0] // 24 + 2, shape[1] // 24 + 2), np.float32)
        leaves = cv2.resize(coarse, shape[::-1], interpolation=cv2.INTER_CUBIC)[..., None] > 0.6
        photo[:] = np.where(leaves, (70, 140, 60), (125, 100, 80)) + random.integers(-30, 30, photo.shape)
    return photos


def _session(model: str | bytes) -> Any:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # a size that does not run is an answer here, not an error to print
    # Its threads would go on spinning while PyTorch computes the other side.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def _run(session: Any, photos: np.ndarray) -> list[np.ndarray]:
    return session.run(None, {INPUT: photos})


def _reference(model: nn.Module, card: ModelCard, photos: np.ndarray) -> list[np.ndarray]:
    with torch.no_grad():
        return [part.numpy() for part in WholeGraph(model, card).parts(torch.tensor(photos))]


def _handles(session: Any, model: nn.Module, card: ModelCard, photos: np.ndarray) -> bool:
    try:
        _compare(model, card, photos, *_run(session, photos))
    except Exception:  # a frozen size fails in whichever operator meets it first
        return False
    return True


def _compare(
    model: nn.Module, card: ModelCard, photos: np.ndarray, mask: np.ndarray, *outputs: np.ndarray
) -> float:
    expected = _reference(model, card, photos)
    for pair in zip(outputs, expected, strict=True):
        _compare_planes(model, *pair)
    agreement = float((mask == expected[0].argmax(1)).mean())
    if agreement < MIN_AGREEMENT:
        raise ConversionError(f"its export agrees with PyTorch on only {agreement:.2%} of the pixels")
    return agreement


def _compare_planes(model: nn.Module, logits: np.ndarray, expected: np.ndarray) -> None:
    if logits.shape != expected.shape:
        raise ConversionError(f"its export gives logits of shape {logits.shape}, not {expected.shape}")
    # A mask of one class would agree with anything, so the logits are compared too: against how much they
    # vary over the photo, plus what f32 cannot resolve.
    share = max(getattr(module, "export_tolerance", TOLERANCE) for module in model.modules())
    allowed = share * expected.std((2, 3)).max() + 2e-6 * np.abs(expected).max()
    error = np.abs(logits - expected).mean()
    if not error <= allowed:
        raise ConversionError(
            f"its export's logits differ from PyTorch's by {error:.2g} (allowed: {allowed:.2g})"
        )
