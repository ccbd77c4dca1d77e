"""Augmentation that makes up the scenes which public data sets lack. Every class but the first is a plant.

Each step follows ``RandomView`` in the pipeline of a ``CropDataset``, and works on its BGR crop.
"""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
from mmcv.transforms import BaseTransform
from mmseg.registry import TRANSFORMS
from numpy.random import choice, rand, randint, uniform

from mmseg_crops.datasets.transforms import RandomView, other_photo, paste, plant_pixels
from mmseg_crops.imaging.masks import IGNORE

#: RGB of leaves: yellow-green, green, dark green, blue-green, waxy grey-blue, purple and dark red.
_LEAVES = np.array(
    [
        (150, 165, 60),
        (85, 140, 60),
        (45, 80, 45),
        (95, 145, 135),
        (115, 140, 150),
        (95, 55, 95),
        (100, 50, 60),
    ]
)
_LEAF_CHANCES = (0.2, 0.22, 0.15, 0.17, 0.12, 0.1, 0.04)
#: RGB of soils: loam, sand, laterite, peat, chalk, straw and ochre.
_SOILS = np.array(
    [
        (120, 100, 80),
        (195, 175, 140),
        (140, 80, 55),
        (45, 40, 38),
        (175, 175, 172),
        (180, 160, 105),
        (150, 125, 70),
    ]
)


class _Sometimes(BaseTransform):
    moves_plants = True

    def __init__(self, prob: float) -> None:
        self.prob = prob

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        if rand() < self.prob:
            self.change(results)
        return results

    def change(self, results: dict[str, Any]) -> None:
        raise NotImplementedError


@TRANSFORMS.register_module()
class RandomCanopy(_Sometimes):
    """Close the canopy with up to ``layers`` of other photos' plants, each shading what lies below."""

    def __init__(self, prob: float = 0.2, layers: int = 8, zoom: Sequence[float] = (0.5, 2)) -> None:
        super().__init__(prob)
        self.layers, self.zoom = layers, zoom

    def change(self, results: dict[str, Any]) -> None:
        view, source = RandomView(len(results["img"]), 180, self.zoom, focus=1), other_photo(self, results)
        for _ in range(randint(1, self.layers + 1)):
            source = source if rand() < 0.7 else other_photo(self, results)
            layer = view(dict(source))
            leaves = plant_pixels(layer["gt_seg_map"])
            shade = cv2.blur(np.roll(leaves, randint(-5, 6, 2), (0, 1)), (7, 7))
            results["img"] = _mixed(
                results["img"], cv2.convertScaleAbs(results["img"], alpha=uniform(0.5, 1)), shade
            )
            paste(layer, leaves, results)


@TRANSFORMS.register_module()
class RandomSeedlings(_Sometimes):
    """Add another photo's plants, shrunk until their leaves blend with the soil as small weeds' do."""

    def change(self, results: dict[str, Any]) -> None:
        size = len(results["img"])
        other = RandomView(randint(2, 5) * size, 180, focus=1)(other_photo(self, results))
        photo, share = (
            cv2.resize(part, (size, size), interpolation=cv2.INTER_AREA)
            for part in (other["img"], plant_pixels(other["gt_seg_map"]))
        )
        results["img"] = _mixed(results["img"], photo, cv2.convertScaleAbs(share, alpha=uniform(0.6, 1.5)))
        # People outline a small leaf generously.
        results["gt_seg_map"] = np.where(share > 50, np.uint8(1), results["gt_seg_map"])


@TRANSFORMS.register_module()
class RandomLeafColour(_Sometimes):
    """Give the plants the colour of another crop, from yellow-green to blue-green and purple."""

    def change(self, results: dict[str, Any]) -> None:
        colour = _LEAVES[choice(len(_LEAVES), p=_LEAF_CHANCES)]
        _recolour(results, plant_pixels(results["gt_seg_map"]), colour)


@TRANSFORMS.register_module()
class RandomGround(_Sometimes):
    """Give the soil another colour, or cover it with mulch film or a tray. Add litter in any colour."""

    def change(self, results: dict[str, Any]) -> None:
        mask, size = results["gt_seg_map"], len(results["img"])
        if rand() < 0.55:
            _recolour(results, cv2.inRange(mask, np.array(0), np.array(0)), _SOILS[randint(len(_SOILS))])
            return
        ground, covered = results["img"].copy(), np.zeros_like(mask)
        if (kind := rand()) < 0.65:
            ground, covered = (_film if kind < 0.4 else _tray)(size)
        for _ in range(randint(0 if kind < 0.65 else 1, 6)):
            _draw_litter(ground, covered)
        covered &= ~plant_pixels(mask)
        results["img"] = _mixed(results["img"], cv2.blur(ground, (2, 2)), cv2.blur(covered, (2, 2)))
        results["gt_seg_map"] = mask & ~covered


@TRANSFORMS.register_module()
class RandomShadow(_Sometimes):
    """Cast a hard shadow, which the sky tints blue."""

    def change(self, results: dict[str, Any]) -> None:
        size = len(results["img"])
        shape = cv2.inRange(_noise(size, randint(2, 9), randint(2, 9)), np.array(0.0), np.array(9.0))
        light = uniform(0.25, 0.65) * np.array([1.25, 1, 0.85]) ** rand()
        dark = cv2.transform(results["img"], np.diag(light))
        results["img"] = _mixed(results["img"], dark, cv2.blur(shape, (randint(1, 6),) * 2))


