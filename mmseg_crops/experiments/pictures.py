"""The papers' two figures: predictions side by side, and loss curves of several optimisers."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure


def draw_side_by_side(draft: Path, columns: Mapping[str, Sequence[np.ndarray]]) -> None:
    """Draw a column of RGB pictures under each title."""
    first = next(iter(columns.values()))
    height = 2.2 * first[0].shape[0] / first[0].shape[1]
    figure = Figure(figsize=(2.2 * len(columns), min(height, 4) * len(first) + 0.4), layout="constrained")
    grid = figure.subplots(len(first), len(columns), squeeze=False)
    for axes, (title, pictures) in zip(grid.T, columns.items(), strict=True):
        axes[0].set_title(title, fontsize=10, parse_math=False)
        for axis, picture in zip(axes, pictures, strict=True):
            axis.imshow(picture)
            axis.set_axis_off()
    figure.savefig(draft, dpi=150)


def draw_losses(draft: Path, curves: Mapping[str, Sequence[Mapping[str, float]]]) -> None:
    """Plot the training loss of each named run, as a running mean: single batches would hide the trend."""
    figure = Figure(figsize=(6, 4), layout="constrained")
    axis = figure.subplots()
    for name, points in curves.items():
        steps, losses = zip(*((p["step"], p["loss"]) for p in points if "loss" in p), strict=True)
        span = max(1, len(losses) // 10)
        axis.plot(steps[span - 1 :], np.convolve(losses, np.full(span, 1 / span), "valid"), label=name)
    axis.set(xlabel="step", ylabel="training loss, mean over a tenth of the run")
    axis.legend()
    figure.savefig(draft, dpi=150)
