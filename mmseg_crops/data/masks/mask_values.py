"""What the values or colours of masks without names mean. One decision holds for the whole set."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

import numpy as np

from mmseg_crops.core.console import log
from mmseg_crops.core.errors import DataError
from mmseg_crops.data.labels import BACKGROUND, IGNORED, Naming, fold, with_background
from mmseg_crops.data.masks.decoding import MaskValue, as_colour, value_name
from mmseg_crops.imaging.masks import IGNORE, default_palette

VOID = (224, 224, 192)  # Pascal VOC's colour for 255
_MOST_COLOURS = 32
_VOC_IDS: dict[MaskValue, int] = {
    colour: index for index, colour in enumerate(default_palette(_MOST_COLOURS))
}
_VOC_IDS |= {0: 0, 128: 7, VOID: IGNORE, IGNORE: IGNORE}
_COLOUR_NAMES = {
    "#ff0000": "red", "#00ff00": "green", "#0000ff": "blue", "#ffff00": "yellow", "#00ffff": "cyan",
    "#ff00ff": "magenta", "#ffffff": "white",
}  # fmt: skip


@dataclass
class ValueCount:
    """How much of a value the set holds, and the first file that does."""

    file: Path
    in_file: int
    pixels: int = 0
    files: int = 0
    one_bit: bool = False


def mapped(value: MaskValue, naming: Naming) -> str | None:
    """Return the class that ``--map`` gives a value, under either of its spellings."""
    return naming.target(value_name(value)) or naming.target(value_name(as_colour(value)))


def meanings(
    uses: Mapping[MaskValue, ValueCount], naming: Naming, earlier: Sequence[str]
) -> dict[MaskValue, str]:
    """Name the class of every value, in the order of their ids."""
    values = sorted(uses, key=as_colour)
    given = {value: target for value in values if (target := mapped(value, naming))}
    taken = {fold(target) for value, target in given.items() if value != 0}
    names = with_background(naming.classes, taken) if naming.classes else list(earlier)
    if all(isinstance(value, int) for value in values):
        found = _by_id(
            {value: value for value in values if isinstance(value, int)}, given, uses, names, naming
        )
    elif all(value in _VOC_IDS for value in values) and not given and _like_ids(values):
        found = _by_id({value: _VOC_IDS[value] for value in values}, given, uses, names, naming)
    else:
        found = _by_colour(values, given, uses, names, naming)
    return found


def announce(found: Mapping[MaskValue, str], naming: Naming) -> None:
    """Print the reading, unless the user gave all of it."""
    if not all(mapped(value, naming) for value in found):
        reading = ", ".join(f"{value_name(t)} = {'ignore' if c == IGNORED else c}" for t, c in found.items())
        log.info(f"Masks are read as: {reading}. --map FROM=CLASS changes that.")


def _like_ids(values: Sequence[MaskValue]) -> bool:
    ids = {_VOC_IDS[value] for value in values} - {0, IGNORE}
    return max(ids, default=0) <= 2 * len(ids)


def _by_id(
    ids: Mapping[MaskValue, int],
    given: Mapping[MaskValue, str],
    uses: Mapping[MaskValue, ValueCount],
    names: list[str],
    naming: Naming,
) -> dict[MaskValue, str]:
    painted = [value for value in ids if ids[value] and fold(given.get(value, "?")) != BACKGROUND]
    free = sorted((value for value in painted if value not in given), key=ids.__getitem__)
    found = {value: BACKGROUND for value in ids if not ids[value]}
    others = {ids[value] for value in painted if fold(given.get(value, "")) != IGNORED}
    if len(free) == 1 and others == {ids[free[0]]} and ids[free[0]] >= max(32, len(names)):
        if len(names) > 2:
            raise _stray(free[0], uses, "is the only one besides 0, so it could be any class", free)
        found[free.pop()] = (
            with_background(names, {fold(names[0])} if len(names) == 1 else ())[-1] if names else "plant"
        )
    elif IGNORE in free:
        _refuse_lost_plants(uses, [value for value in painted if value != IGNORE], given)
    last = 0
    for value in sorted(painted, key=ids.__getitem__):
        number = ids[value]
        if value not in free:
            pass
        elif number == IGNORE:
            found[value] = IGNORED
        elif number < len(names):
            found[value] = names[number]
        elif naming.classes:
            raise _stray(value, uses, f"is no id of the {len(names)} --classes, which count from 0", [value])
        elif number > last + 2:
            suspects = [t for t in free if ids[t] >= number and (ids[t] < IGNORE or not last)]
            raise _stray(value, uses, "does not follow on the other class ids", suspects)
        else:
            found[value] = "plant" if others - {IGNORE} == {1} else f"class_{number}"
        last = number
    return {value: given.get(value) or found[value] for value in sorted(ids, key=ids.__getitem__)}


def _refuse_lost_plants(
    uses: Mapping[MaskValue, ValueCount], others: Sequence[MaskValue], given: Mapping[MaskValue, str]
) -> None:
    """A few stray pixels in masks of 0 and 255 must not turn every plant into "ignore"."""
    if others and 100 * sum(uses[value].pixels for value in others) < uses[IGNORE].pixels:
        strays = [value for value in others if value not in given]
        if strays:
            raise _stray(strays[0], uses, "is a speck among masks of 0 and 255", [strays[0], IGNORE])
    if others and uses[IGNORE].files > sum(uses[value].files for value in others):
        raise DataError(
            f"{uses[IGNORE].file}: 255 may mark plants, since some masks hold nothing else, or pixels to "
            f"ignore, since {uses[others[0]].file} holds value {value_name(others[0])} too. "
            "Say which: --map 255=CLASS, or --map 255=ignore."
        )


def _by_colour(
    values: Sequence[MaskValue],
    given: Mapping[MaskValue, str],
    uses: Mapping[MaskValue, ValueCount],
    names: list[str],
    naming: Naming,
) -> dict[MaskValue, str]:
    found: dict[MaskValue, str] = {0 if 0 in uses else IGNORE: BACKGROUND, VOID: IGNORED}
    free = [value for value in values if value not in given and value not in found]
    by_size = sorted(values, key=lambda value: -uses[value].pixels)
    for value in reversed(by_size):
        if value in free and (len(free) > _MOST_COLOURS or _is_blend(value, by_size[:_MOST_COLOURS], uses)):
            raise _stray(
                value, uses, "looks like a smoothed edge or a slip of the brush, not a class", [value]
            )
    spare = [name for name in names[1:] if fold(name) not in map(fold, given.values())]
    if len(free) == len(spare) == 1:
        found[free[0]] = spare[0]
    elif free and naming.classes:
        raise _stray(free[0], uses, "has no class, and --classes does not say which colour is which", free)
    else:
        for value in free:
            code = value_name(as_colour(value))
            found[value] = _COLOUR_NAMES.get(code, f"colour_{code[1:]}")
    return {value: given.get(value) or found[value] for value in values}


def _is_blend(value: MaskValue, values: Sequence[MaskValue], uses: Mapping[MaskValue, ValueCount]) -> bool:
    """Tell whether a value is all but the same as a commoner one, or a rare mixture of two."""
    colour, pixels = np.array(as_colour(value), float), uses[value].pixels
    commoner = {t: np.array(as_colour(t), float) for t in values if uses[t].pixels > pixels}
    if any(np.abs(colour - other).max() <= 8 for other in commoner.values()):
        return True
    for a, b in combinations([c for t, c in commoner.items() if uses[t].pixels > 10 * pixels], 2):
        share = np.clip((colour - a) @ (b - a) / ((b - a) @ (b - a)), 0, 1)
        if np.abs(a + share * (b - a) - colour).max() <= 3:
            return True
    return False


def _stray(
    value: MaskValue, uses: Mapping[MaskValue, ValueCount], cause: str, suspects: Sequence[MaskValue]
) -> DataError:
    rules = " ".join(f'--map "{value_name(suspect)}=CLASS"' for suspect in suspects[:8])
    return DataError(
        f"{uses[value].file}: value {value_name(value)} ({uses[value].in_file} pixels) {cause}. "
        f"Correct the mask, or add {rules}, where CLASS is a name, background or ignore."
    )