@TRANSFORMS.register_module()
class RandomCamera(_Sometimes):
    """Change contrast and sharpness, fade and smear the colours, and compress as JPEG."""

    def change(self, results: dict[str, Any]) -> None:
        curve = 255 * np.linspace(0, 1, 256) ** np.exp(uniform(-0.4, 0.4))
        photo = cv2.LUT(results["img"], curve.round().astype(np.uint8))
        if rand() < 0.6:
            split = cv2.cvtColor(photo, cv2.COLOR_BGR2YCrCb)
            vivid, smeared = uniform(0.35, 1), cv2.GaussianBlur(split, (0, 0), uniform(0.5, 2))
            split[..., 1:] = cv2.convertScaleAbs(smeared, alpha=vivid, beta=128 * (1 - vivid))[..., 1:]
            photo = cv2.cvtColor(split, cv2.COLOR_YCrCb2BGR)
        soft, amount = cv2.GaussianBlur(photo, (0, 0), uniform(0.6, 1.5)), uniform(-0.7, 1)
        photo = cv2.addWeighted(photo, 1 - amount, soft, amount, 0)
        if rand() < 0.4:
            _, jpeg = cv2.imencode(".jpg", photo, [cv2.IMWRITE_JPEG_QUALITY, randint(40, 95)])
            photo = np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_COLOR))
        results["img"] = photo


def _mixed(photo: np.ndarray, other: np.ndarray, share: np.ndarray) -> np.ndarray:
    """Blend in ``other``, by a ``share`` from 0 to 255."""
    weight = share * np.float32(1 / 255)
    return cv2.blendLinear(other, photo, weight, 1 - weight)


def _recolour(results: dict[str, Any], where: np.ndarray, rgb: np.ndarray) -> None:
    """Move the mean colour of some pixels near ``rgb``, unless many are unlabelled and would keep theirs."""
    if not where.any() or np.mean(results["gt_seg_map"] == IGNORE) > 0.1:
        return
    wanted, photo = rgb[::-1] * uniform(0.93, 1.07, 3) * uniform(0.7, 1.35), results["img"]
    now, kept = np.maximum(cv2.mean(photo, where)[:3], 8), uniform(0.2, 0.8)
    # A part of each pixel's own hue stays; the rest follows its brightness.
    matrix = kept * np.diag(wanted / now) + (1 - kept) * np.outer(wanted, np.ones(3)) / now.sum()
    results["img"] = _mixed(photo, cv2.transform(photo, matrix), cv2.GaussianBlur(where, (3, 3), 0))


def _noise(size: int, down: int, across: int) -> np.ndarray:
    return cv2.resize(
        np.random.randn(down, across).astype(np.float32), (size, size), None, 0, 0, cv2.INTER_CUBIC
    )


def _film(size: int) -> tuple[np.ndarray, np.ndarray]:
    """Return black, silver or white film with creases that shine, and where it lies."""
    creases = np.abs(_noise(size, randint(2, 6), randint(4, 30))) + 0.5 * np.abs(_noise(size, 12, 12))
    grey = choice([25, 45, 70, 130, 200]) * (1 + 0.15 * _noise(size, 4, 4))
    grey += uniform(20, 150) * np.exp(-4 * creases) + 2 * _noise(size, size, size)
    tint = np.array([1.15, 1.04, 1]) ** uniform(-0.3, 1.3)
    film = (grey[..., None] * tint).clip(0, 255).astype(np.uint8)
    covered = np.full((size, size), 255, np.uint8)
    covered[:, : max(0, randint(-size, size // 2))] = 0
    turns = randint(4)
    return np.rot90(film, turns).copy(), np.rot90(covered, turns).copy()


def _tray(size: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the plastic of a tray, and where its walls are."""
    pitch = randint(20, 90)
    down, across = np.abs((np.indices((size, size)) + randint(pitch)) % pitch / pitch - 0.5)
    walls = (np.hypot(down, across) if rand() < 0.4 else np.maximum(down, across)) > uniform(0.35, 0.46)
    return _film(size)[0], walls.view(np.uint8) * np.uint8(255)


def _draw_litter(ground: np.ndarray, covered: np.ndarray) -> None:
    """Draw a label, a peg or a hose. None is as green as a leaf."""
    hue = choice([randint(0, 24), randint(102, 125)])
    hsv = np.array(
        [[[hue, choice([randint(15), randint(45), randint(100, 256)]), min(randint(30, 420), 255)]]], np.uint8
    )
    colour, size = cv2.cvtColor(hsv, cv2.COLOR_HSV2BGR)[0, 0].tolist(), len(covered)
    sides = (uniform(8, 110), uniform(8, 110)) if rand() < 0.5 else (3 * size, uniform(2, 12))
    corners = cv2.boxPoints((uniform(0, size, 2).tolist(), sides, uniform(0, 180))).astype(np.int32)
    cv2.fillConvexPoly(ground, corners, colour)
    cv2.fillConvexPoly(covered, corners, 255)
    if min(sides) > 30:
        cv2.putText(
            ground,
            str(randint(1000)),
            (corners.mean(0).astype(int) - (20, -8)).tolist(),
            0,
            0.7,
            (60, 55, 55),
            2,
        )
