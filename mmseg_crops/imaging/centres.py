"""The plants of an image by their centres, and the file beside its mask that holds them."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from mmseg_crops.core.errors import DataError
from mmseg_crops.core.text import read_json
from mmseg_crops.imaging.masks import IGNORE
from mmseg_crops.imaging.photos import Shape

SUFFIX = ".centres.json"
#: A table of plants has a row of these for each. The first pixel's centre is 0, 0; an unknown size is NaN.
COLUMNS = ("class", "x", "y", "width", "height")
CLASS, PLACE, SIZE = 0, slice(1, 3), slice(3, 5)


@dataclass(frozen=True)
class Centres:
    """What was labelled or found in one image."""

    plants: np.ndarray
    #: The ids of the classes whose plants are listed, even if the image has none.
    counted: tuple[int, ...]
    #: Those of them that the mask does not show.
    unmasked: tuple[int, ...] = ()
    #: A typical plant's size in pixels, if a model knows it.
    size: float | None = None
    #: Whether the mask's 255 stands for missing outlines, and not for ground that nobody labelled.
    lacks_outlines: bool = False

    def of(self, *classes: int) -> np.ndarray:
        """Return the plants of some classes."""
        return self.plants[np.isin(self.plants[:, CLASS], classes)]

    def labelled_area(self, mask: np.ndarray) -> np.ndarray:
        """Return where all plants are listed."""
        return (mask != IGNORE) | self.lacks_outlines

    def renumbered(self, ids: Mapping[int, int]) -> Centres:
        """Give each class its new id. Those that become background or 255, or get none, are dropped."""
        kept = [index for index in self.counted if ids.get(index, 0) not in (0, IGNORE)]
        plants, counted = self.of(*kept), sorted({ids[index] for index in kept})
        plants[:, CLASS] = [ids[index] for index in plants[:, CLASS].astype(int).tolist()]
        masked = {new for old, new in ids.items() if old not in self.unmasked}
        unmasked = tuple(index for index in counted if index not in masked)
        return replace(self, plants=plants, counted=tuple(counted), unmasked=unmasked)


def as_plants(rows: Sequence[Sequence[float]] | np.ndarray = ()) -> np.ndarray:
    """Return rows as a table of plants."""
    return np.array(rows, float).reshape(-1, len(COLUMNS))


def moved(plants: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Apply a 2×3 affine map. A plant is taken for an ellipse, so turning a round one keeps its size."""
    places = plants[:, PLACE] @ matrix[:, :2].T + matrix[:, 2]
    return np.column_stack([plants[:, CLASS], places, np.sqrt(plants[:, SIZE] ** 2 @ matrix[:, :2].T ** 2)])


def resized(plants: np.ndarray, shape: Shape, to: Shape) -> np.ndarray:
    """Follow a photo that is resized."""
    down, across = np.divide(to, shape)
    return moved(plants, np.array([[across, 0, (across - 1) / 2], [0, down, (down - 1) / 2]]))


def inside(plants: np.ndarray, shape: Shape, margin: float = 0) -> np.ndarray:
    """Return the plants whose centres lie on an image, or within ``margin`` of it."""
    places = plants[:, PLACE] + 0.5
    return plants[((places >= -margin) & (places < np.add(shape[::-1], margin))).all(1)]


def pixels_under(plants: np.ndarray, shape: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
    """Return the row and the column of each centre."""
    columns, rows = np.rint(plants[:, PLACE]).astype(int).T
    return rows.clip(0, shape[0] - 1), columns.clip(0, shape[1] - 1)


def nearest_distances(places: np.ndarray) -> np.ndarray:
    """Return the distance from each of N×2 places to the nearest other one; NaN for a lone one."""
    import shapely  # the first mask of a call does not wait for it

    distances = np.full(len(places), np.nan)
    if len(places) > 1:
        points = shapely.points(places)
        pairs, found = shapely.STRtree(points).query_nearest(points, return_distance=True, exclusive=True)
        distances[pairs[0]] = found
    return distances


def has_masks(classes: Sequence[str], unmasked: Sequence[int]) -> bool:
    """Tell whether masks show any class, where the ids ``unmasked`` have only centres."""
    return not unmasked or len(unmasked) < len(classes) - 1


def has_sizes(images: Iterable[np.ndarray]) -> bool:
    """Tell whether any plant of some images is more than a point."""
    return any(np.isfinite(plants[:, SIZE]).any() for plants in images)


def typical_size(images: Iterable[np.ndarray]) -> float | None:
    """Return the median size of some images' plants. One that is only a point has the room to the next."""
    sizes = [np.empty(0)]
    for plants in images:
        own = np.sqrt(plants[:, SIZE].prod(1))
        sizes.append(np.where(own > 0, own, nearest_distances(plants[:, PLACE])))
    known = (joined := np.concatenate(sizes))[joined > 0]
    return float(np.median(known)) if len(known) else None


def counted_in(masks: Iterable[tuple[Path, Centres | None]]) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """Return the counted and the unmasked classes, which must be the same beside all masks."""
    kinds = {(own.counted, own.unmasked) if own else ((), ()): path for path, own in masks}
    if len(kinds) > 1:
        first, second, *_ = kinds.values()
        raise DataError(
            f"{first} and {second}: their counts would not compare, since the {SUFFIX} of one is missing or "
            "of other classes. Put it back, or take the two kinds of mask one after the other."
        )
    return next(iter(kinds), ((), ()))


def centres_path(mask: Path) -> Path:
    """Return the place of a mask's centres."""
    return mask.with_name(mask.stem + SUFFIX)


def encode_centres(centres: Centres) -> bytes:
    """Return the content of a file."""
    rows = [[int(kind), *rest] for kind, *rest in centres.plants.round(2).tolist()]
    content = vars(centres) | {"columns": COLUMNS, "plants": rows}
    return json.dumps(content, sort_keys=True).replace("NaN", "null").encode() + b"\n"


def write_centres(draft: Path, centres: Centres) -> None:
    """Write what :func:`read_centres` reads."""
    draft.write_bytes(encode_centres(centres))


def read_centres(mask: Path) -> Centres | None:
    """Return the centres that lie beside a mask, if there are any."""
    if not (path := centres_path(mask)).is_file():
        return None
    content = read_json(path, None)
    try:
        counted, unmasked = (tuple(map(int, content[key])) for key in ("counted", "unmasked"))
        plants, size = as_plants(content["plants"]), content["size"] and float(content["size"])
        listed = np.isin(plants[:, CLASS], counted).all() and all(0 < index < IGNORE for index in counted)
        if len(plants) != len(content["plants"]) or not (listed and np.isfinite(plants[:, PLACE]).all()):
            raise ValueError(f"a plant is not {', '.join(COLUMNS)}, of a counted class")
        return Centres(plants, counted, unmasked, size, bool(content["lacks_outlines"]))
    except (KeyError, TypeError, ValueError) as error:
        raise DataError(
            f"{path}: its list of plants is damaged ({error}). Delete it with its mask, and make both again."
        ) from error
