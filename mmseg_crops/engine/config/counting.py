"""The keys of a ``CentreHead``: where it goes in the model, and what it takes from backbone and labels."""

from typing import Any

import numpy as np
import torch
from mmengine.config import Config

from mmseg_crops.core.errors import UsageError
from mmseg_crops.datasets.labelled_photos import LabelledPhotos
from mmseg_crops.deploy.checkpoint.description import build_network, describe
from mmseg_crops.deploy.checkpoint.pipeline import type_of
from mmseg_crops.engine.config.checks import dataset_keys, refusing
from mmseg_crops.engine.config.keys import Written, dicts_in, set_at, value_at
from mmseg_crops.engine.run_card import scale_of
from mmseg_crops.imaging.centres import has_masks, has_sizes, typical_size

_HEADS = ("decode_head", "auxiliary_head")
#: Its width at strides 4, 8, 16 and 32. Beside another head it must cost little.
_WIDTHS = {"decode_head": (40, 56, 72, 72), "auxiliary_head": (16, 16, 24, 32)}
_LOSS_WEIGHTS = {"decode_head": 1.0, "auxiliary_head": 0.15}
_PROBE = 256
#: A peak's standard deviation is this share of a plant's box, or of the room to the next point.
_SIGMA_SHARES = {True: 0.135, False: 0.09}
#: Its bounds in pixels.
_SIGMAS = 2, 8
#: With one point a photo, nothing tells a plant's size.
_UNKNOWN_SIZE = 64.0


def head_key(model: Any) -> str | None:
    """Return the key of a model's ``CentreHead``, if it has one."""
    parts = (found for name in _HEADS for found in dicts_in(model.get(name), f"model.{name}"))
    keys = [key for key, part in parts if type_of(part) == "CentreHead"]
    if len(keys) > 1:
        raise UsageError(
            f"{' and '.join(keys)} are both a CentreHead. One counts all classes; remove the other."
        )
    return keys[0] if keys else None


def add_head(cfg: Config, written: Written, dataset: Any) -> None:
    """Put ``centre_head`` into the model if the data has plants, and fit any such head to both."""
    meta, key = dataset.metainfo, head_key(cfg.model)
    counted = meta.get("counted", ())
    masked = has_masks(meta["classes"], meta.get("unmasked", ()))
    if counted and not key and (head := cfg.get("centre_head")):
        key = _place(cfg, dict(head), masked)
    if not key:
        if not masked:
            raise UsageError(
                f"{cfg.filename}: the data has points or boxes but no masks, and this config does not count. "
                "Add --cfg-options centre_head.type=CentreHead, or train fast."
            )
        if not counted and written.on_purpose("centre_head") and cfg.get("centre_head"):
            raise UsageError(
                "centre_head needs plants, and the data has none. Prepare it with --count CLASS."
            )
        return
    if not counted or (key == "model.decode_head") == masked:
        cause = "no plants to count" if not counted else "masks too" if masked else "no masks"
        raise UsageError(
            f"{key} is a CentreHead, but the data has {cause}. Remove it from the model: the key "
            "centre_head=dict(type='CentreHead') puts one where the data needs it."
        )
    head, role = value_at(cfg, key), key.split(".")[1]
    if not _is_set(written, key, "counted"):
        head["counted"] = counted
    elif not set(head["counted"]) <= set(counted):
        raise UsageError(f"{key}.counted is {head['counted']}, but the data counts the classes {counted}.")
    head["num_classes"] = len(meta["classes"])
    head.setdefault("loss_weight", _LOSS_WEIGHTS[role])
    if not {"in_index", "in_channels"} <= set(head):
        levels = _levels(cfg, key)
        chosen = head.setdefault(
            "in_index", [index for index, (stride, _) in enumerate(levels) if stride >= 4] or [-1]
        )
        with refusing(f"{key}.in_index"):
            head.setdefault("in_channels", [levels[index][1] for index in chosen])
    head.setdefault("widths", [_WIDTHS[role][min(level, 3)] for level in range(len(head["in_index"]))])
    for name in dataset_keys(cfg, "train"):
        set_at(cfg, f"{name}.with_plants", True)


def fit_sizes(cfg: Config, written: Written, dataset: Any) -> float:
    """Give the head the plants' size at the run's scale, and return that size."""
    key = str(head_key(cfg.model))
    plants, head = LabelledPhotos.of(dataset).plants(scale_of(cfg, dataset)), value_at(cfg, key)
    boxed = has_sizes(plants)
    size = head["size"] if _is_set(written, key, "size") else typical_size(plants) or _UNKNOWN_SIZE
    found = dict(
        size=round(size, 1),
        sigma=round(float(np.clip(_SIGMA_SHARES[boxed] * size, *_SIGMAS)), 1),
        sizes=boxed,
    )
    head.update({name: value for name, value in found.items() if not _is_set(written, key, name)})
    if head["sizes"] and not boxed:
        raise UsageError(f"{key}.sizes is True, but the labels are only points. Remove it.")
    return size


def take_head_from(cfg: Config, checkpoint: dict[str, Any]) -> None:
    """Give a model that is to be scored the head that its run added."""
    stored = checkpoint.get("meta", {}).get("model") or {}
    if (key := head_key(stored)) and not head_key(cfg.model) and cfg.get("centre_head"):
        _place(cfg, value_at({"model": stored}, key), masked=key != "model.decode_head")


def _is_set(written: Written, key: str, name: str) -> bool:
    return written.on_purpose(f"{key}.{name}") or written.on_purpose(f"centre_head.{name}")


def _place(cfg: Config, head: dict[str, Any], masked: bool) -> str:
    others = cfg.model.pop("auxiliary_head", None) or []
    if not masked:
        cfg.model.decode_head = head
        return "model.decode_head"
    others = list(others) if isinstance(others, list | tuple) else [others]
    cfg.model.auxiliary_head = [*others, head] if others else head
    return f"model.auxiliary_head.{len(others)}" if others else "model.auxiliary_head"


def _levels(cfg: Config, key: str) -> list[tuple[int, int]]:
    """Return the stride and the channels of each level that the heads get."""
    parts = {name: cfg.to_dict()["model"][name] for name in ("backbone", "neck") if cfg.model.get(name)}
    found = []
    with refusing("model.backbone"), torch.no_grad(), torch.random.fork_rng([]):
        network = torch.nn.Sequential(*(build_network(describe(part)) for part in parts.values()))
        for training in (True, False):
            levels = network.train(training)(torch.zeros(2, 3, _PROBE, _PROBE))
            maps = isinstance(levels, list | tuple) and all(getattr(each, "ndim", 0) == 4 for each in levels)
            found.append([(round(_PROBE / each.shape[2]), each.shape[1]) for each in levels] if maps else [])
    if not found[0] or found[0] != found[1]:
        raise UsageError(
            f"{key}: a CentreHead needs a backbone that gives the same feature maps in training and after. "
            "Choose another config."
        )
    return found[0]
