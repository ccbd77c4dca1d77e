"""A network's description as data: what a model file stores, and how it is built without running its text.

Upstream's registry resolves any dotted name to an object, and some components open files that their
arguments name. So a description may hold only registered types, numbers and bare words.
"""

import logging
import re
from collections.abc import Iterator
from importlib import import_module
from typing import Any

from mmengine.config import ConfigDict
from mmengine.model import revert_sync_batchnorm
from mmengine.registry import DefaultScope
from mmseg.registry import MODELS
from torch import nn

from mmseg_crops import models  # noqa: F401  (registers the components)
from mmseg_crops.core.errors import DataError

# These matter to training alone, and are how a config makes a constructor read files or use the network.
_TRAINING_ONLY = {"init_cfg", "pretrained", "checkpoint_path", "loss_decode", "sampler", "train_cfg"}
_OWN_PACKAGES = {"mmcv", "mmengine", "mmpretrain", "mmseg", "mmseg_crops", "torch"}
_WORD = re.compile(r"[\w+ -]*")
_TIMM_NAME = re.compile(r"[\w.-]+")


def describe(config: Any) -> Any:
    """Return a model's config as plain data, without what only training needs."""
    if isinstance(config, dict):
        # A base such as "mmseg::pspnet/..." marks its parts with the scope that they are built in anyway.
        own = {key: value for key, value in config.items() if key != "_scope_" or value != "mmseg"}
        return {key: describe(value) for key, value in own.items() if key not in _TRAINING_ONLY}
    if isinstance(config, list | tuple):
        return (list if isinstance(config, list) else tuple)(describe(value) for value in config)
    return config


def with_registered_names(config: Any) -> Any:
    """Give upstream's and PyTorch's classes their registered names, where a config imports them instead."""
    if isinstance(config, list | tuple):
        return (list if isinstance(config, list) else tuple)(map(with_registered_names, config))
    if not isinstance(config, dict):
        return config
    named = {key: with_registered_names(value) for key, value in config.items()}
    if re.fullmatch(r"(mmseg|mmcv|mmengine|torch)(\.\w+){2,}", str(named.get("type"))):
        name = named["type"].rpartition(".")[2]
        layers = MODELS.parent.module_dict.items() if named["type"].startswith("torch.nn") else ()
        named["type"] = next((alias for alias, layer in layers if layer.__name__ == name), name)
    return named


def _entries(value: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict):
        for name, item in value.items():
            yield from _entries(item, name)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _entries(item, key)
    else:
        yield key, value


def _registered(name: object) -> type | None:
    if isinstance(name, str) and name.startswith("mmpretrain."):
        found = import_module("mmpretrain.models.builder").MODELS.module_dict.get(name.partition(".")[2])
        parts = ("mmpretrain.models.backbones.", "mmpretrain.models.necks.")
        return found if found and found.__module__.startswith(parts) else None
    return MODELS.module_dict.get(name) or MODELS.parent.module_dict.get(name)


def check_description(description: dict[str, Any], source: object, modules: dict[str, str]) -> None:
    """Refuse a description that is more than data. ``modules`` names where missing types came from."""
    for key, value in _entries(description):
        if key == "type":
            if _registered(value) is None:
                raise DataError(
                    f"{source}: the model needs the component {value!r}, which is not registered. If you "
                    f"trust its code, load it with --import {modules.get(value, 'MODULE')}."
                )
            continue
        pattern = _TIMM_NAME if key == "model_name" else _WORD
        plain = pattern.fullmatch(value) if isinstance(value, str) else isinstance(value, int | float | None)
        if not plain or key == "_scope_":
            raise DataError(
                f"{source}: the model sets {key}={value!r}. A model file holds only numbers, bare words and "
                "registered types, so that loading it is safe. Move that value into the component's code."
            )


def foreign_modules(description: dict[str, Any]) -> dict[str, str]:
    """Return the module of each type that is a user's own."""
    types = {value: _registered(value) for key, value in _entries(description) if key == "type"}
    modules = {name: found.__module__ for name, found in types.items() if found}
    return {name: module for name, module in modules.items() if module.split(".")[0] not in _OWN_PACKAGES}


def build_network(description: dict[str, Any]) -> nn.Module:
    """Build a checked description, whatever scope the process is in."""
    silenced = logging.root.manager.disable
    logging.disable(max(silenced, logging.INFO))  # some constructors report their shapes
    try:
        with DefaultScope.overwrite_default_scope("mmseg"):
            return revert_sync_batchnorm(MODELS.build(ConfigDict(description)))
    finally:
        logging.disable(silenced)
