"""How training batches travel from the loader to the device."""

import os
from collections.abc import Sequence
from typing import Any

import torch
from mmengine.dataset import pseudo_collate
from mmengine.structures import PixelData

from mmseg_crops.core.parallel import usable_cores
from mmseg_crops.imaging.masks import IGNORE

_MOST_WORKERS = 8


def loader_defaults(device: torch.device) -> dict[str, Any]:
    """Return the loader's settings that follow from the machine. A config's own values win."""
    cores = usable_cores() // int(os.environ.get("LOCAL_WORLD_SIZE", 1))  # torchrun's processes share them
    on_gpu = device.type == "cuda"
    # Elsewhere a worker would take a core from the network to save it a millisecond a crop.
    workers = max(0, min(_MOST_WORKERS, cores - 1)) if on_gpu else 0
    return dict(num_workers=workers, pin_memory=on_gpu, collate_fn=stack_samples)


def stack_samples(samples: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """Collate photos and masks into two ``uint8`` tensors, where upstream sends each mask as ``int64``."""
    batch = pseudo_collate(samples)
    photos, masks = batch["inputs"], [sample.gt_sem_seg.data for sample in batch["data_samples"]]
    if len({(photo.shape, mask.shape) for photo, mask in zip(photos, masks, strict=True)}) > 1:
        return batch
    for sample in batch["data_samples"]:
        del sample.gt_sem_seg
    ids = torch.stack(masks)
    fits = ids.min() >= 0 and ids.max() <= IGNORE  # a user's transform may write other ids
    return batch | dict(inputs=torch.stack(photos), masks=ids.byte() if fits else ids)


def to_device(batch: dict[str, Any], device: torch.device) -> dict[str, Any]:
    """Move a batch of :func:`stack_samples`, and give it upstream's form again."""
    if "masks" not in batch:
        return batch
    photos, masks = (
        batch.pop(key).to(device, non_blocking=device.type == "cuda") for key in ("inputs", "masks")
    )
    for sample, mask in zip(batch["data_samples"], masks.long(), strict=True):
        sample.gt_sem_seg = PixelData(data=mask)
    return batch | dict(inputs=list(photos))
