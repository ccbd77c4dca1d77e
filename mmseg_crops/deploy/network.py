"""A segmentor as a function from pixels to logits: what PyTorch runs and what is exported."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from mmseg_crops.deploy.precision import in_any_layout
from mmseg_crops.models.decode_heads.centre_head import centre_head_of


def pixel_logits(model: Any, photos: Tensor) -> Tensor:
    """Turn RGB N×3×H×W, with values from 0 to 255, into ``float32`` logits N×C×H×W.

    A model that counts adds its planes of centres after those of the classes.
    """
    parts = network_outputs(model, photos)
    return parts[0] if len(parts) == 1 else torch.cat(parts, 1)


def network_outputs(model: Any, photos: Tensor) -> list[Tensor]:
    """Return the logits of the classes, and of a model that counts, the planes of centres."""
    return in_any_layout(model, lambda: _outputs(model, photos.float()))


def _outputs(model: Any, x: Tensor) -> list[Tensor]:
    settings, head = model.data_preprocessor, model.decode_head
    x = x.contiguous() if getattr(model, "plain_layout", False) else x
    # Upstream's pipelines load BGR, so a model without `bgr_to_rgb` was trained on it.
    if not getattr(settings, "channel_conversion", True):
        x = x.flip(1)
    if isinstance(getattr(settings, "mean", None), Tensor):
        x = (x - settings.get_buffer("mean")) / settings.get_buffer("std")
    counter = centre_head_of(model)
    if counter is None:
        return [_class_logits(model, x)]
    levels = model.extract_feat(x)
    planes = counter.planes(levels, x.shape[2:])
    if counter is head:
        return [planes.new_zeros(1).expand(x.shape[0], head.num_classes, *x.shape[2:]), planes]
    return [_class_logits(model, x, levels), planes]


def _class_logits(model: Any, x: Tensor, levels: Any = None) -> Tensor:
    head = model.decode_head
    if not _only_enlarges(model):
        shapes = dict.fromkeys(("ori_shape", "img_shape", "pad_shape"), x.shape[2:])
        return model.encode_decode(x, [shapes] * len(x)).float()
    # In f32 before they are enlarged, so that edges stay smooth.
    logits = head(model.extract_feat(x) if levels is None else levels).float()
    if logits.shape[2] == x.shape[2] and logits.shape[3] == x.shape[3]:
        return logits
    with torch.autocast(x.device.type, enabled=False):
        return F.interpolate(logits, x.shape[2:], mode="bilinear", align_corners=bool(head.align_corners))


def _only_enlarges(model: Any) -> bool:
    """Tell whether a prediction is the head's output, enlarged. Cascades and some heads do more."""
    steps = [
        model.encode_decode,
        *(getattr(model.decode_head, n, None) for n in ("predict", "predict_by_feat")),
    ]
    return all(
        getattr(step, "__qualname__", "").startswith(("EncoderDecoder.", "BaseDecodeHead.")) for step in steps
    )


def smallest_stride(model: Any, candidates: Iterable[int]) -> int:
    """Return the first stride whose multiples the network takes as sides, by a trial. Else the last."""
    *tried, last = candidates
    device = next(model.parameters()).device
    with torch.no_grad(), evaluating(model), torch.random.fork_rng([]):
        for stride in tried:
            shape = [stride * (side // stride | 1) for side in (163, 229)]  # odd multiples
            with suppress(RuntimeError, AssertionError, ValueError):
                pixel_logits(model, torch.zeros(1, 3, *shape, device=device))
                return stride
    return last


@contextmanager
def evaluating(model: Any) -> Iterator[None]:
    """Put a model in eval mode for a while, and each layer back as it was."""
    training = [module for module in model.modules() if module.training] if model.training else []
    for module in training:
        module.training = False
    try:
        yield
    finally:
        for module in training:
            module.training = True
