"""``--import``: a user's own registered components."""

import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

from mmseg_crops.core.errors import UsageError


def import_components(modules: Sequence[str]) -> None:
    """Import modules by name, from the current folder too, or by the path of a ``.py`` file."""
    import_module("mmseg_crops.plugin")  # their own imports of mmseg need its repairs
    for module in modules:
        is_file = module.endswith(".py")
        folder, name = (Path(module).resolve().parent, Path(module).stem) if is_file else (Path.cwd(), module)
        # A console script, unlike `python -m`, does not look in the current folder.
        if str(folder) not in sys.path:
            sys.path.append(str(folder))
        try:
            import_module(name)
        except (ImportError, ValueError, TypeError) as error:
            raise UsageError(f"--import {module} failed: {error}. Name a module or a .py file.") from error
