"""What each paper compares, by which figures, and what it printed.

The printed figures are from private data and a far longer schedule. They are context, never our results.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mmseg_crops.scoring.confusion import class_scores


@dataclass(frozen=True)
class Paper:
    """Configs are named without their folder."""

    #: Names of :func:`figure`, and the one that models are ranked by.
    figures: tuple[str, ...]
    headline: str
    #: Each ablation, and the model that it changes.
    ablations: dict[str, str | None]
    #: The baselines, and the proposed model last.
    comparison: tuple[str, ...]
    printed: dict[str, tuple[float, ...]]


PAPERS = {
    "wucai": Paper(
        figures=("plant precision", "plant recall", "plant IoU", "plant F1"),
        headline="plant IoU",
        ablations={"unet": None, "unet_mbc": "unet", "unet_ema": "unet", "unet_mbc_ema": "unet"},
        comparison=("unet", "segnet", "pspnet", "deeplabv3", "unet_mbc_ema"),
        printed={
            "unet": (0.970, 0.951, 0.922, 0.960),
            "unet_mbc": (0.993, 0.955, 0.952, 0.974),
            "unet_ema": (0.995, 0.954, 0.954, 0.969),
            "segnet": (0.993, 0.954, 0.951, 0.973),
            "pspnet": (0.983, 0.861, 0.859, 0.917),
            "deeplabv3": (0.996, 0.938, 0.942, 0.965),
            "unet_mbc_ema": (0.992, 0.973, 0.961, 0.982),
        },
    ),
    "kale": Paper(
        figures=("mPA", "mIoU"),
        headline="mIoU",
        ablations={
            "upernet_r50": None,
            "upernet_swin": "upernet_r50",
            "upernet_swin_cam": "upernet_swin",
            "upernet_swin_arm": "upernet_swin",
            "upernet_swin_cam_arm": "upernet_swin",
        },
        comparison=("fcn_r50", "unet_r50", "pspnet_r50", "deeplabv3plus_r50", "upernet_swin_cam_arm"),
        printed={
            "upernet_r50": (0.878, 0.859),
            "upernet_swin": (0.905, 0.891),
            "upernet_swin_cam": (0.933, 0.907),
            "upernet_swin_arm": (0.917, 0.900),
            "fcn_r50": (0.816, 0.802),
            "unet_r50": (0.859, 0.843),
            "pspnet_r50": (0.823, 0.791),
            "deeplabv3plus_r50": (0.884, 0.865),
            "upernet_swin_cam_arm": (0.952, 0.912),
        },
    ),
}

_FLAT = {"train_cfg.schedule": dict(_delete_=True, decay="constant")}
#: What the kale paper compares its warm-up Adam with, as changes to a config. Adadelta takes its usual rate.
OPTIMISERS: dict[str, dict[str, Any]] = {
    "adam": _FLAT,
    "adadelta": _FLAT | {"optim_wrapper.optimizer": dict(_delete_=True, type="Adadelta", lr=1.0)},
}


def figure(name: str, matrices: np.ndarray) -> np.ndarray:
    """Return ``mIoU``, ``mPA`` or ``plant <score>``, the mean over all classes but the background."""
    scores = class_scores(matrices)
    if name.startswith("plant "):
        return np.nanmean(scores[name.removeprefix("plant ")][..., 1:], axis=-1)
    return np.nanmean(scores[{"mIoU": "IoU", "mPA": "recall"}[name]], axis=-1)
