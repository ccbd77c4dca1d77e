"""Finds photos of the same ground: repeated or overlapping shots, and flipped, turned or brightened copies.

Comparing all pairs would take quadratic time. So hashed corner descriptors propose a few partners for each
photo, and a partner counts only if the two pictures agree once they are laid over each other. That last
step keeps a marker, a frame or a date stamp from tying all photos together.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from mmseg_crops.core.graph import groups_of
from mmseg_crops.core.parallel import map_files
from mmseg_crops.data.splitting.splits import Link
from mmseg_crops.imaging.overlay import shrunk
from mmseg_crops.imaging.photos import Shape

_SIDE = 384
_SKETCH = 128
_MARGIN = 12
_CORNERS, _MIRRORED_CORNERS = 800, 160
_ROUNDS, _TABLES = 2, 16
_MOST_DIFFERENT_BITS = 56
_PARTNERS = 4
_FEWEST_MATCHES = 4
#: Edited copies of public photos gave 0.93 or more, and maize plots that share their ground up to 0.68.
_COPY_CORRELATION = 0.8
_BLOCK = 1 << 18


@dataclass(frozen=True)
class Fingerprint:
    """About 60 kB that stand for a photo."""

    #: A small grey copy.
    sketch: np.ndarray
    #: For each corner: x and y in the sketch, its angle, and 1 if it was described in a mirror.
    corners: np.ndarray
    #: Each corner's ORB descriptor, as 4 × ``uint64``.
    bits: np.ndarray


def reduced(shape: Shape) -> Shape:
    """Return the size at which to decode a photo for :func:`fingerprint`."""
    return shape[0] * _SIDE // max(shape), shape[1] * _SIDE // max(shape)


def fingerprint(rgb: np.ndarray) -> Fingerprint:
    """Describe a photo."""
    grey = cv2.equalizeHist(_fitted(cv2.cvtColor(shrunk(rgb, 2 * _SIDE), cv2.COLOR_RGB2GRAY), _SIDE))
    # Overlapping shots share only their rims, where ORB would not look.
    padded = cv2.copyMakeBorder(grey, _MARGIN, _MARGIN, _MARGIN, _MARGIN, cv2.BORDER_REPLICATE)
    tables: list[np.ndarray] = [np.zeros((0, 4), np.float32)]
    bits: list[np.ndarray] = [np.zeros((0, 32), np.uint8)]
    for mirrored, count, levels in ((0, _CORNERS, 4), (1, _MIRRORED_CORNERS, 2)):
        view = cv2.flip(padded, 1) if mirrored else padded
        for contrast in (30, 6):
            orb = cv2.ORB.create(count, 1.25, levels, edgeThreshold=_MARGIN + 6, fastThreshold=contrast)
            points, described = orb.detectAndCompute(view, None)
            if len(points) > count // 3:
                break
        if points:
            xy = (np.asarray(cv2.KeyPoint.convert(points)) + 0.5 - _MARGIN) * (_SKETCH / _SIDE) - 0.5
            angles = [point.angle for point in points]
            tables.append(
                np.column_stack([xy, angles, np.full(len(points), mirrored)]).astype(np.float32)[: 2 * count]
            )
            bits.append(described[: 2 * count])
    return Fingerprint(_fitted(grey, _SKETCH), np.concatenate(tables), np.concatenate(bits).view(np.uint64))


def same_scenes(prints: Sequence[Fingerprint], sources: Sequence[str] = ()) -> dict[Link, float]:
    """Return pairs of photos, enough to connect each scene, and the share of one that is a copy of the other.

    The search is approximate, and depends on the order. It goes by ``sources``, the photos' first paths, so
    that ``check`` finds what ``prepare`` found.
    """
    order = sorted(range(len(prints)), key=lambda number: sources[number].split("/") if sources else [])
    links = _links([prints[number] for number in order])
    return {(min(order[a], order[b]), max(order[a], order[b])): share for (a, b), share in links.items()}


def _links(prints: Sequence[Fingerprint]) -> dict[Link, float]:
    if len(prints) < 2:
        return {}
    owners = np.repeat(np.arange(len(prints), dtype=np.int32), [len(p.bits) for p in prints])
    bits, corners = np.concatenate([p.bits for p in prints]), np.concatenate([p.corners for p in prints])
    scenes = np.arange(len(prints), dtype=np.int32)
    links: dict[Link, float] = {}

    def overlap(matches: np.ndarray) -> float | None:
        a, b = owners[matches[0]]
        return _overlap(prints[a].sketch, prints[b].sketch, corners[matches[:, 0]], corners[matches[:, 1]])

    # Close copies take all of each other's matches, so later rounds look only outside a photo's known scene.
    for round_ in range(_ROUNDS):
        matches = _nearest(bits, scenes[owners], np.random.default_rng(round_))
        for proposed, share in map_files(overlap, _proposals(matches, owners, corners), "Comparing scenes"):
            if isinstance(share, float):
                links[int(owners[proposed[0, 0]]), int(owners[proposed[0, 1]])] = share
        for number, group in enumerate(groups_of(len(prints), links)):
            scenes[group] = number
    return links


def _fitted(grey: np.ndarray, side: int) -> np.ndarray:
    factor = side / max(grey.shape)
    size = [max(1, round(length * factor)) for length in grey.shape[::-1]]
    return cv2.resize(grey, size, interpolation=cv2.INTER_AREA if factor < 0.7 else cv2.INTER_LINEAR)


def _nearest(bits: np.ndarray, scenes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Pair each corner with a similar one of another scene. Sorting by a few bytes brings those together."""
    columns = bits.view(np.uint8)
    best = np.full(len(bits), _MOST_DIFFERENT_BITS, np.uint8)
    partner = np.full(len(bits), -1, np.int32)
    places = np.arange(len(bits), dtype=np.uint32)
    for table in range(_TABLES):
        if table % 8 == 0:
            chosen = rng.permutation(32).reshape(8, 4)
        # With the place in the key's lower half, a plain sort does, which is faster than argsort.
        keys = np.empty((len(bits), 2), "<u4")
        keys[:, 0] = places
        keys[:, 1] = columns.take(chosen[table % 8], axis=1).view("<u4")[:, 0]
        keys.view("<u8").sort(axis=0)
        for start in range(0, len(bits), _BLOCK):
            order = keys[start : start + _BLOCK + 1, 0].astype(np.intp)
            rows, scene = bits.take(order, axis=0), scenes.take(order)
            counts = np.bitwise_count(rows[1:] ^ rows[:-1])
            distance = counts[:, 0].astype(np.uint16) + counts[:, 1] + counts[:, 2] + counts[:, 3]
            near = np.flatnonzero((distance < _MOST_DIFFERENT_BITS) & (scene[1:] != scene[:-1]))
            distance, left, right = distance[near], order[near], order[near + 1]
            for own, other in ((left, right), (right, left)):
                better = distance < best[own]
                best[own[better]], partner[own[better]] = distance[better], other[better]
    found = np.flatnonzero(partner >= 0).astype(np.int32)
    others = partner[found]
    once = (found < others) | (partner[others] != found)
    return np.sort(np.column_stack([found, others])[once], axis=1)


