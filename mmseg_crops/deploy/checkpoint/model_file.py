"""``model.pth``: an upstream checkpoint that also describes its network, classes and scale."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from mmseg_crops import __version__
from mmseg_crops.core.errors import CropsError, DataError
from mmseg_crops.deploy.checkpoint.config_text import config_text, stored_config
from mmseg_crops.deploy.checkpoint.description import (
    build_network,
    check_description,
    describe,
    foreign_modules,
)
from mmseg_crops.deploy.checkpoint.pipeline import (
    card_for,
    pipeline_for,
    pipeline_of,
    segmentor_of,
    unknown_steps,
)
from mmseg_crops.imaging.masks import default_palette
from mmseg_crops.inference.card import ModelCard
from mmseg_crops.models.shortcuts import take_shortcuts
from mmseg_crops.models.tensor_file import read_tensor_file, weights_in, write_tensor_file

FORMAT = 1


def model_meta(config: Mapping[str, Any], card: ModelCard) -> dict[str, Any]:
    """Return what a model file says of itself. ``config`` has its ``model`` and its ``test_pipeline``."""
    description = describe(config["model"])
    modules = foreign_modules(description)
    pipeline = config.get("test_pipeline") or pipeline_for(card.scale)
    # As upstream stores it, and enough for its `MMSegInferencer`. It holds no path.
    inference = dict(
        custom_imports=dict(imports=["mmseg_crops.plugin", *sorted(set(modules.values()))]),
        default_scope="mmseg",
        model=description,
        test_pipeline=pipeline,
        test_dataloader=dict(dataset=dict(pipeline=pipeline)),
        visualizer=dict(type="SegLocalVisualizer", name="visualizer"),
    )
    return {
        "format": FORMAT,
        "mmseg_crops_version": __version__,
        "dataset_meta": {"classes": card.classes, "palette": [list(colour) for colour in card.palette]},
        "model": description,
        "modules": modules,
        "card": card.to_dict(),
        "cfg": config_text(inference),
    }


def weights_of(model: nn.Module) -> dict[str, Tensor]:
    """Return a copy of a model's tensors, as a file holds them."""
    layout = torch.contiguous_format
    return {
        key: value.to("cpu", copy=True, memory_format=layout) for key, value in model.state_dict().items()
    }


def save_model_file(draft: Path, model: nn.Module, model_cfg: dict[str, Any], card: ModelCard) -> None:
    """Write a network that no training run has saved as a model file."""
    write_tensor_file(
        draft, {"meta": model_meta({"model": model_cfg}, card), "state_dict": weights_of(model)}
    )


def card_in(content: dict[str, Any], path: Path) -> ModelCard | None:
    """Return the card of one of our files, or None for another's checkpoint."""
    meta = content.get("meta")
    if not isinstance(meta, dict) or "format" not in meta:
        return None
    if meta["format"] != FORMAT:
        raise DataError(
            f"{path}: has format {meta['format']}, and this version reads {FORMAT}. Upgrade mmseg_crops."
        )
    try:
        return ModelCard.from_dict(meta["card"])
    except (KeyError, TypeError, AttributeError) as error:
        raise DataError(f"{path}: its description is damaged ({error!r}). Copy or train it again.") from error


def load_strictly(model: nn.Module, weights: dict[str, Tensor], path: Path) -> None:
    """Load exactly the model's tensors, or refuse: upstream would only warn, and score random layers."""
    own = model.state_dict()
    problems = [f"{key} is missing" for key in own if key not in weights]
    problems += [f"{key} has no place" for key in weights if key not in own]
    problems += [
        f"{key} is {tuple(weights[key].shape)}, not {tuple(value.shape)}"
        for key, value in own.items()
        if key in weights and weights[key].shape != value.shape
    ]
    if problems:
        raise DataError(
            f"{path}: does not fit this network ({len(problems)} tensors; {problems[0]}). "
            "Use the config and the classes that it was trained with."
        )
    model.load_state_dict(weights)


def load_model_file(path: str | Path) -> tuple[nn.Module, ModelCard]:
    """Return the network of our file or upstream's checkpoint, on the CPU in eval mode, and its card."""
    path = Path(path)
    content = read_tensor_file(path)
    card, config = card_in(content, path), stored_config(content, path)
    if card is None and not ("model" in config and stored_classes(content)):
        raise DataError(
            f"{path}: holds no config or no class names, as MMSegmentation 1.x saves them while it trains. "
            "Score it with tools/test.py CONFIG CHECKPOINT, or train from it with --init."
        )
    try:
        pipeline = pipeline_of(config)
        if steps := unknown_steps(pipeline):
            raise DataError(
                f"{path}: its test pipeline has {', '.join(steps)}, which predict, eval and export "
                "cannot run. Use tools/test.py or upstream's MMSegInferencer, or train without it."
            )
        description = describe(content["meta"]["model"] if card else segmentor_of(config))
        check_description(description, path, content["meta"].get("modules", {}))
        model: Any = build_network(description)
        load_strictly(model, weights_in(content), path)
        card = card or card_for(description, pipeline, stored_classes(content), _palette(content), model)
        outputs = model.out_channels
    except CropsError:
        raise
    except Exception as error:  # any constructor may object to any argument
        raise DataError(f"{path}: its description is damaged ({error}). Copy or train it again.") from error
    if outputs != len(card.classes):
        raise DataError(f"{path}: names {len(card.classes)} classes but predicts {outputs}. Train it again.")
    take_shortcuts(model)
    return model.eval(), card


def stored_classes(content: dict[str, Any]) -> tuple[str, ...]:
    """Return the class names of any checkpoint that has them."""
    return tuple(content.get("meta", {}).get("dataset_meta", {}).get("classes") or ())


def _palette(content: dict[str, Any]) -> Sequence[Sequence[int]]:
    return content["meta"]["dataset_meta"].get("palette") or default_palette(len(stored_classes(content)))
