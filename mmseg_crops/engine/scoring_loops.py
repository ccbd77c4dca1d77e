"""Validation and testing through the one predictor, at the photos' own resolution."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine.dist import broadcast, get_dist_info
from mmengine.runner import TestLoop, ValLoop
from mmengine.structures import PixelData
from mmseg.registry import DATASETS, LOOPS
from mmseg.structures import SegDataSample

from mmseg_crops.data.dataset import Sample
from mmseg_crops.datasets.crop_dataset import spread, training_shape
from mmseg_crops.deploy.model_file import card_in, load_strictly
from mmseg_crops.deploy.tensor_file import read_tensor_file, weights_in
from mmseg_crops.deploy.torch_backend import TorchBackend
from mmseg_crops.engine.metric import CropMetric
from mmseg_crops.engine.tuning import bare, tune
from mmseg_crops.engine.worst_photos import WorstPhotos
from mmseg_crops.errors import DataError, UsageError
from mmseg_crops.imaging.masks import read_mask
from mmseg_crops.imaging.photos import read_photo_with_alpha
from mmseg_crops.inference.card import ModelCard, Shape
from mmseg_crops.inference.evaluation import Scorer
from mmseg_crops.inference.predictor import Predictor
from mmseg_crops.inference.scale import ScaleChoice
from mmseg_crops.inference.views import ArrayView

#: Tiles cost about twice the time of a whole photo, so they must gain this much mIoU to be chosen.
TILES_MUST_GAIN = 0.003


@dataclass(frozen=True)
class Scores:
    """One pass over a split."""

    card: ModelCard
    #: Flat, for MMEngine's hooks; and in the form of ``metrics.json``.
    metrics: dict[str, float]
    summary: dict[str, Any]
    worst: WorstPhotos


class _Flipping(TorchBackend):
    """Test-time augmentation: the mean over a tile's four mirror images."""

    def __call__(self, tiles: np.ndarray) -> np.ndarray:
        run = super().__call__
        ways = product((1, -1), repeat=2)
        return np.mean([run(tiles[:, ::down, ::across])[..., ::down, ::across] for down, across in ways], 0)


class _ThroughPredictor:
    """What both loops share. It replaces ``model.val_step``, and leaves hooks and metrics as they are."""

    runner: Any
    dataloader: Any
    evaluator: Any
    mode: str
    tta = False

    @cached_property
    def backend(self) -> TorchBackend:
        """Kept between validations, with what it has learnt of the device's memory and precision."""
        return (_Flipping if self.tta else TorchBackend)(bare(self.runner.model))

    def masks(self, predictor: Predictor, sample: Sample) -> tuple[np.ndarray | None, np.ndarray, np.ndarray]:
        """Return the photo if the report may show it, the truth and the prediction."""
        raise NotImplementedError

    def score(self, card: ModelCard, indices: Sequence[int]) -> Scores:
        dataset, (rank, processes) = self.dataloader.dataset, get_dist_info()
        metric = next((metric for metric in self.evaluator.metrics if isinstance(metric, CropMetric)), None)
        if metric is None:
            raise UsageError(
                f"{self.mode}_evaluator needs dict(type='CropMetric'). List other metrics beside it."
            )
        self.runner.model.eval()
        predictor, worst = Predictor(self.backend, card), WorstPhotos()
        for place, index in enumerate(indices[rank::processes]):
            sample = dataset.samples[index]
            self.runner.call_hook(f"before_{self.mode}_iter", batch_idx=place, data_batch=None)
            rgb, truth, mask = self.masks(predictor, sample)
            output = SegDataSample(metainfo=dict(img_path=str(sample.photo), ori_shape=truth.shape))
            output.gt_sem_seg, output.pred_sem_seg = (
                PixelData(data=torch.tensor(m)[None]) for m in (truth, mask)
            )
            self.evaluator.process([output])
            if rgb is not None:
                worst.add(sample.photo.name, metric.results[-1], rgb, truth, mask)
            self.runner.call_hook(
                f"after_{self.mode}_iter", batch_idx=place, data_batch=None, outputs=[output]
            )
        metrics = self.evaluator.evaluate(len(indices))
        return Scores(card, metrics, metric.summary | {"split": dataset.split}, worst)

    def checkpoint_card(self) -> ModelCard:
        """Load ``load_from`` strictly, and return its card or, for another's checkpoint, the config's."""
        dataset, model = self.dataloader.dataset, bare(self.runner.model)
        card = None
        if source := self.runner._load_from:
            content = read_tensor_file(Path(source))
            card = card_in(content, Path(source))
            if card and card.classes != dataset.source.classes:
                raise DataError(
                    f"{source}: was trained on the classes {card.classes}, but {dataset.source.root} has "
                    f"{dataset.source.classes}. Pass its own data set with --data."
                )
            load_strictly(model, weights_in(content), Path(source))
        tune(model)
        return card or DATASETS.build(self.runner.cfg.train_dataloader.dataset).card()


