"""``load_from``: weights to score or to start from. Upstream would only warn of a misfit."""

from collections.abc import Sequence
from hashlib import sha256
from pathlib import Path
from typing import Any

import torch
from mmengine.model import is_model_wrapper
from torch import Tensor, nn

from mmseg_crops.core.console import log
from mmseg_crops.core.errors import DataError
from mmseg_crops.deploy.checkpoint.model_file import card_in, load_strictly, stored_classes
from mmseg_crops.engine.model_checks import unwrap_model
from mmseg_crops.inference.card import ModelCard
from mmseg_crops.models.tensor_file import read_tensor_file, weights_in


def read_checkpoint(source: str) -> dict[str, Any]:
    """Read a checkpoint by its path or URL. PyTorch's own loader of URLs would run the code in it."""
    path = Path(source)
    if source.startswith(("http://", "https://")):
        path = Path(
            torch.hub.get_dir(), "checkpoints", f"{sha256(source.encode()).hexdigest()[:16]}{path.suffix}"
        )
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            try:
                torch.hub.download_url_to_file(source, str(path))
            except OSError as error:
                raise DataError(f"{source}: cannot be downloaded ({error}). Give a local copy.") from error
    return read_tensor_file(path)


def load_to_score(runner: Any, classes: Sequence[str]) -> ModelCard | None:
    """Load ``load_from`` exactly, and return its card if it has one."""
    content, path = read_checkpoint(runner._load_from), Path(runner._load_from)
    if (card := card_in(content, path)) and card.classes != tuple(classes):
        raise DataError(
            f"{path}: was trained on the classes {card.classes}, but the data has {tuple(classes)}. "
            "Pass its own data set with --data."
        )
    _load(runner, content, weights_in(content), path)
    return card


def load_to_train(runner: Any, classes: Sequence[str]) -> None:
    """Load every weight of ``load_from``. In a head, a class keeps its weights only if its name is known."""
    content, path = read_checkpoint(runner._load_from), Path(runner._load_from)
    weights, known = weights_in(content), stored_classes(content)
    _renew_centre_heads(weights, unwrap_model(runner.model).state_dict())
    if known != tuple(classes):
        new = [name for name in classes if name not in known]
        log.info("Starting from %s; its classifier starts anew for: %s", path, ", ".join(new) or "no class")
        for key, fresh in unwrap_model(runner.model).state_dict().items():
            if key not in weights or not key.startswith(("decode_head.", "auxiliary_head.")):
                continue
            if "conv_seg." in key and (known or weights[key].shape != fresh.shape):
                weights[key] = _by_name(weights[key], known, fresh, classes)
            elif weights[key].shape != fresh.shape and len(classes) in fresh.shape:
                weights[key] = fresh
    _load(runner, content, weights, path)


def _renew_centre_heads(weights: dict[str, Tensor], fresh: dict[str, Tensor]) -> None:
    """Let a head start anew, if either model counts with it and the other's does not fit."""
    for name in ("decode_head.", "auxiliary_head."):
        old, new = (
            {key: t.shape for key, t in part.items() if key.startswith(name)} for part in (weights, fresh)
        )
        if old != new and any("conv_centres." in key for key in old | new):
            log.info("The %s starts anew.", name.removesuffix("."))
            for key in old:
                del weights[key]
            weights |= {key: fresh[key] for key in new}


def _load(runner: Any, content: dict[str, Any], weights: dict[str, Tensor], path: Path) -> None:
    load_strictly(unwrap_model(runner.model), weights, path)
    # Hooks such as `EMAHook` start their own copies from it.
    model = runner.model.module if is_model_wrapper(runner.model) else runner.model
    others = {key: value for key, value in content.items() if key != "ema_state_dict"}
    runner.call_hook("after_load_checkpoint", checkpoint=others | {"state_dict": model.state_dict()})


def _by_name(trained: Tensor, known: Sequence[str], fresh: Tensor, classes: Sequence[str]) -> Tensor:
    rows, rest = divmod(len(fresh), len(classes))  # a pixel-shuffle classifier has several for each class
    if rest:  # it predicts something else, such as edges
        return trained
    result = fresh.clone().cpu()
    if trained.shape == (rows * len(known), *fresh.shape[1:]):
        for name, part in zip(classes, result.split(rows), strict=True):
            if name in known:
                part.copy_(trained.split(rows)[known.index(name)])
    return result


def skip_pretrained(model: nn.Module) -> None:
    """Spare a model the download of weights that a checkpoint is about to replace."""
    for module in model.modules():
        start = getattr(module, "init_cfg", None)
        if isinstance(start, dict) and start.get("type") in ("Pretrained", "HubWeights"):
            setattr(module, "init_cfg", None)  # noqa: B010  (mypy takes any attribute of a module for a tensor)
