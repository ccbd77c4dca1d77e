"""Prepared data sets and their augmentation, registered with MMSegmentation."""

from mmseg_crops import upstream  # noqa: F401  (must come before mmseg is imported)
from mmseg_crops.datasets.crop_dataset import CropDataset, KaleDataset, WucaiDataset
from mmseg_crops.datasets.field_scenes import (
    RandomCamera,
    RandomCanopy,
    RandomGround,
    RandomLeafColour,
    RandomSeedlings,
    RandomShadow,
)
from mmseg_crops.datasets.loading import ResizeLikeTraining
from mmseg_crops.datasets.sampler import SeekableSampler
from mmseg_crops.datasets.transforms import GaussianNoise, RandomGain, RandomPaste, RandomView

__all__ = [
    "CropDataset",
    "GaussianNoise",
    "KaleDataset",
    "RandomCamera",
    "RandomCanopy",
    "RandomGain",
    "RandomGround",
    "RandomLeafColour",
    "RandomPaste",
    "RandomSeedlings",
    "RandomShadow",
    "RandomView",
    "ResizeLikeTraining",
    "SeekableSampler",
    "WucaiDataset",
]
