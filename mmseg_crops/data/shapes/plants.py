"""From the shapes of one class in one photo to its plants."""

from collections.abc import Iterator, Sequence
from math import nan

import cv2
import numpy as np

from mmseg_crops.data.shapes.regions import Region
from mmseg_crops.imaging.photos import Shape

#: x, y, width and height.
Plant = tuple[float, ...]


def plants_among(regions: Sequence[Region], shape: Shape) -> Iterator[Plant]:
    """Yield a plant for each group, and for each shape that is in none.

    A box or outline around clicked points is no further plant. It gives its size, if it holds just one.
    """
    groups: dict[object, list[Region]] = {}
    for region in regions:
        if not region.mask_only:
            groups.setdefault(region if region.group is None else region.group, []).append(region)
    clicked: dict[Plant, Plant] = {}  # a double click leaves two points in one place
    hulls = []
    for members in groups.values():
        points = [r.in_pixels(r.points, shape) for r in members if r.points is not None]
        hull = _hull(members, shape)
        if hull is None:
            # A group's further points are keypoints of one plant.
            own = np.concatenate(points)[: 1 if members[0].group else None] if points else ()
            clicked |= {tuple(point): (nan, nan) for point in own}
        elif points:
            yield *points[0][0], *np.ptp(hull, 0)
        else:
            hulls.append(hull)
    places = np.array(list(clicked)).reshape(-1, 2)
    for hull in hulls:
        near = places[((places >= hull.min(0)) & (places <= hull.max(0))).all(1)]
        held = [p for p in map(tuple, near) if cv2.pointPolygonTest(hull, p, False) >= 0]
        if not held:
            yield *(hull.min(0) + hull.max(0)) / 2, *np.ptp(hull, 0)
        elif len(held) == 1:
            clicked[held[0]] = tuple(np.ptp(hull, 0))
    yield from ((*place, *size) for place, size in clicked.items())


def _hull(regions: Sequence[Region], shape: Shape) -> np.ndarray | None:
    """Return the corners of the convex hull of the boxes and outlines, if they cover anything."""
    corners = []
    for region in regions:
        if region.box is not None:
            (left, top), (right, bottom) = region.in_pixels(region.box, shape)
            corners.append(np.array([[left, top], [right, top], [right, bottom], [left, bottom]]))
        elif region.is_outline and region.rasterise:
            top, left, covered = region.rasterise(shape)
            if covered.any():
                centres = cv2.convexHull(np.argwhere(covered)[:, ::-1].astype(np.int32)) + np.array(
                    [left, top]
                )
                corners.append((centres + np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) / 2).reshape(-1, 2))
    return cv2.convexHull(np.concatenate(corners).astype(np.float32))[:, 0] if corners else None
