"""The doubt in one image, gathered while its logits pass by."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from mmseg_crops.imaging.photos import Shape
from mmseg_crops.inference.card import ModelCard, Seen
from mmseg_crops.inference.doubt.cells import GROUPS, SIDE, STEP, describe, pooled, sampled
from mmseg_crops.inference.doubt.plant_colours import plant_chances
from mmseg_crops.inference.doubt.stand import Stand
from mmseg_crops.inference.resample import best_class
from mmseg_crops.inference.tiler import Reader
from mmseg_crops.plants.classes import PlantClasses

#: A cell's share in each cause: three by the training photos, two by colours, and three of the whole image.
_CAUSES = (
    "The colours are unlike those of the training photos.",
    "The sharpness or the scale is unlike that of the training photos.",
    "The mask is unlike the labels of such parts of the training photos.",
    "Much that has the colours of plants is not in the mask.",
    "Much of the mask has the colours of soil.",
    "The plants are smaller and more numerous than in training, as if seen from higher up.",
    "It has far fewer pixels for each plant than the training photos.",
    "The model is unsure of most of the plants that it found.",
)
#: By colours alone: a colour is clear at these chances of 255, and this share of an image may disagree.
_CLEARLY_PLANT, _CLEARLY_SOIL, _DISAGREEING = 140, 40, 0.1
#: In octaves. Augmentation alone spreads the plants' sizes about as far.
LEAST_SPREAD = 0.7
#: An image that is enlarged this much more than the training photos were lacks detail that they had.
_MOST_ENLARGED = 2.2
#: Of the peaks of a model without masks.
_MOST_UNSURE = 0.6
#: A model that masks this share of an image has found its crop.
_SOME_CROP = 0.005
#: The plants of a larger image are not sized, which would take its whole mask.
_LARGEST_SIZED = 1 << 24


@dataclass(frozen=True)
class Doubt:
    """``score`` is 1 at the limit. Beyond it, ``note`` says why."""

    score: float = 0
    note: str = ""
    #: How far the plants are from the trained size, in units of its spread. None if there are no plants.
    misfit: float | None = None
    #: Whether the mask shows nothing at all, not even weeds.
    bare: bool = True
    #: Whether its colours alone nearly reach the limit, so that no other scale can help.
    of_colours: bool = False


@dataclass(frozen=True)
class DoubtMap:
    """The doubt in each cell of an image, by cause. It is NaN where there is no data."""

    cells: np.ndarray
    #: A cell's width and height, as shares of the image's.
    extent: np.ndarray

    def of(self, chosen: np.ndarray | slice = slice(None)) -> Doubt:
        """Judge some of the cells, by their flat indices."""
        cells = self.cells.reshape(-1, len(_CAUSES))[chosen]
        if not len(cells := cells[~np.isnan(cells[:, 0])]):
            return Doubt()
        causes = cells.mean(0, float) / (1 + len(cells) ** -0.5)  # the mean of a few cells varies more
        score = float(max(causes[:3].sum(), *causes[3:]))
        return Doubt(score, _CAUSES[causes.argmax()] if score > 1 else "", of_colours=bool(causes[0] > 0.8))

    def within(self, outline: Any, shape: Shape) -> Doubt:
        """Judge a polygon in the pixels of an image of ``shape``. A small one goes by the cells around it."""
        import shapely  # slow to import

        side = self.extent * shape[::-1]
        (left, top), (right, bottom) = np.reshape(outline.bounds, (2, 2)) / side
        rows, columns = np.meshgrid(
            *(
                np.arange(*np.clip([low - 1, high + 2], 0, count).astype(int))
                for low, high, count in zip((top, left), (bottom, right), self.cells.shape, strict=False)
            )
        )
        x, y = (columns + 0.5) * side[0], (rows + 0.5) * side[1]
        if (inside := shapely.contains_xy(outline, x, y)).sum() < 4:
            inside = shapely.contains_xy(outline.buffer(side.max()), x, y)
        return self.of((rows * self.cells.shape[1] + columns)[inside])

    def save(self, draft: Path) -> None:
        with draft.open("wb") as draft_file:
            np.savez_compressed(draft_file, cells=self.cells.astype(np.float16), extent=self.extent)

    @classmethod
    def load(cls, path: Path) -> DoubtMap:
        with np.load(path) as content:
            return cls(content["cells"], content["extent"])


def nearest(cells: np.ndarray, prototypes: np.ndarray) -> np.ndarray:
    """Return each cell's offset from the prototype that is most like it."""
    halves, columns = np.square(prototypes).sum(1) / 2, np.ascontiguousarray(prototypes.T)
    # A larger product would wake BLAS's threads, which then spin on the cores that run the network.
    parts = ((cells[at : at + 128] @ columns - halves).argmax(1) for at in range(0, len(cells), 128))
    return cells - prototypes[np.concatenate(list(parts))]


