"""Finding and reading a config, and telling the user's own lines from the inherited ones."""

import ast
import copy
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from unittest.mock import patch

import mmseg
from mmengine.config import Config

from mmseg_crops.core.errors import CropsError, UsageError
from mmseg_crops.deploy.checkpoint.description import with_registered_names
from mmseg_crops.engine.config.keys import Keys, Written, differences, leaves_of

_PACKAGE = Path(__file__).parents[2]
#: Inside the package once installed, beside it in a checkout.
CONFIGS = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"
UPSTREAM_CONFIGS = Path(mmseg.__file__).parent / ".mim" / "configs"


def shipped_configs() -> list[str]:
    """Return the names of the configs that come with the package, such as ``kale/upernet_swin``."""
    return sorted(f"{path.parent.name}/{path.stem}" for path in CONFIGS.glob("[!_]*/*.py"))


def find_config(config: str | Path) -> Path:
    """Return the file of a path, a shipped config's name, or ``mmseg::FAMILY/FILE``."""
    name = Path(config).as_posix().removeprefix("configs/").removesuffix(".py")
    places = [Path(config)]
    places += [CONFIGS / f"{full}.py" for full in shipped_configs() if name in (full, full.partition("/")[2])]
    places += [UPSTREAM_CONFIGS / f"{name.removeprefix('mmseg::')}.py"] * name.startswith("mmseg::")
    if found := next((path for path in places if path.is_file()), None):
        return found
    raise UsageError(
        f"{config}: no such config. Give a file, mmseg::FAMILY/FILE, or one of:\n  "
        + "\n  ".join(shipped_configs())
    )


def read_config(config: str | Path) -> Config:
    """Read a config by its path or its name."""
    return read_with_authors(config)[0]


def read_with_authors(config: str | Path) -> tuple[Config, Written]:
    """Read a config, and say which of its keys the user's own files set."""
    path = find_config(config)
    # A config's `custom_imports` may name a module beside it or in the current folder.
    sys.path += [
        str(folder)
        for folder in (path.resolve().parent, Path.cwd())
        if str(folder) not in sys.path and not {CONFIGS, UPSTREAM_CONFIGS} & set(folder.parents)
    ]
    try:
        with _files_read() as files:
            cfg = Config.fromfile(str(path))
        if not files:  # written with imports in place of names and `_base_`
            cfg = as_plain(cfg)
            files = [_File(path, set(leaves_of(cfg.to_dict())))]
    except CropsError:
        raise
    except Exception as error:  # a config is a program, and can fail in any way
        cause = error.__cause__ or error.__context__ or error
        remedy = " Install that package, or choose another config." if isinstance(cause, ImportError) else ""
        raise UsageError(
            f"{path}: cannot be read as a config ({type(cause).__name__}: {cause}).{remedy}"
        ) from error
    own = [file for file in files if not _is_published(file.path)]
    return cfg, Written(
        in_files=Keys(frozenset(key for file in own for key in file.keys)),
        flat=bool(own) and not any(file.base for file in files),
        used=frozenset(name for file in own for name in _variables_used(file.path)),
        replaced=frozenset(name for file in own for name in file.replaced),
    )


def as_plain(cfg: Config) -> Config:
    """Return a config whose types are registered names, even if it imports their classes."""
    content = cfg.to_dict()
    return Config(with_registered_names(content), cfg_text=cfg.text, filename=cfg.filename)


@dataclass
class _File:
    path: Path
    keys: set[str] = field(default_factory=set)
    replaced: set[str] = field(default_factory=set)
    base: dict[str, Any] = field(default_factory=dict)


@contextmanager
def _files_read() -> Iterator[list[_File]]:
    """Note each file's own keys as MMEngine reads it, since the result hides one that repeats its base."""
    read, merge = Config._file2dict, Config._merge_a_into_b
    files, opened = list[_File](), list[_File]()

    def reading(filename: str, *args: Any, **kwargs: Any) -> Any:
        opened.append(file := _File(Path(filename)))
        result = read(filename, *args, **kwargs)
        # A file may also change its base in place, through `_base_.key`.
        changed = {key for key, *_ in differences(file.base, result[0])}
        file.keys |= {key for key in changed if key not in Keys(frozenset(file.keys))}
        file.replaced = {key.partition(".")[0] for key in changed} & set(file.base)
        files.append(opened.pop())
        if opened:
            opened[-1].base |= copy.deepcopy(result[0])
        return result

    def merging(own: Any, base: Any, *args: Any, **kwargs: Any) -> Any:
        if opened:
            opened[-1].keys |= set(leaves_of(own))
        with patch.object(Config, "_merge_a_into_b", staticmethod(merge)):
            return merge(own, base, *args, **kwargs)

    with (
        patch.object(Config, "_file2dict", staticmethod(reading)),
        patch.object(Config, "_merge_a_into_b", staticmethod(merging)),
    ):
        yield files


def _is_published(path: Path) -> bool:
    """Tell whether a file is one of ours or upstream's, or an unchanged copy of one, as a clone has."""
    path = path.resolve()
    twins = (root.joinpath(*path.parts[-depth:]) for root in (CONFIGS, UPSTREAM_CONFIGS) for depth in (2, 3))
    return any(twin.is_file() and twin.read_bytes().split() == path.read_bytes().split() for twin in twins)


def _variables_used(path: Path) -> set[str]:
    text = path.read_text(encoding="utf-8")
    used = set(re.findall(r"_base_\.(\w+)", text))
    if path.suffix == ".py":
        names = (node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Name))
        used |= {name.id for name in names if isinstance(name.ctx, ast.Load)}
    return used
