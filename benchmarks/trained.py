"""What the benchmarks ask of a trained model: its errors on `test`, and scores from them."""

from functools import partial

import numpy as np

from mmseg_crops.experiments.papers import figure
from mmseg_crops.inference.evaluation import Scorer, match_classes
from mmseg_crops.pipelines.model_loading import Model
from mmseg_crops.scoring.intervals import interval, resampled


def headline(dataset):
    return "plant IoU" if len(dataset.classes) == 2 else "mIoU"


def confusions(model, dataset, imports=()):
    """Return a confusion matrix for each test photo, as `eval` counts them."""
    opened, samples = Model(model, imports=imports), dataset.samples("test")
    table = match_classes(dataset, opened.card.classes)
    return Scorer(opened.predictor(len(samples)), dataset, table).run(samples)[0].tolist()


def score(matrices, dataset, name=None):
    return round(float(figure(name or headline(dataset), np.sum(matrices, 0))), 4)


def score_interval(matrices, dataset, name=None, over=None):
    """Return the score's interval over scenes, or the paired one of its gain ``over`` other matrices."""
    scenes = [sample.scene for sample in dataset.samples("test")]
    draws = partial(resampled, partial(figure, name or headline(dataset)), scenes=scenes)
    return np.round(interval(draws(np.array(matrices)) - (draws(np.array(over)) if over else 0)), 4).tolist()
