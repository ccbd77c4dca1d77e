"""Generated photos of kale-like rosettes on weedy soil, with exact labels.

They show that the pipeline works. They say nothing about accuracy in a field.
"""

from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from mmseg_crops.core.output_folder import OutputFolder
from mmseg_crops.imaging.masks import default_palette, write_mask

CLASSES = ("background", "leaf", "bulb")
_BACKGROUND, _LEAF, _BULB = range(3)
_GOLDEN_ANGLE = 2.39996


def make_sample(folder: str | Path, photos: int, shape: tuple[int, int] = (384, 512), seed: int = 0) -> None:
    """Write ``images/`` and ``masks/``, which ``prepare`` reads. Weeds are background."""
    with OutputFolder(Path(folder)) as out:
        for index in range(photos):
            rgb, mask = make_photo(shape, np.random.default_rng([seed, index]))
            with out.writing(out.root / "images" / f"kale_{index:03d}.jpg") as draft:
                Image.fromarray(rgb).save(draft, quality=92)
            palette = default_palette(len(CLASSES))
            out.write(out.root / "masks" / f"kale_{index:03d}.png", write_mask, mask, CLASSES, palette)


def make_photo(shape: tuple[int, int], rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return one photo and its mask. Plants grow with the photo's shorter side and do not touch."""
    bed = _Bed(shape, rng)
    side = min(shape)
    for _ in range(rng.integers(8, 18)):
        bed.weed(rng.uniform(0, 1, 2) * shape, side * rng.uniform(0.025, 0.06))
    plants: list[tuple[np.ndarray, float]] = []
    for _ in range(rng.integers(12, 40)):
        radius = side * rng.uniform(0.17, 0.26)
        centre = rng.uniform(0.8 * radius, np.subtract(shape, 0.8 * radius))
        if all(np.hypot(*(centre - other)) > 1.12 * (radius + reach) for other, reach in plants):
            plants.append((centre, radius))
            bed.rosette(centre, radius)
    light = rng.uniform(0.88, 1.12) * rng.uniform(0.97, 1.03, 3) * (1 + 0.04 * bed.noise(side)[..., None])
    return (bed.rgb * light).clip(0, 255).astype(np.uint8), bed.mask


class _Bed:
    """A patch of soil, and the mask of what is painted on it."""

    def __init__(self, shape: tuple[int, int], rng: np.random.Generator) -> None:
        self.rng = rng
        self.mask = np.zeros(shape, np.uint8)
        side = min(shape)
        clods = sum(self.noise(side / cells) * side / cells for cells in (12, 30, 70, 160))
        relief = np.add(*np.gradient(clods))
        shade = 1 + 0.045 * relief + 0.05 * self.noise(side / 4) + 0.035 * self.noise(1)
        soil = np.array([122, 96, 72]) * rng.uniform(0.85, 1.15) * rng.uniform(0.96, 1.04, 3)
        self.rgb = (shade[..., None] * soil).astype(np.float32)
        for _ in range(rng.integers(6, 14)):  # straw and pebbles
            length = side * rng.uniform(0.01, 0.07)
            colour = np.array([176, 158, 126]) * rng.uniform(0.8, 1.1)
            self.blade(rng.uniform(0, 1, 2) * shape, rng.uniform(0, 7), length, side * 0.005, colour)

    def noise(self, grain: float) -> np.ndarray:
        """Return smooth noise with features of about ``grain`` pixels."""
        height, width = self.mask.shape
        cells = [int(side / max(grain, 1)) + 2 for side in (height, width)]
        coarse = self.rng.standard_normal(cells, np.float32)
        return cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)

    def weed(self, centre: np.ndarray, radius: float) -> None:
        """Paint a tuft of grass or a broad-leaved seedling."""
        rng = self.rng
        colour = np.array([112, 150, 52]) * rng.uniform(0.8, 1.15)
        reach, width = (1.7, 0.07) if rng.random() < 0.5 else (1.0, 0.27)
        start = rng.uniform(0, 7)
        for index in range(rng.integers(3, 7)):
            length = radius * reach * rng.uniform(0.6, 1)
            self.blade(centre, start + index * _GOLDEN_ANGLE, length, radius * width, colour)

    def rosette(self, centre: np.ndarray, radius: float) -> None:
        """Paint a spiral of blue-green leaves, oldest first, and a head of pale, folded ones."""
        rng = self.rng
        old = np.array([54, 104, 84]) * rng.uniform(0.9, 1.1, 3)
        young = np.array([96, 148, 116]) * rng.uniform(0.95, 1.05, 3)
        angle = rng.uniform(0, 7)
        for age in np.linspace(0, 1, rng.integers(13, 19)):
            angle += _GOLDEN_ANGLE + rng.normal(0, 0.1)
            length = radius * (1 - 0.42 * age**1.5) * rng.uniform(0.9, 1.03)
            colour = (old + (young - old) * age) * rng.uniform(0.93, 1.07)
            self.blade(centre, angle, length, length * rng.uniform(0.27, 0.33), colour, _LEAF)
        head = radius * rng.uniform(0.27, 0.36)
        pale = np.array([176, 204, 136]) * rng.uniform(0.96, 1.04, 3)
        for fold in np.linspace(0, 1, 9):
            angle += _GOLDEN_ANGLE
            size = head * (1 - 0.6 * fold)
            base = centre - 0.55 * size * np.array([np.sin(angle), np.cos(angle)])
            self.blade(base, angle, 1.55 * size, 0.78 * size, pale * (0.88 + 0.24 * fold), _BULB)

    def blade(
        self,
        base: np.ndarray,
        angle: float,
        length: float,
        half_width: float,
        colour: np.ndarray,
        label: int = _BACKGROUND,
    ) -> None:
        """Paint one leaf from its base outwards, with veins and a soft shadow."""
        sin, cos = float(np.sin(angle)), float(np.cos(angle))
        ends = np.array([base, base + length * np.array([sin, cos])])
        margin = 1.3 * half_width + 0.15 * length + 2
        top, left = np.maximum(ends.min(0) - margin, 0).astype(int)
        bottom, right = np.minimum(ends.max(0) + margin, self.mask.shape).astype(int)
        if bottom <= top or right <= left:
            return
        y = np.arange(top, bottom, dtype=np.float32)[:, None] - float(base[0])
        x = np.arange(left, right, dtype=np.float32) - float(base[1])
        length, half_width = float(length), float(half_width)
        along = (x * cos + y * sin) / length
        across = (y * cos - x * sin - self.rng.uniform(-0.1, 0.1) * length * along**2) / half_width

        # A crop leaf is widest near its tip, and its edge is frilled.
        inside = along.clip(0, 1) ** (1.7 if label == _LEAF else 1)
        outline = np.hypot(2 * inside - 1 + 2 * (along - along.clip(0, 1)), across)
        bearing = np.arctan2(across, 2 * inside - 1)
        frill = np.sin(13 * bearing + self.rng.uniform(0, 7)) + 0.5 * np.sin(29 * bearing)
        frill *= {_LEAF: 0.055, _BULB: 0.015}.get(label, 0)
        cover = ((1 + frill - outline) * half_width + 0.5).clip(0, 1) * (along > 0)

        midrib = np.exp(-((across / (0.11 - 0.08 * inside)) ** 2))
        veins = np.cos(17 * (along - 0.22 * np.abs(across))) ** 2
        pallor = (0.6 * midrib + 0.2 * veins**8 + 0.25 * outline.clip(0, 1) ** 10)[..., None]
        shade = 0.8 + 0.3 * along + 0.11 * np.tanh(4 * across) * cos - 0.05 * veins + 1.3 * frill * outline**2
        paint = shade[..., None] * (colour + pallor * (0.4 * colour + 42)).astype(np.float32)

        patch = self.rgb[top:bottom, left:right]
        drop = max(1, round(0.03 * length))
        shadow = cv2.blur(np.pad(cover, ((drop, 0), (drop, 0)))[:-drop, :-drop], (3 * drop, 3 * drop))
        patch *= 1 - (0.22 if label == _BULB else 0.42) * shadow[..., None]
        patch += cover[..., None] * (paint - patch)
        self.mask[top:bottom, left:right][cover > 0.5] = label
