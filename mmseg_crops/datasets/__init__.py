"""Prepared data sets and their augmentation, registered with MMSegmentation."""

from mmseg_crops import upstream  # noqa: F401  (must come before mmseg is imported)
from mmseg_crops.datasets.crop_dataset import CropDataset, KaleDataset, WucaiDataset
from mmseg_crops.datasets.loading import ResizeLikeTraining
from mmseg_crops.datasets.sampler import SeekableSampler
from mmseg_crops.datasets.transforms import GaussianNoise, RandomGain, RandomPaste, RandomView

__all__ = [
    "CropDataset",
    "GaussianNoise",
    "KaleDataset",
    "RandomGain",
    "RandomPaste",
    "RandomView",
    "ResizeLikeTraining",
    "SeekableSampler",
    "WucaiDataset",
]
