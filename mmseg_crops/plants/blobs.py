"""From pieces to blobs: join fragments, drop specks and spot closed rows, all relative to plant size."""

from dataclasses import dataclass

import numpy as np
import shapely

from mmseg_crops.core.graph import connect
from mmseg_crops.plants.components import Pieces

#: A speck is smaller than this share of a small plant.
SPECK = 0.02
#: A row is at least this many times as long as it is wide.
ROW_ASPECT = 3.3
_LEAF_SOLIDITY = 0.86
_ENOUGH_BLOBS = 5


@dataclass(frozen=True)
class Blobs:
    """Groups of pieces, each one plant, several that touch, or a row."""

    #: The rows of ``Pieces`` in each blob, largest first.
    members: list[np.ndarray]
    #: Whether a blob is long enough to be a closed row.
    row_like: np.ndarray
    at_border: np.ndarray
    #: A typical plant's area, if it was given or there are enough blobs to tell.
    typical_area: float | None


def diameter(area: np.ndarray | float) -> np.ndarray:
    """Return the diameter of a disc of this area."""
    return np.sqrt(4 / np.pi * area)


def find_blobs(pieces: Pieces, shape: tuple[int, int], plant_size: float | None = None) -> Blobs:
    """Group the pieces of an image of ``shape``."""
    if not len(pieces):
        return Blobs([], np.zeros(0, bool), np.zeros(0, bool), None)
    given = np.pi / 4 * plant_size**2 if plant_size else None
    # A row counts as a short stretch of it. Weighing by area keeps specks from voting.
    bulk = np.minimum(pieces.area, 2 * pieces.width**2)
    order = np.argsort(bulk)
    small_plant = (
        given or bulk[order][np.searchsorted(np.cumsum(pieces.area[order]), 0.1 * pieces.area.sum())]
    )
    sizeable = pieces.area >= SPECK * small_plant
    if not sizeable.any():
        return Blobs([], np.zeros(0, bool), np.zeros(0, bool), given)
    roots = _join(pieces, bulk, sizeable, given)

    area = np.bincount(roots, pieces.area)
    order = np.lexsort((-pieces.area, roots))
    order = order[area[roots[order]] >= SPECK * small_plant]
    members = np.split(order, np.flatnonzero(np.diff(roots[order])) + 1)
    largest = np.array([blob[0] for blob in members])
    area = area[roots[largest]]
    borders = (pieces.box[largest] == (0, 0, *shape)).sum(1)
    row_like = _row_like(pieces[largest], shape, given) | _cut_rows(pieces[largest], borders, shape)
    # A few leaves beside one large plant say nothing about the size of plants.
    whole = area[~row_like & (borders == 0)]
    enough = len(whole) >= _ENOUGH_BLOBS and np.count_nonzero(whole > 0.1 * _typical(whole)) >= _ENOUGH_BLOBS
    return Blobs(members, row_like, borders > 0, given or (_typical(whole) if enough else None))


def _typical(areas: np.ndarray) -> float:
    """Return the median weighed by diameter, so that neither small fragments nor one giant decide."""
    areas = np.sort(areas)
    weights = np.cumsum(np.sqrt(areas))
    return float(areas[np.searchsorted(weights, weights[-1] / 2)])


def _row_like(blobs: Pieces, shape: tuple[int, int], given: float | None) -> np.ndarray:
    """Tell rows from blades of grass and other single things that are long."""
    long = (blobs.length >= ROW_ASPECT * blobs.width) & (blobs.solidity > 0.4)
    if given or blobs.area[~long].sum() > blobs.area[long].sum():
        plant = diameter(given or _typical(blobs.area[~long]))
        return long & (blobs.length > 2.5 * plant) & (blobs.width > 0.5 * plant)
    # Most of the cover is long. Rows run side by side, or across much of the image; grains lie anyhow.
    heading = (blobs.axis / blobs.length) ** 2
    common = np.average(heading[long], weights=blobs.area[long])
    if long.sum() >= 3 and abs(common) > 0.9:
        return long | ((blobs.length > 2 * blobs.width) & ((heading * common.conjugate()).real > 0.85))
    return long & ((blobs.length > 0.6 * min(shape)) | (blobs.length > 12 * blobs.width))


