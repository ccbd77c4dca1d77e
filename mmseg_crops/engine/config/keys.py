"""A config's values by dotted keys, as ``--cfg-options`` names them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

#: Stands for the value of a key that is not there.
ABSENT: Any = type("Absent", (), {"__repr__": lambda self: "not set"})()


def value_at(config: Any, key: str, default: Any = None) -> Any:
    """Return the value at a key such as ``train_dataloader.dataset.pipeline.2.size``."""
    for part in key.split("."):
        if isinstance(config, list | tuple) and part.isdigit() and int(part) < len(config):
            config = config[int(part)]
        elif hasattr(config, "keys") and part in config:
            config = config[part]
        else:
            return default
    return config


def set_at(config: Any, key: str, value: Any) -> None:
    """Set a key of a dict that exists."""
    holder, _, name = key.rpartition(".")
    (value_at(config, holder) if holder else config)[name] = value


def dicts_in(value: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    """Yield every dict in a part of a config, outermost first, with its key."""
    if isinstance(value, Mapping):
        yield key, value
    items = value.items() if isinstance(value, Mapping) else enumerate(value) if _is_list(value) else ()
    for name, item in list(items):
        yield from dicts_in(item, f"{key}.{name}" if key else str(name))


def leaves_of(value: Any, key: str = "") -> Iterator[str]:
    """Yield the keys that merging ``value`` into a config sets. A list replaces its predecessor whole."""
    if not isinstance(value, Mapping):
        yield key
        return
    for name, item in value.items():
        if name not in ("_delete_", "_scope_"):
            yield from leaves_of(item, f"{key}.{name}" if key else str(name))


def differences(old: Any, new: Any, key: str = "") -> Iterator[tuple[str, Any, Any]]:
    """Yield each key whose value differs, with both values."""
    if isinstance(old, Mapping) and isinstance(new, Mapping):
        for name in dict.fromkeys([*old, *new]):
            if name != "_scope_":
                inner = f"{key}.{name}" if key else str(name)
                yield from differences(old.get(name, ABSENT), new.get(name, ABSENT), inner)
    elif _is_list(old) and _is_list(new) and len(old) == len(new):
        found = [
            change
            for at, pair in enumerate(zip(old, new, strict=True))
            for change in differences(*pair, f"{key}.{at}")
        ]
        yield from (
            found if not found or any(isinstance(item, Mapping | list) for item in old) else [(key, old, new)]
        )
    elif old != new:
        yield key, old, new


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple)


@dataclass(frozen=True)
class Keys:
    """Dotted keys. A key is ``in`` them if they hold it, a part of it, or a value that it is a part of."""

    names: frozenset[str] = frozenset()

    def __contains__(self, key: str) -> bool:
        return any(f"{name}.".startswith(f"{key}.") or key.startswith(f"{name}.") for name in self.names)

    def __or__(self, other: Keys) -> Keys:
        return Keys(self.names | other.names)


@dataclass(frozen=True)
class Written:
    """What the user wrote, as against what they inherit from our configs or upstream's."""

    in_files: Keys = Keys()
    in_flags: Keys = Keys()
    #: Whether their file has no base, as a dumped config has none. It then also holds what they never chose.
    flat: bool = False
    #: The variables that their files use.
    used: frozenset[str] = frozenset()
    #: The top-level values that their files replace.
    replaced: frozenset[str] = frozenset()

    def __contains__(self, key: str) -> bool:
        return key in self.in_flags or key in self.in_files

    def on_purpose(self, key: str) -> bool:
        """Tell whether the user set a key over a base, or in a flag."""
        return key in self.in_flags or (key in self.in_files and not self.flat)
