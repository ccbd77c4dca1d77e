"""Every command on few and many photos, small and large, of 2 and 12 classes, against the bare work in it.

    python benchmarks/sweep.py CWF788 [--only CASE,CASE]

The inputs are the data set's photos, mirrored to make more and enlarged. For 12 classes, each plant is cut
into 11 rings. Commands are timed whole, start-up included. Run nothing beside it.
"""

import argparse
import shutil
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from PIL import Image
from recording import record
from steps import Steps

import mmseg_crops
from mmseg_crops.data.dataset import DataSet
from mmseg_crops.deploy.complexity import median_seconds
from mmseg_crops.imaging.masks import default_palette, read_mask, write_mask
from mmseg_crops.imaging.photos import read_photo

SMALL, LARGE = (512, 384), (5184, 3888)
#: Photos, their size, and classes.
CASES = {
    "1_small_2": (1, SMALL, 2),
    "1000_small_2": (1000, SMALL, 2),
    "1000_small_12": (1000, SMALL, 12),
    "1_large_2": (1, LARGE, 2),
    "30_large_2": (30, LARGE, 2),
    "30_large_12": (30, LARGE, 12),
}


def write_inputs(dataset, folder, count, size, classes):
    samples, names = dataset.samples("train"), ["background", *(f"part{n}" for n in range(1, classes))]
    (folder / "photos").mkdir(parents=True)
    for index in range(count):
        turn, sample = index // len(samples), samples[index % len(samples)]
        rgb, plant = (
            pixels[:: -1 if turn & 1 else 1, :: -1 if turn & 2 else 1]
            for pixels in (read_photo(sample.photo), read_mask(sample.mask))
        )
        rings = 1 + cv2.distanceTransform(plant.copy(), cv2.DIST_L2, 3).astype(int) // 3 % (classes - 1)
        mask = cv2.resize((plant * rings).astype(np.uint8), size, interpolation=cv2.INTER_NEAREST)
        Image.fromarray(cv2.resize(rgb, size)).save(folder / f"photos/{index}.jpg", quality=92)
        write_mask(folder / f"masks/{index}.png", mask, names, default_palette(classes))


def seconds_of(*words):
    began = time.perf_counter()
    done = subprocess.run([sys.executable, "-m", "mmseg_crops", *words], capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(done.stdout + done.stderr)
    return round(time.perf_counter() - began, 2)


def timed(dataset, work, name):
    count, size, classes = CASES[name]
    folder = work / name
    shutil.rmtree(folder, ignore_errors=True)
    write_inputs(dataset, folder, count, size, classes)
    photos, masks, data, run = (folder / part for part in ("photos", "masks", "data", "run"))
    model, seconds = "seedling", {}
    if count > 1:
        model = folder / "model.onnx"
        seconds["prepare"] = seconds_of("prepare", photos, data, "--masks", masks)
        seconds["check"] = seconds_of("check", data)
        training = ["--data", data, "--work-dir", run, "--init", "seedling", "--iters", "60"]
        seconds["train, 60 steps"] = seconds_of("train", "fast", *training)
        seconds["export"] = seconds_of("export", run, model)
        seconds["eval, of a tenth"] = seconds_of("eval", model, "--data", data)
    for number, flags in enumerate((["--only", "masks"], [], ["--labelme"])):
        out = folder / f"out{number}"
        seconds[" ".join(["predict", *flags])] = seconds_of("predict", model, photos, "--out", out, *flags)
    seconds["measure"] = seconds_of("measure", masks, "--out", folder / "measured")

    some, predictor = sorted(photos.iterdir())[:10], mmseg_crops.load(model)
    tile = np.zeros((1, *predictor.card.scale.working_shape, 3), np.uint8)
    each = {
        "load().predict": median_seconds(predictor.predict, [read_photo(path) for path in some]),
        "bare network": median_seconds(predictor.backend, [tile] * 10),
        "decoding a photo": median_seconds(lambda path: Image.open(path).load(), some),
        "decoding a mask": median_seconds(read_mask, [masks / f"{path.stem}.png" for path in some]),
    }
    return {"seconds": seconds, "ms_a_photo": {key: round(1000 * value, 1) for key, value in each.items()}}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", type=lambda text: text.split(","))
    parser.add_argument("--work", type=Path, default=Path("work_dirs/benchmarks"))
    args = parser.parse_args()
    steps = Steps(args.work / "sweep.json", [args.data.name])
    for case in args.only or CASES:
        steps.once(case, partial(timed, DataSet.open(args.data), args.work / "sweep", case))
    record("sweep", steps.done)
