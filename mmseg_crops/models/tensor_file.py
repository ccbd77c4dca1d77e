"""Files of tensors and plain data, read without running anything in them."""

import os
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor

from mmseg_crops.core.errors import DataError


def write_tensor_file(draft: Path, content: dict[str, Any]) -> None:
    """Write a file, and wait until it is complete on the disk."""
    with draft.open("wb") as draft_file:
        try:
            torch.save(content, draft_file)
        except RuntimeError as error:  # torch buries a full disk under its own error
            raise error.__context__ or error from None
        draft_file.flush()
        os.fsync(draft_file.fileno())


def read_tensor_file(path: Path) -> dict[str, Any]:
    """Read a ``.pth`` or ``.safetensors`` file onto the CPU."""
    if not path.is_file():
        raise DataError(f"{path}: no such file. Check the path.")
    try:
        if path.suffix == ".safetensors":
            return dict(load_file(path))
        content = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # a damaged file can fail anywhere in the zip reader or the unpickler
        raise DataError(
            f"{path}: not a readable checkpoint. It is damaged, cut short, or holds more than tensors and "
            "plain data, which is not safe to load. Copy, download or train it again."
        ) from error
    if not isinstance(content, dict):
        raise DataError(f"{path}: holds a {type(content).__name__}, not a checkpoint. Pass a model.pth.")
    return content


def weights_in(content: dict[str, Any]) -> dict[str, Tensor]:
    """Return the named tensors of a checkpoint, ours or another's."""
    nested = (content[key] for key in ("state_dict", "model") if isinstance(content.get(key), dict))
    found = next(nested, content)
    return {
        str(key).removeprefix("module."): value for key, value in found.items() if isinstance(value, Tensor)
    }


def read_weights(path: Path) -> dict[str, Tensor]:
    """Return the named tensors in a file."""
    return weights_in(read_tensor_file(path))
