"""The one tiler: overlapping tiles in, blended logits out, a band of rows at a time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from mmseg_crops.core.parallel import parallel_map
from mmseg_crops.imaging.masks import Colour
from mmseg_crops.imaging.photos import Shape
from mmseg_crops.inference.backends.protocol import Backend
from mmseg_crops.inference.card import ModelCard
from mmseg_crops.inference.peaks import CELL

#: Gives the RGB of some rows and columns at the network's scale, and where it holds data (None: everywhere).
Reader = Callable[[range, range], tuple[np.ndarray, np.ndarray | None]]
#: Pixels up to which any photo goes in whole, if its model's config says so. Tiles bound the memory beyond.
WHOLE_PIXELS = 1 << 21


@dataclass(frozen=True)
class Span:
    """Where a tile lies along one axis, and its share of each pixel there."""

    pixels: range
    weights: np.ndarray


def round_up(length: int, step: int) -> int:
    """Return the smallest multiple of ``step`` that holds ``length``."""
    return -(-length // step) * step


def tile_shape(card: ModelCard, shape: Shape) -> Shape:
    """Return the size of the tiles for an image that has ``shape`` at the network's scale."""
    window = card.window or card.scale.working_shape
    like_working = shape[0] * shape[1] <= 1.1 * window[0] * window[1] and max(shape) <= 2 * max(window)
    if card.window is None and (like_working or (card.scale.resize and shape[0] * shape[1] <= WHOLE_PIXELS)):
        window = shape
    height, width = (round_up(min(pair), card.stride) for pair in zip(shape, window, strict=True))
    return height, width


def tile_grid(card: ModelCard, shape: Shape, tile: Shape) -> tuple[list[Span], list[Span]]:
    """Return where the tiles lie, down and across."""
    down, across = (
        spans(length, side, card.stride, step, CELL if card.counting else 1)
        for length, side, step in zip(shape, tile, card.window_step or (None, None), strict=True)
    )
    return down, across


def spans(length: int, tile: int, stride: int, step: int | None = None, cell: int = 1) -> list[Span]:
    """Cover ``length`` pixels with evenly spread tiles whose tapered weights sum to 1 at every pixel.

    Each starts at a multiple of ``cell``.
    """
    if length <= tile:
        return [Span(range(length), np.ones(length, np.float32))]
    # Tiles that start on the network's stride pool the same pixels together as the whole photo would.
    unit = stride if tile >= 4 * stride and tile % stride == 0 else cell
    overlap = (tile // 4 if step is None else max(0, tile - step)) // unit
    last = round_up(length - tile, unit) // unit
    count = -(-last // (tile // unit - overlap)) + 1
    starts = np.round(np.linspace(0, last, count)).astype(int) * unit
    taper = np.sin(np.pi * (np.arange(tile) + 0.5) / tile) ** 2
    total = np.zeros(starts[-1] + tile)
    for start in starts:
        total[start : start + tile] += taper
    covered = [range(start, min(start + tile, length)) for start in starts.tolist()]
    return [Span(r, (taper[: len(r)] / total[r.start : r.stop]).astype(np.float32)) for r in covered]


def blended_rows(
    backend: Backend, read: Reader, shape: Shape, tile: Shape, card: ModelCard, columns: range
) -> Iterator[np.ndarray]:
    """Yield the logits of ``columns`` from top to bottom, as C×rows×columns bands.

    Only one row of tiles is held at a time, and tiles without data never reach the network.
    """
    (down, across), classes = tile_grid(card, shape, tile), card.planes
    if len(down) == len(across) == 1:
        rgb, _ = read(down[0].pixels, across[0].pixels)
        (logits,) = backend(padded(rgb, tile, card.pad_colour)[None])
        yield logits[:, : shape[0], columns.start : columns.stop]
        return
    across = [s for s in across if s.pixels.start < columns.stop and s.pixels.stop > columns.start]
    reach = range(across[0].pixels.start, across[-1].pixels.stop)
    places = [slice(s.pixels.start - reach.start, s.pixels.stop - reach.start) for s in across]
    carried = np.zeros((classes, 0, len(reach)), np.float32)
    ends = [row.pixels.start for row in down[1:]] + [shape[0]]
    pixels = parallel_map(lambda row: read(row.pixels, reach), down, threads=1)
    for row, end, (rgb, valid) in zip(down, ends, pixels, strict=True):
        band = np.zeros((classes, len(row.pixels), len(reach)), np.float32)
        wanted = [i for i, place in enumerate(places) if valid is None or valid[:, place].any()]
        group = 4 * backend.lanes
        for first in range(0, len(wanted), group):
            batch = wanted[first : first + group]
            tiles = np.stack([padded(rgb[:, places[i]], tile, card.pad_colour) for i in batch])
            for i, logits in zip(batch, backend(tiles), strict=True):
                weights = across[i].weights
                band[:, :, places[i]] += logits[:, : len(row.pixels), : len(weights)] * weights
        band *= row.weights[:, None]
        band[:, : carried.shape[1]] += carried
        done = end - row.pixels.start
        carried = band[:, done:].copy()
        yield band[:, :done, columns.start - reach.start : columns.stop - reach.start]


def padded(rgb: np.ndarray, tile: Shape, colour: Colour | None = None) -> np.ndarray:
    """Fill up to the tile's size with ``colour`` or the last row and column, as an exported graph does."""
    below, right = tile[0] - rgb.shape[0], tile[1] - rgb.shape[1]
    border = cv2.BORDER_CONSTANT if colour else cv2.BORDER_REPLICATE
    if not (below or right):
        return rgb
    return cv2.copyMakeBorder(rgb, 0, below, 0, right, border, value=colour or (0, 0, 0))


def tiles_for(card: ModelCard, working: Shape) -> int:
    """Return how many tiles cover an image that has the size ``working`` at the network's scale."""
    down, across = tile_grid(card, working, tile_shape(card, working))
    return len(down) * len(across)
