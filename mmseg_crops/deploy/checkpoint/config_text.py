"""The config inside a checkpoint. It is Python text, which is read here as data and never run."""

import ast
import math
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from mmseg_crops.core.errors import DataError
from mmseg_crops.deploy.checkpoint.description import with_registered_names

_LONGEST = 1 << 20  # upstream's longest config has a thirtieth of this
_NEEDED = ("model", "data_preprocessor", "test_pipeline", "val_dataloader", "test_dataloader")


def config_text(config: Mapping[str, Any]) -> str:
    """Write plain data as a config."""
    return "".join(f"{key} = {value!r}\n" for key, value in config.items())


def stored_config(content: dict[str, Any], path: Path) -> dict[str, Any]:
    """Return the keys that inference needs. A checkpoint without a config has none."""
    text = None
    with suppress(KeyError, TypeError):
        text = content["meta"].get("cfg") or content["message_hub"]["runtime_info"]["cfg"]
    if not isinstance(text, str):
        return {}
    try:
        if len(text) > _LONGEST:
            raise ValueError(f"it has over {_LONGEST} characters")
        config: dict[str, Any] = {}
        for statement in ast.parse(text).body:
            match statement:
                case ast.Assign(targets=[ast.Name(id=key)], value=value):
                    config |= {key: _data(value)} if key in _NEEDED else {}
                case _:
                    raise ValueError(f"line {statement.lineno} is code")
        return with_registered_names(config)
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError) as error:
        raise DataError(
            f"{path}: its config is more than plain data ({error}), and is not run. If you trust it, use "
            "tools/test.py CONFIG CHECKPOINT, or train from it with --init."
        ) from error


def _data(node: ast.expr | None) -> Any:
    match node:
        case ast.Call(func=ast.Name(id="dict"), args=args, keywords=keywords):
            return dict(*map(_data, args)) | {entry.arg: _data(entry.value) for entry in keywords}
        case ast.Dict(keys=keys, values=values):
            return dict(zip(map(_data, keys), map(_data, values), strict=True))
        case ast.List(elts=items):
            return list(map(_data, items))
        case ast.Tuple(elts=items):
            return tuple(map(_data, items))
        case ast.Name(id="inf"):
            return math.inf
        case ast.Constant() | ast.UnaryOp(operand=ast.Constant()):
            return ast.literal_eval(node)
    raise ValueError(f"line {getattr(node, 'lineno', '?')} is code")
