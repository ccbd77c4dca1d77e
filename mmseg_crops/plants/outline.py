"""The size and shape of one plant's pixels."""

from dataclasses import dataclass

import cv2
import numpy as np


@dataclass(frozen=True)
class Outline:
    """The outer rims of a plant's pieces, through the centres of their pixels."""

    #: Each rim with its staircase of pixels straightened. Counting steps would make a disc 5% too long.
    rims: list[np.ndarray]
    hull: np.ndarray

    @classmethod
    def trace(cls, pixels: np.ndarray) -> Outline:
        """Trace a 0/1 mask that is not empty."""
        rims = cv2.findContours(pixels, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
        hull = cv2.convexHull(rims[0] if len(rims) == 1 else np.concatenate(rims))[:, 0]
        return cls([cv2.approxPolyDP(rim, 1.0, True)[:, 0].astype(np.float32) for rim in rims], hull)

    def perimeter(self, pixel: tuple[float, float] = (1, 1)) -> float:
        """Return the length of the rims, for pixels of this width and height."""
        sides = np.array(pixel, np.float32)
        # A rim half a pixel farther out is longer by the girth of one pixel.
        return sum(cv2.arcLength(rim * sides, True) + np.pi * (pixel[0] + pixel[1]) / 2 for rim in self.rims)

    def longest(self, pixel: tuple[float, float] = (1, 1)) -> float:
        """Return the greatest distance across, from edge to edge of the farthest pixels."""
        points = self.hull @ np.array([pixel[0], 1j * pixel[1]])
        spans = (points[:, None] - points).ravel()
        span = spans[np.argmax(spans.real**2 + spans.imag**2)]
        steps = max(1.0, abs(complex(span.real / pixel[0], span.imag / pixel[1])))
        return float(abs(span) * (1 + 1 / steps)) or max(pixel)

    def hull_area(self) -> int:
        """Count the pixels in the convex hull, by Pick's theorem, so that a convex shape fills it exactly."""
        steps = self.hull - np.concatenate([self.hull[-1:], self.hull[:-1]])
        return round(cv2.contourArea(self.hull) + np.gcd(steps[:, 0], steps[:, 1]).sum() / 2 + 1)
