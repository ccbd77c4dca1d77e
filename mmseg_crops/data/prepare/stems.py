"""File names inside a data set: unique, and valid on every system."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import count
from pathlib import PurePosixPath

from mmseg_crops.core.folders import name_key

_LONGEST_BYTES = 160


def unique_stems(sources: Sequence[str], kept: Mapping[int, str], reserved: Iterable[str] = ()) -> list[str]:
    """Name each photo by its stem, and by its folders too if others share that. ``kept`` names stay."""
    paths = [PurePosixPath(source) for source in sources]
    uses = Counter(name_key(_valid(path.stem)) for path in paths)
    used = {name_key(stem) for stem in (*kept.values(), *reserved)}
    stems = []
    for number, path in enumerate(paths):
        stem = wanted = _valid(path.stem)
        if number in kept:
            stem = _valid(kept[number])
        else:
            if uses[name_key(stem)] > 1:
                stem = wanted = _valid("_".join(path.with_suffix("").parts))
            copies = count(2)
            while name_key(stem) in used:
                stem = f"{wanted}_{next(copies)}"
        used.add(name_key(stem))
        stems.append(stem)
    return stems


def _valid(stem: str) -> str:
    stem = stem.encode(errors="replace")[-_LONGEST_BYTES:].decode(errors="ignore")
    stem = re.sub(r'[<>:"/\\|?*\x00-\x1f]|^\.', "_", stem)
    return f"_{stem}" if re.fullmatch(r"(|con|prn|aux|nul|com\d|lpt\d)(\..*)?", stem, re.IGNORECASE) else stem
