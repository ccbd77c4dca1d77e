"""Whether wrong results are marked as doubtful, and right ones are not.

    python benchmarks/doubt.py SETS MODEL=SET[,SET]... [--split val] [--most N] [--part PART] [--name NAME]

SETS holds prepared data sets. Each MODEL is named with the sets that it learnt from, and runs on all of them.

- covers: a cover is wrong if it is over 15 points off, for the crop or for all plants. cwf788 leaves its
  weeds unlabelled, so a model of all vegetation is not judged there.
- scales: a model's own photos at a quarter of their scale (shrunk, or 4x4 of them in the same pixels or in
  all of theirs) and at four times (enlarged, or the middle in the same pixels). A result is wrong if its IoU
  is over 0.02 below that of the same ground at the true scale.
- time: `predict --only masks` on a model's own photos, with and without judging, in turns.
"""

import argparse
import json
import tempfile
import time
from collections import Counter
from pathlib import Path
from unittest.mock import patch

import cv2
import numpy as np
from recording import record
from vegetation import samples_of

import mmseg_crops
from mmseg_crops.data.dataset import SPLITS, DataSet, spread
from mmseg_crops.imaging.masks import IGNORE, read_mask
from mmseg_crops.imaging.photos import read_photo
from mmseg_crops.inference.doubt.judging import Judge
from mmseg_crops.inference.resample import resize_photo
from mmseg_crops.inference.views import ArrayView, PhotoView
from mmseg_crops.plants.classes import PlantClasses

SETS = ("cwf788", "peanut", "wheat", "soy", "bean", "phone")


def covers_in(mask, classes):
    known = mask != IGNORE
    return np.array([PlantClasses.choose(classes).pixels(mask)[known].mean(), (mask[known] > 0).mean()])


def covers(model, own, sets):
    predictor = mmseg_crops.load(model)
    general, figures = "vegetation" in predictor.classes, {}
    for name, (dataset, samples) in sets.items():
        tally = figures[name] = Counter(photos=len(samples), marked=0, wrong=0, wrong_and_marked=0)
        for sample in samples:
            found = predictor.segment(PhotoView(sample.photo))
            errors = np.abs(
                covers_in(found.mask, predictor.classes) - covers_in(read_mask(sample.mask), dataset.classes)
            )
            wrong = errors[general:].max() > 0.15 and not (general and name == "cwf788")
            marked = bool(found.doubt.note)
            tally.update(marked=int(marked), wrong=int(wrong), wrong_and_marked=int(wrong and marked))
    return figures


def iou(mask, truth):
    found, true = mask > 0, (truth > 0) & (truth != IGNORE)
    return (found & true).sum() / max(1, (found | true).sum())


def rescaled(shots, first):
    """Yield each case's name and photo, with its truth and its result at the true scale."""
    rgb, *masks = shots[first]
    height, width = shape = rgb.shape[:2]
    yield "shrunk", resize_photo(rgb, (height // 4, width // 4)), *masks
    yield "enlarged", cv2.resize(rgb, None, fx=4, fy=4, interpolation=cv2.INTER_CUBIC), *masks
    middle = np.s_[3 * height // 8 : 5 * height // 8, 3 * width // 8 : 5 * width // 8]
    yield "closer", resize_photo(rgb[middle], shape), *(mask[middle] for mask in masks)
    alike = [shot for shot in shots if shot[0].shape == rgb.shape]
    tiles = [[alike[(first + 4 * row + column) % len(alike)] for column in range(4)] for row in range(4)]
    rgb, *masks = (np.vstack([np.hstack([shot[part] for shot in row]) for row in tiles]) for part in range(3))
    yield "wider", rgb, *masks
    yield "wider_in_the_same_pixels", resize_photo(rgb, shape), *masks


def scales(model, own, sets):
    predictor = mmseg_crops.load(model)
    samples = [sample for name in own for sample in sets[name][1]]
    shots = [
        (rgb := read_photo(s.photo), read_mask(s.mask), predictor.predict(rgb))
        for s in np.take(samples, spread(len(samples), 16))
    ]
    figures = {}
    for first in spread(len(shots), 6):
        for name, rgb, truth, expected in rescaled(shots, first):
            found = predictor.segment(ArrayView(rgb))
            mask = cv2.resize(found.mask, truth.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
            right = iou(mask, truth) > iou(expected, truth) - 0.02
            outcome = "marked" if found.doubt.note else "right" if right else "wrong_and_unmarked"
            figures.setdefault(name, Counter())[outcome] += 1
    return figures


def cost(model, own, sets):
    def seconds():
        with tempfile.TemporaryDirectory() as out:
            began = time.perf_counter()
            mmseg_crops.predict(
                model, photos, out, only="masks", backend="auto" if model == "green" else "openvino"
            )
            return (time.perf_counter() - began) / len(photos)

    photos, times = [sample.photo for sample in sets[own[0]][1]], []
    for _ in range(5):
        with patch.object(Judge, "watch", lambda self, bands, *_: bands):
            without = seconds()
        times.append((without, seconds()))
    without, judged = np.min(times, 0)
    return {
        "ms_without": round(1000 * without, 2),
        "ms": round(1000 * judged, 2),
        "share": round(judged / without - 1, 3),
    }


PARTS = {"covers": covers, "scales": scales, "time": cost}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sets", type=Path)
    parser.add_argument("models", nargs="+")
    parser.add_argument("--split", default="test", choices=SPLITS)
    parser.add_argument("--most", type=int, default=1000)
    parser.add_argument("--part", default="covers", choices=PARTS)
    parser.add_argument("--name")
    args, sets, found = parser.parse_args(), {}, {}
    for name in SETS if args.split == "test" else SETS[:-1]:
        samples = samples_of(dataset := DataSet.open(args.sets / name), args.split)
        sets[name] = dataset, [samples[index] for index in spread(len(samples), args.most)]
    for model, _, own in (text.partition("=") for text in args.models):
        own = own.split(",") if own else []
        found[Path(model).name] = {"own": own} | PARTS[args.part](model, own, sets)
    record(args.name, found) if args.name else print(json.dumps(found))
