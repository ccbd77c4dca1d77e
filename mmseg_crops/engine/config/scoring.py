"""The keys that say how a model is scored: the val, test and TTA pipelines, and ``model.test_cfg``."""

import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from mmengine.config import Config
from mmseg.registry import MODELS

from mmseg_crops.core.errors import UsageError
from mmseg_crops.datasets.labelled_photos import samples_in
from mmseg_crops.deploy.checkpoint.config_text import stored_config
from mmseg_crops.deploy.checkpoint.description import build_network, describe
from mmseg_crops.deploy.checkpoint.model_file import card_in
from mmseg_crops.deploy.checkpoint.pipeline import (
    pipeline_of,
    resize_in,
    resize_steps,
    type_of,
    unknown_steps,
    with_tiles,
)
from mmseg_crops.deploy.network import smallest_stride
from mmseg_crops.engine.config.checks import dataset_keys, refusing
from mmseg_crops.engine.config.keys import Written, set_at, value_at
from mmseg_crops.engine.config.reading import CONFIGS, read_config
from mmseg_crops.imaging.photos import Shape, photo_shape
from mmseg_crops.inference.card import Scale
from mmseg_crops.inference.scale.choice import training_shape
from mmseg_crops.inference.tiler import WHOLE_PIXELS

_LARGE_WINDOW = (1024, 1024)
_STRIDE = 32
_SCALING = ("Resize", "ResizeLikeTraining")


def resizes_as_ours(cfg: Config) -> bool:
    """Tell whether the test pipeline has a step that :func:`score_at` could have written."""
    return any(
        step.get("interpolation") == "area" or type_of(step) == _SCALING[1] for step in pipeline_of(cfg)
    )


def score_at(cfg: Config, written: Written, scale: Scale, datasets: Iterable[Any]) -> None:
    """Make the inherited ``Resize`` of the val and test pipelines give the scale of the training."""
    steps = resize_steps(scale)
    if scale.resize is None:
        shapes = {photo_shape(sample.photo) for dataset in datasets for sample in samples_in(dataset)}
        if any(resize_in(steps).shape_of(shape) != training_shape(scale, shape) for shape in shapes):
            names = ("photo_shape", "working_shape", "squeeze", "mm_per_px")
            steps = [dict(type="ResizeLikeTraining") | {name: getattr(scale, name) for name in names}]
    for key in (f"{key}.pipeline" for split in ("val", "test") for key in dataset_keys(cfg, split)):
        pipeline = list(value_at(cfg, key, ()))
        at = next((at for at, step in enumerate(pipeline) if type_of(step) in _SCALING), None)
        if key not in written and at is not None:
            set_at(cfg, key, pipeline[:at] + steps + pipeline[at + 1 :])


def pad_if_needed(cfg: Config, split: str, dataset: Any) -> None:
    """Have photos padded for a network, such as PIDNet, that fails on their sizes."""
    padding, resize = cfg.model.get("data_preprocessor") or {}, resize_in(pipeline_of(cfg, [split]))
    if (
        type_of(padding) != "SegDataPreProcessor"
        or padding.get("test_cfg")
        or cfg.model.test_cfg.mode != "whole"
    ):
        return
    shapes = {resize.shape_of(photo_shape(sample.photo)) for sample in samples_in(dataset)}
    if any(side % _STRIDE for shape in shapes for side in shape):
        with refusing("model"):
            network = build_network(describe(cfg.to_dict()["model"]))
        if smallest_stride(network, [1, _STRIDE, 1]) == _STRIDE:
            padding["test_cfg"] = dict(size_divisor=_STRIDE)


def tile_large_photos(cfg: Config, written: Written, scale: Scale) -> None:
    """Bound the memory of a model whose user wrote no ``test_cfg``."""
    if "model.test_cfg" not in written and math.prod(scale.working_shape) > WHOLE_PIXELS:
        cfg.model.test_cfg = with_tiles(cfg.model.get("test_cfg"), _LARGE_WINDOW)


def follow_model_file(cfg: Config, written: Written, content: dict[str, Any], dataset: Any) -> bool:
    """Score at a model's own scale and tiles, where the user wrote none. Tell whether it has any."""
    path = Path(cfg.load_from)
    if (card := card_in(content, path)) is None:
        return False
    steps = unknown_steps(pipeline_of(stored_config(content, path)))
    if steps and not any(
        f"{key}.pipeline" in written for key in dataset_keys(cfg, "test") + dataset_keys(cfg, "val")
    ):
        raise UsageError(
            f"{path}: was scored with {', '.join(steps)}, which {cfg.filename} lacks. Give its own config."
        )
    score_at(cfg, written, card.scale, [dataset])
    if "model.test_cfg" not in written:
        cfg.model.test_cfg = with_tiles(cfg.model.get("test_cfg"), card.window, card.window_step)
    return True


def link_pipelines(cfg: Config, written: Written, ours: bool) -> None:
    """Keep the top-level pipelines, which upstream's ``inference_model`` and ``--tta`` read, in step."""
    if pipeline := pipeline_of(cfg):
        cfg.test_pipeline = pipeline
    if ours and pipeline and "tta_pipeline" not in written:
        shipped = read_config(CONFIGS / "_base_" / "runtime.py")
        before = [step for step in pipeline[:-1] if type_of(step) != "LoadAnnotations"]
        cfg.tta_pipeline = [*before, shipped.tta_pipeline[-1]]
        cfg.setdefault("tta_model", shipped.tta_model)


def use_tta(cfg: Config) -> None:
    """Do what upstream's ``test.py --tta`` does."""
    if missing := [key for key in ("tta_pipeline", "tta_model") if not cfg.get(key)]:
        raise UsageError(f"{cfg.filename}: --tta needs the key {missing[0]}. Add it, or leave --tta out.")
    if type_of(cfg.model.get("decode_head")) == "CentreHead":
        raise UsageError("--tta averages masks, and this model has only centres. Leave it out.")
    if MODELS.get(cfg.tta_model.get("type", "")) is None:
        raise UsageError(f"tta_model.type is {cfg.tta_model.get('type')!r}, which is not registered.")
    for key in dataset_keys(cfg, "test"):
        set_at(cfg, f"{key}.pipeline", cfg.tta_pipeline)
    cfg.model = dict(cfg.tta_model, module=cfg.model)


def check_truth_keeps_its_size(cfg: Config, split: str, dataset: Any) -> None:
    """Refuse a pipeline that resizes the mask, since predictions come back at the photo's own size."""
    pipeline = pipeline_of(cfg, [split])
    types = list(map(type_of, pipeline))
    if "LoadAnnotations" in types and "Resize" in (later := types[types.index("LoadAnnotations") :]):
        shape: Shape = photo_shape(samples_in(dataset)[0].photo)
        if resize_in(pipeline[-len(later) :]).shape_of(shape) != shape:
            raise UsageError(
                f"{split}_dataloader.dataset.pipeline resizes the masks, which then no longer fit the "
                "predictions. Put LoadAnnotations after Resize."
            )
