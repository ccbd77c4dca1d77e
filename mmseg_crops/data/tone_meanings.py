"""What the values or colours of masks without names mean. One decision holds for the whole set."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

import numpy as np

from mmseg_crops.console import log
from mmseg_crops.data.labels import BACKGROUND, IGNORED, Naming, fold, with_background
from mmseg_crops.data.mask_files import Tone, as_colour, tone_name
from mmseg_crops.errors import DataError
from mmseg_crops.imaging.masks import IGNORE, default_palette

VOID = (224, 224, 192)  # Pascal VOC's colour for 255
_MOST_COLOURS = 32
_VOC_IDS: dict[Tone, int] = {colour: index for index, colour in enumerate(default_palette(_MOST_COLOURS))}
_VOC_IDS |= {0: 0, 128: 7, VOID: IGNORE, IGNORE: IGNORE}
_COLOUR_NAMES = {
    "#ff0000": "red", "#00ff00": "green", "#0000ff": "blue", "#ffff00": "yellow", "#00ffff": "cyan",
    "#ff00ff": "magenta", "#ffffff": "white",
}  # fmt: skip


@dataclass
class Use:
    """How much of a tone the set holds, and the first file that does."""

    file: Path
    in_file: int
    pixels: int = 0
    files: int = 0
    one_bit: bool = False


def mapped(tone: Tone, naming: Naming) -> str | None:
    """Return the class that ``--map`` gives a tone, under either of its spellings."""
    return naming.target(tone_name(tone)) or naming.target(tone_name(as_colour(tone)))


def meanings(uses: Mapping[Tone, Use], naming: Naming, earlier: Sequence[str]) -> dict[Tone, str]:
    """Name the class of every tone, in the order of their ids."""
    tones = sorted(uses, key=as_colour)
    given = {tone: target for tone in tones if (target := mapped(tone, naming))}
    taken = {fold(target) for tone, target in given.items() if tone != 0}
    names = with_background(naming.classes, taken) if naming.classes else list(earlier)
    if all(isinstance(tone, int) for tone in tones):
        found = _by_id({tone: tone for tone in tones if isinstance(tone, int)}, given, uses, names, naming)
    elif all(tone in _VOC_IDS for tone in tones) and not given and _like_ids(tones):
        found = _by_id({tone: _VOC_IDS[tone] for tone in tones}, given, uses, names, naming)
    else:
        found = _by_colour(tones, given, uses, names, naming)
    return found


def announce(found: Mapping[Tone, str], naming: Naming) -> None:
    """Print the reading, unless the user gave all of it."""
    if not all(mapped(tone, naming) for tone in found):
        reading = ", ".join(f"{tone_name(t)} = {'ignore' if c == IGNORED else c}" for t, c in found.items())
        log.info(f"Masks are read as: {reading}. --map FROM=CLASS changes that.")


def _like_ids(tones: Sequence[Tone]) -> bool:
    ids = {_VOC_IDS[tone] for tone in tones} - {0, IGNORE}
    return max(ids, default=0) <= 2 * len(ids)


def _by_id(
    ids: Mapping[Tone, int],
    given: Mapping[Tone, str],
    uses: Mapping[Tone, Use],
    names: list[str],
    naming: Naming,
) -> dict[Tone, str]:
    painted = [tone for tone in ids if ids[tone] and fold(given.get(tone, "?")) != BACKGROUND]
    free = sorted((tone for tone in painted if tone not in given), key=ids.__getitem__)
    found = {tone: BACKGROUND for tone in ids if not ids[tone]}
    others = {ids[tone] for tone in painted if fold(given.get(tone, "")) != IGNORED}
    if len(free) == 1 and others == {ids[free[0]]} and ids[free[0]] >= max(32, len(names)):
        if len(names) > 2:
            raise _stray(free[0], uses, "is the only one besides 0, so it could be any class", free)
        found[free.pop()] = (
            with_background(names, {fold(names[0])} if len(names) == 1 else ())[-1] if names else "plant"
        )
    elif IGNORE in free:
        _refuse_lost_plants(uses, [tone for tone in painted if tone != IGNORE], given)
    last = 0
    for tone in sorted(painted, key=ids.__getitem__):
        number = ids[tone]
        if tone not in free:
            pass
        elif number == IGNORE:
            found[tone] = IGNORED
        elif number < len(names):
            found[tone] = names[number]
        elif naming.classes:
            raise _stray(tone, uses, f"is no id of the {len(names)} --classes, which count from 0", [tone])
        elif number > last + 2:
            suspects = [t for t in free if ids[t] >= number and (ids[t] < IGNORE or not last)]
            raise _stray(tone, uses, "does not follow on the other class ids", suspects)
        else:
            found[tone] = "plant" if others - {IGNORE} == {1} else f"class_{number}"
        last = number
    return {tone: given.get(tone) or found[tone] for tone in sorted(ids, key=ids.__getitem__)}


def _refuse_lost_plants(uses: Mapping[Tone, Use], others: Sequence[Tone], given: Mapping[Tone, str]) -> None:
    """A few stray pixels in masks of 0 and 255 must not turn every plant into "ignore"."""
    if others and 100 * sum(uses[tone].pixels for tone in others) < uses[IGNORE].pixels:
        strays = [tone for tone in others if tone not in given]
        if strays:
            raise _stray(strays[0], uses, "is a speck among masks of 0 and 255", [strays[0], IGNORE])
    if others and uses[IGNORE].files > sum(uses[tone].files for tone in others):
        raise DataError(
            f"{uses[IGNORE].file}: 255 may mark plants, since some masks hold nothing else, or pixels to "
            f"ignore, since {uses[others[0]].file} holds value {tone_name(others[0])} too. "
            "Say which: --map 255=CLASS, or --map 255=ignore."
        )


def _by_colour(
    tones: Sequence[Tone],
    given: Mapping[Tone, str],
    uses: Mapping[Tone, Use],
    names: list[str],
    naming: Naming,
) -> dict[Tone, str]:
    found: dict[Tone, str] = {0 if 0 in uses else IGNORE: BACKGROUND, VOID: IGNORED}
    free = [tone for tone in tones if tone not in given and tone not in found]
    by_size = sorted(tones, key=lambda tone: -uses[tone].pixels)
    for tone in reversed(by_size):
        if tone in free and (len(free) > _MOST_COLOURS or _is_blend(tone, by_size[:_MOST_COLOURS], uses)):
            raise _stray(tone, uses, "looks like a smoothed edge or a slip of the brush, not a class", [tone])
    spare = [name for name in names[1:] if fold(name) not in map(fold, given.values())]
    if len(free) == len(spare) == 1:
        found[free[0]] = spare[0]
    elif free and naming.classes:
        raise _stray(free[0], uses, "has no class, and --classes does not say which colour is which", free)
    else:
        for tone in free:
            code = tone_name(as_colour(tone))
            found[tone] = _COLOUR_NAMES.get(code, f"colour_{code[1:]}")
    return {tone: given.get(tone) or found[tone] for tone in tones}


def _is_blend(tone: Tone, tones: Sequence[Tone], uses: Mapping[Tone, Use]) -> bool:
    """Tell whether a tone is all but the same as a commoner one, or a rare mixture of two."""
    colour, pixels = np.array(as_colour(tone), float), uses[tone].pixels
    commoner = {t: np.array(as_colour(t), float) for t in tones if uses[t].pixels > pixels}
    if any(np.abs(colour - other).max() <= 8 for other in commoner.values()):
        return True
    for a, b in combinations([c for t, c in commoner.items() if uses[t].pixels > 10 * pixels], 2):
        share = np.clip((colour - a) @ (b - a) / ((b - a) @ (b - a)), 0, 1)
        if np.abs(a + share * (b - a) - colour).max() <= 3:
            return True
    return False


def _stray(tone: Tone, uses: Mapping[Tone, Use], cause: str, suspects: Sequence[Tone]) -> DataError:
    rules = " ".join(f'--map "{tone_name(suspect)}=CLASS"' for suspect in suspects[:8])
    return DataError(
        f"{uses[tone].file}: value {tone_name(tone)} ({uses[tone].in_file} pixels) {cause}. "
        f"Correct the mask, or add {rules}, where CLASS is a name, background or ignore."
    )
