"""``load``: from a model's name to a predictor, on the backend that finishes the job soonest."""

import math
from collections.abc import Sequence
from pathlib import Path

from mmseg_crops.inference.predictor import Predictor
from mmseg_crops.pipelines.model_loading import Model, Runtime


def load(
    model: str | Path,
    *,
    backend: str = "auto",
    device: str = "auto",
    precision: str = "auto",
    imports: Sequence[str] = (),
) -> Predictor:
    """Return a predictor whose ``predict(rgb)`` gives a photo's mask.

    Args:
        model: A ``model.pth``, a ``model.onnx``, a work folder or a built-in name.
        backend: ``openvino`` or ``torch``. By default PyTorch on a GPU, and OpenVINO on the CPU.
        device: ``cpu``, ``cuda``, ``cuda:1``, ``mps``... By default a CUDA GPU, unless the model is built in.
        precision: ``f32``, ``bf16`` or ``f16``. By default the fastest that the hardware computes in.
        imports: Modules that register the model's own components.
    """
    return Model(model, Runtime(backend, device, precision), imports).predictor(math.inf, at_once=1)
