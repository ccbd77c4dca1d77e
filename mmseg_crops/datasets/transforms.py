"""Augmentation, at one pass over the crop for each step."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
from mmcv.transforms import BaseTransform
from mmseg.registry import TRANSFORMS

from mmseg_crops.core.errors import UsageError
from mmseg_crops.datasets.plants import MARGIN, PLANTS
from mmseg_crops.imaging.centres import CLASS, PLACE, as_plants, inside, moved, pixels_under
from mmseg_crops.imaging.masks import IGNORE
from mmseg_crops.imaging.photos import Shape


@TRANSFORMS.register_module()
class RandomView(BaseTransform):
    """Crop, rotate, zoom and flip in one warp. Beyond its edges the photo is mirrored, labels and all.

    Args:
        size: Side of the square crop.
        degrees: The largest rotation either way.
        zoom: The least and the greatest magnification.
        flip: Mirror along each axis half of the time.
        focus: The share of crops placed on a plant. Every class in the photo is then as likely as another,
            however few its pixels.
        plain: The share of crops that are neither turned nor zoomed. They stay as sharp as the photos, and
            keep the direction of their rows.
    """

    moves_plants = True

    def __init__(
        self,
        size: int,
        degrees: float = 0,
        zoom: Sequence[float] = (1, 1),
        flip: bool = True,
        focus: float = 0,
        plain: float = 0,
    ) -> None:
        self.size, self.degrees, self.zoom, self.flip, self.focus = size, degrees, zoom, flip, focus
        self.plain = plain

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        angle = np.radians(np.random.uniform(-self.degrees, self.degrees))
        step = 1 / np.exp(np.random.uniform(*np.log(self.zoom)))  # photo pixels for each crop pixel
        if self.plain and np.random.rand() < self.plain:
            angle, step = 0, 1
        signs = np.random.choice([-1, 1], 2) if self.flip else np.ones(2)
        axes = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]) * signs * step
        centre = self._centre(results["gt_seg_map"], results.get(PLANTS, as_plants()), self.size * step)
        origin = centre - axes.sum(1) * (self.size - 1) / 2
        to_photo = np.column_stack([axes, origin.round()])  # whole pixels: a plain crop stays sharp

        def warp(pixels: np.ndarray, flags: int) -> np.ndarray:
            flags |= cv2.WARP_INVERSE_MAP
            return cv2.warpAffine(
                pixels, to_photo, (self.size,) * 2, flags=flags, borderMode=cv2.BORDER_REFLECT
            )

        if PLANTS in results:
            plants = _mirrored(
                results[PLANTS], results["gt_seg_map"].shape, centre, (self.size + MARGIN) * step
            )
            results[PLANTS] = inside(
                moved(plants, cv2.invertAffineTransform(to_photo)), (self.size,) * 2, MARGIN
            )
        results["img"] = warp(results["img"], cv2.INTER_LINEAR)
        for key in {"gt_seg_map", *results.get("seg_fields", ())}:
            results[key] = warp(results[key], cv2.INTER_NEAREST)
        results["img_shape"] = (self.size, self.size)
        return results

    def _centre(self, mask: np.ndarray, plants: np.ndarray, reach: float) -> np.ndarray:
        """Draw a centre (x, y) that keeps a crop of side ``reach`` inside the photo, if it fits."""
        last = np.array(mask.shape[::-1]) - 1
        margin = np.minimum(reach - 1, last) / 2
        centre = np.random.uniform(margin, last - margin)
        if np.random.rand() < self.focus:
            coarse = mask[::4, ::4]
            shown = np.flatnonzero(np.bincount(coarse.ravel())[1:IGNORE]) + 1
            if (classes := np.union1d(shown, plants[:, CLASS].astype(int))).size:
                chosen = np.random.choice(classes)
                if chosen in shown:
                    places = 4 * np.argwhere(coarse == chosen)[:, ::-1]
                else:
                    places = plants[plants[:, CLASS] == chosen, PLACE]
                centre = places[np.random.randint(len(places))] + np.random.uniform(-0.4, 0.4, 2) * reach
        return centre.clip(margin, last - margin)


def _mirrored(plants: np.ndarray, shape: Shape, centre: np.ndarray, reach: float) -> np.ndarray:
    """Return a photo's plants and their mirror images, as far as ``reach`` from ``centre``."""
    sides, copies = np.array(shape[::-1]), []
    first, last = (((centre + side * reach) // sides).astype(int) for side in (-1, 1))
    for step in np.ndindex(*last - first + 1):
        copy = first + step
        signs, shift = 1 - 2 * (copy % 2), copy * sides + copy % 2 * (sides - 1)
        copies.append(moved(plants, np.column_stack([np.diag(signs), shift])))
    return np.concatenate(copies)


@TRANSFORMS.register_module()
class RandomGain(BaseTransform):
    """Multiply all channels by up to 1 ± ``brightness``, each by up to 1 ± ``colour``, and the
    distance from grey by up to 1 ± ``saturation``.
    """

    def __init__(self, brightness: float = 0.3, colour: float = 0, saturation: float = 0) -> None:
        self.brightness, self.colour, self.saturation = brightness, colour, saturation

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        gains = (1 + self.brightness * np.random.uniform(-1, 1)) * (
            1 + self.colour * np.random.uniform(-1, 1, 3)
        )
        vivid = 1 + (self.saturation and self.saturation * np.random.uniform(-1, 1))
        results["img"] = cv2.transform(results["img"], gains[:, None] * (vivid * np.eye(3) + (1 - vivid) / 3))
        return results


@TRANSFORMS.register_module()
class GaussianNoise(BaseTransform):
    """With probability ``prob``, add noise with a deviation of up to ``sigma`` grey levels."""

    def __init__(self, sigma: float = 10, prob: float = 0.3) -> None:
        self.sigma, self.prob = sigma, prob

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        if np.random.rand() < self.prob:
            random = np.random.default_rng(np.random.randint(2**31))
            noise = random.standard_normal(results["img"].shape, np.float32) * random.uniform(0, self.sigma)
            results["img"] = cv2.add(
                results["img"], noise, dtype=cv2.CV_8U if results["img"].itemsize == 1 else cv2.CV_32F
            )
        return results


@TRANSFORMS.register_module()
class RandomPaste(BaseTransform):
    """Add parts of other photos to a crop, so that a model learns no rule about where or how many plants are.

    It follows ``RandomView`` in the pipeline of a ``CropDataset``, which supplies the other photos.

    Args:
        plants: The share of crops that get the plants of another photo, beside or over their own.
        mosaic: The share in which one corner is replaced by another photo, soil and all.
        degrees, zoom: How the other photo is viewed.
    """

    moves_plants = True

    def __init__(
        self, plants: float = 0.3, mosaic: float = 0.3, degrees: float = 180, zoom: Sequence[float] = (1, 1)
    ) -> None:
        self.plants, self.mosaic, self.degrees, self.zoom = plants, mosaic, degrees, zoom

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        size = len(results["gt_seg_map"])
        view = RandomView(size, self.degrees, self.zoom, focus=0.8)
        if np.random.rand() < self.mosaic:
            corner = np.zeros((size, size), np.uint8)
            height, width = np.random.randint(size // 3, size + 1, 2)
            corner[:height, :width] = 1
            paste(view(other_photo(self, results)), np.rot90(corner, np.random.randint(4)), results)
        if np.random.rand() < self.plants:
            other = view(other_photo(self, results))
            paste(other, plant_pixels(other["gt_seg_map"]), results)
        return results


def other_photo(step: BaseTransform, results: dict[str, Any]) -> dict[str, Any]:
    """Return any photo of the data set, as it is loaded."""
    if "other_photo" not in results:
        raise UsageError(
            f"{type(step).__name__} gets its other photos from a CropDataset. Use one, or remove the step."
        )
    return results["other_photo"]()


def plant_pixels(mask: np.ndarray) -> np.ndarray:
    """Return 255 where a mask shows any class but the background, else 0."""
    return cv2.inRange(mask, np.array(1), np.array(IGNORE - 1))


def paste(other: dict[str, Any], where: np.ndarray, results: dict[str, Any]) -> None:
    """Copy some pixels of a crop into another, with their labels."""
    if PLANTS in results:
        if other["lacks_outlines"] or results["lacks_outlines"]:
            return  # the two masks mean different things by 255
        own, new = (where[pixels_under(part[PLANTS], where.shape)] > 0 for part in (results, other))
        results[PLANTS] = np.concatenate([results[PLANTS][~own], other[PLANTS][new]])
    for key in ("img", "gt_seg_map"):
        results[key] = cv2.copyTo(other[key], np.ascontiguousarray(where), results[key])
