"""Stand-ins, during a trace, for the operators and layers that do not export or that freeze a size."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

from mmseg_crops.imaging.photos import Shape


class ExactEquals(TorchFunctionMode):
    """Exact equals of the functions that do not export."""

    def __torch_function__(self, func: Callable, types: Any, args: Sequence = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        equals: dict[Callable, Callable] = {
            F.adaptive_avg_pool2d: _adaptive_average,
            F.max_unpool2d: _unpool,
            F.multi_head_attention_forward: _attention,
            torch.diag: _diagonal,
        }
        if func is F.interpolate and kwargs.get("antialias"):
            func = _antialiased
        return equals.get(func, func)(*args, **kwargs)


def _attention(*args: Any, **kwargs: Any) -> tuple[Tensor, Tensor | None]:
    """PyTorch's own freezes the number of tokens in a trace, and with it the photo's size."""
    bound = inspect.signature(F.multi_head_attention_forward).bind(*args, **kwargs)
    bound.apply_defaults()
    given = bound.arguments
    rare = ("bias_k", "key_padding_mask", "attn_mask", "static_k", "static_v", "q_proj_weight")
    if given["add_zero_attn"] or given["query"].ndim != 3 or any(given[name] is not None for name in rare):
        return F.multi_head_attention_forward(*args, **kwargs)
    heads, width = given["num_heads"], given["embed_dim_to_check"]
    biases = [None] * 3 if given["in_proj_bias"] is None else given["in_proj_bias"].split(width)
    query, key, value = (
        F.linear(x, weight, bias)
        .reshape(-1, x.shape[1] * heads, width // heads)
        .transpose(0, 1)  # (N·heads)×L×D
        for x, weight, bias in zip(
            (given[n] for n in ("query", "key", "value")),
            given["in_proj_weight"].split(width),
            biases,
            strict=True,
        )
    )
    shares = (query * (width // heads) ** -0.5 @ key.transpose(1, 2)).softmax(-1)
    batch = given["query"].shape[1]
    mixed = (shares @ value).transpose(0, 1).reshape(-1, batch, width)
    shares = shares.reshape(batch, heads, -1, shares.shape[-1])
    output = F.linear(mixed, given["out_proj_weight"], given["out_proj_bias"])
    return output, shares.mean(1) if given["average_attn_weights"] else shares


def _diagonal(values: Tensor, diagonal: int = 0) -> Tensor:
    if values.ndim != 1 or diagonal:
        return torch.diag(values, diagonal)
    places = torch.arange(values.shape[0])
    return torch.where(places[:, None] == places, values, 0.0)


def _antialiased(x: Tensor, size: Any, scale_factor: Any, mode: str, **_: Any) -> Tensor:
    """Two matrix products give PyTorch's antialiased resize, which ViTs use on position embeddings."""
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
def swin_for_any_size(model: nn.Module) -> Iterator[None]:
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
