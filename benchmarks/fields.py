"""Fields with a known count, composed of real plant masks."""

from pathlib import Path

import cv2
import numpy as np


def cropped(shape: np.ndarray) -> np.ndarray:
    """Return the bounding box of a mask, as booleans."""
    left, top, width, height = cv2.boundingRect(shape.astype(np.uint8))
    return shape[top : top + height, left : left + width] > 0


def real_plants(folder: Path) -> list[np.ndarray]:
    """Read the one plant of each mask in a folder of CWF-788 masks."""
    return [cropped(cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)) for path in sorted(folder.glob("*.png"))]


def turned(plant: np.ndarray, rng: np.random.Generator, scale: float = 1.0) -> np.ndarray:
    """Return a plant at a random angle."""
    side = int(np.hypot(*plant.shape) * scale) + 4
    matrix = cv2.getRotationMatrix2D((plant.shape[1] / 2, plant.shape[0] / 2), rng.uniform(0, 360), scale)
    matrix[:, 2] += side / 2 - np.array(plant.shape[::-1]) / 2
    return cropped(cv2.warpAffine(plant.astype(np.uint8) * 255, matrix, (side, side)) > 127)


def clump(plants: list[np.ndarray], rng: np.random.Generator, most: float = 0.15) -> np.ndarray:
    """Slide each plant into the earlier ones until a random share, up to ``most``, of the smaller is covered.

    Returns the plants' numbers, from 1.
    """
    owners = plants[0].astype(np.uint8)
    for number, plant in enumerate(plants[1:], 2):
        height, width = plant.shape
        owners = np.pad(owners, ((height, height), (width, width)))
        taken = owners > 0
        host = rng.integers(max(1, number - 2), number)
        rows, columns = np.nonzero(owners == host)
        limit = rng.uniform(0, most) * min(plant.sum(), len(rows))
        direction = np.exp(1j * rng.uniform(0, 2 * np.pi))
        centred = complex(columns.mean() - width / 2, rows.mean() - height / 2)
        touching = False
        for distance in range(max(owners.shape), 0, -1 - min(plant.shape) // 60):
            spot = centred + distance * direction
            top, left = round(spot.imag), round(spot.real)
            trial = np.s_[top : top + height, left : left + width]
            if min(top, left) < 0 or taken[trial].shape != plant.shape:
                continue
            covered = np.count_nonzero(taken[trial] & plant)
            if covered > limit and touching:
                break
            window, touching = trial, covered > 0
        owners[window][plant] = number
        left, top, width, height = cv2.boundingRect(owners)
        owners = owners[top : top + height, left : left + width]
    return owners


def field(plants: list[np.ndarray], rng: np.random.Generator, count: int = 60) -> np.ndarray:
    """Return a 0/1 mask of ``count`` plants."""
    return (numbered_field(plants, rng, count) > 0).view(np.uint8)


def numbered_field(plants: list[np.ndarray], rng: np.random.Generator, count: int) -> np.ndarray:
    """Return a mask of the plants' numbers. Half of them overlap a neighbour, in twos and some threes."""
    groups = [1] * (count - count // 2)
    while (left := count - sum(groups)) > 0:
        groups.append(left if left < 4 else 3 if left > 4 and rng.random() < 0.2 else 2)
    shapes = [
        clump([turned(plants[i], rng) for i in rng.integers(len(plants), size=size)], rng) for size in groups
    ]
    side = int(np.sqrt(3 * sum(shape.size for shape in shapes)))
    mask = np.zeros((side, side), np.uint8)
    for shape in sorted(shapes, key=np.size, reverse=True):
        # Free plants may stand as close as two pixels to each other.
        keep_out = cv2.dilate(np.pad(shape > 0, 2).astype(np.uint8), np.ones((5, 5), np.uint8))
        while True:
            top, left = rng.integers(side - np.array(keep_out.shape))
            window = mask[top : top + keep_out.shape[0], left : left + keep_out.shape[1]]
            if not (window * keep_out).any():
                window[2:-2, 2:-2] |= np.where(shape, shape + mask.max(), 0).astype(np.uint8)
                break
    return mask