class Judge:
    """Serves an image of ``shape`` that the network sees at the size ``working``."""

    def __init__(self, card: ModelCard, shape: Shape, working: Shape) -> None:
        needed = math.prod(working if card.scale.enlarge else card.scale.working_shape)
        self._enlarged = math.sqrt(needed / math.prod(shape) / max(1, math.prod(card.scale.factors)))
        self._card, self._working, self._classes = card, working, _plant_classes(card.classes)
        grid = [side // SIDE for side in working]
        self._cells = np.full((*grid, len(_CAUSES)), np.nan, np.float32)
        sized = card.has_masks and not card.any_scale and math.prod(working) <= _LARGEST_SIZED
        self._plants = np.zeros(np.multiply(grid, SIDE // STEP), np.uint8) if sized else None
        self._plant_samples, self._bare = 0, True

    def watch(self, bands: Iterable[np.ndarray], columns: range, read: Reader) -> Iterator[np.ndarray]:
        """Pass on the bands of logits of some columns, and judge the cells that lie wholly within those."""
        first, last = -(-columns.start // SIDE), columns.stop // SIDE
        across, held, row, seen = range(first * SIDE, last * SIDE), [], 0, 0
        for band in bands:
            part = band[
                :, (STEP // 2 - seen) % STEP :: STEP, across.start - columns.start + STEP // 2 :: STEP
            ]
            held.append(best_class(np.ascontiguousarray(part[:, :, : len(across) // STEP])))
            seen += band.shape[1]
            if across and (count := seen // SIDE - row):
                ids, rest = np.split(np.concatenate(held), [count * SIDE // STEP])
                self._add(row, first, ids, *read(range(row * SIDE, (row + count) * SIDE), across))
                held, row = [rest], row + count
            yield band

    def _add(self, row: int, column: int, ids: np.ndarray, rgb: np.ndarray, valid: np.ndarray | None) -> None:
        found, plants = (ids > 0).view(np.uint8), self._classes.pixels(ids)
        cells = self._cells[row : row + len(rgb) // SIDE, column : column + rgb.shape[1] // SIDE]
        cells[:] = 0
        if seen := self._card.seen:
            squares = np.square(nearest(describe(rgb, found).reshape(-1, 9), _prototypes(seen)))
            by_group = np.add.reduceat(squares, [group.start for group in GROUPS], 1)
            # Shared out, so that a cell's causes add up to its distance.
            shares = by_group / (np.sqrt(by_group.sum(1, keepdims=True)) * seen.limit + 1e-6)
            cells[..., :3] = shares.reshape(*cells.shape[:2], 3)
        if self._card.has_masks and not (seen and cv2.countNonZero(plants) > 4 * _SOME_CROP * plants.size):
            # Every other sample, since `green` itself takes hardly longer than this check.
            chances = plant_chances(rgb[STEP // 2 :: 2 * STEP, STEP // 2 :: 2 * STEP])
            cells[..., 3] = pooled((chances > _CLEARLY_PLANT) & (ids[::2, ::2] == 0), 2 * STEP) / _DISAGREEING
            if not seen:
                cells[..., 4] = (
                    pooled((chances < _CLEARLY_SOIL) & (plants[::2, ::2] > 0), 2 * STEP) / _DISAGREEING
                )
        if valid is not None:
            cells[pooled(sampled(valid)) < 1] = np.nan
            plants = plants & sampled(valid)
        self._bare = self._bare and not found.any()
        self._plant_samples += cv2.countNonZero(plants)
        if self._plants is not None:
            top, left = row * SIDE // STEP, column * SIDE // STEP
            self._plants[top : top + len(plants), left : left + plants.shape[1]] = plants

    def verdict(self, confidence: float, centres: np.ndarray | None) -> tuple[Doubt, DoubtMap]:
        """Judge the image. ``centres`` is the table of its plants, in the network's pixels, if it has one."""
        card, cells, stand = self._card, self._cells, None
        if self._plants is not None:
            stand = Stand.in_mask(self._plants)
        elif centres is not None and not card.has_masks:
            stand = Stand.of_centres(centres, math.prod(self._working))
        size, spread, densest = _trained_stand(card)
        octaves = math.log2(stand.size / size) if stand and size else 0
        if not card.any_scale and self._finds_its_crop(confidence, octaves):
            cells[..., 3] *= 0  # so it may have learnt to leave weeds out
        wider = min(-octaves, math.log2(stand.density / densest)) if stand else 0
        coarser = 0 if card.any_scale else self._enlarged / _MOST_ENLARGED
        unsure = (
            (1 - confidence) / _MOST_UNSURE
            if not card.has_masks and centres is not None and centres[5:].size
            else 0
        )
        for cause, score in enumerate((wider, coarser, unsure), -3):
            cells[..., cause] = 2 * score * (score > 1)  # it holds for every part, however small
        mapped = DoubtMap(cells, SIDE / np.array(self._working[::-1]))
        return replace(mapped.of(), misfit=abs(octaves) / spread if stand else None, bare=self._bare), mapped

    def _finds_its_crop(self, confidence: float, octaves: float) -> bool:
        samples = np.isfinite(self._cells[..., 0]).sum() * (SIDE // STEP) ** 2
        sure = bool(self._card.seen) or (confidence > 0.75 and octaves > -1)
        return sure and self._plant_samples > _SOME_CROP * samples


def _trained_stand(card: ModelCard) -> tuple[float | None, float, float]:
    """Return the typical size, its spread in octaves, and the most plants on a million pixels."""
    if card.seen:
        return card.seen.size, card.seen.spread, card.seen.densest
    diameter = card.scale.plant_diameter and card.scale.plant_diameter * math.prod(card.scale.factors) ** 0.5
    size = card.counting.size if card.counting and not card.has_masks else diameter
    return size, LEAST_SPREAD, 0.25e6 / (size or 1) ** 2


@lru_cache(8)
def _plant_classes(names: tuple[str, ...]) -> PlantClasses:
    return PlantClasses.choose(names)


@lru_cache(8)
def _prototypes(seen: Seen) -> np.ndarray:
    return np.array(seen.prototypes, np.float32)
