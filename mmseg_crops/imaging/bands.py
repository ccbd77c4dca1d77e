"""What the bands of a mosaic are, by their descriptions or by ``--bands``."""

import re
from collections.abc import Sequence

from mmseg_crops.core.errors import UsageError

RGB = ("red", "green", "blue")
_SPELLINGS = {
    "red": "r|red",
    "green": "g|green",
    "blue": "b|blue",
    "rededge": "re|reg|rededge|edge",
    "nir": "nir|nearinfrared|nearir",
}
#: In ``--bands``, a band that is none of them.
OTHER = "other"


def band_name(description: str | None) -> str | None:
    """Return our name for a description such as ``Red edge (717 nm)``, if it has one."""
    bare = re.sub(r"[\W\d_]+|nm\b|band|reflectance", "", (description or "").casefold())
    return next((name for name, spellings in _SPELLINGS.items() if re.fullmatch(spellings, bare)), None)


def parse_bands(given: Sequence[str] | str | None) -> tuple[str, ...]:
    """Return the names in ``--bands``, in the file's order."""
    texts = given.split(",") if isinstance(given, str) else list(given or ())
    names = tuple(band_name(text) or text.strip().casefold() for text in texts)
    named = [name for name in names if name not in (OTHER, "alpha")]
    if names and not (set(RGB) <= set(named) <= set(_SPELLINGS) and len(set(named)) == len(named)):
        raise UsageError(
            f"--bands {','.join(texts)}: name every band in the file's order, such as "
            f"blue,green,red,rededge,nir. Red, green and blue are needed; call a band to skip '{OTHER}'."
        )
    return names
