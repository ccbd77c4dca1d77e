"""The card of a run's model, from its config and its training photos."""

from dataclasses import replace
from typing import Any

from mmengine.config import Config

from mmseg_crops.datasets import CropDataset
from mmseg_crops.datasets.labelled_photos import LabelledPhotos, inner_datasets
from mmseg_crops.deploy.checkpoint.pipeline import (
    Step,
    card_for,
    pipeline_for,
    pipeline_of,
    resizes_like,
    scale_under,
    type_of,
)
from mmseg_crops.imaging.photos import Shape
from mmseg_crops.inference.card import ModelCard, Scale


def crop_of(cfg: Config) -> Shape | None:
    """Return the size of the training crops, if the pipeline takes any."""
    for step in pipeline_of(cfg, ["train"]) if cfg.get("train_dataloader") else ():
        if type_of(step) in ("RandomView", "RandomCrop"):
            size = step.get("size") or step["crop_size"]
            return (size, size) if isinstance(size, int) else (size[0], size[1])
    return None


def _handed_out(dataset: Any) -> Scale:
    """Return the scale of a data set's photos before its pipeline."""
    if isinstance(leaf := inner_datasets(dataset)[0], CropDataset):
        return leaf.scale
    shape = LabelledPhotos.of(dataset).typical_shape
    return Scale(shape, shape)


def recorded_pipeline(cfg: Config, dataset: Any) -> list[Step]:
    """Return the pipeline that a model file records: ``test``'s, unless only ``val``'s is the user's own."""
    scale = _handed_out(dataset)
    pipelines = [pipeline_of(cfg, order) for order in (("test", "val"), ("val", "test"))]
    return next((p for p in pipelines if p and not resizes_like(p, scale)), pipelines[0]) or list(
        pipeline_for(scale)
    )


def scale_of(cfg: Config, dataset: Any) -> Scale:
    """Return the scale at which a run's model is scored. ``dataset`` is its training data."""
    return scale_under(recorded_pipeline(cfg, dataset), _handed_out(dataset))


def card_of(cfg: Config, dataset: Any, model: Any) -> ModelCard:
    """Describe a model that is trained on ``dataset``."""
    photos, pipeline = LabelledPhotos.of(dataset), recorded_pipeline(cfg, dataset)
    palette, unmasked = dataset.metainfo["palette"], dataset.metainfo.get("unmasked", ())
    card = card_for(cfg.model, pipeline, photos.classes, palette, model, _handed_out(dataset), unmasked)
    return replace(card, scale=photos.with_diameter(card.scale), seen=photos.seen(card))
