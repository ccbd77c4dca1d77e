"""Counts from masks alone, by our components and by plain ones, on real plants.

    python benchmarks/plant_counts.py BEAN MAIZE_PLOTS

Both are prepared data sets with plants. For bean its labelled masks are counted, and for maize `green`'s.
"""

import sys

import cv2
import numpy as np
from recording import record

import mmseg_crops
from mmseg_crops.data.dataset import DataSet
from mmseg_crops.imaging.masks import read_mask
from mmseg_crops.imaging.photos import read_photo
from mmseg_crops.plants.classes import PlantClasses
from mmseg_crops.plants.components import LEAST_PIXELS
from mmseg_crops.plants.detection import find_plants
from mmseg_crops.plants.windowed_mask import WindowedMask


def errors(dataset, sample, green):
    """Return by how much our components, and plain ones, miss a photo's count."""
    mask = read_mask(sample.mask) if dataset.has_masks else green.predict(read_photo(sample.photo))
    pixels = (mask == 1).view(np.uint8)
    ours = find_plants(WindowedMask.of(pixels), PlantClasses.choose(["background", "plant"])).countable.sum()
    plain = (cv2.connectedComponentsWithStats(pixels)[2][1:, cv2.CC_STAT_AREA] >= LEAST_PIXELS).sum()
    return np.abs(np.array([ours, plain]) - len(dataset.centres(sample).plants))


if __name__ == "__main__":
    figures, green = {}, mmseg_crops.load("green")
    for name, dataset in zip(("bean", "maize"), map(DataSet.open, sys.argv[1:]), strict=True):
        for split in ("val", "test"):
            means = np.mean([errors(dataset, sample, green) for sample in dataset.samples(split)], 0).round(2)
            figures[f"{name}_{split}"] = dict(zip(("MAE", "plain_MAE"), means.tolist(), strict=True))
    record("plant_counts", figures)
