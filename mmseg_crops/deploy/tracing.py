"""From a PyTorch model to an ONNX graph that takes pixels and gives a mask and logits."""

import io
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import onnx
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

from mmseg_crops.deploy.network import pixel_logits
from mmseg_crops.inference.card import ModelCard, Shape
from mmseg_crops.inference.onnx_file import INPUT, LOGITS, MASK

OPSET = 17


class WholeGraph(nn.Module):
    """Everything between a decoded photo and its mask."""

    def __init__(self, model: nn.Module, card: ModelCard) -> None:
        super().__init__()
        self.model, self.stride, self.pad_colour = model, card.stride, card.pad_colour
        self.eval()

    def forward(self, photo: Tensor) -> tuple[Tensor, Tensor]:
        """Turn ``uint8`` RGB N×H×W×3 into a ``uint8`` N×H×W mask and N×C×H×W logits."""
        logits = self.logits(photo)
        return logits.argmax(1).to(torch.uint8), logits

    def logits(self, photo: Tensor) -> Tensor:
        """Return the logits of photos of any size, padded to the stride as the tiler pads them."""
        height, width = photo.shape[1:3]
        below, right = (
            (side + self.stride - 1) // self.stride * self.stride - side for side in (height, width)
        )
        x = photo.float().permute(0, 3, 1, 2)
        if self.pad_colour:
            colour = torch.tensor(self.pad_colour, dtype=x.dtype)[:, None, None]
            x = F.pad(x - colour, (0, right, 0, below)) + colour
        else:
            x = F.pad(x, (0, right, 0, below), mode="replicate")
        return pixel_logits(self.model, x)[:, :, :height, :width]


def trace(model: nn.Module, card: ModelCard, shape: Shape) -> onnx.ModelProto:
    """Trace at ``shape``, leaving batch, height and width free. Whether they really are must be checked."""
    file = io.BytesIO()
    free = {INPUT: (0, 1, 2), MASK: (0, 1, 2), LOGITS: (0, 2, 3)}
    with torch.no_grad(), warnings.catch_warnings(), _ExactEquals(), _swin_for_any_size(model):
        warnings.simplefilter("ignore")  # the tracer's doubts are settled by running the graph
        # The TorchScript exporter is deprecated, but torch.export takes seven times as long or more, and
        # `predict` waits for it.
        torch.onnx.export(
            WholeGraph(model, card),
            (torch.zeros((1, *shape, 3), dtype=torch.uint8),),
            file,  # type: ignore[arg-type]
            dynamo=False,
            opset_version=OPSET,
            input_names=[INPUT],
            output_names=[MASK, LOGITS],
            dynamic_axes={
                name: dict(zip(axes, ("batch", "height", "width"), strict=True))
                for name, axes in free.items()
            },
        )
    return onnx.load_from_string(file.getvalue())


def declare_sizes(graph: onnx.ModelProto, classes: int, fixed_shape: Shape | None, any_batch: bool) -> None:
    """State what the graph accepts, so that a runtime refuses any other size."""
    batch, (height, width) = "batch" if any_batch else 1, fixed_shape or ("height", "width")
    (photo,), (mask, logits) = graph.graph.input, graph.graph.output
    for value, kind, shape in (
        (photo, onnx.TensorProto.UINT8, (batch, height, width, 3)),
        (mask, onnx.TensorProto.UINT8, (batch, height, width)),
        (logits, onnx.TensorProto.FLOAT, (batch, classes, height, width)),
    ):
        value.CopyFrom(onnx.helper.make_tensor_value_info(value.name, kind, shape))


class _ExactEquals(TorchFunctionMode):
    """Exact equals of the functions that do not export."""

    def __torch_function__(self, func: Callable, types: Any, args: Sequence = (), kwargs: Any = None) -> Any:
        equals: dict[Callable, Callable] = {F.adaptive_avg_pool2d: _adaptive_average, F.max_unpool2d: _unpool}
        if func is F.interpolate and (kwargs or {}).get("antialias"):
            func = _antialiased
        return equals.get(func, func)(*args, **(kwargs or {}))