@LOOPS.register_module()
class CropValLoop(_ThroughPredictor, ValLoop):
    """Scores ``val`` at the training scale."""

    mode = "val"
    #: The scores behind the last ``after_val_epoch``.
    scores: Scores

    def masks(self, predictor: Predictor, sample: Sample) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        truth = read_mask(sample.mask)
        working = training_shape(predictor.card.scale, truth.shape)
        rgb, valid = read_photo_with_alpha(sample.photo, at_least=working)
        view = ArrayView(rgb, valid, truth.shape)
        return rgb, truth, predictor.segment_at(view, ScaleChoice(working, "as in training")).mask

    def run(
        self, card: ModelCard | None = None, photos: int | None = None, tile: Shape | None = None
    ) -> dict:
        """Score ``photos`` of the split, whole and, if given, in tiles; report the better."""
        self.runner.call_hook("before_val")
        self.runner.call_hook("before_val_epoch")
        card = card or self.checkpoint_card()
        for buffer in self.runner.model.buffers():  # each process has batch norm statistics of its own
            broadcast(buffer)
        indices = spread(len(self.dataloader.dataset), photos or len(self.dataloader.dataset))
        self.scores = self.score(card, indices)
        if tile:
            tiled = self.score(replace(card, window=tile), indices)
            whole, in_tiles = self.scores.metrics["mIoU"], tiled.metrics["mIoU"]
            self.runner.logger.info(
                f"mIoU on val: {whole:.4f} on whole photos, {in_tiles:.4f} in tiles of {tile}"
            )
            if in_tiles > whole + TILES_MUST_GAIN:
                self.scores = tiled
        self.runner.call_hook("after_val_epoch", metrics=self.scores.metrics)
        self.runner.call_hook("after_val")
        return self.scores.metrics


@LOOPS.register_module()
class CropTestLoop(_ThroughPredictor, TestLoop):
    """Scores a checkpoint as ``mmseg-crops eval`` does. ``tta`` averages over mirror images."""

    mode = "test"
    scores: Scores

    def __init__(self, runner: Any, tta: bool = False, **kwargs: Any) -> None:
        super().__init__(runner, **kwargs)
        self.tta = tta
        runner._has_loaded = True  # `run` loads it strictly, where the runner would only warn

    def masks(self, predictor: Predictor, sample: Sample) -> tuple[None, np.ndarray, np.ndarray]:
        same_ids = np.arange(256, dtype=np.uint8)
        return None, *Scorer(predictor, self.dataloader.dataset.source, same_ids).masks(sample)

    def run(self) -> dict:
        self.runner.call_hook("before_test")
        self.runner.call_hook("before_test_epoch")
        self.scores = self.score(self.checkpoint_card(), range(len(self.dataloader.dataset)))
        self.runner.call_hook("after_test_epoch", metrics=self.scores.metrics)
        self.runner.call_hook("after_test")
        return self.scores.metrics