def _cut_rows(blobs: Pieces, borders: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """Spot rows in a close-up, of which the borders leave only stretches: right across, or side by side."""
    stretch = (blobs.length > 2 * blobs.width) & (blobs.length > 0.4 * min(shape)) & (blobs.solidity > 0.45)
    heading = ((blobs.axis / blobs.length) ** 2)[stretch]
    side_by_side = np.count_nonzero(borders[stretch]) >= 2 and abs(heading.mean()) > 0.85
    if side_by_side and blobs.area[stretch].sum() > blobs.area.sum() / 2:
        return stretch
    return stretch & (borders > 1) & (blobs.length > 0.9 * min(shape)) & (blobs.length > 2.2 * blobs.width)


def _join(pieces: Pieces, bulk: np.ndarray, sizeable: np.ndarray, given: float | None) -> np.ndarray:
    """Return for each piece the lowest index in its blob."""
    area, size = pieces.area, diameter(bulk)
    # Each piece looks for smaller ones around it, no farther than any rule below would accept.
    hosts = np.flatnonzero(sizeable)
    host, piece = shapely.STRtree(pieces.hull).query(pieces.hull[hosts], "dwithin", 0.6 * size[hosts] + 1)
    host = hosts[host]
    smaller = (area[piece] < area[host]) | ((area[piece] == area[host]) & (piece > host))
    two_heads = np.minimum(pieces.head_area[piece], pieces.head_area[host]) > 0.1 * np.maximum(
        pieces.head_area[piece], pieces.head_area[host]
    )
    host, piece = host[smaller & ~two_heads], piece[smaller & ~two_heads]
    gap = shapely.distance(pieces.hull[piece], pieces.hull[host])
    near = gap <= np.maximum(0.6 * size[piece], 0.12 * size[host])
    host, piece, gap = host[near], piece[near], gap[near]
    if not len(host):
        return np.arange(len(pieces))

    # A leaf that lost its stalk is convex, and points at the rest of its plant or all but touches it.
    convex = (pieces.solidity > _LEAF_SOLIDITY) & (pieces.head_area == 0)
    oval = pieces.length > 1.25 * pieces.width
    lines = shapely.shortest_line(pieces.hull[piece], pieces.hull[host])
    tip = shapely.get_coordinates(lines)[::2] @ np.array([1, 1j]) - pieces.centre[piece]
    points_at = oval[piece] & (np.abs((tip / pieces.axis[piece]).real) > 0.4)
    leaf = convex[piece] & (gap <= np.where(points_at, 0.6, 0.16) * size[piece] + 1)
    leaf |= (
        convex[host] & (area[piece] < 0.3 * area[host]) & (gap <= 0.16 * size[host])
    )  # the hub of such leaves
    alike = leaf & convex[host] & (area[piece] >= 0.3 * area[host])
    siblings = np.column_stack([piece, host])[alike]
    siblings = siblings[_could_be_one_plant(pieces, siblings, oval)]

    usual = given or _usual_area(area, sizeable, connect(len(area), siblings))
    plant = np.minimum(bulk[host], 1.5 * usual)
    crumb = (area[piece] < 0.06 * plant) & (gap <= 0.12 * diameter(plant))
    # Two halves of one rosette reach into each other's hull; neighbours only brush it.
    entwined = (gap == 0) & (area[piece] < 0.5 * usual)
    shared = shapely.area(shapely.intersection(pieces.hull[piece[entwined]], pieces.hull[host[entwined]]))
    entwined[entwined] = shared > 0.3 * shapely.area(pieces.hull[piece[entwined]])
    entwined &= area[host] < 2 * usual
    # Where plants themselves are convex, as seeds and young lettuces are, only a far smaller piece is a leaf.
    convex_plants = area[sizeable & convex].sum() > 0.7 * area[sizeable].sum()
    alone = np.count_nonzero(area > 0.5 * usual) < _ENOUGH_BLOBS and not given
    leaf &= ~alike & (alone | (area[piece] < (0.25 if convex_plants else 0.45) * usual))

    # A fragment goes to its nearest host only, or it would tie two plants together.
    order = np.lexsort((host, gap / size[host], piece))
    order = order[(crumb | entwined | leaf)[order]]
    order = order[np.unique(piece[order], return_index=True)[1]]
    together = np.bincount(roots := connect(len(area), siblings), area)[roots[siblings[:, 0]]]
    siblings = siblings[(together <= 1.5 * usual) | (area[siblings[:, 0]] < 0.4 * usual)]
    return connect(len(area), np.concatenate([siblings, np.column_stack([piece, host])[order]]))


def _could_be_one_plant(pieces: Pieces, links: np.ndarray, oval: np.ndarray) -> np.ndarray:
    """Keep the links of a pair of cotyledons or a ring of leaves, but not of a tray or a line of plants."""
    roots = connect(len(pieces), links)
    count, round_ones = np.bincount(roots), np.bincount(roots, ~oval)
    middle = (np.bincount(roots, pieces.centre.real) + 1j * np.bincount(roots, pieces.centre.imag))[
        roots
    ] / count[roots]
    strays = np.bincount(roots, np.abs(pieces.centre - middle) > pieces.length)
    return ((count == 2) | ((count <= 12) & (round_ones < count / 2) & (strays == 0)))[roots[links[:, 0]]]


def _usual_area(area: np.ndarray, sizeable: np.ndarray, roots: np.ndarray) -> float:
    """Return the typical area, were leaves of like size joined wherever they could be."""
    return _typical(np.bincount(roots, area)[np.unique(roots[sizeable])])
