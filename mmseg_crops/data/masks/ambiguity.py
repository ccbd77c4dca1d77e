"""Masks without names whose values could mean two things. They are refused, with the flags that settle it."""

from collections.abc import Callable, Collection, Mapping, Sequence

from mmseg_crops.core.errors import DataError
from mmseg_crops.data.labels import BACKGROUND, IGNORED, Naming, fold, without_background
from mmseg_crops.data.masks.decoding import MaskValue, as_colour, value_name
from mmseg_crops.data.masks.mask_values import ValueCount, announce, mapped, meanings

#: So many unnamed values are more often leaves or plants than classes.
_MANY = 5
#: The mean excess green of vegetation is over the first, and over that of the ground by the second.
_GREEN, _GREENER = 0.08, 0.03

#: Gives the mean excess green of the photos under each value, as far as there are photos.
Greenness = Callable[[], Mapping[MaskValue, float]]


def name_values(
    uses: Mapping[MaskValue, ValueCount],
    by_file: Sequence[Collection[MaskValue]],
    naming: Naming,
    earlier: Sequence[str] = (),
    greenness: Greenness = dict,
) -> dict[MaskValue, str]:
    """Name the class of every value of a set, unless that is ambiguous. ``by_file`` has each mask's own."""
    unnamed = not (naming.classes or earlier)
    # Stray values and smoothed edges have messages of their own, but large ids would be taken for those.
    if unnamed and all(isinstance(value, int) for value in uses) and 255 not in uses:
        _refuse_instances(uses, by_file, naming)
    found = meanings(uses, naming, earlier)
    if unnamed:
        _refuse_instances(uses, by_file, naming)
    _refuse_inverted(found, uses, naming, greenness)
    announce(found, naming)
    return found


def _refuse_instances(
    uses: Mapping[MaskValue, ValueCount], by_file: Sequence[Collection[MaskValue]], naming: Naming
) -> None:
    """Refuse values that may number the leaves or plants of each mask."""
    ground = {value for value in uses if as_colour(value) in ((0, 0, 0), (255, 255, 255))}
    free = [value for value in uses if value not in ground and not mapped(value, naming)]
    if len(free) < 3:
        return
    painted = [set(values) - ground for values in by_file]
    counts_up = all(own == set(range(1, len(own) + 1)) for own in painted)
    if len(free) >= _MANY or (counts_up and len({len(own) for own in painted if own}) > 1):
        kept = "".join(
            f"--map {value_name(value)}={'background' if value == min(ground, key=as_colour) else 'ignore'} "
            for value in sorted(ground, key=as_colour)
        )
        raise DataError(
            f"{uses[free[-1]].file}: the masks hold {len(free)} values without names, which may be one for "
            f'each leaf or plant. If so, add {kept}--map "*=plant". If they are classes, name them with '
            "--classes, or with a --map for each. To count them as plants, prepare with --instances plant."
        )


def _refuse_inverted(
    found: Mapping[MaskValue, str], uses: Mapping[MaskValue, ValueCount], naming: Naming, greenness: Greenness
) -> None:
    """Refuse two values of which the one that was taken for the background may be the plants."""
    values = sorted((value for value in found if found[value] != IGNORED), key=as_colour)
    ground = [value for value in values if fold(found[value]) == BACKGROUND]
    named_first = len(naming.classes) > 1 and len(without_background(naming.classes)) == len(naming.classes)
    if len(values) < 2 or len(ground) != 1 or named_first or any(mapped(value, naming) for value in values):
        return
    soil = ground[0]
    plant = max((value for value in values if value != soil), key=lambda value: uses[value].pixels)
    share = uses[plant].pixels / sum(use.pixels for use in uses.values())
    white = as_colour(plant) == (255, 255, 255) or uses[plant].one_bit
    green = greenness() if len(values) == 2 else {}

    def greener(a: MaskValue, b: MaskValue) -> bool:
        return a in green and b in green and green[a] > max(_GREEN, green[b] + _GREENER)

    if greener(soil, plant) or (white and share > 0.5 and not greener(plant, soil)):
        a, b, name = value_name(soil), value_name(plant), found[plant]
        cause = (
            f"the photos are greener under {a}"
            if greener(soil, plant)
            else f"{share:.0%} of the pixels are {b}"
        )
        raise DataError(
            f"{uses[plant].file}: {cause}, so the masks may be inverted. If {a} marks the plants, add "
            f'--map "{a}={name}" --map "{b}=background". If {b} does, add --map "{b}={name}".'
        )