def _proposals(matches: np.ndarray, owners: np.ndarray, corners: np.ndarray) -> list[np.ndarray]:
    """Return the matches of each photo's likeliest partners: many, and all turned alike."""
    mirrors = corners[matches, 3].astype(np.int8)
    matches, mirrors = matches[mirrors.sum(1) < 2], mirrors[mirrors.sum(1) < 2]
    pairs = (owners[matches[:, 0]].astype(np.int64) * (owners.max(initial=0) + 1) + owners[matches[:, 1]]) * 4
    pairs += mirrors[:, 0] * 2 + mirrors[:, 1]
    turns = ((corners[matches[:, 0], 2] - corners[matches[:, 1], 2]) // 15).astype(np.int64)
    # Sectors of 30° that overlap by half.
    keys = np.concatenate([pairs * 24 + turns % 24, pairs * 24 + (turns + 1) % 24])
    order = np.argsort(keys, kind="stable")
    keys = keys[order]
    starts = np.flatnonzero(np.diff(keys, prepend=-1))
    votes = np.diff(starts, append=len(keys))
    starts, votes = starts[votes >= _FEWEST_MATCHES], votes[votes >= _FEWEST_MATCHES]
    ranking = np.argsort(-votes, kind="stable")
    photos = owners[matches[order[starts[ranking]] % max(len(matches), 1)]].tolist()
    partners: dict[int, int] = {}
    seen, proposals = set(), []
    for start, count, (a, b) in zip(starts[ranking].tolist(), votes[ranking].tolist(), photos, strict=True):
        if (a, b) not in seen and min(partners.get(a, 0), partners.get(b, 0)) < _PARTNERS:
            seen.add((a, b))
            partners |= {a: partners.get(a, 0) + 1, b: partners.get(b, 0) + 1}
            proposals.append(matches[order[start : start + count] % len(matches)])
    return proposals


def _overlap(a: np.ndarray, b: np.ndarray, corners_a: np.ndarray, corners_b: np.ndarray) -> float | None:
    """Lay sketch ``a`` over ``b`` by their matched corners. If one scene, return the copied share."""
    motion, inliers = cv2.estimateAffinePartial2D(
        corners_a[:, :2].copy(), corners_b[:, :2].copy(), ransacReprojThreshold=2, maxIters=150
    )
    if motion is None or inliers.sum() < _FEWEST_MATCHES or not 0.4 < np.hypot(*motion[0, :2]) < 2.5:
        return None
    a, b = (cv2.flip(s, 1) if c[0, 3] else s for s, c in ((a, corners_a), (b, corners_b)))
    size = b.shape[::-1]
    shared = cv2.warpAffine(np.ones_like(a), motion, size, flags=cv2.INTER_NEAREST).view(bool)
    a = cv2.warpAffine(a, motion, size, borderMode=cv2.BORDER_REPLICATE)
    a, b = (cv2.GaussianBlur(s, (7, 7), 1.2) - cv2.blur(s, (11, 11)) for s in (a.astype("f"), b.astype("f")))
    ab, aa, bb = (cv2.blur(product, (13, 13)) for product in (a * b, a * a, b * b))
    # Flat areas, such as a black border or a sheet of paper, say nothing either way.
    textured = shared & (np.maximum(aa, bb) > 4)
    agreeing = np.count_nonzero(textured & (ab > 0.6 * np.sqrt(np.abs(aa * bb)) + 0.1))
    share = agreeing / max(int(np.count_nonzero(textured)), 1)
    # Whatever is fixed to the camera agrees only when nothing has moved, and then most of the rest must too.
    still = np.abs(motion - np.eye(2, 3)).max() < 2 and np.abs(motion[:, :2] - np.eye(2)).max() < 0.02
    # Parallax spoils part of a wide overlap. A narrow one has to agree nearly all over.
    wide, narrow = agreeing > 0.1 * b.size and share > 0.3, agreeing > 0.025 * b.size and share > 0.75
    if not (share > 0.6 if still else wide or narrow):
        return None
    if not np.corrcoef(a[shared], b[shared])[0, 1] > _COPY_CORRELATION:
        return 0.0
    # A close-up is all inside the wider shot, but is only a part of it.
    return float(shared.mean() / max(1, np.linalg.det(motion[:, :2])))
