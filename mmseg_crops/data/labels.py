"""From the labels that people typed to one list of classes for the whole set."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from mmseg_crops.core.errors import DataError, UsageError
from mmseg_crops.imaging.masks import IGNORE, MAX_CLASSES

BACKGROUND = "background"
IGNORED = "__ignore__"

_ALIASES = dict.fromkeys(("_background_", "__background__"), BACKGROUND) | dict.fromkeys(
    ("ignore", "_ignore_"), IGNORED
)
# Names that mean the background when they come first in --classes.
_GROUND = frozenset({BACKGROUND, "bg", "soil", "ground", "背景"})
_NUMBERED = re.compile(r"(.*?[^\d\s_#.-])[\s_#.-]*\d+")


def fold(label: str) -> str:
    """Return the form in which labels are compared: ``Leaf`` and ``leaf `` are one."""
    folded = _tidy(unicodedata.normalize("NFKC", label).casefold())
    return _ALIASES.get(folded, folded)


def with_background(names: Sequence[str], drawn: Collection[str]) -> list[str]:
    """Put the background first, if ``--classes`` starts with something that was ``drawn`` instead."""
    first = fold(names[0])
    return [BACKGROUND, *names] if first in drawn and first not in _GROUND else list(names)


def without_background(names: Sequence[str]) -> list[str]:
    """Return the classes that are drawn, for a format that has no number for the background."""
    return list(names[1:] if names and fold(names[0]) in _GROUND else names)


@dataclass(frozen=True)
class Naming:
    """What the user said about classes: ``--classes`` and ``--map``."""

    classes: tuple[str, ...] = ()
    #: From a folded label, value or ``#rrggbb``, in which ``*`` stands for any text, to a class.
    renames: Mapping[str, str] = field(default_factory=dict)
    #: Whether a class of an earlier run may go once no label is left for it.
    drops_unused: bool = False

    @classmethod
    def parse(
        cls,
        classes: str | Sequence[str] | None = None,
        renames: Mapping[str, str] | Iterable[str] | None = None,
    ) -> Naming:
        """Accept ``"a,b,c"`` or a list, and ``["FROM=CLASS", ...]`` or a mapping."""
        names = re.split("[,，]", classes) if isinstance(classes, str) else classes or ()
        names = tuple(name.strip() for name in names)
        if not all(names) or len(set(map(fold, names))) < len(names):
            raise UsageError(f"--classes {','.join(names)}: give each class one name of its own.")
        if len(names) > MAX_CLASSES:
            raise UsageError(f"--classes names {len(names)} classes, and the limit is {MAX_CLASSES}.")
        rules = [f"{a}={b}" for a, b in renames.items()] if isinstance(renames, Mapping) else renames or ()
        table: dict[str, str] = {}
        for rule in [rules] if isinstance(rules, str) else rules:
            source, _, target = (part.strip() for part in rule.rpartition("="))
            if not source or not target:
                raise UsageError(
                    f'--map {rule}: write FROM=CLASS, as in --map "#00ff00=crop" or --map 2=weed.'
                )
            if fold(table.setdefault(fold(source), target)) != fold(target):
                raise UsageError(f"--map gives {source} two classes. Keep one of them.")
        return cls(names, table)

    def knows(self, labels: Iterable[str]) -> bool:
        """Tell whether any of the labels is named in ``--classes`` or ``--map``."""
        return any(self.target(label) or fold(label) in map(fold, self.classes) for label in labels)

    def target(self, label: str) -> str | None:
        """Return the class that ``--map`` gives a label, if it gives one."""
        label = fold(label)
        if label in self.renames:
            return self.renames[label]
        for source, target in self.renames.items():
            head, star, tail = source.partition("*")
            if star and label.startswith(head) and label[len(head) :].endswith(tail):
                return None if label in (BACKGROUND, IGNORED) else target
        return None


@dataclass(frozen=True)
class ClassList:
    """The classes of a set, and the id of every label that was found in it."""

    names: tuple[str, ...]
    ids: Mapping[str, int]

    @classmethod
    def of(cls, targets: Mapping[str, str], naming: Naming, earlier: Sequence[str] = ()) -> ClassList:
        """Number the classes that ``targets`` sends labels to, in its order, after the ``earlier`` ones."""
        used = {fold(target) for target in targets.values()}
        earlier = [
            name for n, name in enumerate(earlier) if not (n and naming.drops_unused) or fold(name) in used
        ]
        names = with_background(naming.classes, used) if naming.classes else list(earlier or [BACKGROUND])
        if BACKGROUND in map(fold, names[1:]):
            raise UsageError("--classes: the background is class 0, so name it first and only there.")
        ids = {BACKGROUND: 0} | {fold(name): index for index, name in enumerate(names)} | {IGNORED: IGNORE}
        unknown = [label for label, target in targets.items() if fold(target) not in ids]
        if unknown and naming.classes:
            label = unknown[0].removeprefix("value ")
            raise DataError(
                f"Not among --classes: {', '.join(sorted({targets[label] for label in unknown}))}. "
                f'Add them, or say what they are, as in --map "{label}={names[0]}" or --map "{label}=ignore".'
            )
        for label in unknown:
            if ids.setdefault(fold(targets[label]), len(names)) == len(names):
                names.append(targets[label])
        if len(names) > MAX_CLASSES:
            raise DataError(
                f"{len(names)} classes are over the limit of {MAX_CLASSES}. Merge some with --map."
            )
        return cls(tuple(names), {label: ids[fold(target)] for label, target in targets.items()})


def name_labels(found: Mapping[str, str], naming: Naming, known: Sequence[str] = ()) -> dict[str, str]:
    """Give each typed label its class. ``found`` says, for each label, a file that holds it.

    ``known`` are names that were listed as classes somewhere, so a number in them is meant.
    """
    listed = {fold(name) for name in (*naming.classes, *known)}
    numbered: dict[str, list[str]] = {}
    for label in found:
        match = _NUMBERED.fullmatch(fold(label))
        if match and fold(label) not in listed and naming.target(label) is None:
            numbered.setdefault(match[1], []).append(label)
    if numbered:
        lines = [
            f"{found[labels[0]]}: {', '.join(map(repr, labels[:4]))}{', ...' * (len(labels) > 4)} "
            "may count the objects of one class, or be classes of their own. For one class, add "
            + " ".join(f'--map "{label}={stem}"' for label in (labels if len(labels) <= 4 else [f"{stem}*"]))
            for stem, labels in numbered.items()
        ]
        raise DataError("\n".join([*lines, "To keep them apart, name every class with --classes."]))
    return {label: naming.target(label) or _spelling(label) for label in found}


def _spelling(label: str) -> str:
    special = fold(label) in (BACKGROUND, IGNORED)
    return fold(label) if special else _tidy(unicodedata.normalize("NFC", label).lower())


def _tidy(label: str) -> str:
    """Drop what cannot be seen, and so would make two classes of one name."""
    return " ".join(re.sub("[\x00-\x1f\u200b\ufeff]", " ", label).split())