def _antialiased(x: Tensor, size: Any, scale_factor: Any, mode: str, **_: Any) -> Tensor:
    """Two matrix products give PyTorch's antialiased resize, with which ViTs fit their position embeddings."""
    if size is None:
        factors = scale_factor if isinstance(scale_factor, tuple | list) else (scale_factor, scale_factor)
        size = [int(side * factor) for side, factor in zip(x.shape[2:], factors, strict=True)]
    height, width = size if isinstance(size, tuple | list) else (size, size)
    return _filter_weights(x.shape[2], height, mode) @ x @ _filter_weights(x.shape[3], width, mode).T


def _filter_weights(length: int, resized: int, mode: str) -> Tensor:
    """Return the resized×length matrix of a triangle or cubic filter, which widens as an axis shrinks."""
    step = torch.as_tensor(length).float() / resized
    centres = (torch.arange(resized)[:, None] + 0.5) * step
    d = ((torch.arange(length) + 0.5 - centres) / step.clamp(min=1)).abs()
    cubic = torch.where(d < 1, (1.5 * d - 2.5) * d * d + 1, (((5 - d) * d - 8) * d + 4) / 2 * (d < 2))
    weights = cubic if mode == "bicubic" else (1 - d).clamp(min=0)
    return weights / weights.sum(1, keepdim=True)


def _unpool(x: Tensor, indices: Tensor, kernel_size: Any, output_size: Any = None, **_: Any) -> Tensor:
    down, across = kernel_size if isinstance(kernel_size, tuple | list) else (kernel_size, kernel_size)
    height, width = output_size[-2:] if output_size else (x.shape[2] * down, x.shape[3] * across)
    count, channels = x.shape[0], int(x.shape[1])
    flat = x.new_zeros((count, channels, height * width)).scatter(2, indices.flatten(2), x.flatten(2))
    return flat.view(count, channels, height, width)


def _adaptive_average(x: Tensor, output_size: Any) -> Tensor:
    """Two matrix products give PyTorch's own bins at any input size."""
    rows, columns = output_size if isinstance(output_size, tuple | list) else (output_size, output_size)
    if isinstance(rows, int) and rows == columns == 1:
        return torch.ops.aten.adaptive_avg_pool2d(x, [1, 1])
    height, width = x.shape[2:]
    across = x if columns is None else x @ _bin_means(width, columns).T
    return across if rows is None else _bin_means(height, rows) @ across


def _bin_means(length: int, bins: int) -> Tensor:
    """Return the bins×length matrix whose row i averages pixels ⌊i·length/bins⌋ to ⌈(i+1)·length/bins⌉."""
    pixel, index = torch.arange(length), torch.arange(bins)[:, None]
    inside = (((pixel + 1) * bins > index * length) & (pixel * bins < (index + 1) * length)).float()
    return inside / inside.sum(1, keepdim=True)


@contextmanager
def _swin_for_any_size(model: nn.Module) -> Iterator[None]:
    from mmseg.models.backbones.swin import ShiftWindowMSA  # importable only once the plugin is

    blocks = [module for module in model.modules() if type(module) is ShiftWindowMSA]
    for block in blocks:
        block.forward = partial(_shifted_window_attention, block)
    try:
        yield
    finally:
        for block in blocks:
            del block.forward


def _shifted_window_attention(block: Any, tokens: Tensor, shape: Shape) -> Tensor:
    """Upstream's takes ``int()`` of the batch size, which a trace freezes, and traces to twice the nodes."""
    (height, width), channels = shape, int(tokens.shape[2])
    side, shift = block.window_size, block.shift_size
    down, across = (height + side - 1) // side, (width + side - 1) // side
    rows, columns = down * side, across * side

    def windows(x: Tensor, depth: int) -> Tensor:
        return x.reshape(-1, side, across, side * depth).transpose(1, 2).reshape(-1, side * side, depth)

    def zone(length: int) -> Tensor:
        # After the shift, the last window of an axis holds pixels from both of its ends.
        return (torch.arange(length) >= length - shift).float()

    x = F.pad(tokens.reshape(-1, height, width, channels), (0, 0, 0, columns - width, 0, rows - height))
    mask = None
    if shift:
        x = x.roll((-shift, -shift), (1, 2))
        zones = windows(2 * zone(rows)[:, None] + zone(columns), 1)
        mask = (zones != zones.transpose(1, 2)).float() * -100.0
    x = block.w_msa(windows(x, channels), mask=mask)
    x = x.reshape(-1, across, side, side * channels).transpose(1, 2).reshape(-1, rows, columns, channels)
    if shift:
        x = x.roll((shift, shift), (1, 2))
    return x[:, :height, :width].flatten(1, 2)
