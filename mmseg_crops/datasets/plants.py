"""A photo's plants through a training pipeline, whose steps may know nothing of them."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from mmseg_crops.core.errors import UsageError
from mmseg_crops.imaging.centres import PLACE, SIZE, inside, moved
from mmseg_crops.imaging.photos import Shape

#: The key of the table of plants. A step that has the attribute ``moves_plants`` keeps it right itself.
PLANTS = "plants"
#: A plant so many pixels outside a crop still reaches into it.
MARGIN = 48
#: A plant is labelled if a photo shows this share of its box.
_LEAST_SEEN = 0.2
_PLACES = "source_places"
#: Added to the places, so that none looks like the 255 or 0 that steps fill in.
_OFFSET = 1000


def run_with_plants(steps: Sequence[Callable], results: Any) -> Any:
    """Run a pipeline, and leave the plants in the sample that it packs.

    Each pixel's place goes through a step as a further mask, and tells which way the step moved it.
    """
    for step in steps:
        if getattr(step, "moves_plants", False):
            results = step(results)
            continue
        before, places = results, _places(results["gt_seg_map"].shape)
        results = step(results | {_PLACES: places, "seg_fields": [*results["seg_fields"], _PLACES]})
        if results is None:
            return None
        if "data_samples" in results:
            plants = _as_labelled(before[PLANTS], before["gt_seg_map"].shape)
            results["data_samples"].set_metainfo({PLANTS: plants, "lacks_outlines": before["lacks_outlines"]})
            break
        results["seg_fields"] = [key for key in results["seg_fields"] if key != _PLACES]
        after, shape = results.pop(_PLACES, None), results["gt_seg_map"].shape
        if after is places and (shape == places.shape[:2] or type(step).__name__ == "Pad"):
            continue  # MMCV's Pad leaves further masks alone, and adds only below and to the right
        if after is None or after.shape[:2] != shape:
            raise _cannot_follow(step)
        results[PLANTS] = inside(moved(before[PLANTS], _fitted(after, step)), shape, MARGIN)
    return results


def _as_labelled(plants: np.ndarray, shape: Shape) -> np.ndarray:
    """Cut boxes at a crop's edge, as people do at a photo's. A centre beyond it moves to what is seen."""
    places, sizes, plants = plants[:, PLACE], plants[:, SIZE], plants.copy()
    last = np.subtract(shape[::-1], 0.5)
    low, high = ((places + side * sizes).clip(-0.5, last) for side in (-0.5, 0.5))
    seen = (high - low).prod(1) > _LEAST_SEEN * sizes.prod(1)
    beyond = seen[:, None] & ((places < -0.5) | (places > last))
    plants[:, PLACE] = np.where(beyond, (low + high) / 2, places)
    plants[seen, SIZE] = (high - low)[seen]
    return plants


@lru_cache(4)
def _places(shape: Shape) -> np.ndarray:
    places = np.empty((*shape, 2), np.float32)
    places[..., 0], places[..., 1] = np.arange(shape[1]) + _OFFSET, np.arange(shape[0])[:, None] + _OFFSET
    places.flags.writeable = False
    return places


def _fitted(places: np.ndarray, step: Any) -> np.ndarray:
    """Return the affine map from the places that an image's pixels came from to where they are."""
    skip = max(1, min(places.shape[:2]) // 24) | 1
    rows, columns = np.nonzero(places[::skip, ::skip, 0] >= _OFFSET)
    old, new = places[skip * rows, skip * columns] - _OFFSET, skip * np.column_stack([columns, rows])
    known = np.column_stack([new, np.ones(len(new))])
    back, _, rank, _ = np.linalg.lstsq(known, old)
    if rank < 3 or np.abs(known @ back - old).max() > 1.5:
        raise _cannot_follow(step)
    return np.linalg.inv(np.vstack([back.T, [0, 0, 1]]))[:2]


def _cannot_follow(step: Any) -> UsageError:
    return UsageError(
        f"The training pipeline's {type(step).__name__} moves pixels in a way that plants' centres cannot "
        "follow. Remove it, or train without a CentreHead."
    )
