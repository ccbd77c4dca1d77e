"""Whether a GPU's masks are the CPU's, and its speed beside upstream's defaults, on generated photos.

    python benchmarks/gpu.py [--device cuda]

Both papers' models and `fast` are trained from scratch at their recipes' batch and crop, so nothing is
downloaded. Each side runs in a process of its own. The exit code is 1 if masks differ; the goal of twice
upstream's speed is only reported. `--device cpu` runs at toy sizes, to test this script, and records nothing.
"""

import argparse
import json
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from multiprocessing import get_context, set_start_method
from pathlib import Path

import numpy as np
import predict_speed
import torch
from recording import record
from step_time import seconds_a_step

import mmseg_crops
from mmseg_crops.core.errors import CropsError, exit_on_mistake
from mmseg_crops.data.synthetic import make_sample
from mmseg_crops.deploy.device import choose_device
from mmseg_crops.imaging.photos import read_photo

#: The batch and crop of each recipe.
MODELS = {"wucai/unet_mbc_ema": (2, 512), "kale/upernet_swin_cam_arm": (4, 512), "fast": (16, 384)}
#: The share of pixels that must be as on the CPU in f32. A briefly trained model has many near ties.
LEAST_AGREEMENT = {"f32": 0.999, "auto": 0.99}
GOAL = 2


@dataclass(frozen=True)
class Size:
    shape: tuple[int, int]
    photos: int
    #: Ours are more, since their model is the one that predicts.
    steps: dict[str, int]
    batch_and_crop: tuple[int, int] | None = None


FULL = Size((768, 1024), 48, {"ours": 200, "upstream": 40})
SMALL = Size((64, 96), 6, {"ours": 40, "upstream": 2}, (2, 64))


def time_side(side, work, device, size):
    """Return each model's milliseconds for a training step, and for a photo from file to file."""
    set_start_method(None, force=True)  # as in any script: a spawned process would pass its own method on
    photos, figures = sorted((work / "photos/images").iterdir()), {}
    for config, recipe in MODELS.items():
        (batch, crop), run = size.batch_and_crop or recipe, work / side / config
        terms = dict(batch=batch, crop=crop, steps=size.steps[side], device=device, finish=side == "ours")
        step = seconds_a_step(side, config, work / "data", run, **terms)
        job = (work / "ours" / config / "model.pth", photos, run / "masks")
        if side == "ours":
            predict = predict_speed.pipeline(*job, backend="torch", device=device)
        else:
            predict = predict_speed.upstream(*job, device=device)
        began = time.perf_counter()
        predict()
        figures[config] = {"step": 1000 * step, "photo": 1000 * (time.perf_counter() - began) / len(photos)}
    return figures


def compare_masks(model, photos, device):
    """Return the share of the CPU's commonest class, and the device's agreement in each precision."""

    def masks(device, precision):
        predictor = mmseg_crops.load(model, backend="torch", device=device, precision=precision)
        found = np.stack([predictor.predict_at(read_photo(path)) for path in photos])
        return found, predictor.backend.name

    expected, _ = masks("cpu", "f32")
    figures = {"commonest_class": round(float(np.bincount(expected.ravel()).max() / expected.size), 4)}
    for precision in LEAST_AGREEMENT:
        found, backend = masks(device, precision)
        figures[precision] = {"backend": backend, "agreement": round(float((found == expected).mean()), 5)}
    return figures


def faults_in(masks, device):
    """Yield what is wrong with one model's result of `compare_masks`."""
    if masks["commonest_class"] > min(LEAST_AGREEMENT.values()):
        yield "it learnt nothing, so its masks prove nothing"
    for precision, least in LEAST_AGREEMENT.items():
        backend, agreement = masks[precision]["backend"], masks[precision]["agreement"]
        if f"on {device}" not in backend:
            yield f"it ran in {backend}"
        if agreement < least:
            yield f"{backend} agrees with the CPU on {agreement:.2%} of the pixels, under {least:.1%}"


def benchmark(work, device):
    size, sides = SMALL if device == "cpu" else FULL, {}
    make_sample(work / "photos", size.photos, size.shape)
    mmseg_crops.prepare(work / "photos", work / "data", split="70,15,15")
    for side in size.steps:
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            sides[side] = process.submit(time_side, side, work, device, size).result()
    photos, figures = sorted((work / "photos/images").iterdir())[:3], {}
    for config in MODELS:
        figures[config] = {"masks": compare_masks(work / "ours" / config, photos, device)}
        for unit in ("step", "photo"):
            ours, upstream = (sides[side][config][unit] for side in ("ours", "upstream"))
            times = {"ours": ours, "upstream": upstream, "ratio": upstream / ours}
            figures[config][f"ms_a_{unit}"] = {name: round(value, 2) for name, value in times.items()}
    return figures


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--device", default="cuda", choices=["cuda", "cpu"])
    device, began = parser.parse_args().device, time.perf_counter()
    if choose_device(device) != device:
        raise CropsError("This GPU cannot be benchmarked.")
    with tempfile.TemporaryDirectory() as work:
        figures = benchmark(Path(work), device)
    minutes = round((time.perf_counter() - began) / 60, 1)
    if device == "cpu":
        print(json.dumps(figures, indent=2))
    else:
        record("gpu", {"gpu": torch.cuda.get_device_name(), "minutes": minutes, "models": figures})
    for config, found in figures.items():
        ratios = [found[f"ms_a_{unit}"]["ratio"] for unit in ("step", "photo")]
        print("{}: trains {}x and predicts {}x as fast as upstream (goal: {}x)".format(config, *ratios, GOAL))
    faults = [f"{name}: {fault}" for name in MODELS for fault in faults_in(figures[name]["masks"], device)]
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    with exit_on_mistake():
        main()
